//! A terminal that attaches in the middle is as if it had been there all along, by xterm.js.

use nix::sys::termios::{FlowArg, tcflow};

use crate::support::*;

/// Prints `before` with nobody attached, and `after` to a terminal that has attached since.
#[track_caller]
fn assert_seams(seams: &[(&str, &str)]) {
    let world = World::new();
    for (index, (before, after)) in seams.iter().enumerate() {
        let name = &format!("seam{index}");
        let script = format!(
            "stty -echo; printf '{before}'; echo >{name}; read; printf '{after}'; echo >{name}.end; {FOREVER}"
        );
        world.start(name, &script);
        world.await_file(name);
        world.status_when(name, "it has printed", |status| status["output_bytes"] != 0);
        let terminal = world.attach(name);
        world.ok(&["send", name, "--enter"]);
        world.await_file(&format!("{name}.end"));
        world.await_exact(name, &terminal);
    }
}

#[test]
fn input_modes_and_both_screens_come_back() {
    assert_seams(&[
        (r"\e[?2004h\e[?1002;1006h\e[?1004h\e[?1h\e=\e[>1u\e[>5u\e[>4;2m\e[5 q\e[?25l", r"\e[<u"),
        (r"shell line\r\n$ \e[?1049h\e[Heditor", r"\e[?1049lback"),
        (r"one\e[?47htwo", r"\e[?47lthree"),
    ]);
}

#[test]
fn hidden_state_comes_back() {
    assert_seams(&[
        (&format!(r"{}\r\n", r"line\r\n".repeat(60)), "next"),
        ("%080d", "X"),
        (r"%080d\e[1;80H", "XY"),
        (r"\e[4;9r\e[?6h\e[6;1H", r"a\nb\nc"),
        (r"\e[3;7H\e[31m\e7\e[m\e[H", r"\e8red"),
        (r"\e)0\x0e", "lqk"),
        (r"\e[3g\e[5G\eH\r\e[4h", r"\tZ"),
    ]);
}

#[test]
fn a_cut_character_or_sequence_is_finished_and_wide_text_keeps_its_place() {
    assert_seams(&[
        (r"a\xe2\x82", r"\xacb"),
        (r"\e[38;2;10", ";20;30mX"),
        (r"\e]2;ti", r"tle\aX"),
        (r"\e[?2026hhalf", r" whole\e[?2026l"),
        ("❤\u{fe0f}|e\u{301}|\u{200b}|👩\u{200d}💻|界\\e[1;20Hcol20", "!"),
    ]);
}

/// Runs a program from a shell. Each step's keys are typed at a terminal that has just attached,
/// and must bring up its text.
#[track_caller]
fn assert_reattaches(command: &str, steps: &[(&str, &str)]) {
    let world = World::new();
    world.sh("seq -f 'row %g of the file' 300 >file").ok();
    world.start("other", &format!("echo neighbour; {FOREVER}"));
    world.start("s", &format!("seq 40; {command}; echo 'it has left'; {FOREVER}"));
    for (keys, text) in steps {
        let mut terminal = world.attach("s");
        terminal.type_in(keys);
        terminal.await_text(text);
        world.await_exact("s", &terminal);
        terminal.detach();
    }
}

#[test]
fn vim_is_exact() {
    let steps = [("", "row 23"), (":split\r\x06Aadded", "added"), ("\x1b:qa!\r", "it has left")];
    assert_reattaches("vim -u NONE -N -n -i NONE -c 'set number mouse=a cursorline' file", &steps);
}

#[test]
fn less_is_exact() {
    assert_reattaches("less file", &[("", "row 23"), ("/row 150\r", "row 170"), ("q", "has left")]);
}

#[test]
fn htop_is_exact() {
    assert_reattaches(
        "htop -d 100 -p $$",
        &[("", "Quit"), ("h", "CPU usage bar"), ("qq", "has left")],
    );
}

#[test]
fn fish_is_exact() {
    let steps = [("", "fish>"), ("math 6 x 7\recho 'open", "42\n"), ("'\rexit\r", "has left")];
    assert_reattaches("fish --no-config -C 'function fish_prompt; echo fish\\>; end'", &steps);
}

