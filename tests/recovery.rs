//! A killed or frozen keeper or server loses no job and no byte, and the record says what happened.

use crate::owners::bystander;
use crate::support::*;

/// Prints a line every few milliseconds until `$T/enough` exists, and notes any signal in `$T/got`.
const BUSY: &str = "trap 'echo signal >>got' HUP INT TERM CONT; n=0
    until [ -e enough ]; do echo $((++n)); sleep 0.01; done; echo $n >count; exit 7";

pub fn kill_server(world: &World) {
    signal(&world.process("s", "server_pid"), SIGKILL);
}

/// Tells [`BUSY`] to end, and gives all that it printed.
fn end_busy(world: &World) -> String {
    world.sh(">enough").ok();
    (1..=world.await_file("count").parse().unwrap()).map(|n: u32| format!("{n}\n")).collect()
}

/// Lets time pass on another session's clock, so that no client of `s` makes its server turn.
fn let_pass(world: &World, time: &str) {
    world.ok(&["new", "clock", "--if-absent", "--", "sleep", "9999"]);
    world.ok(&["wait", "clock", "--quiet", time]);
}

#[track_caller]
fn assert_replaced_by_the_watchdog(world: &World, frozen: &Identity) {
    let [event] = &world.events("s", "server-replaced")[..] else { panic!("not one replacement") };
    assert_eq!(
        json!([event["by"]["pid"], event["by"]["command"], event["timer_ms"], is_alive(frozen)]),
        json!([world.status("s")["keeper_pid"], "ptyhost-keeper", 10_000, false])
    );
    assert!(event["reason"].as_str().unwrap().contains("was stopped"), "{event}");
}

#[test]
fn a_frozen_server_under_a_busy_job_is_replaced_and_nobody_is_signalled() {
    let world = World::new();
    let wrapper = r#"trap 'echo signal >>got' HUP INT TERM CONT; ptyhost run --name s -- bash -c "$0"; exit $?"#;
    let run = Running::start(world.program("bash").args(["-c", wrapper, BUSY]));
    eventually("it prints", || !run.stdout().is_empty());
    let server = world.process("s", "server_pid");
    signal(&server, SIGSTOP);
    assert_eq!(world.status("s")["liveness"], "unresponsive");
    world.status_when("s", "it answers again", |status| status["liveness"] == "responsive");
    assert_replaced_by_the_watchdog(&world, &server);

    let (expected, ran) = (end_busy(&world), run.finish());
    assert_eq!((ran.code, ran.text(), world.read("got")), (7, expected, String::new()));
    assert!(ran.stderr.contains("unresponsive"), "{}", ran.stderr);
}

#[test]
fn a_frozen_server_under_a_silent_job_is_replaced_for_a_waiting_client() {
    let world = World::new();
    world.start("s", "read; exit 7");
    let (waiter, mut frontend) =
        (world.spawn(&["wait", "s"]), world.spawn(&["attach", "s", "--json"]));
    frontend.message("repaint");
    let server = world.process("s", "server_pid");
    signal(&server, SIGSTOP);
    assert_eq!(frontend.message("liveness")["state"], "unresponsive");
    assert_eq!(frontend.message("liveness")["state"], "responsive");
    assert_replaced_by_the_watchdog(&world, &server);
    world.ok(&["send", "s", "--enter"]);
    assert_eq!((waiter.finish().code, &frontend.message("exit")["code"]), (7, &json!(7)));
}

#[test]
fn a_deadline_and_an_exit_are_not_hidden_by_a_frozen_server() {
    let world = World::new();
    world.start_with("timed", &["--kill-after", "5s"], FOREVER);
    world.start("ending", FOREVER);
    let keepers = ["timed", "ending"].map(|name| world.process(name, "keeper_pid"));
    let program = world.process("ending", "pid");
    ["timed", "ending"].iter().for_each(|name| signal(&world.process(name, "server_pid"), SIGSTOP));
    signal(&program, SIGKILL);
    eventually("both hosts have finished, unasked", || !keepers.iter().any(is_alive));
    assert_eq!(world.status("timed")["exit"]["cause"], "timeout");
    assert_eq!(world.status("ending")["exit"]["signal"], 9);
}

#[test]
fn kill_gets_through_a_frozen_server() {
    let world = World::new();
    world.start("s", FOREVER);
    signal(&world.process("s", "server_pid"), SIGSTOP);
    assert_eq!(world.json(&["kill", "s"])["exit"]["cause"], "killed");
    assert_eq!(world.events("s", "server-replaced")[0]["by"]["command"], "ptyhost");
}

