//! A declared status holds only while the program that declared it runs.

use crate::activity::{BASH, await_activity, enter, kinds};
use crate::support::*;

const DONE: &str = r"printf '\e]7501;state=done\e\\'";

#[test]
fn idle_does_not_hold_for_the_command_that_is_execd_next() {
    let world = World::new();
    let external = format!("/usr/bin/{DONE}");
    for says in ["ptyhost report idle", DONE, &external] {
        for _ in 0..10 {
            world.start("s", &format!("{says}; sleep 9999"));
            world.await_program("s", "sleep");
            world.run(&["kill", "s", "--if-idle"]).fails(4, "running sleep");
            assert_eq!(world.json(&["kill", "s"])["exit"]["discarded"][0]["command"], "sleep");
        }
    }
}

#[test]
fn an_exec_is_seen_though_the_name_stays_the_same() {
    let world = World::new();
    world.start(
        "s",
        "mkfifo go never; ptyhost report idle; read <go; exec bash -c 'echo next; read <never'",
    );
    await_activity(&world, "idle", &["declared-idle"]);
    world.sh("echo >go").ok();
    world.await_output("s", "next");
    assert_eq!(world.status("s")["activity"], "working");
}

#[test]
fn a_record_that_is_read_only_after_the_exec_does_not_make_the_next_command_idle() {
    let world = World::new();
    world.start("s", &format!("echo $$ >job; mkfifo go; read <go; {DONE}; sleep 9999"));
    let (job, server) = (world.pid_in("job"), world.process("s", "server_pid"));
    signal(&server, SIGSTOP);
    world.sh("until test -p go; do :; done; echo >go").ok();
    eventually("it has exec'd", || world.read(&format!("/proc/{}/comm", job.pid)) == "sleep\n");
    signal(&server, SIGCONT);
    world.run(&["kill", "s", "--if-idle"]).fails(4, "running sleep");
}

/// An agent that reports through a hook, which ends at once, and exits at its next input.
fn agent(words: &str) -> String {
    format!(r#"python3 -c 'import os; os.system("ptyhost report {words}; :"); input()'"#)
}

#[test]
fn a_report_outlasts_its_hook_and_not_its_agent() {
    let world = World::new();
    world.start("s", &format!("mkfifo go; {}; echo gone; read <go", agent("working")));
    world.ok(&["wait", "s", "--input"]);
    world.ok(&["wait", "s", "--quiet", "1s"]);
    assert_eq!(kinds(&world.status("s"))[0], "declared-working");
    enter(&world, "");
    world.await_output("s", "gone");
    assert_eq!(kinds(&world.status("s")), ["foreground-job"]);
}

#[test]
fn a_wrapper_script_or_a_launcher_is_not_taken_for_the_agent() {
    let launcher = "import os, sys, time; os.system(sys.argv[1]); print('gone'); time.sleep(9999)";
    let wrapper = format!("#!/bin/bash\n{}; echo gone; while :; do :; done", agent("idle"));
    for command in [&["./wrapper"][..], &["python3", "-c", launcher, &agent("idle")]] {
        let world = World::new();
        std::fs::write(world.path("text"), &wrapper).unwrap();
        world.sh("install text wrapper").ok();
        world.ok(&[&["new", "s", "--"], command].concat());
        let idle = await_activity(&world, "idle", &["declared-idle"]);
        world.ok(&["wait", "s", "--quiet", "1s"]);
        // Input would end the report too.
        let is_agent = |stat: &ptyhost_system::process::Stat| {
            stat.name == "python3" && idle["pid"] != stat.pid.0
        };
        signal(&world.processes().into_iter().find(is_agent).unwrap().identity(), SIGKILL);
        world.await_output("s", "gone");
        world.run(&["kill", "s", "--if-idle"]).fails(4, "working");
    }
}

#[test]
fn what_a_tool_printed_does_not_make_its_caller_idle() {
    let world = World::new();
    world.start("s", &format!("mkfifo go; /usr/bin/{DONE}; /usr/bin/echo ready; read <go"));
    world.await_output("s", "ready");
    world.run(&["kill", "s", "--if-idle"]).fails(4, "working");
}

#[test]
fn a_hook_that_goes_on_to_other_work_is_work() {
    let world = World::new();
    world.start("s", "sh -c 'ptyhost report idle; exec sleep 9999'; read");
    world.status_when("s", "it sleeps", |status| status["work"].to_string().contains("sleep"));
    world.run(&["kill", "s", "--if-idle"]).fails(4, "sleep");
}

#[test]
fn working_and_blocked_lapse_when_the_agent_exits_to_its_shell() {
    let world = World::new();
    world.start("s", BASH);
    world.sh("mkfifo go").ok();
    for state in ["working", "blocked"] {
        for says in
            [format!("ptyhost report {state}"), format!(r"printf '\033]7501;state={state}\a'")]
        {
            await_activity(&world, "idle", &["prompt"]);
            enter(&world, &format!(r#"sh -c "{says}; read x <go""#));
            world.status_when("s", state, |status| {
                kinds(status).contains(&&*format!("declared-{state}"))
            });
            world.sh("echo >go").ok();
            assert_eq!(await_activity(&world, "idle", &["prompt"])["attention"], Value::Null);
            // This one has gone before its record is read.
            enter(&world, &format!(r#"sh -c "{says}; :""#));
            assert_eq!(await_activity(&world, "idle", &["prompt"])["attention"], Value::Null);
        }
    }
}

#[test]
fn a_session_that_has_ended_or_is_lost_asks_nothing() {
    let world = World::new();
    for name in ["ended", "lost"] {
        let id = world.start(name, "ptyhost report blocked 'May I?'; read");
        let record = format!("state/sessions/{id}/record");
        eventually("the question is recorded", || {
            world.read(&record).contains(r#""kind":"blocked""#)
        });
    }
    world.ok(&["kill", "ended"]);
    let host = ["keeper_pid", "server_pid"].map(|field| world.process("lost", field));
    host.iter().for_each(|process| signal(process, SIGKILL));
    for name in ["ended", "lost"] {
        assert_eq!(world.await_gone(name)["attention"], Value::Null);
    }
    assert!(!world.ok(&["ls"]).contains("! blocked"));
}

#[test]
fn outside_a_session_a_hook_never_gets_the_code_that_blocks_an_agents_prompt() {
    let world = World::new();
    for words in [
        "report idle",
        "report blocked why --session ''",
        "report blocked '- a list'",
        "hold --reason x",
        "hold --reason x --pid 4194304",
        "release h1",
        "release ''",
        "release",
    ] {
        world.sh(&format!("ptyhost {words}")).fails(3, "not inside one");
    }
    for words in ["report done", "hold", "hold --reason x --for never", "release --what"] {
        world.sh(&format!("ptyhost {words}")).fails(3, "error: ");
    }
    for words in ["report done --session s", "hold s"] {
        world.sh(&format!("ptyhost {words}")).fails(2, "error: ");
    }
}