#[test]
fn a_ratatui_program_is_exact() {
    let steps = [("", "neighbour"), ("/oth", "filter: oth"), ("\rq", "it has left")];
    assert_reattaches("ptyhost top", &steps);
}

#[test]
fn tmux_is_exact() {
    let steps = [("", "row 22"), ("\x02%", "│"), ("\x02x", "it has left")];
    assert_reattaches(
        "tmux -S $T/tmux -f /dev/null new 'less file' \\; set mouse on \\; bind x kill-server",
        &steps,
    );
}

#[test]
fn a_screen_that_was_drawn_long_ago_is_whole_without_the_programs_help() {
    let world = World::new();
    let script = r"trap '' WINCH; printf '\e[2J\e[HHEADER'; printf '\e[9;1H%d' $(seq 100000)";
    world.start("s", &format!("{script}; {FOREVER}"));
    eventually("it has drawn", || world.ok(&["screen", "s"]).ends_with("100000"));
    world.await_exact("s", &world.attach("s"));
}

#[test]
fn no_line_is_lost_or_doubled_at_the_join() {
    let world = World::new();
    let script = "until [ -e stop ]; do echo $((++n)); sleep 0.002; done; echo end";
    world.start("s", &format!("{script}; {FOREVER}"));
    world.await_output("s", "^50$");
    let terminals =
        [(); 4].map(|()| world.terminal(80, 24, &["attach", "s", "--history=9999"]).painted());
    world.sh("touch stop").ok();
    world.await_output("s", "end");
    terminals.iter().for_each(|terminal| world.await_exact("s", terminal));
}

#[test]
fn a_repaint_brings_links_and_the_title_but_repeats_no_event() {
    let world = World::new();
    let events = r"\e]52;c;b2xk\a\a\e]9;ping\a\e[3J";
    let script = format!(r"printf '{events}\e]2;named\a\e]8;;file:///x\alink\e]8;;\a\n'");
    world.start("s", &format!("{script}; read; printf '{events}live'; {FOREVER}"));
    world.await_output("s", "link");
    let mut terminal = world.attach("s");
    terminal.await_text("link");
    let count = |terminal: &Terminal| {
        let raw = String::from_utf8(terminal.raw()).unwrap();
        ["]52;", "]9;", "[3J"].map(|sequence| raw.matches(sequence).count())
    };
    let [state] = xterm(80, 24, [&terminal.raw()]);
    assert_eq!(state["normal"]["rows"][0]["runs"][0], json!([0, "link", "link=file:///x"]));
    assert_eq!(json!([state["title"], state["events"]["bells"]]), json!(["named", 0]));
    assert_eq!(count(&terminal), [0; 3]);

    terminal.type_in("\r");
    terminal.await_text("live");
    assert_eq!(count(&terminal), [1; 3]);
}

#[test]
fn history_joins_the_users_own_scrollback_once() {
    let world = World::new();
    world.start("s", &format!("seq 1500; {FOREVER}"));
    world.await_output("s", "^1500$");
    for (option, first) in [("--read-only", 478), ("--history=10", 1468), ("--history=0", 1478)] {
        let mut terminal = world.terminal(80, 24, &["attach", "s", option]);
        terminal.await_text("1500");
        // As after `fg`, which brings another repaint.
        signal(&terminal.identity(), SIGCONT);
        eventually("it repaints", || {
            String::from_utf8_lossy(&terminal.raw()).matches("1500").count() > 1
        });
        terminal.detach();
        terminal.await_text("goes on]");

        let own: Vec<String> = (0..30).map(|line| format!("mine {line}")).collect();
        let [state] =
            xterm(80, 24, [&[(own.join("\r\n") + "\r\n").into_bytes(), terminal.raw()].concat()]);
        let mut lines = lines_of(&state);
        assert!(lines.pop().unwrap().starts_with("[detached"));
        assert_eq!(lines, [own, (first..=1500).map(|line| line.to_string()).collect()].concat());
    }
}

