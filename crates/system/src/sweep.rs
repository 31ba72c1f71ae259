//! Ending a set of processes: ask, wait out the grace, kill.

use std::collections::HashSet;
use std::time::Duration;

use nix::sys::signal::Signal::{self, SIGCONT, SIGHUP, SIGKILL, SIGSTOP, SIGTERM, SIGTTOU};
use ptyhost_protocol::{MAX_LISTED, Pid, Process};

use crate::process::{Run, Stat};
use crate::{Moment, Tree, os};

/// How long killed processes get to vanish before they are named as survivors.
const KILL_WAIT: Duration = Duration::from_secs(2);
/// The longest pause between two looks at the tree. The first ones are shorter.
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// A stop in progress. It signals single verified processes, never a group.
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
    pub fn new(kill_at: Moment, asked: &[Stat]) -> Sweep {
        let asked = asked.iter().filter(|stat| stat.run != Run::Stopped);
        let asked = asked.map(|stat| (stat.pid, stat.start)).collect();
        let now = Moment::now();
        let leader_at = now + kill_at.since(now) / 2;
        Sweep {
            kill_at,
            leader_at,
            give_up_at: None,
            asked,
            pause: Duration::from_micros(500),
            hangs_up: true,
        }
    }

    /// Asks with TERM alone, for the children of a shell that is to live on: a subshell of an
    /// interactive bash passes HUP on to its whole process group.
    pub fn without_hangup(self) -> Sweep {
        Sweep { hangs_up: false, ..self }
    }

    /// Sends whatever is due to the tree as it is now.
    pub fn step(&mut self, tree: &Tree, now: Moment) -> Progress {
        if tree.is_gone() || self.give_up_at.is_some_and(|at| now >= at) {
            return Progress::Done(
                tree.members.iter().take(MAX_LISTED).map(Stat::process).collect(),
            );
        }
        let first = self.asked.is_empty();
        let pids: HashSet<Pid> = tree.members.iter().map(|stat| stat.pid).collect();
        let led = tree.members.iter().filter(|stat| stat.session != stat.pid);
        let tidying: HashSet<Pid> =
            led.filter(|stat| cleans_up(stat)).map(|stat| stat.session).collect();
        for stat in &tree.members {
            let (key, is_top) = ((stat.pid, stat.start), !pids.contains(&stat.parent));
            // A leader's end hangs up its terminal's jobs, in the middle of their clean-up. It is
            // frozen meanwhile, or it would go on to its next command.
            let waits = is_top && tidying.contains(&stat.pid) && !may_go_first(stat);
            if waits && now < self.leader_at && !self.asked.contains(&key) {
                send(stat, &[SIGSTOP]);
                continue;
            }
            // A newcomer with a living parent may be that parent's clean-up, so it gets the grace.
            if (first || is_top) && self.asked.insert(key) {
                send(stat, polite_signals(stat, self.hangs_up));
            }
            if now >= self.kill_at {
                send(stat, &[SIGKILL]);
            }
        }
        if now >= self.kill_at && self.give_up_at.is_none() {
            self.give_up_at = Some(now + KILL_WAIT);
            self.pause = Duration::from_micros(500);
        }
        self.pause = (self.pause * 2).min(MAX_PAUSE);
        let next = now + self.pause;
        Progress::Again(if now < self.kill_at { next.min(self.kill_at) } else { next })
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

/// A process that may not be signalled ends up named as a survivor.
fn send(stat: &Stat, signals: &[Signal]) {
    let _ = os::send_signal(&stat.identity(), signals);
}
