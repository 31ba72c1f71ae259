//! A stop reaches all of a session's processes and no others, and its record says who and why.

use crate::owners::bystander;
use crate::support::*;

/// Every way that a process has of being missed. Each writes its pid to a file of its name.
const EVASIVE: &str = r#"set -m
    sleep 9999 & kill -STOP $!; echo $! >stopped
    (sleep 9999 & echo $! >double-forked)
    setsid -f sh -c 'echo $$ >setsid; exec sleep 9999'
    setsid -f env -i sh -c 'echo $$ >anonymous; exec sleep 9999'
    sh -c 'trap "" HUP TERM; echo $$ >deaf; exec sleep 9999' &
    sh -c 'trap "" HUP TERM; echo $$ >forking; while :; do setsid -f sleep 9999; sleep 0.02; done' &
    sleep 9999; :"#;

#[test]
fn a_stop_takes_stopped_detached_deaf_and_forking_descendants() {
    for options in [&[][..], &["--no-tty"]] {
        let world = World::new();
        world.start_with("s", options, EVASIVE);
        let names = ["stopped", "double-forked", "setsid", "anonymous", "deaf", "forking"];
        let processes = names.map(|name| world.pid_in(name));
        let exit = &world.json(&["kill", "s", "--grace", "300ms"])["exit"];
        assert_eq!(processes.map(|process| is_alive(&process)), [false; 6]);
        assert_eq!((&exit["survivors"], &exit["coverage"]), (&json!([]), &json!("full")));
        assert!(world.processes().iter().all(|stat| stat.name.starts_with("ptyhost")));
    }
}

#[test]
fn a_process_that_forks_and_exits_without_pause_is_caught() {
    let world = World::new();
    let hopper = "import os, signal, time
for number in signal.SIGHUP, signal.SIGTERM: signal.signal(number, signal.SIG_IGN)
if os.fork(): time.sleep(9999)
print('hopping', flush=True)
end = time.time() + 60
while time.time() < end and not os.fork(): time.sleep(0.001)";
    world.ok(&["new", "s", "--no-tty", "--", "python3", "-c", hopper]);
    world.await_output("s", "hopping");
    let status = world.json(&["kill", "s", "--grace", "100ms"]);
    assert_eq!((&status["exit"]["survivors"], &status["leftovers"]), (&json!([]), &json!([])));
    world.await_gone("s");
}

#[test]
fn a_tree_that_obeys_does_not_wait_out_the_grace() {
    let world = World::new();
    world.start("s", "for i in $(seq 300); do sleep 9999 & done; kill -STOP $!; echo ready; wait");
    world.await_output("s", "ready");
    let exit = &world.json(&["kill", "s", "--grace", "1h"])["exit"];
    assert_eq!(exit["discarded"].as_array().unwrap().last().unwrap()["reason"], "237 more");
}

#[test]
fn a_clean_up_gets_its_grace_and_may_run_commands() {
    for trap in ["TERM", "EXIT", "HUP TERM"] {
        let world = World::new();
        let clean_up = "sleep 0.3 && echo tidy >>done; exit";
        world.start("s", &format!("trap '{clean_up}' {trap}; echo ready; while :; do :; done"));
        world.await_output("s", "ready");
        world.ok(&["kill", "s", "--grace", "1h"]);
        assert_eq!(world.read("done"), "tidy\n", "{trap}");
    }
}

