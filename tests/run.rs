//! `run` and `wait`: exact bytes, the exact result, and a job that needs no client.

use std::io::Read;
use std::process::Stdio;

use crate::support::*;

#[test]
fn every_byte_value_comes_through_stdin_and_back() {
    let world = World::new();
    let bytes: Vec<u8> = (0..300_000u32).map(|n| (n * 7 + n / 256) as u8).chain([0; 9]).collect();
    std::fs::write(world.path("in"), &bytes).unwrap();
    assert!(world.sh("ptyhost run --name cat -- cat <in").stdout == bytes);
    assert!(world.run(&["logs", "cat", "--raw"]).stdout == bytes);
    assert!(world.sh("cat in | ptyhost run --no-record -- cat").stdout == bytes);
    assert_eq!(
        world.sh("ptyhost run -- sh -c 'echo out; echo err >&2; echo out'").text(),
        "out\nerr\nout\n"
    );
    assert_eq!(world.sh("echo typed | ptyhost run --tty -- sh -c 'test -t 0 && cat >got'").code, 0);
    assert_eq!(world.read("got"), "typed\n");
}

#[test]
fn a_reader_a_whole_journal_behind_slows_the_job_and_loses_nothing() {
    const LINE: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-+=*/.,\n";
    const TOTAL: usize = 200_000_000;
    let world = World::new();
    let job = format!("yes '{}' | head -c {TOTAL}; exit 9", String::from_utf8_lossy(LINE).trim());
    let mut run = world
        .command(&["run", "--name", "big", "--", "sh", "-c", &job])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("it has started", || world.run(&["status", "big"]).code == 0);
    world.status_when("big", "it is a journal ahead", |status| {
        status["output_bytes"].as_u64() >= Some(60 << 20)
    });
    world.ok(&["wait", "big", "--quiet", "500ms"]);
    assert!(world.status("big")["output_bytes"].as_u64() < Some(70 << 20));

    let (expected, mut buffer, mut total) = (LINE.repeat(200), [0; 8192], 0);
    while let read @ 1.. = run.stdout.as_mut().unwrap().read(&mut buffer).unwrap() {
        assert!(buffer[..read] == expected[total % LINE.len()..][..read], "at {total}");
        total += read;
    }
    assert_eq!((total, run.wait().unwrap().code()), (TOTAL, Some(9)));
}

#[test]
fn results_are_exact_and_can_be_read_twice() {
    let world = World::new();
    for (name, script, code, exit) in [
        ("seven", "exit 7", 7, json!([7, null, "exited"])),
        ("high", "exit 255", 255, json!([255, null, "exited"])),
        ("killed", "kill -KILL $$", 137, json!([null, 9, "signalled"])),
        ("realtime", "kill -40 $$", 168, json!([null, 40, "signalled"])),
    ] {
        assert_eq!(world.run(&["run", "--", "bash", "-c", script]).code, code);
        world.start(name, script);
        let status = world.await_gone(name);
        assert_eq!(
            json!([status["exit"]["code"], status["exit"]["signal"], status["exit"]["cause"]]),
            exit
        );
        assert_eq!([world.run(&["wait", name]).code, world.run(&["wait", name]).code], [code; 2]);
        assert_eq!(world.terminal(80, 24, &["attach", name]).exit_code(), code);
    }
    world.run(&["wait", "nobody"]).fails(125, "nobody");
}

#[test]
fn the_tail_of_the_output_comes_before_the_end() {
    let world = World::new();
    for _ in 0..40 {
        let ran = world.run(&["run", "--tty", "--", "sh", "-c", "seq 20000; printf END"]);
        assert!(
            ran.text().ends_with("\r\n20000\r\nEND") && ran.stdout.len() == 128_897,
            "{} bytes",
            ran.stdout.len()
        );
    }
}

#[test]
fn a_grandchild_that_keeps_printing_does_not_hold_up_the_end() {
    let world = World::new();
    for (name, options) in [("terminal", &[][..]), ("background", &["--no-tty"])] {
        world.start_with(name, options, "trap '' HUP; (while :; do echo tick; done) & exit 3");
        assert_eq!(world.run(&["wait", name]).code, 3);
        let status = world.status(name);
        let leftover = identity(&status["leftovers"][0]["pid"]);
        world.status_when(name, "it is still drained", |later| {
            later["output_bytes"] != status["output_bytes"]
        });
        world.run(&["rm", name]).fails(4, "still running");

        let killed = world.json(&["kill", name]);
        assert_eq!(
            json!([killed["exit"]["code"], killed["leftovers_stop"]["cause"]]),
            json!([3, "killed"])
        );
        assert!(!is_alive(&leftover));
        world.ok(&["rm", name]);
    }
}

