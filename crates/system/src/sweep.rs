//! Ending a set of processes: ask, wait out the grace, kill. It is given the processes and the
//! time, and says which signals to send.

use std::collections::HashSet;
use std::time::Duration;

use nix::sys::signal::Signal::{self, SIGCONT, SIGHUP, SIGKILL, SIGSTOP, SIGTERM, SIGTTOU};
use ptyhost_protocol::{Coverage, Identity, MAX_LISTED, Pid, Process};

use crate::process::{Run, Stat};
use crate::{Moment, os};

/// How long killed processes get to vanish before they are named as survivors.
const KILL_WAIT: Duration = Duration::from_secs(2);
/// The bounds on the pause between two looks at the tree, which doubles from one to the next.
const MIN_PAUSE: Duration = Duration::from_micros(500);
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// A session's living processes, parents before their children. Nested sessions are left out.
#[derive(Debug)]
pub struct Tree {
    /// The processes.
    pub members: Vec<Stat>,
    /// Whether the way that they were found can miss one.
    pub coverage: Coverage,
    /// `false` if processes were still appearing when the walk gave up.
    pub settled: bool,
}

impl Tree {
    /// Whether it is certain that nothing is left.
    pub fn is_gone(&self) -> bool {
        self.members.is_empty() && self.settled
    }
}

/// Signals that are due, in order. Each goes to one verified process, never to a group.
#[derive(Debug, Default)]
#[must_use]
pub struct Signals(pub Vec<(Identity, &'static [Signal])>);

impl Signals {
    /// Sends them. A process that may not be signalled ends up named as a survivor.
    pub fn send(self) {
        for (process, signals) in self.0 {
            let _ = os::send_signal(&process, signals);
        }
    }
}

/// The ending of some processes, in progress.
#[derive(Debug)]
pub struct Sweep {
    kill_at: Moment,
    /// A terminal's leader waits for others' clean-ups until this time, halfway through the grace.
    leader_at: Moment,
    give_up_at: Option<Moment>,
    asked: HashSet<(Pid, u64)>,
    pause: Duration,
    hangs_up: bool,
}

/// What is left to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    /// Step again at this time.
    Again(Moment),
    /// It is over, and these processes outlived it.
    Done(Vec<Process>),
}

impl Sweep {
    /// A sweep whose grace ends at `kill_at`. The processes of `asked` are not asked again, but
    /// for a leader that was being kept waiting.
    pub fn new(kill_at: Moment, asked: &[Stat], now: Moment) -> Sweep {
        Sweep {
            kill_at,
            leader_at: now + kill_at.since(now) / 2,
            give_up_at: None,
            asked: asked.iter().filter(|stat| stat.run != Run::Stopped).map(Stat::key).collect(),
            pause: MIN_PAUSE,
            hangs_up: true,
        }
    }

    /// Asks with TERM alone, for the children of a shell that is to live on: a subshell of an
    /// interactive bash passes HUP on to its whole process group.
    pub fn without_hangup(self) -> Sweep {
        Sweep { hangs_up: false, ..self }
    }

    /// What is due to the tree as it is now.
    pub fn step(&mut self, tree: &Tree, now: Moment) -> (Signals, Progress) {
        if tree.is_gone() || self.give_up_at.is_some_and(|at| now >= at) {
            let survivors = tree.members.iter().take(MAX_LISTED).map(Stat::process).collect();
            return (Signals::default(), Progress::Done(survivors));
        }
        let signals = self.signals_for(&tree.members, now);
        if now >= self.kill_at && self.give_up_at.is_none() {
            self.give_up_at = Some(now + KILL_WAIT);
            self.pause = MIN_PAUSE;
        }
        self.pause = (self.pause * 2).min(MAX_PAUSE);
        let next = now + self.pause;
        (signals, Progress::Again(if now < self.kill_at { next.min(self.kill_at) } else { next }))
    }

    fn signals_for(&mut self, members: &[Stat], now: Moment) -> Signals {
        let is_first_step = self.asked.is_empty();
        let pids: HashSet<Pid> = members.iter().map(|stat| stat.pid).collect();
        let leaders_of_clean_ups: HashSet<Pid> = members
            .iter()
            .filter(|stat| stat.session != stat.pid && cleans_up(stat))
            .map(|stat| stat.session)
            .collect();
        let mut signals = Signals::default();
        for stat in members {
            let is_top = !pids.contains(&stat.parent);
            let was_asked = self.asked.contains(&stat.key());
            // A leader's end hangs up its terminal's jobs, in the middle of their clean-up. It is
            // frozen meanwhile, or it would go on to its next command.
            let waits = is_top && leaders_of_clean_ups.contains(&stat.pid) && !may_go_first(stat);
            if waits && now < self.leader_at && !was_asked {
                signals.0.push((stat.identity(), &[SIGSTOP]));
                continue;
            }
            // A newcomer with a living parent may be that parent's clean-up, so it gets the grace.
            if (is_first_step || is_top) && !was_asked {
                self.asked.insert(stat.key());
                signals.0.push((stat.identity(), polite_signals(stat, self.hangs_up)));
            }
            if now >= self.kill_at {
                signals.0.push((stat.identity(), &[SIGKILL]));
            }
        }
        signals
    }
}

/// Whether it has, or may have, something to do on TERM. An interactive shell, known by ignoring
/// TTOU, catches that only to shrug it off.
fn cleans_up(stat: &Stat) -> bool {
    match stat.actions {
        Some(set) => set.catches(SIGTERM) && !(set.catches(SIGHUP) && set.ignores(SIGTTOU)),
        None => !stat.is_interactive_shell(),
    }
}

/// Whether a terminal's leader sees to its jobs itself. A shell that shows no handler is taken for
/// a wrapper.
fn may_go_first(leader: &Stat) -> bool {
    cleans_up(leader) && (leader.actions.is_some() || !leader.is_shell())
}

/// HUP is for shells. It would end a process before its TERM handler ran or, in bash, in the
/// middle of its clean-up.
fn polite_signals(stat: &Stat, hangs_up: bool) -> &'static [Signal] {
    if !hangs_up || cleans_up(stat) { &[SIGTERM, SIGCONT] } else { &[SIGHUP, SIGTERM, SIGCONT] }
}
