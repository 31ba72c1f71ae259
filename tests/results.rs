//! Whoever starts a job gets all of its output and its result, whatever else goes on.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

#[test]
fn output_that_is_still_in_a_filter_at_the_end_is_waited_for() {
    let world = World::new();
    for filter in
        ["tee log", "sort | cat", "python3 -c 'import sys; sys.stdout.write(sys.stdin.read())'"]
    {
        let script = format!("exec > >({filter}) 2>&1; echo ERROR; echo one");
        for _ in 0..10 {
            assert_eq!(world.ok(&["run", "--", "bash", "-c", &script]), "ERROR\none");
            assert_eq!(world.ok(&["exec", "s", "--", &script]), "ERROR\none");
            assert_eq!(world.json(&["exec", "s", "--", &script])["output"], "ERROR\none\n");
        }
    }
}

#[test]
fn a_slow_filter_and_one_on_another_descriptor_are_waited_for() {
    let world = World::new();
    let slow = "exec > >(while read line; do sleep 0.25; echo $line; done); seq 12";
    assert_eq!(world.ok(&["run", "--", "bash", "-c", slow]), world.sh("seq 12").ok());
    let aside = "exec 3>&1 >log 2>&1; exec > >(tee /dev/fd/3); echo one; echo ERROR";
    for _ in 0..10 {
        assert_eq!(world.ok(&["run", "--", "bash", "-c", aside]), "one\nERROR");
    }
}

#[test]
fn a_blocked_reader_keeps_its_session_across_a_new_server() {
    let world = World::new();
    let script =
        "ptyhost run --name s -- sh -c 'seq 300000; until test -e go; do sleep .02; done' |
        (until test -e read; do sleep .02; done; wc -l)";
    let run = Running::start(world.program("bash").args(["-c", script]));
    eventually("it has printed", || world.run(&["logs", "s", "--tail", "1"]).text() == "300000\n");
    world.ok(&["repair", "s"]);
    world.sh(">go; ptyhost wait s").ok();
    for _ in 0..2 {
        world.run(&["rm", "s"]).fails(4, "has yet to take its output");
    }
    world.sh(">read").ok();
    assert_eq!(run.finish().ok(), "300000");
}

#[test]
fn a_daemon_that_keeps_the_pipe_open_does_not_keep_the_result() {
    let world = World::new();
    for daemon in ["sleep 9999", "while :; do :; done", "while :; do echo tick; sleep 0.02; done"] {
        assert_eq!(
            world
                .run(&["run", "--name", "s", "--", "sh", "-c", &format!("{daemon} & exit 3")])
                .code,
            3
        );
        assert_eq!(pick(&world.json(&["kill", "s"])["exit"], "cause code"), json!(["exited", 3]));
    }
}

#[test]
fn pruning_takes_no_result_from_its_creator() {
    let (world, done) = (World::new(), AtomicBool::new(false));
    let job = ["--", "sh", "-c", "echo hi; exit 3"];
    let create = || {
        for _ in 0..40 {
            for route in [&[][..], &["--via", "env"]] {
                for words in [
                    &[&["run"][..], &job].concat()[..],
                    &["exec", "s", "--", job[3]],
                    &["exec", "s", "--max-output=99", "--", job[3]],
                ] {
                    let ran = world.run(&[route, words].concat());
                    assert_eq!(
                        (ran.code, ran.text().as_str()),
                        (3, "hi\n"),
                        "{words:?}: {}",
                        ran.stderr
                    );
                }
            }
            let mut viewer = world.spawn(&[&["attach", "-c", "x", "--json"][..], &job].concat());
            assert_eq!(viewer.message("exit")["code"], 3);
            viewer.finish();
            assert_eq!(world.json(&["new", "--", "true"])["created"], true);
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                block_on(world.client().prune()).unwrap();
            }
        });
        let created = scope.spawn(create).join();
        done.store(true, Ordering::Relaxed);
        created.unwrap();
    });
}

#[test]
fn a_limit_on_the_size_of_files_costs_no_byte() {
    let world = World::new();
    let whole = world.sh("seq 1000000").stdout;
    for (blocks, options) in [(1000, ""), (1000, "--no-record"), (30, "--log-limit 100k")] {
        let ran = world.sh(&format!("ulimit -f {blocks}; ptyhost run {options} -- seq 1000000"));
        assert!(ran.code == 0 && ran.stdout == whole, "{options}: {}", ran.stderr);
    }
    world.sh("ulimit -f 1000; ptyhost run --name kept -- seq 1000000").ok();
    world.await_gone("kept");
    assert!(world.run(&["logs", "kept", "--raw"]).stdout == whole);
}

#[test]
fn a_reader_that_did_lose_bytes_does_not_exit_with_zero() {
    let world = World::new();
    let job = "echo up; until test -e go; do sleep .02; done; seq 500000";
    let run = world.spawn(&["run", "--name", "s", "--", "sh", "-c", job]);
    eventually("it is up", || !run.stdout().is_empty());
    signal(&run.identity(), SIGSTOP);
    world.sh(">go; ptyhost wait s").ok();
    let server = world.process("s", "server_pid");
    signal(&server, SIGSTOP);
    world.sh("rm state/sessions/*/output.*").ok();
    signal(&server, SIGKILL);
    signal(&run.identity(), SIGCONT);
    run.finish().fails(125, "gap: ");

    world.ok(&["exec", "sh", "--log-limit", "1k", "--id", "big", "--", "seq 1000000"]);
    world.run(&["exec", "sh", "--id", "big"]).fails(125, "gap: ");
}
