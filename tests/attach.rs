//! `attach` on a real terminal: its options, its keys, and its ways out.

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::support::*;

/// Sets what would spoil a shell.
const MESS: &str = r"\e[?1049h\e[?1003;1006;1004;2004h\e[?1h\e=\e[>1u\e[>1u\e[>4;2m\e[3;9r\e[?25l\e[5 q\e[41m\e(0\e[?2026h";

/// Starts a session that prints `setup` and then copies its raw input to the file `keys`.
fn record_keys(world: &World, setup: &str) {
    world.start("s", &format!("stty raw -echo; printf '{setup}READY'; exec cat >keys"));
    world.await_output("s", "READY");
}

#[track_caller]
fn await_keys(world: &World, keys: &str) {
    eventually("the keys arrive", || world.read("keys").len() >= keys.len());
    assert_eq!(world.read("keys"), keys);
}

#[track_caller]
fn assert_put_back(terminal: &Terminal, way: &str) {
    let fresh = nix::pty::openpty(None, None).unwrap();
    assert_eq!(tcgetattr(&terminal.slave), tcgetattr(&fresh.slave), "{way}");
    let flags = OFlag::from_bits_retain(fcntl(&terminal.slave, FcntlArg::F_GETFL).unwrap());
    assert!(!flags.contains(OFlag::O_NONBLOCK), "{way}");

    // All that the client wrote comes before this.
    std::io::Write::write_all(&mut &terminal.slave, b"prompt").unwrap();
    eventually("the prompt shows", || terminal.raw().ends_with(b"prompt"));
    let used = [b"mine\r\n", &terminal.raw()[..]].concat();
    let [got, fresh] = xterm(80, 24, [&used, b""]);
    for part in ["/active", "/modes", "/pen", "/cursor/visible", "/cursor/shape", "/normal/margins"]
    {
        assert_eq!(got.pointer(part), fresh.pointer(part), "{part} after {way}");
    }
    assert_eq!(lines_of(&got)[0], "mine", "{way}");
}

#[test]
fn every_way_out_puts_the_terminal_back() {
    type Leave = fn(&World, &mut Terminal);
    let ways: [(&str, Leave, i32); 10] = [
        ("the key", |_, terminal| terminal.type_in("\x1c"), 0),
        ("detach", |world, _| drop(world.ok(&["detach", "s"])), 0),
        (
            "attach -d",
            |world, _| world.terminal(80, 24, &["attach", "-d", "s"]).painted().detach(),
            0,
        ),
        ("TERM", |_, terminal| signal(&terminal.identity(), SIGTERM), 143),
        ("HUP", |_, terminal| signal(&terminal.identity(), SIGHUP), 129),
        ("INT", |_, terminal| signal(&terminal.identity(), SIGINT), 130),
        ("QUIT", |_, terminal| signal(&terminal.identity(), SIGQUIT), 131),
        ("the program's end", |_, terminal| terminal.type_in("\r"), 7),
        ("kill", |world, _| drop(world.ok(&["kill", "s"])), 143),
        (
            "a dead host",
            |world, _| {
                let host = [world.process("s", "keeper_pid"), world.process("s", "server_pid")];
                host.iter().for_each(|process| signal(process, SIGKILL));
            },
            125,
        ),
    ];
    for (way, leave, code) in ways {
        let world = World::new();
        world.start("s", &format!("trap '' HUP; printf '{MESS}READY\\e[3'; read -s; exit 7"));
        let mut terminal = world.attach("s");
        terminal.await_text("READY");
        leave(&world, &mut terminal);
        assert_eq!(terminal.exit_code(), code, "{way}");
        assert_put_back(&terminal, way);
    }
}

