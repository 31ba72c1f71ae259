//! No output, size or stored file makes the model fail, hang or grow without bound.

use std::time::{Duration, Instant};

use fastrand::Rng;
use ptyhost_protocol::{Offset, Size};
use ptyhost_screen::{Plain, Terminal, Undo};

use crate::support::{ALL, Session, plain_text, seeds, show, size};

#[test]
fn huge_counts_cost_no_more_than_a_screenful() {
    let start = Instant::now();
    let output: String =
        "bSTLM@PXIZ".chars().map(|last| format!("x\x1b[2000000000{last}")).collect();
    let mut session = Session::after(size(20, 5), output.repeat(2000) + "\x1b[2J\x1b[HOK");
    assert_eq!(session.text(0), "OK\n\n\n\n\n");
    assert!(session.terminal.lines_scrolled() < 2000 * 15);
    assert!(start.elapsed() < Duration::from_secs(20));
}

#[test]
fn a_few_bytes_never_bring_a_screenful_of_plain_text() {
    let start = Instant::now();
    let tricks = [
        "x\x1b[65535b",
        "\x1b#8\x1b[999S",
        "\x1b[Hx\x1b[?1049h\x1b[?1049l\x1b[Hy\x1b[?47h\x1b[?47l",
        "\x1b[Hx\x1b[999H\x1b[Hy\x1b[999H",
        "\x1b[Hx\x1b[T",
        "\r\n\x1b[ @",
        "\x1b[498r\x1b[Hx\x1b[999H\ny\x1b[Hy\x1b[999H\n",
    ];
    for trick in tricks {
        let output = "a".repeat(490_000) + &trick.repeat(500);
        for new in [Plain::new, Plain::eager] {
            let text = plain_text(new(Size::MAX, true).at_start(), &output, usize::MAX);
            assert!(text.len() < 5 * output.len(), "{} bytes for {trick:?}", text.len());
        }
    }
    assert!(start.elapsed() < Duration::from_secs(20));
}

#[test]
fn an_endless_line_and_an_endless_title_are_survived() {
    let mut session = Session::after(size(80, 24), "a".repeat(4 << 20) + "\x1b]2;");
    session.write("b".repeat(4 << 20));
    assert!(session.terminal.scanned().since(session.terminal.settled()) < 2);
    session.restart();
    session.write("bbb\x07OK");
    session.resize(size(61, 20));
    let text = session.text(ALL);
    assert!(text.trim_end().ends_with("aOK") && !text.contains('b'));
    assert_eq!((text.lines().count(), session.terminal.title()), (10_020, ""));
}

#[test]
fn sizes_are_brought_within_limits_and_zero_is_unknown() {
    let mut session = Session::new(size(0, 0));
    assert_eq!(session.terminal.size(), Size::DEFAULT);
    let steps =
        [(79, 24, size(79, 24)), (1, 1, Size::MIN), (0, 9, Size::MIN), (65535, 65535, Size::MAX)];
    for (cols, rows, taken) in steps {
        session.write(format!("\x1b[H{}\x1b[1;79H\x1b[K", "界".repeat(90)));
        session.resize(size(cols, rows));
        assert_eq!(session.terminal.size(), taken);
        assert_eq!(session.text(0).lines().count(), usize::from(taken.rows));
    }
}

#[test]
fn stacks_titles_links_and_marks_are_bounded() {
    let mut session = Session::new(size(20, 5));
    for round in 0..5000 {
        let long = "x".repeat(3000);
        session.write(format!("\x1b[>1u\x1b]2;{long}\x07\x1b[22t\x1b]8;;{round}{long}\x07\x1b[He"));
        session.write("\u{301}".repeat(100));
    }
    assert_eq!(session.current().title().len(), 1024);
    let repaint = show(&session.repaint(ALL));
    assert!(repaint.len() < 25_000 && repaint.contains("]8;;4999x"), "{} bytes", repaint.len());
}

#[test]
fn history_is_bounded_in_bytes() {
    let row: String = (0..100).map(|red| format!("\x1b[38;2;{red};100;100m#")).collect();
    let mut session = Session::after(size(100, 2), row.repeat(4000));
    session.save();
    assert!((4_000_000..=4 << 20).contains(&session.stored.len()));
}

#[test]
fn damaged_history_cannot_put_sequences_in_a_repaint() {
    let stored =
        || b"junk\n0 zero\n9 a\x1b[6n\x07\x1b]52;c;eA==\x07b\n3 too long\n9 cut sho".to_vec();
    let terminal = Terminal::restore(b"", size(9, 1), Offset(0), false);
    assert_eq!(
        show(&terminal.repaint(ALL, &stored)),
        show(b"\x1b[H\x1b[Jab\r\ntoo\r\n\x1b[H\x1b7\x1b[H")
    );
}

#[test]
fn any_bytes_are_safe_as_output_state_and_history() {
    const LIKELY: &[u8] = b"\x1b\x1b[[[??;0123456789 +hlmrHJKLMP@Xb\r\n\xe7\x95\x8c\xcc\x81";
    for seed in seeds(300) {
        let mut rng = Rng::with_seed(seed);
        let mut noise = || -> Vec<u8> {
            let byte =
                |_| if rng.u8(..8) == 0 { rng.u8(..) } else { LIKELY[rng.usize(..LIKELY.len())] };
            (0..2000).map(byte).collect()
        };
        let mut session = Session::new(size(7, 3));
        session.terminal = Terminal::restore(&noise(), size(7, 3), Offset(0), false);
        session.stored = noise();
        session.terminal.recall(&|| session.stored.clone());
        for rows in [1, 9, 2] {
            let output = noise();
            session.write(&output);
            session.resize(size(u16::from(output[0] % 12), rows));
            let mut viewer = Session::after(session.terminal.size(), session.repaint(ALL));
            assert_eq!(viewer.text(0), session.text(0), "seed {seed}");
            assert_eq!(viewer.replies, b"");

            for has_terminal in [true, false] {
                for new in [Plain::new, Plain::eager] {
                    let text = plain_text(new(size(7, 3), has_terminal), &output, 100);
                    assert!(!text.contains(|ch| ch < ' ' && ch != '\t' && ch != '\n'));
                }
            }
            let mut undo = Undo::default();
            undo.feed(&output);
            assert!(undo.take().len() < 2000);
        }
    }
}