#[test]
fn a_server_that_pushes_back_for_a_lossless_reader_is_not_replaced() {
    let world = World::new();
    let job = "echo ready; until [ -e go ]; do sleep 0.05; done; head -c 5000000 /dev/zero";
    let run = world.spawn(&["run", "--name", "s", "--log-limit", "64KiB", "--", "sh", "-c", job]);
    eventually("it prints", || !run.stdout().is_empty());
    signal(&run.identity(), SIGSTOP);
    world.sh(">go").ok();
    world.status_when("s", "it floods", |status| status["output_bytes"].as_u64() > Some(64 << 10));
    let_pass(&world, "14s");
    assert_eq!(world.status("s")["state"], "running");
    signal(&run.identity(), SIGCONT);
    assert_eq!(run.finish().stdout.len(), 5_000_006);
    assert_eq!(world.events("s", "server-replaced"), [] as [Value; 0]);
}

#[test]
fn a_busy_server_is_not_replaced_after_everything_was_suspended() {
    let world = World::new();
    world.start("s", BUSY);
    world.await_output("s", "^5$");
    let [keeper, server] = ["keeper_pid", "server_pid"].map(|field| world.process("s", field));
    [&keeper, &server].into_iter().for_each(|process| signal(process, SIGSTOP));
    let_pass(&world, "13s");
    // The keeper wakes first, with output pending and its last sample long past.
    signal(&keeper, SIGCONT);
    let_pass(&world, "1s");
    signal(&server, SIGCONT);
    assert_eq!(world.process("s", "server_pid"), server);
}

#[test]
fn the_screen_holds_reports_and_the_owner_carry_over_to_the_next_server() {
    let world = World::new();
    let (owner, pid) = bystander(&world);
    world.start("s", r"seq 30000; printf '\e]2;title\a\e[?1049h\e[5;9H\e[31mred'; read");
    world.await_output("s", "red");
    world.ok(&["resize", "s", "61x17"]);
    world.ok(&["hold", "s", "--reason", "upload"]);
    world.ok(&["report", "blocked", "which?", "--session", "s"]);
    world.ok(&["label", "s", "team=a"]);
    world.ok(&["wait", "s", "--input"]);
    world.ok(&["adopt", "s", "--owner", &pid]);
    let snapshot = || {
        let status =
            world.status_when("s", "it answers", |status| status["liveness"] == "responsive");
        let fields = ["work", "owner", "labels", "title", "attention", "cols", "output_bytes"];
        (
            fields.map(|field| status[field].clone()),
            world.json(&["screen", "s", "--ansi", "--history", "99"]),
        )
    };
    let before = snapshot();
    for _ in 0..3 {
        kill_server(&world);
        assert_eq!(snapshot(), before);
    }
    signal(&owner.identity(), SIGKILL);
    assert_eq!(world.await_gone("s")["exit"]["cause"], "owner-gone");
}

#[test]
fn a_deadline_is_not_put_off_by_new_servers() {
    let world = World::new();
    world.start_with("s", &["--kill-after", "2s"], FOREVER);
    // Each server lives for far less than the deadline.
    eventually("it has timed out", || world.run(&["repair", "s"]).stderr.contains("no host"));
    assert_eq!(world.status("s")["exit"]["cause"], "timeout");
}

#[test]
fn a_stop_in_progress_is_finished_by_the_next_server() {
    let world = World::new();
    world.start(
        "s",
        "trap '' HUP; trap 'echo asked >>asked' TERM; echo ready; while :; do read; done",
    );
    world.await_output("s", "ready");
    let kill = world.spawn(&["kill", "s", "--grace", "5s", "--reason", "enough"]);
    world.await_file("asked");
    // Nobody is left to ask again.
    signal(&kill.identity(), SIGKILL);
    kill_server(&world);
    let exit = &world.await_gone("s")["exit"];
    assert_eq!(
        json!([exit["cause"], exit["reason"], exit["signal"]]),
        json!(["killed", "enough", 9])
    );
    assert_eq!((world.read("asked").as_str(), world.events("s", "stopping").len()), ("asked\n", 1));
}

