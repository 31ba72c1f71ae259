//! What the screen and its history hold.

use std::cell::Cell;

use ptyhost_protocol::{Cursor, InputModes, Offset};
use ptyhost_screen::{Tape, Terminal};

use crate::support::{ALL, Session, show, size};

fn numbered(lines: std::ops::Range<usize>) -> String {
    lines.map(|line| format!("{line}\r\n")).collect()
}

#[test]
fn text_has_a_line_for_each_row_after_the_history_asked_for() {
    let mut session = Session::after(size(6, 3), "one\r\ntwo  \r\nthree and\r\n\x1b[3C界");
    assert_eq!(session.text(0), "three\nand\n   界\n");
    assert_eq!(session.text(1), "two\nthree\nand\n   界\n");
    assert_eq!(session.text(ALL), "one\ntwo\nthree\nand\n   界\n");
    assert_eq!(session.current().lines_scrolled(), 2);
    assert_eq!(session.current().cursor(), Cursor { row: 2, col: 5, visible: true });
}

#[test]
fn styled_text_closes_its_styles_and_links_on_each_line() {
    let mut session = Session::after(size(4, 2), "a\x1b[1;31m\x1b]8;;u\x07bcde");
    assert_eq!(
        session.current().text(0, true, &Vec::new),
        "a\x1b[1;31m\x1b]8;;u\x1b\\bcd\x1b[m\x1b]8;;\x1b\\\n\x1b[1;31m\x1b]8;;u\x1b\\e\x1b[m\x1b]8;;\x1b\\\n"
    );
}

#[test]
fn a_repaint_of_a_prompt_is_short() {
    let mut session = Session::after(size(80, 24), "$ ls\r\nfile\r\n$ \x1b[?2004h");
    let repaint = "\x1b[H\x1b[J$ ls\r\nfile\r\n$ \x1b[H\x1b7\x1b[3;3H\x1b[?2004h";
    assert_eq!(show(&session.repaint(1000)), show(repaint.as_bytes()));
}

#[test]
fn a_repaint_has_state_but_no_events() {
    let output = "\x1b]52;c;b2xk\x07\x07\x1b]9;ping\x07\x1b[6n\x1b[3J\x1b]2;title\x07\x1b]4;1;red;2;?\x07\
                  \x1b]7;file:///home\x07\x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\";
    let repaint = "\x1b[H\x1b[J\x1b]4;1;red\x1b\\\x1b]2;title\x1b\\\x1b]7;file:///home\x1b\\\
                   \x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\\x1b[H\x1b7\x1b[1;5H";
    assert_eq!(show(&Session::after(size(20, 3), output).repaint(ALL)), show(repaint.as_bytes()));
}

#[test]
fn a_repaint_sets_the_column_after_an_emoji_but_not_inside_one() {
    let repaint = Session::after(size(20, 1), "👩\u{200d}💻|❤\u{fe0f}|\r").repaint(0);
    assert!(
        show(&repaint)
            .contains(show("👩\u{200d}💻\x1b[5G|❤\u{fe0f}\x1b[7G|".as_bytes()).trim_matches('"'))
    );
}

#[test]
fn each_screen_has_its_own_kitty_flags() {
    let mut session =
        Session::after(size(20, 3), "\x1b[?1;2004h\x1b=\x1b[>4;2m\x1b[>1u\x1b[>5u\x1b[<u");
    let modes = InputModes {
        application_cursor: true,
        application_keypad: true,
        bracketed_paste: true,
        modify_other_keys: 2,
        kitty_flags: 1,
    };
    assert_eq!(session.current().input_modes(), modes);
    session.write("\x1b[?1049h\x1b[=8;2u");
    assert_eq!(session.current().input_modes().kitty_flags, 8);
    session.write("\x1b[?1049l");
    assert_eq!(session.current().input_modes(), modes);
}

#[test]
fn xterm_decides_where_xterm_js_differs() {
    let text = |output: &str| Session::after(size(5, 4), output).text(0);
    // A saved cursor is a place on the screen, not in the text.
    assert_eq!(text("\x1b[3;2H\x1b7\n\n\n\x1b8x"), "\n\n x\n\n");
    // Moving sideways in origin mode keeps the row, and DECRC restores that mode.
    assert_eq!(text("\x1b[2;4r\x1b[?6h\x1b[Cx\x1b7\x1b[?6l\x1b8\x1b[Hy"), "\nyx\n\n\n");
    assert_eq!(text("e\x1b[1m\u{301}x"), "e\u{301}x\n\n\n\n");
    assert_eq!(text("\x1b[1\"qa\x1b[mb\x1b[\"qc\x1b[?2K"), "ab\n\n\n\n");
}

#[test]
fn narrowing_and_widening_loses_no_text() {
    let line = format!("{:0150}|END", 7);
    for ending in ["", "\r\n"] {
        let mut session = Session::after(size(80, 24), format!("{line}{ending}"));
        session.resize(size(3, 2));
        session.resize(size(200, 24));
        session.write("!");
        assert_eq!(session.text(ALL).trim_end(), format!("{line}{}!", ending.replace('\r', "")));
    }
}

