//! Output as plain text.

use ptyhost_protocol::Size;
use ptyhost_screen::Plain;

use crate::support::{plain_text, size};

fn terminal(cols: u16, rows: u16) -> Plain {
    Plain::new(size(cols, rows), true)
}

fn pipe() -> Plain {
    Plain::new(size(8, 3), false)
}

#[track_caller]
fn assert_text(new: impl Fn() -> Plain, output: impl AsRef<[u8]>, wanted: &str) {
    for piece_len in [1, 3, usize::MAX] {
        assert_eq!(plain_text(new(), &output, piece_len), wanted, "in pieces of {piece_len}");
    }
}

/// For output whose line feeds a terminal's driver turns into CRLF.
#[track_caller]
fn assert_seen(cols: u16, rows: u16, output: &str, wanted: &str) {
    assert_text(|| terminal(cols, rows), output.replace('\n', "\r\n"), wanted);
}

/// For output that reads the same from a pipe and from a wide terminal.
#[track_caller]
fn assert_plain(output: &str, wanted: &str) {
    assert_text(pipe, output, wanted);
    assert_seen(80, 24, output, wanted);
}

/// What a follower gets who catches up after each piece.
fn followed(mut plain: Plain, pieces: &[&str]) -> String {
    let mut text = String::new();
    for piece in pieces {
        plain.feed(piece.as_bytes(), &mut text);
        plain.flush(&mut text);
    }
    text
}

fn fed(plain: &mut Plain, output: &str) -> String {
    let mut text = String::new();
    plain.feed(output.as_bytes(), &mut text);
    text
}

#[test]
fn sequences_go_and_text_stays() {
    assert_plain(
        "\x1b[1;32mok\x1b[m\ta\x07\r\n\x1b]8;;u\x1b\\界\x1b]8;;\x07\x1bPq#\x1b\\\x1b(B\n\nend",
        "ok\ta\n界\n\nend",
    );
    assert_text(pipe, b"\xe9\rcaf\xe9\n", "caf\u{fffd}\n");
    assert_text(pipe, b"caf\xe9 \xff\n", "caf\u{fffd} \u{fffd}\n");
}

#[test]
fn a_line_says_what_was_written_last() {
    assert_plain("10%\r99%\r\x1b[1mall \x1b[32mdone\x1b[m\r\r\n", "all done\n");
    assert_plain("working\rok\n", "okrking\n");
    assert_plain("working\rok\x1b[K\n", "ok\n");
    assert_plain("spin\x1b[2K\x1b[Gdone\n", "done\n");
    assert_plain("b\x08bo\x08old _\x08u\n", "bold u\n");
    assert_plain("界e\u{301}é!\rabc\n", "abcé!\n");
    assert_plain("one\x1b[2Ctwo\x1b[3DT\x1b[2GN\n", "oNe  Two\n");
    assert_plain("ech o\x08\x08\x1b[P\r\x1b[2@$ \n", "$ echo\n");
    assert_plain("abcdef\x1b[3G\x1b[1K\n", "   def\n");
}

#[test]
fn a_flushed_line_is_not_repeated() {
    let pieces = ["Name? ", "", "Ann", "\r\n10%", "\r\x1b[K", "20%", "\r20%\r\n"];
    assert_eq!(followed(terminal(80, 24), &pieces), "Name? Ann\n10%\n20%\n");
    assert_eq!(followed(pipe(), &pieces), "Name? Ann\n10%\n20%\n");
}

#[test]
fn the_unfinished_line_and_sequence_are_told_apart() {
    let (mut plain, mut text) = (Plain::eager(Size::DEFAULT, true), String::new());
    plain.feed(b"done\r\n>>> x\r$\x1b[3", &mut text);
    assert_eq!((&text[..], &plain.unfinished()[..], plain.pending()), ("done\n", "$>> x", 3));
    plain.feed(b"1m\xe7\x95", &mut text);
    assert_eq!(plain.pending(), 2);
    plain.feed(b"\x8c", &mut text);
    assert_eq!((&plain.unfinished()[..], plain.pending()), ("$界 x", 0));
}

#[test]
fn an_endless_line_comes_out_in_pieces() {
    let line = "界x".repeat(1 << 20);
    for start in ["", "\x1b[?25l"] {
        for mut plain in [pipe(), terminal(80, 24)] {
            let mut text = fed(&mut plain, &format!("{start}{line}"));
            // A screenful is held besides the last piece.
            assert!(line.len() - text.len() < 2 << 20);
            plain.flush(&mut text);
            assert!(text == line);
        }
    }
}

#[test]
fn moving_about_a_long_line_takes_no_longer_than_writing_it() {
    let line = "x".repeat(500_000);
    assert_text(
        pipe,
        format!("{line}{}\n", "\ry\x1b[1K\x1b[999C".repeat(300)),
        &format!("  {}\n", &line[2..]),
    );
}

#[test]
fn a_carriage_return_goes_to_the_start_of_the_row() {
    assert_seen(8, 3, "abcdefghij\rX\n", "abcdefghXj\n");
    assert_seen(8, 3, "42%       \r \r\x1b[J$ ", "42%\n$ ");
    assert_text(pipe, "abcdefghij\rX\n", "Xbcdefghij\n");
    assert_text(pipe, format!("{}\rdone\x1b[K\nnext", "x".repeat(2500)), "done\nnext");
}

#[test]
fn lines_drawn_with_the_cursor_are_there() {
    assert_plain("a\nb\n\x1b[2Aa ok\r\x1b[1Bb ok\r\n", "a ok\nb ok\n");
    assert_plain("\x1b[1Hone\x1b[2Htwo\n", "one\ntwo\n");
    assert_plain("get \x1b710%\x1b8\x1b[K99%\n", "get 99%\n");
    assert_text(|| terminal(80, 24), "one\ntwo\r\n", "one\n   two\n");
}

