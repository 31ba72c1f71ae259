//! Queries are answered once, in order and as of their place, and viewers never see them.

use ptyhost_protocol::{Offset, Rgb, Theme};

use crate::support::{Session, show, size};

#[track_caller]
fn assert_reply(setup: &str, query: &str, reply: &str) {
    let mut session = Session::new(size(80, 24));
    let output = format!("{setup}{query}\x1b[Hlater");
    output.bytes().for_each(|byte| session.write([byte]));
    assert_eq!(show(&session.replies), show(reply.as_bytes()), "{query:?}");
    assert_eq!(show(&session.live(Offset(0))), show(format!("{setup}\x1b[Hlater").as_bytes()));
}

#[test]
fn the_terminal_says_what_it_is() {
    assert_reply("", "\x1b[c\x1b[0c\x1bZ", &"\x1b[?62;22c".repeat(3));
    assert_reply("", "\x1b[>c\x1b[5n", "\x1b[>1;277;0c\x1b[0n");
    assert_reply("", "\x1b[>q", concat!("\x1bP>|ptyhost ", env!("CARGO_PKG_VERSION"), "\x1b\\"));
    assert_reply("", "\x1bP+q436f;78\x1b\\", "\x1bP1+r436f=323536\x1b\\\x1bP0+r78\x1b\\");
    assert_reply("", "\x1b]7501;?\x1b\\", "\x1b]7501;?\x1b\\");
}

#[test]
fn the_cursor_is_reported_as_of_the_query() {
    let session = Session::after(size(80, 24), "\x1b[5;9H\x1b[6n\x1b[c\r\n\x1b[?6nmore");
    assert_eq!(show(&session.replies), show(b"\x1b[5;9R\x1b[?62;22c\x1b[?6;1R"));
    assert_reply(&"x".repeat(80), "\x1b[6n", "\x1b[1;80R");
    assert_reply("\x1b[5;9r\x1b[?6h\n", "\x1b[6n", "\x1b[2;1R");
}

#[test]
fn modes_and_settings_are_reported() {
    let asked = "\x1b[?2004$p\x1b[?2026$p\x1b[?69$p\x1b[4$p";
    assert_reply("\x1b[?2004h", asked, "\x1b[?2004;1$y\x1b[?2026;2$y\x1b[?69;0$y\x1b[4;2$y");
    assert_reply("\x1b[>5u\x1b[>4;2m", "\x1b[?u\x1b[?4m", "\x1b[?5u\x1b[>4;2m");
    assert_reply("\x1b[1;48;2;1;2;3m", "\x1bP$qm\x1b\\", "\x1bP1$r0;1;48;2;1;2;3m\x1b\\");
    assert_reply("\x1b[2;7r", "\x1bP$qr\x1b\\\x1bP$qz\x1b\\", "\x1bP1$r2;7r\x1b\\\x1bP0$r\x1b\\");
    assert_reply("\x1b[?1000h\x1b[?1000s\x1b[?1000l\x1b[?1000r", "\x1b[?1000$p", "\x1b[?1000;1$y");
}

#[test]
fn colours_come_from_the_program_then_the_theme_then_xterm() {
    assert_reply("", "\x1b]11;?\x07\x1b[?996n", "\x1b]11;rgb:0000/0000/0000\x07\x1b[?997;1n");
    assert_reply("\x1b]10;#a0b0c0\x07", "\x1b]10;?\x1b\\", "\x1b]10;rgb:a0a0/b0b0/c0c0\x1b\\");
    assert_reply(
        "",
        "\x1b]4;1;rgb:f/8/0;196;?\x07\x1b]4;1;?\x07",
        "\x1b]4;196;rgb:ffff/0000/0000\x07\x1b]4;1;rgb:ffff/8888/0000\x07",
    );

    let mut session = Session::new(size(80, 24));
    session.theme =
        Theme { background: Some(Rgb(255, 254, 253)), cell: Some((10, 20)), foreground: None };
    session.write("\x1b]11;?\x07\x1b[?996n\x1b[14t\x1b[16t\x1b[18t");
    let replies =
        "\x1b]11;rgb:ffff/fefe/fdfd\x07\x1b[?997;2n\x1b[4;480;800t\x1b[6;20;10t\x1b[8;24;80t";
    assert_eq!(show(&session.replies), show(replies.as_bytes()));
}

#[test]
fn what_we_will_not_tell_is_still_kept_from_viewers() {
    let queries = [
        "\x05",
        "\x1b[21t",
        "\x1b]52;c;?\x07",
        "\x1b_Gi=1,a=q;AAAA\x1b\\",
        "\x1b[?2048h",
        "\x1b[?1;1S",
    ];
    for query in queries {
        assert_reply("\x1b]2;secret\x07", query, "");
    }
    assert_reply("", "\x1bP+qrm -rf\r\x1b\\", "\x1bP0+r\x1b\\");
}

#[test]
fn sequences_that_only_look_like_queries_reach_viewers() {
    assert_reply(
        "\x1b]52;c;eA==\x07\x1b[22;0t\x1b[>4n\x1b[2 q\x1b[u\x1b[?1;2c\x1b_Ga=T;AAAA\x1b\\",
        "",
        "",
    );
}

#[test]
fn a_fixed_reply_does_not_run_the_model() {
    let session = Session::after(size(80, 24), "text\x1b[c");
    assert_eq!((session.replies.len(), session.journal.read.get()), (9, 0));
}