#[test]
fn the_job_outlives_whatever_happens_to_run() {
    let world = World::new();
    let job = "echo up; until test -e go; do sleep .02; done; echo finished; exit 5";
    for ending in [SIGKILL, SIGHUP, SIGTERM] {
        let run = world.spawn(&["run", "--name", ending.as_str(), "--", "sh", "-c", job]);
        eventually("it is up", || run.stdout() == b"up\n");
        nix::sys::signal::killpg(nix::unistd::Pid::from_raw(run.child.id() as i32), ending)
            .unwrap();
        run.finish().fails(
            128 + ending as i32,
            if ending == SIGKILL { "" } else { "the job goes on as session" },
        );
    }
    let lost_reader = world.sh("ptyhost run --name piped -- sh -c 'until test -e go; do echo up; sleep .02; done; echo finished; exit 5' | true");
    assert!(lost_reader.stderr.contains("the job goes on as session"), "{lost_reader:?}");

    std::fs::write(world.path("go"), "").unwrap();
    for name in ["SIGKILL", "SIGHUP", "SIGTERM", "piped"] {
        assert_eq!(world.run(&["wait", name]).code, 5);
        assert_eq!(world.ok(&["logs", name, "--tail", "1"]), "finished");
    }
}

#[test]
fn ctrl_c_goes_to_the_job() {
    let world = World::new();
    let job = "trap 'echo caught; exit 42' INT; echo up; while :; do sleep .05; done";
    let mut terminal = world.terminal(80, 24, &["run", "--", "sh", "-c", job]);
    terminal.await_text("up");
    terminal.type_in("\x03");
    assert_eq!(terminal.exit_code(), 42);
    terminal.await_text("caught");
}

#[test]
fn with_a_terminal_the_job_gets_this_ones_keys_and_size() {
    let world = World::new();
    let job = r#"echo ready; read a; echo "got $a"; until [ "$(stty size)" = '9 50' ]; do sleep .02; done
        trap 'exit 5' INT; echo resized; read b"#;
    let mut terminal = world.terminal(80, 24, &["run", "--tty", "--", "sh", "-c", job]);
    terminal.await_text("ready");
    terminal.type_in("y\r");
    terminal.await_text("ready\ny\ngot y");
    terminal.resize(50, 9);
    terminal.await_text("resized");
    terminal.type_in("\x03");
    assert_eq!(terminal.exit_code(), 5);
    let modes = nix::sys::termios::tcgetattr(&terminal.slave).unwrap().local_flags;
    assert!(modes.contains(nix::sys::termios::LocalFlags::ICANON));
}

#[test]
fn a_line_too_long_for_a_terminal_is_piped_through_one_whole() {
    let world = World::new();
    world.sh("seq -s, 30000 | tee in | ptyhost run --tty -- sh -c 'cat >got'").ok();
    assert!(world.read("got") == world.read("in"));
}

#[test]
fn a_process_substitution_reaches_the_job_or_is_refused() {
    let world = World::new();
    assert_eq!(world.sh("ptyhost run cat <(echo hi) <(echo there)").ok(), "hi\nthere");
    assert_eq!(world.sh("zsh -fc 'ptyhost run --tty cat <(echo hi)'").ok(), "hi");
    world.sh("ptyhost --via env run cat <(echo hi)").fails(2, "cannot reach another machine");
    world.sh("ptyhost exec s -- cat <(echo hi)").fails(2, "quote the script");
}

#[test]
fn the_journal_keeps_its_limit_and_names_what_it_dropped() {
    let world = World::new();
    for (name, options, limit) in [
        ("usual", &["--no-tty"][..], 64u64 << 20),
        ("small", &["--no-tty", "--log-limit", "100k"], 100 << 10),
    ] {
        let id = world.start_with(
            name,
            options,
            "yes 0123456789012345678901234567890123456789 | head -c 100000000",
        );
        world.await_gone(name);
        let files = std::fs::read_dir(world.folder(&id)).unwrap().map(Result::unwrap);
        let journal =
            files.filter(|file| file.file_name().to_string_lossy().starts_with("output."));
        let kept: u64 = journal.map(|file| file.metadata().unwrap().len()).sum();
        assert!((limit..=limit + limit / 16).contains(&kept), "{kept} bytes");

        let logs = world.run(&["logs", name, "--raw"]);
        assert_eq!(logs.stdout.len() as u64, kept);
        logs.fails(0, &format!("from offset 0 to {}", 100_000_000 - kept));
    }
}
