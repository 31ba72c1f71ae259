//! Skipping the middle of a flood changes nothing but the time taken.

use fastrand::Rng;

use crate::generate::{Dialect, script};
use crate::support::{Session, seeds, size};

fn flood(rng: &mut Rng, lines: usize, ending: &str) -> String {
    const PIECES: [&str; 9] =
        ["text ", "界", "\t", "\x08", "\r", "\x1b[K", "e\u{301}", "\x1b[32m", "\x1b[39m"];
    // These are seldom, so that one in the skipped part is often the last of its kind.
    const RARE: [&str; 7] =
        ["\x1b(B\x1b[m", "\x1b[1m", "\x1b[44m", "\x1b[m", "\x1b[4:3m", "\x1b[22;49m", "\n"];
    let mut text = String::new();
    for line in 0..lines {
        text += &line.to_string();
        (0..rng.usize(..4)).for_each(|_| text += PIECES[rng.usize(..PIECES.len())]);
        text += RARE.get(rng.usize(..40_000)).unwrap_or(&"");
        text += ending;
    }
    text
}

#[test]
fn skipping_equals_not_skipping() {
    let mut skipped = 0;
    for seed in seeds(16) {
        let mut rng = Rng::with_seed(seed);
        let newline = seed % 4 == 0;
        let before = script(seed, Dialect::Full, 30, false);
        let [mut lazy, mut eager] = [(); 2].map(|_| Session::with_newline(before.size, newline));
        for _ in 0..2 {
            let flood = flood(&mut rng, 30_000, if newline { "\n" } else { "\r\n" });
            for session in [&mut lazy, &mut eager] {
                before.steps.iter().for_each(|step| step.apply(session));
            }
            lazy.write(&flood);
            for piece in flood.as_bytes().chunks(8192) {
                eager.write(piece);
                eager.current();
            }
        }
        assert!(lazy.state() == eager.state(), "seed {seed}");
        assert!(lazy.terminal.lines_scrolled() <= eager.terminal.lines_scrolled());
        assert!(eager.journal.read.get() >= eager.journal.bytes.len());
        skipped += usize::from(lazy.journal.read.get() < lazy.journal.bytes.len() * 2 / 3);
    }
    assert!(skipped >= 8, "only {skipped} floods were skipped");
}

#[test]
fn only_the_end_of_a_flood_is_read_even_once_a_prompt_has_followed_it() {
    let line = "\x1b[32mok\x1b[m a line of a build's log\r\n";
    let mut session = Session::after(size(80, 24), line.repeat(200_000));
    assert_eq!(session.journal.read.get(), 0);
    session.write("\x1b[?2004h$ ");
    assert!(session.text(0).ends_with("log\n$\n"));
    assert!(session.journal.read.get() < line.len() * 11_500);
    assert!(session.terminal.lines_scrolled() > 198_000);
}

#[test]
fn the_model_stays_close_behind_output_that_cannot_be_skipped() {
    for (start, unit) in [("", "\x1b[Hredraw"), ("", "no newline "), ("\x1b[2;9r", "margins\r\n")] {
        let mut session = Session::after(size(80, 24), start);
        for _ in 0..100 {
            session.write(unit.repeat(1000));
            let behind = session.terminal.settled().since(session.terminal.modelled());
            assert!(behind <= 128 << 10, "{behind} bytes behind on {unit:?}");
        }
    }
}
