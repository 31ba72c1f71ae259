//! Output as plain text.

use ptyhost_screen::Plain;

#[track_caller]
fn assert_plain(output: impl AsRef<[u8]>, wanted: &str) {
    for piece_len in [1, 3, usize::MAX] {
        let (mut plain, mut text) = (Plain::default(), String::new());
        output.as_ref().chunks(piece_len).for_each(|piece| plain.feed(piece, &mut text));
        plain.flush(&mut text);
        assert_eq!(text, wanted, "in pieces of {piece_len}");
    }
}

#[test]
fn sequences_go_and_text_stays() {
    assert_plain(
        "\x1b[1;32mok\x1b[m\ta\x07\r\n\x1b]8;;u\x1b\\界\x1b]8;;\x07\x1bPq#\x1b\\\x1b(B\n\nend",
        "ok\ta\n界\n\nend",
    );
    assert_plain(b"caf\xe9 \xff\n", "caf\u{fffd} \u{fffd}\n");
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
    let (mut plain, mut text) = (Plain::default(), String::new());
    for piece in ["Name? ", "", "Ann", "\r\n10%", "\r\x1b[K", "20%", "\r20%\n"] {
        plain.feed(piece.as_bytes(), &mut text);
        plain.flush(&mut text);
    }
    assert_eq!(text, "Name? Ann\n10%\n20%\n");
}

#[test]
fn the_unfinished_line_and_sequence_are_told_apart() {
    let (mut plain, mut text) = (Plain::default(), String::new());
    plain.feed(b"done\n>>> x\r$\x1b[3", &mut text);
    assert_eq!((&text[..], &plain.unfinished()[..], plain.pending()), ("done\n", "$>> x", 3));
    plain.feed(b"1m\xe7\x95", &mut text);
    assert_eq!(plain.pending(), 2);
    plain.feed(b"\x8c", &mut text);
    assert_eq!((&plain.unfinished()[..], plain.pending()), ("$界 x", 0));
}

#[test]
fn an_endless_line_comes_out_in_pieces() {
    let (mut plain, mut text) = (Plain::default(), String::new());
    let line = "界x".repeat(1 << 20);
    plain.feed(line.as_bytes(), &mut text);
    assert!(plain.unfinished().len() <= 1 << 20);
    plain.flush(&mut text);
    assert!(text == line);
}

#[test]
fn moving_about_a_long_line_takes_no_longer_than_writing_it() {
    let line = "x".repeat(500_000);
    assert_plain(
        format!("{line}{}\n", "\ry\x1b[1K\x1b[999C".repeat(300)),
        &format!("  {}\n", &line[2..]),
    );
}
