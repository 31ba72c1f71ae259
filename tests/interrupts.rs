//! Ctrl-C, Ctrl-Z and a frontend's own messages work whatever the program does with its input.

use crate::frontend::{attach, input};
use crate::support::*;

/// Reads nothing, and ends with 5 at an interrupt.
const DEAF: &str = "trap 'exit 5' INT; echo ready; while :; do sleep 0.05; done";

fn paste(bytes: usize) -> Vec<u8> {
    b"123456789012345\n".repeat(bytes / 16)
}

fn start(script: &str) -> World {
    let world = World::new();
    world.start("s", script);
    world.await_output("s", "ready");
    world
}

#[test]
fn resize_and_detach_get_past_input_that_is_not_read() {
    let world = start(DEAF);
    let mut frontend = attach(&world, &[]);
    (0..11).for_each(|seq| frontend.tell(input(seq, paste(100 << 10))));
    frontend.tell(json!({"type": "resize", "cols": 61, "rows": 17}));
    world.status_when("s", "it is resized", |status| status["cols"] == 61);
    frontend.tell(json!({"type": "detach"}));
    assert_eq!(frontend.message("detached")["reason"], "the frontend asked");
}

#[test]
fn ctrl_c_gets_past_a_paste_of_any_size() {
    for bytes in [16 << 10, 200 << 10, 2 << 20] {
        let world = start(DEAF);
        let mut frontend = attach(&world, &[]);
        frontend.tell(input(1, paste(bytes)));
        world.status_when("s", "it is stuck", |status| {
            status["work"].to_string().contains("unread")
        });
        frontend.tell(input(2, "\x03"));
        assert_eq!(frontend.message("exit")["code"], 5);
    }
}

#[test]
fn ctrl_c_gets_past_another_clients_input() {
    let world = start(DEAF);
    std::fs::write(world.path("paste"), paste(1 << 20)).unwrap();
    let sender = Running::start(world.program("sh").args(["-c", "ptyhost send s <paste"]));
    world.status_when("s", "it is stuck", |status| status["work"].to_string().contains("unread"));
    world.ok(&["send", "s", "--key", "C-c"]);
    assert_eq!(world.run(&["wait", "s"]).code, 5);
    sender.finish().fails(4, "interrupted");
}

#[test]
fn a_paste_that_another_client_interrupts_leaves_no_tail() {
    for route in [&[][..], &["--via", "env"]] {
        let world = start("trap : INT; echo ready; sleep 9999; echo reading; exec cat >got");
        let mut frontend = attach(&world, &[]);
        (1..=11).for_each(|seq| frontend.tell(input(seq, paste(100 << 10))));
        frontend.tell(json!({"type": "resize", "cols": 61, "rows": 17}));
        world.status_when("s", "all is queued", |status| status["cols"] == 61);
        world.ok(&[route, &["send", "s", "--key", "C-c"]].concat());
        frontend.lines_until("the last is dropped", |line| {
            *line == json!({"type": "discarded", "seq": 11})
        });
        world.await_output("s", "reading");
        frontend.tell(input(12, "next\n"));
        assert_eq!(world.await_file("got"), "next");
    }
}

#[test]
fn one_signal_key_does_not_drop_another() {
    let world = start(&format!("trap 'echo quit' QUIT; {DEAF}"));
    let mut frontend = attach(&world, &[]);
    frontend.tell(input(1, paste(64 << 10)));
    frontend.tell(format!("{}\n{}", input(2, "\x03\x03"), input(3, "\x1c")));
    assert_eq!(frontend.message("exit")["code"], 5);
}

#[test]
fn in_raw_mode_ctrl_c_keeps_its_place_and_only_a_discard_drops_input() {
    let reader = "stty raw -echo; mkfifo go; echo ready; read <go; exec cat >got";
    for discards in [false, true] {
        let (world, sent) = (start(reader), paste(1 << 20));
        let mut frontend = attach(&world, &[]);
        frontend.tell(input(1, &sent));
        if discards {
            frontend.tell(json!({"type": "discard"}));
            assert_eq!(frontend.message("discarded")["seq"], 1);
        }
        frontend.tell(input(2, "\x03"));
        world.sh("echo >go").ok();
        eventually("the key arrives", || world.read("got").ends_with('\x03'));
        assert_eq!(world.read("got").len(), if discards { 1 } else { sent.len() + 1 });
    }
}

#[test]
fn a_detach_waits_for_input_that_the_program_goes_on_reading() {
    let slowly = "import os, time\nwhile data := os.read(0, 4096): open('got', 'ab').write(data); time.sleep(0.2)";
    let world = World::new();
    world.ok(&["new", "s", "--no-tty", "--stdin", "--", "python3", "-c", slowly]);
    let mut frontend = attach(&world, &[]);
    frontend.tell(input(1, paste(128 << 10)));
    assert!(!frontend.finish().ok().contains("delivery-unknown"));
    eventually("all has been read", || world.read("got").len() == 128 << 10);
}

#[test]
fn with_no_shell_to_resume_it_ctrl_z_freezes_nothing() {
    let handler = "import os, signal
def suspend(*_): os.kill(os.getpid(), signal.SIGSTOP); print('resumed')
signal.signal(signal.SIGTSTP, suspend); print('ready'); input()";
    for (script, key) in
        [(r#"exec python3 -c "$P""#, "C-z"), (r#"stty susp ^Y; python3 -c "$P"; :"#, "C-y")]
    {
        let world = World::new();
        world.start_with("s", &["--env", &format!("P={handler}")], script);
        world.await_output("s", "ready");
        world.ok(&["send", "s", "--key", key]);
        world.await_output("s", "resumed");
    }
    let launcher = "import os, signal
signal.signal(signal.SIGTTOU, signal.SIG_IGN)
if os.fork(): os.wait()
else:
    os.setpgid(0, 0); os.tcsetpgrp(0, os.getpid())
    signal.signal(signal.SIGCONT, lambda *_: print('resumed')); print('ready'); input()";
    let world = World::new();
    world.ok(&["new", "own-group", "--", "python3", "-c", launcher]);
    world.await_output("own-group", "ready");
    world.ok(&["send", "own-group", "--key", "C-z"]);
    world.await_output("own-group", "resumed");

    world.start("s", "exec top");
    world.await_output("s", "PID");
    let mut terminal = world.attach("s");
    terminal.type_in("\x1a");
    world.ok(&["wait", "s", "--quiet", "500ms"]);
    terminal.type_in("q");
    assert_eq!(terminal.exit_code(), 0);
}

#[test]
fn a_job_that_was_stopped_on_purpose_stays_so_and_is_shown_so() {
    let world = World::new();
    world.start("s", "exec cat");
    world.await_program("s", "cat");
    signal(&world.process("s", "pid"), SIGSTOP);
    world.ok(&["send", "s", "--key", "C-z"]);
    world.ok(&["wait", "s", "--quiet", "500ms"]);
    let status = world.status("s");
    assert_eq!(
        json!([status["activity"], status["work"][0]["reason"]]),
        json!(["waiting", "stopped"])
    );
    assert!(world.ok(&["ls"]).contains("stopped job cat"));
    world.run(&["kill", "s", "--if-idle"]).fails(4, "stopped job");
}
