//! Abandoning a script while keeping its shell. These are decisions only, and are given the
//! script's processes and the time.

use std::time::Duration;

use ptyhost_system::{Moment, Progress, Signals, Sweep, Tree};

/// How long a cancelled script's processes get to end before they are killed.
const GRACE: Duration = Duration::from_secs(1);
/// How long the shell gets to answer before it is killed.
const ANSWER_WAIT: Duration = Duration::from_secs(10);
/// A cycle interrupts the shell and then asks it to report, twice: a dash that was idle runs its
/// trap only when the next line comes, and drops that line.
const CYCLE: u32 = 3;
/// The pause after a round is this times the square of the round's number.
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub struct Cancellation {
    since: Moment,
    sweep: Option<Sweep>,
    next: Moment,
    /// Counts the steps of each [`CYCLE`], one after another.
    round: u32,
    /// The tag of a report that was asked for after the latest interruption.
    expected: Option<u64>,
}

/// What to do, in the order of the fields. The shell is interrupted first, so that it does not go on
/// to its next command when the current one dies.
#[derive(Debug)]
pub struct Step {
    pub interrupts_shell: bool,
    pub signals: Signals,
    /// Ask the shell for a report with this tag.
    pub report_tag: Option<u64>,
}

impl Cancellation {
    pub fn new(since: Moment) -> Cancellation {
        Cancellation { since, sweep: None, next: since, round: 0, expected: None }
    }

    /// When the next step is due.
    pub fn next(&self) -> Moment {
        self.next
    }

    /// When a shell that has not answered is given up.
    pub fn fails_at(&self) -> Moment {
        self.since + ANSWER_WAIT
    }

    /// Whether a report with this tag shows that the shell has abandoned the script.
    pub fn is_answered_by(&self, tag: u64) -> bool {
        self.expected == Some(tag)
    }

    /// `script` is the processes that the script has started.
    pub fn step(&mut self, script: &Tree, now: Moment) -> Step {
        let begins_cycle = self.round.is_multiple_of(CYCLE);
        let interrupts_shell = begins_cycle || !script.members.is_empty();
        if interrupts_shell {
            self.expected = None;
        }
        let sweep = self
            .sweep
            .get_or_insert_with(|| Sweep::new(self.since + GRACE, &[], now).without_hangup());
        let (signals, progress) = sweep.step(script, now);
        let mut report_tag = None;
        match progress {
            Progress::Again(at) => {
                self.round = 1;
                self.next = at;
            }
            Progress::Done(_) => {
                if !begins_cycle {
                    // The time makes a tag that no earlier server has used.
                    report_tag = Some(*self.expected.get_or_insert(now.0));
                }
                self.round += 1;
                self.next = now + PAUSE * self.round.pow(2);
            }
        }
        Step { interrupts_shell, signals, report_tag }
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::Signal::{self, SIGCONT, SIGKILL, SIGTERM};
    use ptyhost_protocol::{Coverage, Pid};
    use ptyhost_system::process::{Actions, Run, Stat};

    use super::*;

    const START: Moment = Moment(1_000_000);

    fn script(is_running: bool) -> Tree {
        let command = Stat {
            pid: Pid(11),
            name: "make".to_owned(),
            run: Run::Asleep,
            parent: Pid(10),
            group: Pid(10),
            session: Pid(10),
            cpu: 0,
            threads: 1,
            start: 1,
            actions: Some(Actions::default()),
            wait_status: None,
        };
        let members = if is_running { vec![command] } else { Vec::new() };
        Tree { members, coverage: Coverage::Full, settled: true }
    }

    #[test]
    fn a_command_that_ignores_term_is_killed_after_the_grace_and_only_then_is_the_shell_asked() {
        let mut cancellation = Cancellation::new(START);
        let mut sent: Vec<(Duration, &[Signal])> = Vec::new();
        while sent.last().is_none_or(|(_, signals)| *signals != [SIGKILL]) {
            let now = cancellation.next();
            let step = cancellation.step(&script(true), now);
            assert!(step.interrupts_shell && step.report_tag.is_none());
            sent.extend(step.signals.0.into_iter().map(|(_, signals)| (now.since(START), signals)));
        }
        assert_eq!(sent, [(Duration::ZERO, &[SIGTERM, SIGCONT][..]), (GRACE, &[SIGKILL])]);

        let step = cancellation.step(&script(false), cancellation.next());
        assert!(!step.interrupts_shell && cancellation.is_answered_by(step.report_tag.unwrap()));
    }

    #[test]
    fn only_a_report_asked_for_since_the_latest_interruption_counts() {
        let mut cancellation = Cancellation::new(START);
        let mut step = || cancellation.step(&script(false), cancellation.next());
        let steps = [step(), step(), step(), step()];
        assert_eq!(steps.each_ref().map(|step| step.interrupts_shell), [true, false, false, true]);
        let tag = steps[1].report_tag.unwrap();
        assert_eq!(steps.map(|step| step.report_tag), [None, Some(tag), Some(tag), None]);
        assert!(!cancellation.is_answered_by(tag) && !cancellation.is_answered_by(0));
    }

    #[test]
    fn a_silent_shell_is_tried_ever_more_rarely_for_ten_seconds() {
        let mut cancellation = Cancellation::new(START);
        let mut interruptions = 0;
        while cancellation.next() < cancellation.fails_at() {
            let step = cancellation.step(&script(false), cancellation.next());
            interruptions += u32::from(step.interrupts_shell);
        }
        assert_eq!((cancellation.fails_at().since(START).as_secs(), interruptions), (10, 9));
    }
}
