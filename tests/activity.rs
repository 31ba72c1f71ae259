//! What a session is doing, and parking: only positive evidence of idleness stops one.

use std::io::Read;

use ptyhost_client::{ErrorCode, StopRequest};

use crate::support::*;

pub const BASH: &str = "exec bash --norc";
/// Says that it is idle, runs what it is told to in a child, and otherwise sits in an event loop.
const AGENT: &str = r#"
import os, select, subprocess, sys
never, _ = os.pipe()
while True:
    print('\x1b]7501;state=idle\x1b\\ready', flush=True)
    select.select([0, never], [], [])
    subprocess.Popen(['sh', '-c', input()])
"#;

pub fn kinds(status: &Value) -> Vec<&str> {
    status["work"].as_array().unwrap().iter().map(|work| work["kind"].as_str().unwrap()).collect()
}

/// Waits for an activity with exactly this evidence.
#[track_caller]
pub fn await_activity(world: &World, activity: &str, evidence: &[&str]) -> Value {
    world.status_when("s", &format!("it is {activity} with {evidence:?}"), |status| {
        status["activity"] == activity && kinds(status) == evidence
    })
}

pub fn enter(world: &World, line: &str) {
    world.ok(&["send", "s", line, "--enter"]);
}

/// Starts a session that may be parked, under a hold that lasts until `release`.
fn start_held(options: &[&str], script: &str) -> World {
    let world = World::new();
    let script = format!("ptyhost hold --reason set-up >$T/hold; {script}");
    world.start_with("s", &[&["--park-after", "1s"], options].concat(), &script);
    world.await_file("hold");
    world
}

fn release(world: &World) {
    world.ok(&["release", "s", &world.await_file("hold")]);
}

/// Checks that the session is left alone for several times its `--park-after`.
#[track_caller]
fn assert_spared(world: &World, activity: &str, evidence: &[&str]) {
    await_activity(world, activity, evidence);
    world.ok(&["wait", "s", "--quiet", "3s"]);
    world.run(&["kill", "s", "--if-idle"]).fails(4, activity);
    assert_eq!(world.events("s", "stopping"), [] as [Value; 0]);
}

#[track_caller]
fn assert_parked(world: &World) {
    let exit = &world.await_gone("s")["exit"];
    assert_eq!(
        json!([exit["cause"], exit["rule"], exit["discarded"], exit["coverage"]]),
        json!(["parked", {"name": "park-after", "after_ms": 1000}, [], "full"])
    );
}

/// Ends the process that wrote its pid to `$T/job`.
fn end_job(world: &World) {
    signal(&world.pid_in("job"), SIGKILL);
}

#[test]
fn a_shell_at_its_prompt_is_parked_and_the_record_says_so_in_words() {
    let world = start_held(&[], BASH);
    let mut watcher = world.terminal(80, 24, &["attach", "s", "--read-only"]).painted();
    release(&world);
    assert_parked(&world);
    watcher.await_text("parked after 1s idle");
    watcher.exit_code();
    for command in [&["status", "s"][..], &["ls"], &["events", "s"]] {
        assert!(world.ok(command).contains("parked"), "{command:?}");
    }
}

#[test]
fn each_shell_is_idle_at_its_prompt_and_waiting_in_its_read() {
    for shell in [BASH, "exec dash", "exec zsh -f", "exec fish"] {
        let world = World::new();
        // With these there, fish does not spend its first start on manual pages.
        world.sh("mkdir -p {.cache,.local/share}/fish/generated_completions").ok();
        world.start("s", shell);
        await_activity(&world, "idle", &["prompt"]);
        enter(&world, "sleep 9999");
        let status = await_activity(&world, "working", &["foreground-job"]);
        assert_eq!(status["foreground"]["pid"], status["work"][0]["pid"]);
        world.status_when("s", "it sleeps", |status| status["foreground"]["command"] == "sleep");
        world.ok(&["send", "s", "--key", "C-c"]);
        await_activity(&world, "idle", &["prompt"]);
        enter(&world, if shell.contains("fish") { "head -n1" } else { "read answer" });
        await_activity(&world, "waiting", &["terminal-read"]);
    }
}

#[test]
fn bash_is_waiting_when_its_line_editor_reads_an_answer() {
    let world = World::new();
    world.start("s", BASH);
    world.sh("echo 'ask' >asks").ok();
    for line in ["read -e -p 'Sure? '", "ask() { if :; then read -e; fi; }; ask", ". ./asks"] {
        await_activity(&world, "idle", &["prompt"]);
        enter(&world, line);
        await_activity(&world, "waiting", &["terminal-read"]);
        enter(&world, "yes");
    }
    for line in ["", "# remark", "fi", "alias a=true", "a", "cat <<END\rx\rEND", "sleep 0 & wait"] {
        enter(&world, line);
        await_activity(&world, "idle", &["prompt"]);
    }
}