#[test]
fn no_query_is_answered_twice_and_no_input_arrives_twice() {
    let world = World::new();
    // Each query has an answer of its own: the cursor is put somewhere new first.
    let program = r"
import os, select, tty
tty.setraw(0)
with open('in', 'ab', 0) as got:
    for n in range(500 * 200):
        os.write(1, b'\x1b[%d;%dH\x1b[6n' % (n // 500 + 1, n % 500 + 1))
        if select.select([0], [], [], 0.05)[0]: got.write(os.read(0, 4096))
        select.select([], [], [], 0.001)";
    world.ok(&["new", "s", "--size", "500x200", "--", "python3", "-c", program]);
    eventually("it is answered", || !world.read("in").is_empty());
    let mut delivered = Vec::new();
    for round in 0..40 {
        let (server, word) = (world.process("s", "server_pid"), format!("<{round}>"));
        let send = world.spawn(&["send", "s", &word]);
        std::thread::sleep(std::time::Duration::from_micros(round * 250));
        signal(&server, SIGKILL);
        delivered.extend((send.finish().code == 0).then_some(word));
    }
    world.ok(&["send", "s", "<last>"]);
    let got =
        until("all has been read", || Some(world.read("in")).filter(|got| got.contains("<last>")));
    let mut pieces: Vec<&str> = got.split_inclusive(['R', '>']).collect();
    assert!(delivered.iter().all(|word| pieces.contains(&word.as_str())), "{delivered:?} {got:?}");
    pieces.sort_unstable();
    assert_eq!(pieces.windows(2).find(|pair| pair[0] == pair[1]), None);
}

#[test]
fn a_terminal_stays_attached_across_a_killed_server() {
    let world = World::new();
    world.start("s", "exec cat");
    let mut terminal = world.attach("s");
    terminal.type_in("before\r");
    terminal.await_text("before\nbefore");
    kill_server(&world);
    world.status_when("s", "it is back", |status| status["repaints"] == 2);
    terminal.type_in("after\r");
    terminal.await_text("before\nbefore\nafter\nafter");
    terminal.detach();
}

#[test]
fn a_job_and_its_clients_go_on_under_a_killed_or_frozen_keeper() {
    for fault in [SIGKILL, SIGSTOP] {
        let world = World::new();
        let run = world.spawn(&["run", "--name", "s", "--", "bash", "-c", BUSY]);
        eventually("it prints", || !run.stdout().is_empty());
        let keeper = world.process("s", "keeper_pid");
        signal(&keeper, fault);
        let printed = run.stdout().len();
        eventually("it prints on", || run.stdout().len() > printed);
        let (expected, ran) = (end_busy(&world), run.finish());
        assert_eq!((ran.code, ran.text()), (7, expected), "{fault}");
        world.await_gone("s");
        assert_eq!(world.events("s", "keeper-lost").len(), usize::from(fault == SIGKILL));
    }
}

#[test]
fn a_program_whose_first_act_kills_or_freezes_its_parent_keeps_its_output_and_result() {
    let world = World::new();
    for signal in ["TERM", "KILL", "STOP"] {
        for _ in 0..10 {
            let job = format!("kill -{signal} $PPID; echo still here; exit 3");
            let ran = world.run(&["run", "--", "sh", "-c", &job]);
            assert_eq!((ran.code, ran.text().as_str()), (3, "still here\n"), "{}", ran.stderr);
        }
    }
    assert_eq!(world.ok(&["events", "--all"]).matches("started as").count(), 30);
    eventually("no process is left", || world.processes().is_empty());
}

#[test]
fn what_cannot_be_saved_is_refused_and_what_cannot_be_recorded_is_tried_again() {
    let world = World::new();
    let id = world.start("s", "exec cat");
    let server = world.process("s", "server_pid");
    let limit_files =
        |size| world.sh(&format!("prlimit --pid {} --fsize={size}:", server.pid)).ok();
    limit_files("0");
    for change in
        [&["hold", "s", "--reason", "x"][..], &["rename", "s", "t"], &["label", "s", "a=1"]]
    {
        world.run(change).fails(1, "cannot save");
    }
    let status = world.status("s");
    assert_eq!(json!([status["name"], status["labels"]]), json!(["s", {}]));
    assert_ne!(status["work"][0]["kind"], "hold");
    world.run(&["status", "t"]).fails(3, "t");

    world.ok(&["resize", "s", "99x9"]);
    world.ok(&["wait", "s", "--quiet", "500ms"]);
    limit_files("unlimited");
    let record = format!("state/sessions/{id}/record");
    eventually("the record is written", || world.read(&record).contains(r#""cols":99"#));
    kill_server(&world);
    assert_eq!(world.status("s")["cols"], 99);
}

#[test]
fn a_stop_works_under_a_killed_or_frozen_keeper_and_says_how_far_it_saw() {
    for (fault, coverage) in [(SIGKILL, "partial"), (SIGSTOP, "full")] {
        let world = World::new();
        world.start("s", &format!("setsid -f sh -c 'echo $$ >job; exec sleep 9999'; {FOREVER}"));
        let job = world.pid_in("job");
        signal(&world.process("s", "keeper_pid"), fault);
        let exit = &world.json(&["kill", "s"])["exit"];
        assert_eq!(
            json!([exit["coverage"], exit["signal"], is_alive(&job)]),
            json!([coverage, 1, false])
        );
    }
}

#[test]
fn a_session_that_lost_both_processes_keeps_its_screen_and_restarts_and_harms_no_other() {
    let world = World::new();
    world.start("other", FOREVER);
    world.start_with(
        "s",
        &["--label", "team=a"],
        &format!("echo run >>runs; seq 30000; {FOREVER}"),
    );
    world.await_output("s", "^30000");
    let (screen, waiter) = (world.ok(&["screen", "s"]), world.spawn(&["wait", "s"]));
    let host = ["keeper_pid", "server_pid"].map(|field| world.process("s", field));
    host.iter().for_each(|process| signal(process, SIGKILL));

    waiter.finish().fails(125, "");
    let status = world.await_gone("s");
    assert_eq!((&status["state"], &status["exit"]), (&json!("lost"), &Value::Null));
    assert_eq!(
        (world.ok(&["screen", "s"]), world.ok(&["logs", "s"]).lines().count()),
        (screen, 30000)
    );
    assert_eq!(world.status("other")["liveness"], "responsive");
    world.ok(&["restart", "s"]);
    eventually("it runs again", || world.read("runs") == "run\nrun\n");
    assert_eq!(world.status("s")["labels"], json!({"team": "a"}));
}

#[test]
fn after_a_reboot_no_recorded_pid_means_anything() {
    let world = World::new();
    world.start_with("s", &["--no-tty"], &format!("echo last words; {FOREVER}"));
    world.await_output("s", "last words");
    let [keeper, server, program] =
        ["keeper_pid", "server_pid", "pid"].map(|field| world.process("s", field));
    [keeper, server].iter().for_each(|process| signal(process, SIGKILL));
    // The program stands for a process of the next boot, with the same pid and start time.
    world.edit_record("s", |record| record["program"]["boot"] = "an earlier boot".into());
    let status = world.json(&["kill", "s"]);
    assert_eq!(
        json!([status["state"], status["leftovers"], is_alive(&program)]),
        json!(["lost", [], true])
    );
    assert_eq!(world.ok(&["logs", "s"]), "last words");
    world.ok(&["restart", "s"]);
}

#[test]
fn a_background_job_that_lost_its_host_can_still_be_killed() {
    let world = World::new();
    world.start_with("s", &["--no-tty"], FOREVER);
    let [keeper, server, program] =
        ["keeper_pid", "server_pid", "pid"].map(|field| world.process("s", field));
    [keeper, server].iter().for_each(|process| signal(process, SIGKILL));
    world.run(&["rm", "s"]).fails(4, "kill it first");
    world.run(&["kill", "s", "--if-idle"]).fails(4, "unknown");
    assert_eq!(world.json(&["kill", "s"])["leftovers_stop"]["coverage"], "partial");
    assert!(!is_alive(&program));
}

fn crash(server: &Identity) {
    signal(server, SIGABRT);
    eventually("it has crashed", || !is_alive(server));
}

#[test]
fn crashes_that_the_output_did_not_cause_cost_no_screen() {
    let world = World::new();
    world.start("s", "seq 100; read");
    world.await_output("s", "^100");
    let screen = world.ok(&["screen", "s", "--history", "999"]);
    for _ in 0..3 {
        crash(&world.process("s", "server_pid"));
        assert_eq!(world.ok(&["screen", "s", "--history", "999"]), screen);
    }
}

#[test]
fn output_that_two_servers_crashed_on_is_passed_over() {
    let world = World::new();
    let id = world.start("s", "echo poison; read; echo later; read");
    world.await_output("s", "poison");
    let mut server = world.process("s", "server_pid");
    // A checkpoint that cannot be opened keeps each new server in its replay until it is crashed.
    world.sh(&format!("mkfifo state/sessions/{id}/checkpoint")).ok();
    for _ in 0..2 {
        crash(&server);
        server = until("the next is in its replay", || {
            let is_opening = |pid| {
                let place = world.read(&format!("/proc/{pid}/wchan"));
                ["wait_for_partner", "fifo_open"].iter().any(|name| place.starts_with(name))
            };
            let mut all = world.processes().into_iter();
            all.find(|stat| stat.name == "ptyhost-server" && is_opening(stat.pid))
        })
        .identity();
    }
    crash(&server);
    assert_eq!(world.ok(&["screen", "s"]), "");
    assert_eq!(world.events("s", "screen-reset")[0]["offset"], "poison\r\n".len());
    world.ok(&["send", "s", "--enter"]);
    world.await_output("s", "later");
    assert_eq!(
        (world.ok(&["screen", "s"]), world.ok(&["logs", "s"])),
        ("later".into(), "poison\n\nlater".into())
    );
}

#[test]
fn servers_that_keep_dying_never_cost_the_job() {
    let world = World::new();
    let run = world.spawn(&["run", "--name", "s", "--", "bash", "-c", BUSY]);
    eventually("it prints", || !run.stdout().is_empty());
    for _ in 0..9 {
        crash(&world.process("s", "server_pid"));
    }
    let (expected, ran) = (end_busy(&world), run.finish());
    assert_eq!((ran.code, ran.text()), (7, expected));
}
