//! Waiting for a condition, with no race after a send.

use ptyhost_client::{Conditions, LogOptions, Spec, Typed, Wait, WaitReason};

use crate::support::*;

#[test]
fn five_hundred_repl_rounds_under_load_never_return_early() {
    let world = World::new();
    for hog in 0..std::thread::available_parallelism().unwrap().get() {
        world.start(&format!("hog{hog}"), "while :; do :; done");
    }
    let repl = block_on(world.client().start(Spec {
        env: vec![
            ("T".into(), Some(world.path("").into())),
            ("HOME".into(), Some(world.path("").into())),
        ],
        ..Spec::terminal(["python3", "-q"])
    }))
    .unwrap();
    let conditions = Conditions { input: true, ..Conditions::default() };
    for round in 0..500 {
        // Slow rounds of both sorts: one computes, one sleeps.
        let delay =
            ["0", "0 * sum(range(99999))", "__import__('time').sleep(0.01) or 0"][round % 3];
        let text = block_on(async {
            let from = repl.send(Typed::line(format!("({delay}) + {round} + 1000"))).await.unwrap();
            let waited = repl.wait(Wait { conditions, ..Wait::default() }).await.unwrap();
            assert_eq!(waited.reason, WaitReason::Input);
            let max_bytes = Some(waited.next.since(from));
            let options = LogOptions { from: Some(from), max_bytes, ..LogOptions::default() };
            repl.logs(options).await.unwrap().page().await.unwrap().text
        });
        assert!(text.ends_with(&format!("\n{}\n>>> ", round + 1000)), "round {round}: {text:?}");
    }
}

#[test]
fn an_anchored_pattern_waits_for_the_output_and_not_the_echo() {
    let world = World::new();
    world.start("s", "exec bash --norc");
    world.ok(&["wait", "s", "--idle"]);
    world.ok(&["send", "s", "echo READY", "--enter"]);
    assert_eq!(world.ok(&["wait", "s", "--for", "^READY$"]), "READY");

    world.ok(&["send", "s", "until [ -e go ]; do sleep 0.02; done; echo READY", "--enter"]);
    assert_eq!(world.ok(&["wait", "s", "--for", "echo READY"]), "echo READY");
    world
        .run(&["wait", "s", "--for", "^READY$", "--idle", "--input", "--timeout", "500ms"])
        .fails(124, "goes on");
    world.sh(">go").ok();
    assert_eq!(world.json(&["wait", "s", "--for", "^READY$", "--idle"])["reason"], "match");
    assert_eq!(world.ok(&["wait", "s", "--idle"]), "idle");
}

#[test]
fn colours_and_overwrites_hide_no_match_and_a_prompt_shows_as_waiting() {
    let world = World::new();
    world.start("s", r"printf '10%%\r99%%\r\e[1mall \e[32mdone\e[m\nName? '; read -r x");
    assert_eq!(world.ok(&["wait", "s", "--for", "^all done$"]), "all done");
    assert_eq!(world.ok(&["wait", "s", "--for", r"^Name\?"]), "Name?");
    assert_eq!(world.ok(&["wait", "s", "--input"]), "input");
    assert_eq!(world.status("s")["activity"], "waiting");
    let screen = world.json(&["screen", "s"]);
    assert_eq!(screen["text"].as_str().unwrap().trim_end(), "all done\nName?");
    assert_eq!(pick(&screen["cursor"], "row col"), json!([1, 6]));
    assert_eq!(screen["offset"], world.status("s")["output_bytes"]);
}

#[test]
fn next_walks_from_match_to_match_and_the_end_comes_as_a_failure() {
    let world = World::new();
    world.start("s", "printf 'n=1\\nother\\nn=2\\n\\377n=3'; exit 6");
    assert_eq!(world.run(&["wait", "s"]).code, 6);
    let mut from = "0".to_owned();
    for wanted in ["n=1", "n=2", "n=3"] {
        let found = world.json(&["wait", "s", "--for", r"n=\d", "--from", &from, "--timeout", "0"]);
        assert_eq!(found["match"], wanted);
        from = found["next"].to_string();
    }
    world.run(&["wait", "s", "--for", "n=", "--from", &from]).fails(1, "ended first");
    world.run(&["wait", "s", "--input"]).fails(1, "ended first");
}

