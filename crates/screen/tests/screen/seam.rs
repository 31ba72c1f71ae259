//! A repaint or a checkpoint, followed by the rest of the output, equals the whole.

use fastrand::Rng;
use ptyhost_screen::Undo;

use crate::generate::{Dialect, script, shrink};
use crate::support::{Script, Session, Step, seeds};

/// Checks that `broken_at` leaves the state that `script` does, at a few cuts for each seed.
fn holds_at_any_cut(resizes: bool, broken_at: impl Fn(&Script, usize) -> Session) {
    // A query ends what REP would repeat, but a viewer is sent none; a NUL ends it for both.
    let state = |mut session: Session| {
        session.write([0]);
        session.state()
    };
    let differs = |script: &Script, cut| state(broken_at(script, cut)) != state(script.play());
    let first_bad_cut = |script: &Script| (0..=script.len()).find(|cut| differs(script, *cut));
    for seed in seeds(1500) {
        let script = script(seed, Dialect::Full, 60, resizes);
        let mut rng = Rng::with_seed(seed);
        if (0..4).any(|_| differs(&script, rng.usize(..=script.len()))) {
            let script = shrink(script, |script| first_bad_cut(script).is_some());
            let cut = first_bad_cut(&script).unwrap_or_default();
            let (broken, whole) = (state(broken_at(&script, cut)), state(script.play()));
            assert_eq!(broken, whole, "seed {seed}, cut at {cut}: {script:?}");
        }
    }
}

#[test]
fn a_repaint_and_the_rest_equal_the_whole() {
    holds_at_any_cut(false, |script, cut| script.attached_at(cut).play());
}

#[test]
fn a_repaint_after_resizes_and_the_rest_equal_the_whole() {
    holds_at_any_cut(true, |script, cut| script.attached_at(cut.max(script.last_resize())).play());
}

fn interrupted(script: &Script, cut: usize, interrupt: impl Fn(&mut Session)) -> Session {
    let (before, after) = script.split(cut);
    let mut session = Script { size: script.size, steps: before }.play();
    interrupt(&mut session);
    after.iter().for_each(|step| step.apply(&mut session));
    session
}

#[test]
fn a_restored_checkpoint_and_the_rest_equal_the_whole() {
    holds_at_any_cut(true, |script, cut| interrupted(script, cut, Session::restart));
}

#[test]
fn storing_history_changes_nothing() {
    holds_at_any_cut(true, |script, cut| interrupted(script, cut, |session| drop(session.save())));
}

#[test]
fn random_bytes_give_the_same_state_and_findings_however_they_are_split() {
    const BYTES: &[u8] = b"\x1b\x1b\x1b[[]]P_;;?0126 $mncHq\\\x07\x18\r\n\xc2\x9b\x9c\xe7\x95\x8cx";
    for seed in seeds(2000) {
        let mut rng = Rng::with_seed(seed);
        let bytes: Vec<u8> = (0..120).map(|_| BYTES[rng.usize(..BYTES.len())]).collect();
        let size = crate::support::size(9, 4);
        let mut whole = Script::of(size, &bytes).play();
        let mut split = Session::new(size);
        for piece in bytes.chunks(rng.usize(1..6)) {
            Step::Write(piece.to_vec()).apply(&mut split);
            split.current();
        }
        assert_eq!(split.state(), whole.state(), "seed {seed}");
        assert_eq!(split.replies, whole.replies, "seed {seed}");
        assert_eq!(split.live(Default::default()), whole.live(Default::default()), "seed {seed}");
    }
}

#[test]
fn long_reads_which_are_skimmed_find_what_single_bytes_do() {
    for seed in seeds(300) {
        let script = script(seed, Dialect::Full, 300, false);
        let outcome = |piece_len| {
            let (mut session, mut undo) = (Session::new(script.size), Undo::default());
            for piece in script.output().chunks(piece_len) {
                session.write(piece);
                undo.feed(piece);
            }
            // Bells and titles are coalesced within a read, so only their kinds and order are alike.
            session.found.dedup_by(|next, last| next.what == last.what);
            let found: Vec<_> =
                session.found.into_iter().map(|found| (found.start, found.what)).collect();
            (found, session.replies, undo.take())
        };
        assert_eq!(outcome(usize::MAX), outcome(1), "seed {seed}");
    }
}