#[test]
fn a_silent_background_job_is_not_parked_until_it_ends() {
    let world = start_held(&[], BASH);
    enter(&world, "sleep 9999 & echo $! >job");
    world.await_file("job");
    release(&world);
    assert_spared(&world, "working", &["background-job", "prompt"]);
    end_job(&world);
    assert_parked(&world);
}

#[test]
fn a_sleeping_foreground_job_is_not_parked_until_it_ends() {
    let world = start_held(&[], BASH);
    enter(&world, "sh -c 'echo $$ >job; exec sleep 9999'");
    world.await_file("job");
    release(&world);
    assert_spared(&world, "working", &["foreground-job"]);
    end_job(&world);
    assert_parked(&world);
}

#[test]
fn a_hold_with_no_process_is_not_parked_until_it_is_released() {
    let world = start_held(&[], BASH);
    assert_spared(&world, "working", &["hold", "prompt"]);
    release(&world);
    assert_parked(&world);
}

#[test]
fn an_idle_root_with_a_working_child_is_not_parked_until_the_child_is_done() {
    let world = start_held(
        &[],
        r"mkfifo go; printf '\e]7501;state=idle\e\\\e]7501;state=working:id=review\e\\'
          read <go; printf '\e]7501;state=done:id=review\e\\'; read",
    );
    release(&world);
    assert_spared(&world, "working", &["declared-idle", "declared-working"]);
    world.sh("echo >go").ok();
    assert_parked(&world);
}