#[test]
fn what_scrolls_by_during_a_reconnect_joins_the_scrollback_once() {
    let world = World::new();
    world.start("s", "stty -echo; echo READY; while read -r line; do eval \"$line\"; done");
    world.await_output("s", "READY");
    let terminal = world.attach("s");
    let paged = r"printf '\e[?1049h'; seq 500 600";
    for script in
        ["seq 100", "seq 101 110", paged, "seq 601 700", r"printf '\e[?1049l'; seq 111 140"]
    {
        // It sleeps through its server's death, and through this output.
        signal(&terminal.identity(), SIGSTOP);
        let server = world.process("s", "server_pid");
        signal(&server, SIGKILL);
        let from = world.ok(&["send", "s", &format!("{script}; echo done"), "--enter"]);
        world.ok(&["wait", "s", "--from", &from, "--for", "done"]);
        signal(&terminal.identity(), SIGCONT);
        world.await_exact("s", &terminal);
    }
}

#[test]
fn a_long_line_survives_a_narrow_terminal() {
    let world = World::new();
    world.start("s", &format!("printf '%0150d|END\\n' 7; {FOREVER}"));
    world.await_output("s", "END");
    let line = format!("{:0150}|END", 7);
    for cols in [40, 200] {
        let mut terminal = world.terminal(cols, 24, &["attach", "s"]);
        terminal.await_text("END");
        assert_eq!(lines_of(&xterm(cols, 24, [&terminal.raw()])[0]), [&line[..]]);
        terminal.detach();
    }
    assert_eq!(world.ok(&["screen", "s"]), line);
}

#[test]
fn a_repaint_of_many_frames_arrives_whole_at_a_terminal_that_stalls() {
    let world = World::new();
    let script = r"printf '\e[38;5;%dm#' $(seq 0 199) >row; for n in $(seq 2000); do echo row; done | xargs cat";
    world.start_with("s", &["--size", "500x150"], &format!("{script}; echo end; {FOREVER}"));
    world.await_output("s", "end");
    let terminal = world.terminal(500, 150, &["attach", "s"]);
    tcflow(&terminal.slave, FlowArg::TCOOFF).unwrap();
    world.ok(&["wait", "s", "--quiet", "7s"]);
    tcflow(&terminal.slave, FlowArg::TCOON).unwrap();
    eventually("it is painted", || String::from_utf8_lossy(&terminal.raw()).contains("end"));
    let raw = terminal.raw();
    assert!(raw.len() > 2 << 20 && !String::from_utf8_lossy(&raw).contains("unresponsive"));
    assert_eq!(raw.iter().filter(|&&byte| byte == b'#').count(), 400_000);
}

#[test]
fn no_size_ends_a_session_that_draws_wide_characters() {
    let world = World::new();
    let draw = r"printf '\e[H'; printf '界%.0s' {1..90}; printf '\e[1;79H\e[K'";
    world.start("s", &format!("while :; do {draw}; sleep 0.02; done"));
    let sizes = [
        (79, 24, 79, 24),
        (3, 2, 3, 2),
        (1, 1, 2, 1),
        (0, 0, 2, 1),
        (65535, 65535, 1000, 500),
        (80, 24, 80, 24),
    ];
    for (cols, rows, wanted_cols, wanted_rows) in sizes {
        world.terminal(cols, rows, &["attach", "s"]).painted().detach();
        let status = world.status("s");
        assert_eq!([&status["cols"], &status["rows"]], [wanted_cols, wanted_rows]);
    }
    eventually("it draws", || world.ok(&["screen", "s"]).starts_with(&"界".repeat(39)));
    assert!(world.events("s", "screen-reset").is_empty());
}

#[test]
fn huge_counts_lines_and_strings_hang_nothing() {
    let world = World::new();
    let many = "head -c 20000000 /dev/zero | tr '\\0'";
    let script = format!(
        r"printf 'x\e[2000000000b\e[2000000000S\e[2000000000@'; {many} a; printf '\e]2;'; {many} b; printf '\a\nOK'"
    );
    world.start("s", &format!("{script}; {FOREVER}"));
    eventually("it has printed", || world.ok(&["screen", "s"]).ends_with("OK"));
    world.terminal(61, 20, &["attach", "s"]).await_text("a\nOK");
    assert!(world.events("s", "server-replaced").is_empty());
}
