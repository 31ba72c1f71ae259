//! When a viewer gets live output, and when it gets repaints instead.
//!
//! A viewer never slows the program. One that keeps up gets every byte. One that falls behind is
//! sent a repaint now and then until the flood is over, so that little is on its way to it and
//! Ctrl-C shows at once.

use std::time::Duration;

use ptyhost_protocol::Offset;
use ptyhost_system::Moment;

/// A viewer lags when output has waited this long for it.
const LAG: Duration = Duration::from_secs(1);
/// The same for one that has just typed, and wants to see the result.
const TYPING_LAG: Duration = Duration::from_millis(50);
/// A backlog this small is worth sending, however old.
const SMALL_BACKLOG: u64 = 64 << 10;
/// How far output may run ahead of what a viewer says it has shown.
const WINDOW: u64 = 256 << 10;
/// The time between a lagging viewer's repaints.
const FLOOD_FRAME: Duration = Duration::from_millis(50);
/// The time between the repaints of a terminal that is too small.
const CROPPED_FRAME: Duration = Duration::from_millis(16);
/// A flood is over when a frame's time brings less than this.
const CALM: u64 = 16 << 10;
/// How long the next repaint waits for the last one to be shown.
const SHOWN_WAIT: Duration = Duration::from_secs(1);

/// One viewer's place in the output.
#[derive(Debug)]
pub struct Pace {
    sent: Offset,
    shown: Option<Offset>,
    /// The end of the output at some earlier time, until the viewer has been sent that much.
    owed: Option<(Moment, Offset)>,
    typed: bool,
    mode: Mode,
}

#[derive(Clone, Copy, Debug)]
enum Mode {
    /// A whole repaint is owed.
    Stale,
    Live,
    /// It gets repaints only; the last was at this time.
    Sampled(Moment),
}

/// The session as a viewer's pace depends on it.
#[derive(Clone, Copy, Debug)]
pub struct Situation {
    /// The present.
    pub now: Moment,
    /// The end of the output that may be sent.
    pub end: Offset,
    /// The output that the viewer needs next is no longer there.
    pub overtaken: bool,
    /// The viewer's terminal is smaller than the session's.
    pub cropped: bool,
    /// The program has ended.
    pub ended: bool,
}

/// What to send a viewer next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Output, of this many bytes at most.
    Output(u64),
    /// A repaint; a `full` one brings history, since live output follows it.
    Repaint {
        /// Whether it brings history.
        full: bool,
    },
    /// Nothing until this time, or until something changes.
    Wait(Moment),
    /// It has all that there is.
    Current,
}

impl Default for Pace {
    fn default() -> Pace {
        Pace { sent: Offset(0), shown: None, owed: None, typed: false, mode: Mode::Stale }
    }
}

impl Pace {
    /// The end of what has been sent, or stands behind a repaint.
    pub fn sent(&self) -> Offset {
        self.sent
    }

    /// Whether it is getting the raw stream.
    pub fn is_live(&self) -> bool {
        matches!(self.mode, Mode::Live)
    }

    /// Output up to here was sent, or was not for viewers.
    pub fn advance(&mut self, to: Offset, hidden: bool) {
        // The viewer cannot report what it was never sent.
        if hidden {
            self.shown = self.shown.map(|shown| shown + to.since(self.sent) as usize);
        }
        self.sent = to;
    }

    /// The viewer has shown everything before `offset`.
    pub fn shown(&mut self, offset: Offset) {
        self.shown = self.shown.max(Some(offset.min(self.sent)));
    }

    /// The viewer has typed.
    pub fn typed(&mut self) {
        self.typed = true;
    }

    /// The viewer is owed a repaint.
    pub fn invalidate(&mut self) {
        self.mode = Mode::Stale;
    }

    fn ahead(&self) -> u64 {
        self.shown.map_or(0, |shown| self.sent.since(shown))
    }

    /// Notes how long output has waited. Called each turn, also while nothing can be sent.
    pub fn observe(&mut self, at: &Situation) {
        let still_owed = self.owed.filter(|&(_, offset)| self.sent < offset);
        self.owed = still_owed.or((self.sent < at.end).then_some((at.now, at.end)));
        if !self.is_live() {
            return;
        }
        let patience = if self.typed { TYPING_LAG } else { LAG };
        self.typed = false;
        let late = self.owed.is_some_and(|(since, _)| at.now.since(since) >= patience);
        let far_behind = at.end.since(self.sent) > SMALL_BACKLOG || self.ahead() >= WINDOW;
        if at.overtaken || at.cropped || (late && far_behind) {
            self.mode = Mode::Sampled(Moment(0));
        }
    }