#[test]
fn a_detach_leaves_clean_rows_for_the_prompt() {
    let world = World::new();
    record_keys(&world, &format!(r"\n{}\r\nmore\e[H", "-".repeat(79)));
    let mut terminal = world.attach("s");
    terminal.await_text("READY");
    terminal.detach();
    terminal.await_text("goes on]");
    assert!(terminal.screen().trim_end().ends_with("goes on]"), "{}", terminal.screen());
}

#[test]
fn a_client_ends_with_its_terminal() {
    let world = World::new();
    world.start("inner", FOREVER);
    world.start("outer", "trap '' HUP; ptyhost attach inner; echo $? >code");
    world.status_when("inner", "it is shown", |status| status["clients"] != json!([]));
    let host = [world.process("outer", "keeper_pid"), world.process("outer", "server_pid")];
    host.iter().for_each(|process| signal(process, SIGKILL));
    assert_eq!(world.await_file("code"), "129");
    assert_eq!(world.status("inner")["state"], "running");
}

#[test]
fn a_suspended_client_gives_the_terminal_back_until_it_is_continued() {
    let world = World::new();
    record_keys(&world, MESS);
    let mut terminal = world.attach("s");
    terminal.await_text("READY");
    signal(&terminal.identity(), SIGTSTP);
    eventually("it has stopped", || {
        let stat = ptyhost_system::process::living(terminal.identity().pid).unwrap();
        stat.run == ptyhost_system::process::Run::Stopped
    });
    assert_put_back(&terminal, "TSTP");
    signal(&terminal.identity(), SIGCONT);
    terminal.await_text("READY");
    terminal.type_in("a");
    await_keys(&world, "a");
}

#[test]
fn reset_mends_a_terminal_whose_client_was_killed() {
    let world = World::new();
    record_keys(&world, MESS);
    let terminal = world.attach("s");
    terminal.await_text("READY");
    signal(&terminal.identity(), SIGKILL);
    let end = || terminal.slave.try_clone().unwrap();
    assert!(world.command(&["reset"]).stdin(end()).stdout(end()).status().unwrap().success());

    let cooked = LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG;
    assert!(tcgetattr(&terminal.slave).unwrap().local_flags.contains(cooked));
    eventually("the modes are back", || {
        let [got, fresh] = xterm(80, 24, [&terminal.raw(), b""]);
        ["active", "modes", "pen"].iter().all(|part| got[part] == fresh[part])
    });
}

#[test]
fn the_detach_key_works_in_every_encoding_and_is_never_typed() {
    let world = World::new();
    record_keys(&world, r"\e[>11u\e[>4;2m");
    let chords =
        ["\x1c", "\x1b[92;5u", "\x1b[92;133u", "\x1b[92;69u", "\x1b[92;5:1u", "\x1b[27;5;92~"];
    for chord in chords {
        let mut terminal = world.attach("s");
        terminal.type_in(format!("a{chord}"));
        assert_eq!(terminal.exit_code(), 0, "{chord:?}");
    }
    await_keys(&world, "aaaaaa");
}

#[test]
fn the_detach_key_can_be_changed_or_turned_off() {
    let world = World::new();
    record_keys(&world, "");
    let set = |command: &mut std::process::Command| _ = command.env("PTYHOST_DETACH_KEY", "C-]");
    let mut changed = world.terminal_with(80, 24, &["attach", "s"], set).painted();
    changed.type_in("\x1c\x1d");
    assert_eq!(changed.exit_code(), 0);
    await_keys(&world, "\x1c");

    let mut none = world.terminal(80, 24, &["attach", "s", "--detach-key", "none"]).painted();
    none.type_in("\x1c\x1d\x1b");
    await_keys(&world, "\x1c\x1c\x1d\x1b");
}

#[test]
fn a_paste_goes_through_whole_even_with_the_detach_key_in_it() {
    let world = World::new();
    record_keys(&world, r"\e[?2004h");
    let mut terminal = world.attach("s");
    terminal.type_in("\x1b[200~a\x1cb\x1b[");
    eventually("its start arrives", || world.read("keys").contains("a\x1cb"));
    terminal.type_in("201~");
    await_keys(&world, "\x1b[200~a\x1cb\x1b[201~");
    terminal.detach();
}