#[test]
fn a_clean_up_is_not_hung_up_by_the_end_of_its_wrapper_or_its_shell() {
    let job = "trap 'sleep 0.3; echo tidy >done; exit' TERM; echo $$ >job; while :; do :; done";
    for shell in ["read line; eval \"$line\"", "exec bash --norc"] {
        let world = World::new();
        world.start_with("s", &["--env", &format!("JOB={job}")], shell);
        world.ok(&["send", "s", r#"sh -c "$JOB"; >next"#, "--enter"]);
        world.await_file("job");
        world.ok(&["kill", "s", "--grace", "1h"]);
        assert_eq!((world.read("done").as_str(), world.path("next").exists()), ("tidy\n", false));
    }
}

#[test]
fn a_stop_forgets_no_process_when_the_keeper_dies_in_the_middle_of_it() {
    let world = World::new();
    let hidden = r#"trap "" HUP TERM; echo $$ >job; exec sleep 9999"#;
    world.start("s", &format!("setsid -f env -i T=$T sh -c '{hidden}'; {FOREVER}"));
    let (job, keeper) = (world.pid_in("job"), world.process("s", "keeper_pid"));
    let _first = world.spawn(&["kill", "s", "--grace", "1h"]);
    eventually("the stop has begun", || !world.events("s", "stopping").is_empty());
    signal(&keeper, SIGKILL);
    assert_eq!(world.json(&["kill", "s", "--grace", "0s"])["exit"]["coverage"], "partial");
    assert!(!is_alive(&job));
}

#[test]
fn an_interactive_shell_does_not_wait_out_the_grace() {
    let world = World::new();
    for shell in ["exec bash --norc", "exec dash", "exec zsh -f"] {
        world.start("s", shell);
        world.ok(&["wait", "s", "--idle"]);
        world.ok(&["kill", "s", "--grace", "1h"]);
    }
    world.ok(&["exec", "scripts", "--", "true"]);
    world.ok(&["kill", "scripts", "--grace", "1h"]);
}

#[test]
fn a_stop_spares_the_callers_group_its_ancestors_and_other_sessions() {
    let world = World::new();
    world.start("sibling", FOREVER);
    let script = "trap 'echo signalled' HUP TERM CONT; sleep 9999 >/dev/null 2>&1 & echo $! >peer
        ptyhost new s -- sleep 9999 >/dev/null; (ptyhost kill s >/dev/null; :); echo unharmed";
    assert_eq!(world.sh(script).ok(), "unharmed");
    assert!(is_alive(&world.pid_in("peer")));
    assert_eq!(world.status("sibling")["state"], "running");
}

#[test]
fn a_stop_spares_a_nested_session_whichever_keeper_has_died() {
    for dead in [None, Some("inner"), Some("outer")] {
        let world = World::new();
        let inner = "(sleep 9999 & echo $! >orphan); exec sleep 9999";
        world.start("outer", &format!("ptyhost new inner -- sh -c '{inner}'; echo up; {FOREVER}"));
        world.await_output("outer", "up");
        let spared = [
            world.pid_in("orphan"),
            world.process("inner", "pid"),
            world.process("inner", "server_pid"),
        ];
        dead.iter().for_each(|name| signal(&world.process(name, "keeper_pid"), SIGKILL));
        assert_eq!(world.status("outer")["work"].as_array().unwrap().len(), 1, "{dead:?}");
        world.ok(&["kill", "outer"]);
        world.await_gone("outer");
        assert_eq!(spared.each_ref().map(is_alive), [true; 3], "{dead:?}");
        world.ok(&["kill", "inner"]);
        assert_eq!(spared[..2].iter().filter(|process| is_alive(process)).count(), 0);
    }
}

#[test]
fn an_outsider_that_has_copied_the_sessions_id_is_spared() {
    for dead in [&["keeper_pid"][..], &["keeper_pid", "server_pid"]] {
        let world = World::new();
        let job = format!("setsid -f sh -c 'echo $$ >insider; exec sleep 9999'; {FOREVER}");
        let id = world.start_with("s", &["--no-tty"], &job);
        let outside = "setsid -f sh -c 'echo $$ >outsider; exec sleep 9999' >/dev/null 2>&1";
        world.sh(&format!("PTYHOST_SESSION={id} {outside}")).ok();
        let processes = ["insider", "outsider"].map(|name| world.pid_in(name));
        let host: Vec<_> = dead.iter().map(|field| world.process("s", field)).collect();
        host.iter().for_each(|process| signal(process, SIGKILL));
        world.ok(&["kill", "s"]);
        assert_eq!(processes.each_ref().map(is_alive), [false, true]);
    }
}

#[test]
fn a_kill_from_inside_completes_and_is_recorded() {
    let world = World::new();
    world.start(
        "s",
        "sleep 9999 & echo $! >job; read; ptyhost kill $PTYHOST_SESSION --reason done; read",
    );
    let job = world.pid_in("job");
    world.ok(&["send", "s", "--enter"]);
    let exit = &world.await_gone("s")["exit"];
    assert_eq!(
        json!([exit["cause"], exit["by"]["command"], exit["reason"], is_alive(&job)]),
        json!(["killed", "ptyhost", "done", false])
    );
}

#[test]
fn the_record_names_the_sender_the_reason_and_what_was_cut_short() {
    let world = World::new();
    world.start("s", FOREVER);
    let job =
        world.status_when("s", "it sleeps", |status| status["foreground"]["command"] == "sleep");
    let hold = world.ok(&["hold", "s", "--reason", "uploading"]);
    let (mut terminal, mut frontend) = (world.attach("s"), world.spawn(&["attach", "s", "--json"]));
    frontend.message("repaint");
    let kill = world.spawn(&["kill", "s", "--reason", "out of budget"]);
    let (sender, said) = (kill.child.id(), kill.finish().ok());

    let exit = world.await_gone("s")["exit"].clone();
    let by =
        json!({"pid": sender, "uid": ptyhost_system::process::own_uid(), "command": "ptyhost"});
    assert_eq!(
        json!([exit["cause"], exit["by"], exit["reason"]]),
        json!(["killed", by, "out of budget"])
    );
    assert_eq!(
        (&exit["discarded"][0]["id"], &exit["discarded"][1]["pid"]),
        (&json!(hold), &job["pid"])
    );
    assert_eq!(frontend.message("exit")["by"], by);
    assert_eq!(world.events("s", "stopping")[0]["stop"]["discarded"], exit["discarded"]);
    terminal.await_text("killed by ptyhost");
    assert_eq!(terminal.exit_code(), 129);
    for text in [said, world.ok(&["status", "s"]), world.ok(&["events", "s"])] {
        let has = |words: &str| text.contains(words);
        assert!(
            has(&format!("pid {sender}")) && has("out of budget") && has("uploading"),
            "{text}"
        );
    }
    assert_eq!(world.json(&["kill", "s", "--reason", "again"])["exit"], exit);
}

#[test]
fn kill_after_records_its_rule() {
    let world = World::new();
    world
        .run(&["run", "--name", "s", "--kill-after", "200ms", "--", "sleep", "9999"])
        .fails(129, "--kill-after");
    let exit = &world.status("s")["exit"];
    assert_eq!(
        json!([exit["cause"], exit["rule"]]),
        json!(["timeout", {"name": "kill-after", "after_ms": 200}])
    );
}

#[test]
fn a_second_kill_joins_the_first_and_can_shorten_its_grace() {
    let world = World::new();
    world.start("s", &format!("trap '' HUP TERM; echo ready; {FOREVER}"));
    world.await_output("s", "ready");
    let first = world.spawn(&["kill", "s", "--grace", "1h", "--reason", "first"]);
    eventually("the stop has begun", || !world.events("s", "stopping").is_empty());
    world.run(&["hold", "s", "--reason", "late"]).fails(4, "being stopped");
    let exit = &world.json(&["kill", "s", "--grace", "0s"])["exit"];
    assert_eq!((&exit["reason"], &exit["signal"]), (&json!("first"), &json!(9)));
    first.finish().ok();
}

#[test]
fn what_a_program_left_running_is_listed_until_it_is_killed() {
    let world = World::new();
    world.start_with("s", &["--no-tty"], "sleep 9999 & echo $! >job; exit 3");
    assert_eq!(world.run(&["wait", "s"]).code, 3);
    let job = world.pid_in("job");
    assert_eq!(identity(&world.status("s")["leftovers"][0]["pid"]), job);
    let status = world.json(&["kill", "s"]);
    assert_eq!(
        json!([status["exit"]["code"], status["leftovers_stop"]["cause"], is_alive(&job)]),
        json!([3, "killed", false])
    );
}

#[test]
fn kill_by_label_takes_each_match_and_if_idle_only_the_idle() {
    let world = World::new();
    world.start_with("idle", &["--label", "team=a"], "exec bash --norc");
    world.start("busy", FOREVER);
    world.start_with("other", &["--label", "team=b"], FOREVER);
    world.ok(&["label", "busy", "team=a"]);
    world.ok(&["wait", "idle", "--idle"]);
    let states = || ["idle", "busy", "other"].map(|name| world.status(name)["state"].clone());
    world.run(&["kill", "--label", "team=a", "--if-idle"]).fails(4, "working");
    assert_eq!(states(), ["exited", "running", "running"]);
    world.ok(&["kill", "--label", "team=a"]);
    assert_eq!(states(), ["exited", "exited", "running"]);
}

#[test]
fn signal_reaches_the_foreground_job_alone() {
    let world = World::new();
    world.start("s", "set -m; sleep 9999 & echo $! >back; sh -c 'echo $$ >front; exec sleep 9999'; echo got $?; read");
    let (back, front) = (world.pid_in("back"), world.pid_in("front"));
    assert_eq!(world.ok(&["signal", "s", "term"]), front.pid.to_string());
    world.await_output("s", "got 143");
    assert!(is_alive(&back));
    assert_eq!(world.events("s", "signalled")[0]["signal"], "SIGTERM");
}

#[test]
fn a_stranger_with_a_lost_programs_pid_is_not_signalled() {
    let world = World::new();
    world.sh("TZ=Asia/Tokyo ptyhost new s -- sleep 9999").ok();
    let all = ["keeper_pid", "server_pid", "pid"].map(|field| world.process("s", field));
    all.iter().for_each(|process| _ = ptyhost_system::os::send_signal(process, &[SIGKILL]));
    world.await_gone("s");
    let (stranger, _) = bystander(&world);
    world.edit_record("s", |record| {
        for field in ["program", "keeper", "server"] {
            record[field]["pid"] = stranger.child.id().into();
        }
    });
    assert_eq!(world.json(&["kill", "s"])["state"], "lost");
    world.run(&["repair", "s"]).fails(1, "no host");
    world.ok(&["rm", "s"]);
    assert!(is_alive(&stranger.identity()));
}

#[test]
fn a_bad_pid_hold_glob_or_signal_is_named_and_changes_nothing() {
    let world = World::new();
    world.start("s", "exec cat");
    world.ok(&["wait", "s", "--input"]);
    let snapshot = || (world.ok(&["events", "--all"]), world.status("s")["work"].clone());
    let before = snapshot();
    for pid in ["0", "-1", "x", "4194304", "99999999999"] {
        let (owner, holder) = (format!("--owner={pid}"), format!("--pid={pid}"));
        world.run(&["new", &owner, "--", "true"]).fails(2, pid);
        world.run(&["adopt", "s", &owner]).fails(2, pid);
        world.run(&["hold", "s", "--reason", "x", &holder]).fails(2, pid);
    }
    world.run(&["release", "s", "0123abcd"]).fails(1, "no hold 0123abcd");
    world.run(&["new", "--helper", "[", "--", "true"]).fails(2, "glob");
    for name in ["NOPE", "0", "999", ""] {
        world.run(&["signal", "s", name]).fails(2, "not a signal");
    }
    assert_eq!(snapshot(), before);
}

mod as_root {
    use super::*;

    #[test]
    fn a_process_that_may_not_be_signalled_is_named_as_a_survivor() {
        let world = World::new();
        // The host is root without the right to signal other users, and the job becomes one.
        let job = format!("trap '' HUP; setpriv --reuid {NOBODY} sleep 9999 & wait");
        let mut new = world.program("setpriv");
        new.args(["--bounding-set=-kill", "ptyhost", "new", "s", "--", "bash", "-c", &job]);
        Running::start(&mut new).finish().ok();
        world.status_when("s", "it sleeps", |status| status["work"][1]["command"] == "sleep");
        world.run(&["kill", "s", "--grace", "0s"]).fails(1, "survived the stop: sleep");
        let status = world.status("s");
        signal(&identity(&status["exit"]["survivors"][0]["pid"]), SIGKILL);
        world.await_gone("s");
    }

    #[test]
    fn a_program_that_outlived_a_stop_is_recorded_as_ending_by_itself() {
        let world = World::new();
        let become_another =
            ["setpriv", "--reuid", &NOBODY.to_string(), "sh", "-c", "read x; exit 7"];
        let mut new = world.program("setpriv");
        new.args(["--bounding-set=-kill", "ptyhost", "new", "s", "--"]).args(become_another);
        Running::start(&mut new).finish().ok();
        world.await_program("s", "sh");
        world.run(&["kill", "s", "--grace", "0s"]).fails(1, "survived");
        world.ok(&["send", "s", "--enter"]);
        assert_eq!(pick(&world.await_gone("s")["exit"], "cause code"), json!(["exited", 7]));
    }
}