#[test]
fn quiet_counts_from_the_last_output() {
    let world = World::new();
    world.start("s", &format!("while [ ! -e go ]; do echo tick; sleep 0.01; done; {FOREVER}"));
    world.run(&["wait", "s", "--quiet", "1h", "--timeout", "50ms"]).fails(124, "goes on");
    world.sh(">go").ok();
    assert_eq!(world.ok(&["wait", "s", "--quiet", "300ms"]), "quiet");
    assert!(world.status("s")["quiet_ms"].as_u64().unwrap() >= 300);
}

#[test]
fn a_port_holds_once_it_accepts() {
    let world = World::new();
    // Bound, so that nobody else has the port, and not yet listening.
    let program = "import socket\ns = socket.socket(); s.bind(('127.0.0.1', 0))\nprint(s.getsockname()[1])\ninput(); s.listen(); input()";
    world.ok(&["new", "s", "--", "python3", "-c", program]);
    let port = world.ok(&["wait", "s", "--for", r"^\d+$"]);
    world.ok(&["wait", "s", "--input"]);
    world.run(&["wait", "s", "--port", &port, "--timeout", "200ms"]).fails(124, "goes on");
    world.ok(&["send", "s", "--enter"]);
    assert_eq!(world.ok(&["wait", "s", "--port", &port]), "port");
}

#[test]
fn a_listener_that_was_there_first_does_not_count_and_one_that_a_stranger_opens_later_does() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let wait = ["wait", "s", "--port", &address.port().to_string()];
    world.start("s", "read; exit 1");
    world.run(&[&wait[..], &["--timeout", "300ms"]].concat()).fails(124, "timed out");
    let waiter = world.spawn(&wait);
    world.ok(&["send", "s", "--enter"]);
    waiter.finish().fails(1, "ended first");

    world.start("s", FOREVER);
    drop(listener);
    // Another test's child may have the old socket until its exec.
    let _published = until("the port is free", || std::net::TcpListener::bind(address).ok());
    assert_eq!(world.ok(&wait), "port");
}

#[test]
fn the_listener_of_an_earlier_session_does_not_count_however_late_it_opens() {
    let world = World::new();
    let server = "import socket; input(); s = socket.create_server(('127.0.0.1', 0))
print(s.getsockname()[1], file=open('port', 'w'), flush=True); input()";
    world.ok(&["new", "first", "--", "python3", "-c", server]);
    world.ok(&["wait", "first", "--input"]);
    world.start("second", FOREVER);
    world.ok(&["send", "first", "--enter"]);
    let port = world.await_file("port");
    assert_eq!(world.ok(&["wait", "first", "--port", &port]), "port");
    world.run(&["wait", "second", "--port", &port, "--timeout", "300ms"]).fails(124, "timed out");
}

/// Starts a wait for `^READY`, freezes it once it is reading, and lets a flood with that line begin.
fn freeze_a_wait_in_a_flood(world: &World) -> Running {
    let flood = "yes 0123456789012345678901234567890123456789 | head -n 100000";
    let job = format!("read; {flood}; echo READY; {flood}; echo $$ >done; read");
    world.start_with("s", &["--no-tty", "--stdin", "--log-limit", "1MiB"], &job);
    let waiter = world.spawn(&["wait", "s", "--for", "^READY"]);
    // Heartbeats are all that it is sent, and the first comes a second after it has connected.
    let bytes_read = || {
        let counts = world.read(&format!("/proc/{}/io", waiter.child.id()));
        counts.lines().next().unwrap().to_owned()
    };
    world.ok(&["wait", "s", "--quiet", "1s"]);
    let before = bytes_read();
    eventually("it hears a heartbeat", || bytes_read() != before);
    world.ok(&["wait", "s", "--quiet", "1s"]);
    signal(&waiter.identity(), SIGSTOP);
    world.ok(&["send", "s", "--enter"]);
    waiter
}