#[test]
fn a_progress_bar_is_one_line() {
    let frames: String = (0..=300).map(|n| format!("\r[{:30}] {n}", "#".repeat(n / 10))).collect();
    assert_plain(&(frames + "\n"), &format!("[{}] 300\n", "#".repeat(30)));
}

#[test]
fn a_line_that_was_moved_into_keeps_its_tabs_and_spaces() {
    let lines = "a\tb\t\tc  \n\n1234567界\t\tx\n12345678\n";
    assert_seen(8, 24, &format!("{lines}\x1b[9A\x1b[9B"), lines);
}

#[test]
fn lines_whose_rows_are_unknown_are_not_overwritten() {
    assert_plain("third\n\x1b[3Afirst\nsecond\n\n", "first\nsecond\nthird\n");
    assert_plain("a long line\n\x1b[Htop\n", "a long line\ntop\n");
    assert_plain("a long line\n\x1b8back\n", "a long line\nback\n");
    assert_plain("\x1b[Hthe editor\x1b[?1049l$ ", "the editor\n$ ");
    assert_text(|| terminal(80, 24).at_start(), "10%\r\n\x1b[9A20%\r\n\x1b[H99", "99%");
}

#[test]
fn what_is_cleared_or_scrolled_away_stays() {
    for clear in ["\x1b[H\x1b[2J\x1b[3J", "\x1b[H\x1b[J", "\x1b[2J\x1b[H", "\x1bc"] {
        assert_plain(&format!("1\n{clear}2\n{clear}2\n{clear}end"), "1\n2\n2\nend");
    }
    assert_seen(9, 4, "\x1b[4Hfoot\x1b[Hhead\x1b[2;3r\n1\n2\n3\n4", "head\n1\n2\n3\n4\nfoot\n");
    assert_seen(9, 2, "1\n2\x1b[2S\r3", "1\n2\n3");
    assert_seen(9, 2, "1\n2\x1b[2T\r3", "1\n2\n3");
}

#[test]
fn frames_of_a_loop_that_clears_are_few() {
    let frames: String = (1..=50).map(|n| format!("\x1b[H\x1b[2Jpods\nready {n}\n")).collect();
    assert_plain(&frames, "pods\nready 1\npods\nready 2\npods\nready 50\n");
    let with_event = frames.replace("ready 20\n", "ready 20\ncrashed\n");
    assert!(plain_text(pipe(), with_event, 9).contains("crashed\n"));
}

#[test]
fn a_full_screen_program_leaves_its_last_screen() {
    let frames = "\x1b[2J\x1b[Hone\x1b[2J\x1b[Htwo\x1b[3Hlast";
    for ending in ["", "\x1b[H\x1b[2J"] {
        let output = format!("$ top\n\x1b[?1049h{frames}{ending}\x1b[?1049l$ ");
        assert_seen(20, 5, &output, "$ top\ntwo\nlast\n$ ");
    }
}

#[test]
fn a_follower_gets_only_the_lines_that_changed() {
    let pieces = ["a 1\r\nb 1\r\n", "\x1b[2A\x1b[J", "a 1\r\nb 2\r\n", "$ ", "\x1b[?25hls", "\r\n"];
    assert_eq!(followed(terminal(20, 5), &pieces), "a 1\nb 1\nb 2\n$ ls\n");
    assert_eq!(followed(terminal(4, 2), &["\x1b[Gabcdef", "ghijklm", "n\r\n"]), "abcdefghijklmn\n");
}

#[test]
fn a_resize_repeats_nothing_and_moves_the_wrap() {
    let mut plain = terminal(20, 3);
    let mut text = fed(&mut plain, "one\ttwo three\r\nfour");
    plain.flush(&mut text);
    plain.resize(size(5, 3));
    plain.feed(b" five\rX\r\n", &mut text);
    plain.flush(&mut text);
    assert_eq!(text, "one\ttwo three\nfour Xive\n");
}

#[test]
fn a_search_gets_each_line_when_the_cursor_leaves_it() {
    let mut plain = Plain::eager(size(8, 3), true);
    let steps = [
        ("a 1\r\n", "a 1\n"),
        ("a wrapped", ""),
        (" one\r\n", "a wrapped one\n"),
        ("\x1b[2A\x1b[Ja 2\r\n", "a 2\n"),
        ("\x1b[A\x1b[Ka 3\r\n", "a 3\n"),
        ("42%       \r \r\x1b[J", "42%\n"),
        ("Pick: \x1b[H", "Pick: \n"),
        ("gone\x1b[2J", "gone\n"),
    ];
    for (output, wanted) in steps {
        assert_eq!(fed(&mut plain, output), wanted, "after {output:?}");
    }
}

#[test]
fn a_search_sees_a_prompt_without_what_is_drawn_after_it() {
    let mut plain = Plain::eager(size(12, 3), true);
    fed(&mut plain, ">>> ");
    assert_eq!([plain.unfinished(), plain.before_cursor()], [">>> ", ">>> "]);
    fed(&mut plain, "\r\x1b[K>>>\x1b[C");
    assert_eq!([plain.unfinished(), plain.before_cursor()], [">>> ", ">>> "]);
    fed(&mut plain, "\x1b[4C[0]\x1b[7D");
    assert_eq!([plain.unfinished(), plain.before_cursor()], [">>>     [0]", ">>> "]);
    assert_eq!(fed(&mut plain, "\r\n"), ">>>     [0]\n");
}
