//! Typing into a session without attaching.

use crate::support::*;

/// Starts `s`, which sets these modes and then writes each read of its raw terminal to `in`, with
/// a `|` after it.
fn recorder(modes: &str) -> World {
    let world = World::new();
    let program =
        "import os\nout = open('in', 'wb', 0)\nwhile True: out.write(os.read(0, 65536) + b'|')";
    world.start("s", &format!("stty raw -echo; printf '{modes}'; exec python3 -c \"{program}\""));
    world.ok(&["wait", "s", "--input"]);
    world
}

fn recorded(world: &World) -> String {
    world.ok(&["wait", "s", "--input"]);
    world.read("in")
}

#[test]
fn pastes_and_keys_follow_the_programs_modes() {
    for (modes, wanted) in
        [("", "a\rb\r\x1b[A"), ("\\e[?2004h\\e[?1h", "\x1b[200~a\rb\x1b[201~\r\x1bOA")]
    {
        let world = recorder(modes);
        world.ok(&["send", "s", "--paste", "a\nb", "--key", "Enter", "--key", "Up"]);
        assert_eq!(recorded(&world).replace('|', ""), wanted);
    }
}

#[test]
fn enter_is_a_read_of_its_own_and_text_goes_as_it_is() {
    let world = recorder("");
    world.ok(&["send", "s", "--enter", "--", "-a\t!é\n"]);
    assert_eq!(recorded(&world), "-a\t!é\n|\r|");
}

#[test]
fn a_paste_cannot_end_itself() {
    let world = recorder("\\e[?2004h");
    world.ok(&["send", "s", "--paste", "a\x1b[201~b\x1b[2\x1b[201~01~c"]);
    let got = recorded(&world).replace('|', "");
    assert!(got.ends_with("c\x1b[201~") && got.matches("\x1b[201~").count() == 1, "{got:?}");
}

#[test]
fn two_senders_never_interleave() {
    let world = recorder("");
    world.sh("for c in a b c; do head -c 1500000 /dev/zero | tr '\\0' $c | ptyhost send s & done; wait").ok();
    let mut got = recorded(&world).replace('|', "").into_bytes();
    assert_eq!(got.len(), 4_500_000);
    got.dedup();
    assert_eq!(got.len(), 3);
}

#[test]
fn a_line_that_cooked_mode_would_cut_is_refused_whole() {
    let world = World::new();
    let limit = ptyhost_system::os::MAX_COOKED_LINE as usize;
    world.start("s", "stty -echo; echo ready; head -n1 | wc -c");
    world.await_output("s", "ready");
    world.sh("printf 'short\\n%06000d\\n' 0 | ptyhost send s").fails(4, "6000 bytes would be cut");
    world.ok(&["send", "s", &"a".repeat(limit - 1)]);
    world.run(&["send", "s", "bb"]).fails(4, "nothing was sent");
    world.ok(&["send", "s", "b", "--enter"]);
    assert_eq!(world.ok(&["wait", "s", "--for", r"\d+"]), (limit + 1).to_string());
}

#[test]
fn the_end_of_input_reaches_a_terminal_and_a_pipe() {
    let world = World::new();
    for options in [&[][..], &["--no-tty", "--stdin"]] {
        world.start_with("s", options, "cat >in");
        world.ok(&["send", "s", "one", "--enter"]);
        world.ok(&["send", "s", "two", "--eof"]);
        world.ok(&["wait", "s"]);
        assert_eq!(world.read("in"), "one\ntwo");
    }
}

#[test]
fn input_that_cannot_go_in_gets_an_error_that_says_why() {
    let world = World::new();
    world.start("deaf", &format!("stty raw -echo; echo ready; {FOREVER}"));
    world.await_output("deaf", "ready");
    world.run(&["send", "deaf", "--key", "C-Hyperdrive"]).fails(2, "C-Hyperdrive");
    world
        .sh("head -c 9000000 /dev/zero | ptyhost send deaf --timeout 200ms")
        .fails(124, "known to have gone in");
    world.ok(&["kill", "deaf"]);
    world.run(&["send", "deaf", "late"]).fails(1, "has ended");
    world.start_with("closed", &["--no-tty"], FOREVER);
    world.run(&["send", "closed", "text"]).fails(4, "takes no input");
}