#[test]
fn a_slow_wait_misses_no_line_in_a_flood() {
    let world = World::new();
    let waiter = freeze_a_wait_in_a_flood(&world);
    world.ok(&["wait", "s", "--quiet", "500ms"]);
    signal(&waiter.identity(), SIGCONT);
    let ran = waiter.finish();
    assert_eq!((ran.code, ran.text().as_str(), ran.stderr.as_str()), (0, "READY\n", ""));
}

#[test]
fn a_frozen_wait_does_not_hold_the_job_up_for_ever_and_reports_what_it_missed() {
    let world = World::new();
    let waiter = freeze_a_wait_in_a_flood(&world);
    world.await_file("done");
    world.ok(&["send", "s", "--enter"]);
    signal(&waiter.identity(), SIGCONT);
    waiter.finish().fails(1, "gap: ");
    let late = world.run(&["wait", "s", "--from", "0", "--for", "^READY", "--json"]).stdout;
    assert_eq!(serde_json::from_slice::<Value>(&late).unwrap()["gap"]["from"], 0);
}

#[test]
fn a_wait_that_times_out_on_a_frozen_host_invents_no_offset() {
    let world = World::new();
    world.start("s", "echo one; read");
    world.await_output("s", "one");
    let host = ["keeper_pid", "server_pid"].map(|field| world.process("s", field));
    host.iter().for_each(|process| signal(process, SIGSTOP));
    let wait = |options: &[&str]| {
        let ran = world.run(&[&["wait", "s", "--json", "--timeout", "10ms"], options].concat());
        assert_eq!(ran.code, 124);
        serde_json::from_slice::<Value>(&ran.stdout).unwrap()
    };
    assert_eq!(wait(&["--idle"])["next"], "one\r\n".len());
    assert_eq!(wait(&["--for", "x", "--from", "2"])["next"], 2);
    assert_eq!(wait(&["--for", "x"])["error"]["code"], "timed-out");
}

#[test]
fn a_wait_carries_on_across_a_server_crash() {
    let world = World::new();
    world.start("s", "printf 'first half'; read -rs; echo ', second half'; read -r; exit 3");
    world.await_output("s", "first");
    let waits = [&["--from", "0", "--for", "^first half, second half$"][..], &[]]
        .map(|args| world.spawn(&[&["wait", "s"], args].concat()));
    signal(&world.process("s", "server_pid"), SIGKILL);
    world.ok(&["send", "s", "\n\n"]);
    assert_eq!(waits.map(|wait| wait.finish().code), [0, 3]);
}

#[test]
fn a_regex_on_a_fifty_megabyte_line_takes_bounded_memory() {
    let world = World::new();
    world.ok(&[
        "new",
        "s",
        "--no-tty",
        "--",
        "python3",
        "-c",
        "print('é' * 25_000_000 + 'END\\v\\vlast')",
    ]);
    world.ok(&["wait", "s"]);
    let measure = "import resource, subprocess, sys\nsubprocess.run(sys.argv[1:], check=True)\n\
                   print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)";
    for (args, length) in [(&["wait", "s", "--for", "éEND$"][..], 6), (&["logs", "s"], 50_000_010)]
    {
        let ran =
            Running::start(world.program("python3").args(["-c", measure, "ptyhost"]).args(args))
                .finish();
        let peak_kib: u64 = ran.stderr.trim().parse().expect(&ran.stderr);
        assert!(
            peak_kib < 40_000 && ran.stdout.len() == length,
            "{peak_kib} KiB, {} bytes",
            ran.stdout.len()
        );
    }
    assert_eq!(world.ok(&["wait", "s", "--for", "^last"]), "last");
}

#[test]
fn a_bad_regex_or_offset_is_named() {
    let world = World::new();
    world.start("s", FOREVER);
    world.run(&["wait", "s", "--for", "a(b"]).fails(2, "\"a(b\" is bad: unclosed group");
    world.run(&["wait", "s", "--for", "a{9999}{9999}"]).fails(2, "size limit");
    for verb in [&["wait", "s", "--for", "a"][..], &["logs", "s"]] {
        world.run(&[verb, &["--from", "-5"]].concat()).fails(2, "\"-5\" is not an offset");
        world.run(&[verb, &["--from", "77"]].concat()).fails(2, "offset 77 is past the end");
    }
}