    /// What to send, now that all before it has been taken.
    pub fn step(&self, at: &Situation) -> Step {
        let backlog = at.end.since(self.sent);
        let ahead = self.ahead();
        match self.mode {
            Mode::Stale => Step::Repaint { full: true },
            Mode::Live if backlog == 0 => Step::Current,
            Mode::Live if ahead < WINDOW => Step::Output(backlog.min(WINDOW - ahead)),
            Mode::Live => Step::Wait(self.owed.map_or(at.now, |(since, _)| since + LAG)),
            Mode::Sampled(_) if at.cropped && backlog == 0 => Step::Current,
            Mode::Sampled(last) => {
                let frame = if at.cropped { CROPPED_FRAME } else { FLOOD_FRAME };
                let due = last + if ahead > 0 { SHOWN_WAIT } else { frame };
                if at.now < due && !self.is_hurried(at) && !at.ended {
                    return Step::Wait(due);
                }
                Step::Repaint { full: self.is_calm(at) && !self.is_hurried(at) }
            }
        }
    }

    /// The repaint that [`Pace::step`] asked for has been made, and counts as sent.
    pub fn repainted(&mut self, at: &Situation) {
        let stays_sampled =
            matches!(self.mode, Mode::Sampled(_)) && !self.is_calm(at) && !self.is_hurried(at);
        self.mode = if stays_sampled || at.cropped { Mode::Sampled(at.now) } else { Mode::Live };
        if self.is_live() {
            // The window is for output; a repaint's jump is no part of it.
            self.shown = self.shown.map(|_| at.end);
        }
        self.sent = at.end;
        self.owed = None;
        self.typed = false;
    }

    /// Whether the viewer has typed, and is to see the result at once.
    fn is_hurried(&self, at: &Situation) -> bool {
        self.typed && !at.cropped
    }

    /// Whether the flood is over.
    fn is_calm(&self, at: &Situation) -> bool {
        at.end.since(self.sent) < CALM || at.ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(pace: &mut Pace, millis: u64, end: u64) -> Step {
        let now = Moment(1_000_000_000 + millis * 1000);
        let at =
            Situation { now, end: Offset(end), overtaken: false, cropped: false, ended: false };
        pace.observe(&at);
        let step = pace.step(&at);
        match step {
            Step::Output(bytes) => pace.advance(pace.sent() + bytes as usize, false),
            Step::Repaint { .. } => pace.repainted(&at),
            Step::Wait(_) | Step::Current => {}
        }
        step
    }

    #[test]
    fn a_viewer_that_keeps_up_with_a_flood_is_never_repainted() {
        let mut pace = Pace::default();
        assert_eq!(step(&mut pace, 0, 0), Step::Repaint { full: true });
        for millis in 1..10_000 {
            pace.shown(pace.sent());
            assert_eq!(step(&mut pace, millis, millis * 100_000), Step::Output(100_000));
        }
    }

    #[test]
    fn one_that_falls_behind_gets_repaints_until_the_flood_is_over() {
        let mut pace = Pace::default();
        step(&mut pace, 0, 0);
        pace.shown(Offset(0));
        assert_eq!(step(&mut pace, 1, 10 << 20), Step::Output(WINDOW));
        assert!(matches!(step(&mut pace, 500, 20 << 20), Step::Wait(_)));
        assert_eq!(step(&mut pace, 1100, 30 << 20), Step::Repaint { full: false });
        pace.shown(Offset(30 << 20));
        assert!(matches!(step(&mut pace, 1110, 31 << 20), Step::Wait(_)));
        assert_eq!(step(&mut pace, 1150, 32 << 20), Step::Repaint { full: false });
        pace.shown(Offset(32 << 20));
        assert_eq!(step(&mut pace, 1200, 32 << 20), Step::Repaint { full: true });
        assert_eq!(step(&mut pace, 1201, (32 << 20) + 1), Step::Output(1));
    }
}
