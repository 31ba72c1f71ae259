//! Several terminals on one session: whose size it takes, and what a slow one costs.

use nix::sys::termios::{FlowArg, tcflow};

use crate::support::*;

/// Prints its size for each line that it reads.
const SIZES: &str = "stty -echo; echo READY; while read -r line; do echo $line $(stty size); done";

fn size(world: &World) -> String {
    let status = world.status("s");
    format!("{}x{}", status["cols"], status["rows"])
}

/// The server's own memory, in KiB.
fn memory(world: &World) -> u64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", world.process("s", "server_pid").pid));
    let status = status.unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn the_size_follows_whoever_last_attached_resized_or_typed() {
    let world = World::new();
    world.start("s", SIZES);
    world.await_output("s", "READY");
    let mut wide = world.terminal(160, 50, &["attach", "s"]).painted();
    assert_eq!(size(&world), "160x50");
    let mut narrow = world.terminal(60, 20, &["attach", "s"]).painted();
    assert_eq!(size(&world), "60x20");

    wide.type_in("wide\r");
    narrow.await_text("wide 50 160");
    narrow.type_in("narrow\r");
    wide.await_text("narrow 20 60");
    wide.resize(100, 30);
    eventually("it follows the resize", || size(&world) == "100x30");
    wide.detach();
    assert_eq!(size(&world), "100x30");
    world.ok(&["resize", "s", "70x22"]);
    world.ok(&["send", "s", "sent", "--enter"]);
    narrow.await_text("sent 22 70");
}

#[test]
fn looking_focusing_and_replying_never_resize() {
    let world = World::new();
    world.start("s", "stty raw -echo; echo READY; exec cat >keys");
    world.await_output("s", "READY");
    let mut other = world.terminal(60, 20, &["attach", "s"]).painted();
    let _typist = world.terminal(160, 50, &["attach", "s"]).painted();
    let mut watcher = world.terminal(30, 8, &["attach", "s", "--read-only"]).painted();
    watcher.resize(40, 9);
    world.status_when("s", "its size is known", |status| status["clients"][2]["cols"] == 40);
    watcher.type_in("ignored");
    watcher.detach();

    let reports = "\x1b[I\x1b[O\x1b[?997;1n";
    other.type_in(reports);
    eventually("the reports arrive", || world.read("keys") == reports);
    assert_eq!(size(&world), "160x50");
}

#[test]
fn a_smaller_terminal_gets_a_cropped_view_and_then_the_whole() {
    let world = World::new();
    let script = r"stty -echo; read; printf '\e[H%070d\nsecond' 1";
    world.start("s", &format!("{script}; {FOREVER}"));
    let small = world.terminal(30, 8, &["attach", "s", "--read-only"]).painted();
    world.ok(&["send", "s", "--enter"]);
    small.await_text("second");
    assert_eq!(lines_of(&xterm(30, 8, [&small.raw()])[0]), ["0".repeat(30), "second".to_owned()]);
    small.resize(80, 24);
    small.await_text(&format!("{:070}\nsecond", 1));
}

#[test]
fn a_frozen_viewer_delays_nobody_costs_little_and_catches_up() {
    let world = World::new();
    world.start("s", &format!("read; seq 6000000; echo end; {FOREVER}"));
    let frozen = world.attach("s");
    signal(&frozen.identity(), SIGSTOP);
    let mut other = world.attach("s");
    other.type_in("\r");
    eventually("the other sees the end", || {
        let raw = other.raw();
        String::from_utf8_lossy(&raw[raw.len().saturating_sub(4096)..]).contains("end")
    });
    assert!(memory(&world) < 16 << 10, "{} KiB for 50 MB of output", memory(&world));

    signal(&frozen.identity(), SIGCONT);
    frozen.await_text("6000000\nend");
    assert!(frozen.raw().len() < 2 << 20);
}

#[test]
fn ctrl_c_gets_through_a_flood_that_the_terminal_does_not_take() {
    let world = World::new();
    world.start("s", &format!("trap 'echo STOPPED; {FOREVER}' INT; read; yes"));
    let mut terminal = world.attach("s");
    tcflow(&terminal.slave, FlowArg::TCOOFF).unwrap();
    terminal.type_in("\r");
    world.status_when("s", "it floods", |status| status["output_bytes"].as_u64() > Some(4 << 20));
    terminal.type_in("\x03");
    eventually("it stops", || world.ok(&["screen", "s"]).contains("STOPPED"));

    tcflow(&terminal.slave, FlowArg::TCOON).unwrap();
    terminal.await_text("STOPPED");
    assert!(terminal.raw().len() < 64 << 10, "it sat through {} bytes", terminal.raw().len());
}

#[test]
fn memory_levels_off_over_many_attaches() {
    let world = World::new();
    world.start("s", &format!("seq 300000; {FOREVER}"));
    world.await_output("s", "^300000$");
    let after_attaches = |count| {
        (0..count).for_each(|_| drop(world.ok(&["attach", "s", "--json"])));
        memory(&world)
    };
    let (early, late) = (after_attaches(20), after_attaches(200));
    assert!(late < early + 1024, "{early} KiB grew to {late}");
    assert_eq!(world.status("s")["repaints"], 220);
}
