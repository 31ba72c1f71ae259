//! `top`, run inside a session and read from that session's screen.

use crate::support::*;

/// Starts `top` on the sessions that [`start`] makes.
fn start_top(world: &World) {
    world.start("top", "ptyhost top --label shown=yes; echo code $?; read");
}

fn start(world: &World, name: &str, script: &str) {
    world.start_with(name, &["--size", "100x30", "--label", "shown=yes"], script);
}

/// Waits for a screen that `check` accepts, with each run of spaces as one.
#[track_caller]
fn await_screen(world: &World, check: impl Fn(&str) -> bool) -> String {
    let mut last = String::new();
    until("top shows it", || {
        let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        let screen: String = world.ok(&["screen", "top"]).lines().map(squeeze).collect();
        if std::mem::replace(&mut last, screen) != last {
            println!("{last}");
        }
        check(&last).then(|| last.clone())
    })
}

#[track_caller]
fn press(world: &World, keys: &str, text: &str) -> String {
    world.ok(&["send", "top", keys]);
    await_screen(world, |screen| screen.contains(text))
}

#[test]
fn it_tells_quiet_from_unresponsive_and_says_how_sessions_ended() {
    let world = World::new();
    start_top(&world);
    await_screen(&world, |screen| screen.contains("no sessions"));
    start(&world, "failed", "exit 3");
    start(&world, "quiet", FOREVER);
    start(&world, "shell", "exec bash --norc");
    start(&world, "asking", "ptyhost report blocked 'May I push?'; read");
    start(&world, "frozen", FOREVER);
    let host = [world.process("frozen", "keeper_pid"), world.process("frozen", "server_pid")];
    host.iter().for_each(|process| signal(process, SIGSTOP));

    let rows = [
        ("> frozen UNRESPONSIVE -", "its host does not answer"),
        ("asking waiting", "s ! blocked: May I push?"),
        ("quiet working", "s running sleep"),
        ("shell idle", "s at the prompt of bash"),
        ("failed exited -", "exited with code 3"),
    ];
    await_screen(&world, |screen| {
        let is_row = |(line, (start, end)): (&str, (&str, &str))| {
            line.starts_with(start) && line.ends_with(end)
        };
        screen.starts_with("ptyhost: 1 UNRESPONSIVE, 1 asking for attention, 4 running, 1 ended")
            && screen.lines().skip(2).zip(rows).all(is_row)
    });
    host.iter().for_each(|process| signal(process, SIGCONT));
    world.ok(&["rm", "failed"]);
    await_screen(&world, |screen| screen.contains("frozen working") && !screen.contains("failed"));
}

#[test]
fn the_preview_is_live_and_neither_resizes_nor_attends() {
    let world = World::new();
    start(
        &world,
        "s",
        &format!(
            r"printf 'first\a\n'; until [ -e go ]; do sleep 0.02; done; echo second; {FOREVER}"
        ),
    );
    start_top(&world);
    await_screen(&world, |screen| screen.contains("\nfirst\n"));
    world.sh("touch go").ok();
    await_screen(&world, |screen| screen.contains("\nfirst\nsecond\n"));
    let status = world.status("s");
    assert_eq!(
        json!([status["cols"], status["clients"], status["attention"]["kind"]]),
        json!([100, [], "bell"])
    );
}

#[test]
fn a_filter_narrows_enter_attaches_and_the_detach_key_comes_back() {
    let world = World::new();
    start(&world, "alpha", FOREVER);
    start(&world, "beta", "while read line; do echo got $line; done");
    start_top(&world);
    await_screen(&world, |screen| screen.contains("2 running"));
    assert!(!press(&world, "/BET\r", "1 match").contains("alpha"));
    world.ok(&["send", "top", "\r"]);
    await_screen(&world, |screen| !screen.contains("STATE"));
    assert_eq!(press(&world, "q\r", "got q").trim(), "q\ngot q");
    press(&world, "\x1c", "goes on");
    press(&world, "\x1b", "alpha working");
    assert!(!press(&world, "q", "code 0").contains("STATE"));
    assert_eq!(world.status("beta")["state"], "running");
}

#[test]
fn a_kill_asks_first_and_shows_what_it_would_cut_short() {
    let world = World::new();
    start(&world, "spared", FOREVER);
    start(&world, "victim", FOREVER);
    world.ok(&["hold", "victim", "--reason", "a migration"]);
    start_top(&world);
    await_screen(&world, |screen| screen.contains("2 running"));
    press(&world, "x", "Kill spared?");
    press(&world, "n", "q quit");
    let question = press(&world, "\x1b[Bx", "any other key");
    let (_, at_stake) = question.split_once("Kill victim?").unwrap();
    assert!(at_stake.contains("cut short:\nhold") && at_stake.contains("a migration"));

    press(&world, "y", "victim exited - killed by");
    assert_eq!(world.status("victim")["exit"]["reason"], "asked for in top");
    assert_eq!(world.status("spared")["state"], "running");
}

#[test]
fn it_scrolls_and_outlives_any_size() {
    let world = World::new();
    (0..20).for_each(|index| start(&world, &format!("job{index}"), "true"));
    start_top(&world);
    await_screen(&world, |screen| screen.contains("20 ended"));
    assert!(!press(&world, "\x1b[F", "> job19").contains("job0"));
    for size in ["2x1", "10x3", "300x100", "25x2", "80x24"] {
        let from = world.status("top")["output_bytes"].clone();
        world.ok(&["resize", "top", size]);
        world.status_when("top", "it redraws", |status| status["output_bytes"] != from);
    }
    press(&world, "\x1b[H", "> job0");
}