#[test]
fn an_agent_that_says_idle_is_not_parked_while_its_script_runs() {
    let world = start_held(&["--env", &format!("AGENT={AGENT}")], r#"exec python3 -c "$AGENT""#);
    world.await_output("s", "ready");
    enter(&world, "echo $$ >job; exec sleep 9999");
    world.await_file("job");
    release(&world);
    assert_spared(&world, "working", &["declared-idle", "background-job"]);
    end_job(&world);
    assert_parked(&world);
}

#[test]
fn an_event_loop_that_says_nothing_is_not_parked_until_it_reports() {
    let event_loop = "import os, select; select.select([0, os.pipe()[0]], [], [])";
    let world = start_held(&[], &format!("exec python3 -c '{event_loop}'"));
    release(&world);
    world.await_program("s", "python3");
    assert_spared(&world, "working", &["foreground-job"]);
    world.ok(&["report", "idle", "--session", "s"]);
    assert_parked(&world);
}

#[test]
fn a_question_is_not_parked_until_it_is_answered() {
    let world = start_held(&[], &format!("read -p 'Go on? '; {BASH}"));
    release(&world);
    assert_spared(&world, "waiting", &["terminal-read"]);
    enter(&world, "yes");
    assert_parked(&world);
}

#[test]
fn an_idle_shell_is_not_parked_until_its_writer_leaves() {
    let world = start_held(&[], BASH);
    let mut terminal = world.attach("s");
    release(&world);
    world.ok(&["wait", "s", "--quiet", "4s"]);
    terminal.detach();
    assert_parked(&world);
}

#[test]
fn a_program_that_says_idle_while_it_computes_is_not_parked() {
    let world = start_held(&[], "ptyhost report idle; until [ -e enough ]; do :; done; read");
    release(&world);
    world.ok(&["wait", "s", "--quiet", "4s"]);
    world.sh(">enough").ok();
    assert_parked(&world);
}

#[test]
fn a_helper_and_its_children_are_not_work_and_are_stopped_with_the_rest() {
    let world = start_held(&["--helper", "*language-server*"], BASH);
    enter(&world, "sh -c 'sleep 9999 & echo $! >job; wait' language-server &");
    let child = world.pid_in("job");
    await_activity(&world, "working", &["hold", "prompt"]);
    release(&world);
    assert_parked(&world);
    assert!(!is_alive(&child));
}

#[test]
fn prompt_marks_tell_a_prompt_from_a_command() {
    let world = World::new();
    world.start("s", r"printf '\e]133;A\a> \e]133;B\a'; read; printf '\e]133;C\a'; read");
    await_activity(&world, "idle", &["prompt"]);
    enter(&world, "a command");
    await_activity(&world, "waiting", &["terminal-read"]);
}

#[test]
fn idle_and_blocked_lapse_on_input_and_working_does_not() {
    let world = World::new();
    world.start("s", "exec cat");
    world.await_program("s", "cat");
    let report = |words: &[&str]| world.ok(&[&["report", "--session", "s"], words].concat());
    for (said, activity) in [("idle", "idle"), ("blocked", "waiting")] {
        report(&[said, "which branch?"]);
        assert_eq!(world.status("s")["activity"], activity);
        enter(&world, "main");
        await_activity(&world, "waiting", &["terminal-read"]);
    }
    report(&["working", "thinking"]);
    enter(&world, "more");
    let status = await_activity(&world, "working", &["declared-working", "terminal-read"]);
    assert_eq!(status["work"][0]["reason"], "thinking");
}

#[test]
fn what_one_job_said_does_not_hold_for_the_next() {
    let world = World::new();
    world.start("s", "mkfifo go; set -m; sh -c 'ptyhost report idle; read x <go'; sleep 9999; :");
    await_activity(&world, "idle", &["declared-idle"]);
    world.sh("echo >go").ok();
    await_activity(&world, "working", &["foreground-job"]);
}

#[test]
fn input_that_has_not_been_read_is_work() {
    let world = World::new();
    world.start("s", FOREVER);
    world.await_program("s", "sleep");
    enter(&world, "typed ahead");
    world.ok(&["report", "idle", "--session", "s"]);
    await_activity(&world, "working", &["declared-idle", "unread-input"]);
}

#[test]
fn a_hold_lapses_with_its_time_its_process_or_its_command() {
    let world = World::new();
    world.start("s", BASH);
    let holder = Running::start(world.program("sleep").arg("9999"));
    world.ok(&["hold", "s", "--reason", "brief", "--for", "200ms"]);
    world.ok(&["hold", "s", "--reason", "pid", "--pid", &holder.child.id().to_string()]);
    let command =
        world.spawn(&["hold", "s", "--reason", "command", "--", "sh", "-c", "cat; exit 7"]);
    let await_reasons = |reasons: &[&str]| {
        world.status_when("s", &format!("the holds are {reasons:?}"), |status| {
            let work = status["work"].as_array().unwrap().iter();
            work.filter_map(|work| work["reason"].as_str()).eq(reasons.iter().copied())
        })
    };
    await_reasons(&["pid", "command"]);
    signal(&holder.identity(), SIGKILL);
    await_reasons(&["command"]);
    assert_eq!(command.finish().code, 7);
    await_activity(&world, "idle", &["prompt"]);
}

#[test]
fn a_hold_that_races_a_kill_if_idle_wins_or_is_refused() {
    let world = World::new();
    for round in 0..30 {
        let id = world.start("s", BASH);
        await_activity(&world, "idle", &["prompt"]);
        let session = world.client().session(id.parse().unwrap());
        let (held, killed) = block_on(async {
            let hold = session.hold("racing", None, None);
            let kill = session.kill(StopRequest { if_idle: true, ..StopRequest::default() });
            if round % 2 == 0 {
                return tokio::join!(hold, kill);
            }
            let (killed, held) = tokio::join!(kill, hold);
            (held, killed)
        });
        match (held, killed) {
            (Ok(_), Err(error)) => assert_eq!(error.code(), ErrorCode::NotIdle),
            (Err(_), Ok(status)) => assert_eq!(status.exit.unwrap().discarded, []),
            both => panic!("exactly one must win: {both:?}"),
        }
        world.ok(&["kill", "s"]);
    }
}

/// The host relies on this to see that a process it may not inspect is waiting for input.
#[test]
fn a_read_of_nothing_fails_exactly_while_another_reader_is_blocked() {
    use std::os::unix::fs::OpenOptionsExt;
    let world = World::new();
    world.start("s", &format!("mkfifo go; echo ready; read <go; read; echo done; {FOREVER}"));
    world.await_output("s", "ready");
    let flags = nix::fcntl::OFlag::O_NONBLOCK | nix::fcntl::OFlag::O_NOCTTY;
    let path = world.status("s")["terminal"].as_str().unwrap().to_owned();
    let terminal =
        std::fs::File::options().read(true).custom_flags(flags.bits()).open(path).unwrap();
    let probe = || (&terminal).read(&mut []).map_err(|error| error.kind());
    assert_eq!(probe(), Ok(0));
    world.sh("echo >go").ok();
    eventually("the reader is blocked", || probe() == Err(std::io::ErrorKind::WouldBlock));
    enter(&world, "");
    world.await_output("s", "done");
    assert_eq!(probe(), Ok(0));
}

#[test]
fn a_select_on_the_terminal_alone_is_waiting() {
    let world = World::new();
    world.start("s", "exec python3 -c 'import select; select.select([0], [], [])'");
    await_activity(&world, "waiting", &["terminal-read"]);
}

mod as_root {
    use super::*;

    #[test]
    fn a_password_prompt_that_may_not_be_inspected_is_waiting() {
        let world = World::of_nobody();
        // Like `sudo`, a program that its user may run and not read cannot be looked into.
        world.sh("install -m 111 /bin/cat secretive").ok();
        world.start("s", "exec ./secretive");
        let status = await_activity(&world, "waiting", &["terminal-read"]);
        world.sh(&format!("cat /proc/{}/syscall", status["pid"])).fails(1, "ermi");
    }
}