#[test]
fn a_huge_paste_arrives_whole_while_it_is_echoed() {
    let world = World::new();
    world.start("s", "stty raw -echo; echo READY; exec tee keys");
    world.await_output("s", "READY");
    let paste: String = (0..700_000).map(|number| format!("{number}\r\n")).collect();
    let mut terminal = world.attach("s");
    terminal.type_in(&paste);
    eventually("it arrives", || world.read("keys") == paste);
}

#[test]
fn a_program_that_reads_nothing_blocks_neither_the_detach_key_nor_others() {
    let world = World::new();
    world.start("s", &format!("stty raw -echo; echo READY; {FOREVER}"));
    world.await_output("s", "READY");
    let mut terminal = world.attach("s");
    terminal.type_in("x".repeat(4 << 20));
    assert_eq!(world.ok(&["screen", "s"]), "READY");
    terminal.detach();
    // What was typed and never delivered is not dropped in silence.
    terminal.await_text("may not have reached the program");
    assert_eq!(world.json(&["kill", "s"])["exit"]["cause"], "killed");
}

#[test]
fn the_host_answers_each_query_once_and_in_order_whoever_is_attached() {
    let world = World::new();
    record_keys(&world, r"\e[5;9H\e[6n");
    let mut expected = "\x1b[5;9R".to_owned();
    await_keys(&world, &expected);

    let mut light = world.attach("s");
    let (watcher, frozen) =
        (world.terminal(80, 24, &["attach", "-r", "s"]).painted(), world.attach("s"));
    signal(&frozen.identity(), SIGSTOP);
    // Its answers to the client's own probe are not the program's business.
    light.type_in("\x1b]10;rgb:0000/0000/0000\x1b\\\x1b]11;rgb:ffff/ffff/eeee\x1b\\\x1b[?1;2c.");
    expected += ".";
    await_keys(&world, &expected);

    let tty = world.status("s")["terminal"].as_str().unwrap().to_owned();
    world.sh(&format!(r"printf '\e]11;?\a\e[H\e[6n\e[18t\e[?u\e[5nDONE' >{tty}")).ok();
    expected += "\x1b]11;rgb:ffff/ffff/eeee\x07\x1b[1;1R\x1b[8;24;80t\x1b[?0u\x1b[0n";
    await_keys(&world, &expected);
    for terminal in [&light, &watcher] {
        terminal.await_text("DONE");
        let [state] = xterm(80, 24, [&terminal.raw()]);
        assert_eq!(state["events"]["replies"], "\x1b[?1;2c", "only the probe is answered");
    }
}

#[test]
fn a_new_program_is_told_its_creators_colours() {
    let world = World::new();
    let asks = r"stty raw -echo; printf '\e]11;?\a'; read -rd $'\a' reply; echo ${reply#*;} >>got";
    for verb in [&["attach", "-c", "s"][..], &["run", "--tty"]] {
        let mut terminal = world.terminal(80, 24, &[verb, &["--", "bash", "-c", asks]].concat());
        eventually("it is probed", || terminal.raw().windows(3).any(|bytes| bytes == b"\x1b[c"));
        terminal.type_in("\x1b]11;rgb:ffff/ffff/ffff\x1b\\\x1b[?62c");
        assert_eq!(terminal.exit_code(), 0);
        assert!(!terminal.raw().windows(4).any(|bytes| bytes == b"1;?\x07"), "it was asked again");
    }
    assert_eq!(world.read("got"), "rgb:ffff/ffff/ffff\n".repeat(2));
}