#[test]
fn stored_history_is_reflowed_when_it_is_read() {
    let mut session = Session::after(size(4, 1), format!("abc界defgh\r\n{}", numbered(0..300)));
    session.save();
    session.resize(size(7, 1));
    assert!(session.text(ALL).starts_with("abc界de\nfgh\n0\n1\n"));
}

#[test]
fn a_taller_screen_takes_rows_back_from_stored_history() {
    let mut session = Session::after(size(10, 2), numbered(0..500));
    session.restart();
    session.resize(size(10, 4));
    assert_eq!(session.text(0), "497\n498\n499\n\n");
    assert_eq!(session.text(ALL), numbered(0..500).replace('\r', "") + "\n");
}

#[test]
fn history_keeps_the_last_ten_thousand_rows_across_checkpoints() {
    let mut session = Session::new(size(10, 1));
    for start in [0, 4000, 8000] {
        session.write(numbered(start..start + 4000));
        session.save();
    }
    assert_eq!(session.text(ALL), numbered(2000..12_000).replace('\r', "") + "\n");
}

#[test]
fn stored_history_is_loaded_only_when_needed_and_forgotten_by_erasing() {
    let mut session = Session::after(size(10, 1), numbered(0..1000));
    session.save();
    let loads = Cell::new(0);
    let stored = session.stored.clone();
    let load = || {
        loads.set(loads.get() + 1);
        stored.clone()
    };
    assert_eq!(session.terminal.text(2, false, &load), "998\n999\n\n");
    assert_eq!(loads.get(), 0);
    assert!(session.terminal.text(900, false, &load).starts_with("100\n"));
    assert_eq!(loads.get(), 1);
    session.write("\x1b[3Jnew\r\n");
    assert_eq!(session.current().checkpoint(&load).history, b"10 new\n");
}

#[test]
fn a_checkpoint_stores_each_row_as_a_line() {
    let mut session = Session::after(size(4, 1), "a\x1b[C\x1b[32mbcd\r\n");
    session.save();
    assert_eq!(show(&session.stored), show(b"4 a\0\x1b[32mbc\n4+\x1b[32md\n"));
}

#[test]
fn a_background_shell_starts_each_line_at_the_left_even_after_a_reset() {
    let mut session = Session::with_newline(size(10, 3), true);
    session.write("\x1bc\x1b[20la\nb\nc");
    assert_eq!(session.text(0), "a\nb\nc\n");
    assert!(show(&session.repaint(0)).contains("[20h"));
}

#[test]
fn a_cropped_repaint_shows_the_cells_round_the_cursor() {
    let output = "top\r\n0界456789\r\nabcdefgh\x1b[?2004h\x1b[>1u\x1b[3;6H";
    let cropped = Session::after(size(10, 5), output).current().cropped(size(4, 2));
    let mut viewer = Session::after(size(4, 2), cropped);
    assert_eq!(viewer.text(ALL), " 456\ncdef\n");
    assert_eq!(viewer.current().cursor(), Cursor { row: 1, col: 3, visible: true });
    let modes = InputModes { bracketed_paste: true, kitty_flags: 1, ..InputModes::default() };
    assert_eq!(viewer.current().input_modes(), modes);
}

#[test]
fn the_model_stops_before_a_sequence_that_it_is_asked_to_split() {
    let mut session = Session::after(size(10, 1), "ab\x1b[2Dc\x1b[3");
    assert_eq!((session.terminal.settled(), session.terminal.scanned()), (Offset(7), Offset(10)));
    session.terminal.catch_up(&session.journal, Offset(4));
    assert_eq!(session.terminal.modelled(), Offset(2));
    assert_eq!(session.text(0), "cb\n");
}

/// Has lost its first bytes, and gives the rest three at a time.
struct Rotated(Vec<u8>, u64);

impl Tape for Rotated {
    fn read_at(&self, offset: Offset, buf: &mut [u8]) -> usize {
        let len = if offset.0 < self.1 { 0 } else { buf.len().min(3) };
        self.0.read_at(offset, &mut buf[..len])
    }
}

#[test]
fn the_model_moves_past_output_that_is_lost() {
    let tape = Rotated(format!("{}\r\x1b[K界 end", "\r".repeat(200_000)).into(), 100_000);
    let mut terminal = Terminal::new(size(10, 1), Offset(0), false);
    terminal.scan(&tape.0, &mut Vec::new());
    terminal.catch_up(&tape, terminal.settled());
    assert_eq!(terminal.text(0, false, &Vec::new), "界 end\n");
}

struct Panicking;

impl Tape for Panicking {
    fn read_at(&self, _: Offset, _: &mut [u8]) -> usize {
        panic!("no tape")
    }
}

#[test]
fn a_panic_blanks_the_screen_and_is_reported_once() {
    let mut session = Session::after(size(10, 1), "kept\r\nshown");
    session.current();
    session.write("unread");
    session.terminal.catch_up(&Panicking, session.terminal.settled());
    assert_eq!(session.terminal.take_failure().as_deref(), Some("no tape"));
    session.write("after");
    assert_eq!(session.text(ALL), "kept\nafter\n");
}