#[test]
fn a_terminal_gets_working_defaults_and_keeps_explicit_choices() {
    let world = World::new();
    let report =
        "echo $TERM $(tput colors) $(locale charmap) $(stty -a | grep -o .iutf8) $(stty size)";
    let run = |how: &str| world.sh(&format!("{how} --tty -- bash -c '{report}' 2>&1")).ok();
    assert_eq!(run("env -u LANG TERM=nosuch ptyhost run"), "xterm-256color 256 UTF-8 iutf8 40 120");
    assert_eq!(run("LC_ALL=C ptyhost run --env TERM=xterm"), "xterm 8 ANSI_X3.4-1968 iutf8 40 120");
}

#[test]
fn create_is_atomic_and_a_bare_attach_takes_the_only_session() {
    let world = World::new();
    let script = format!("echo $$ >>pids; stty size; {FOREVER}");
    let racers =
        [(); 6].map(|()| world.terminal(90, 30, &["attach", "-c", "s", "--", "sh", "-c", &script]));
    racers.iter().for_each(|terminal| terminal.await_text("30 90"));
    assert_eq!(world.await_file("pids"), world.status("s")["pid"].to_string());

    world.terminal(90, 30, &["attach"]).await_text("30 90");
    world.start("second", FOREVER);
    let mut unsure = world.terminal(90, 30, &["attach"]);
    assert_eq!(unsure.exit_code(), 125);
    unsure.await_text("name one: s, second");
}

#[test]
fn an_ended_session_shows_its_last_screen_and_is_not_run_again() {
    let world = World::new();
    world.start("s", "echo run >>runs; echo last words; exit 3");
    world.await_gone("s");
    let mut terminal = world.terminal(80, 24, &["attach", "s"]);
    assert_eq!(terminal.exit_code(), 3);
    terminal.await_text("exited with code 3");
    assert!(terminal.screen().starts_with("last words"));
    assert_eq!(world.read("runs"), "run\n");
}

#[test]
fn the_agent_link_follows_the_newest_interactive_client() {
    let world = World::new();
    let _agents = ["one", "two", "three"]
        .map(|name| std::os::unix::net::UnixListener::bind(world.path(name)).unwrap());
    world
        .sh(&format!(
            "SSH_AUTH_SOCK=$T/one ptyhost new s -- sh -c 'echo $SSH_AUTH_SOCK >link; {FOREVER}'"
        ))
        .ok();
    let link = std::path::PathBuf::from(world.await_file("link"));
    let target = || std::fs::read_link(&link).unwrap();
    assert_eq!(target(), world.path("one"));
    for (agent, option) in
        [(world.path("two"), "-d"), (world.path("three"), "-r"), (link.clone(), "-d")]
    {
        let set = |command: &mut std::process::Command| _ = command.env("SSH_AUTH_SOCK", agent);
        world.terminal_with(80, 24, &["attach", "s", option], set).painted().detach();
        assert_eq!(target(), world.path("two"));
    }
}

#[test]
fn nesting_is_allowed_and_a_cycle_is_refused() {
    let world = World::new();
    for name in ["a", "b"] {
        world.start(name, "exec bash --norc");
    }
    world.ok(&["send", "a", "ptyhost attach b", "--enter"]);
    world.status_when("b", "a shows it", |status| status["clients"] != json!([]));
    for command in [
        "ptyhost attach b",
        "ptyhost attach a",
        "env -u PTYHOST_SESSION ptyhost attach a",
        "ptyhost --via env attach a",
    ] {
        world.sh("rm -f code").ok();
        world.ok(&["send", "b", &format!("{command} 2>said; echo $? >code"), "--enter"]);
        assert_eq!(world.await_file("code"), "125");
        assert!(world.read("said").contains("would make a cycle"), "{command}");
    }
    // A variable that a stranger's terminal inherited is no cycle.
    let id = world.status("a")["id"].as_str().unwrap().to_owned();
    let set = |command: &mut std::process::Command| _ = command.env("PTYHOST_SESSION", id);
    world.terminal_with(80, 24, &["attach", "a"], set).await_text("--via env");
}
