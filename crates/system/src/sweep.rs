//! Ending a set of processes: ask, wait out the grace, kill.

use std::collections::HashSet;
use std::time::Duration;

use nix::sys::signal::Signal::{self, SIGCONT, SIGHUP, SIGKILL, SIGTERM, SIGTTOU};
use ptyhost_protocol::{MAX_LISTED, Pid, Process};

use crate::process::Stat;
use crate::{Moment, Tree, os};

/// How long killed processes get to vanish before they are named as survivors.
const KILL_WAIT: Duration = Duration::from_secs(2);
/// The longest pause between two looks at the tree. The first ones are shorter.
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// A stop in progress. It signals single verified processes, never a group.
#[derive(Debug)]
pub struct Sweep {
    kill_at: Moment,
    give_up_at: Option<Moment>,
    asked: HashSet<(Pid, u64)>,
    pause: Duration,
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
    /// A sweep whose grace ends at `kill_at`. The processes of `asked` are not asked again.
    pub fn new(kill_at: Moment, asked: &[Stat]) -> Sweep {
        let asked = asked.iter().map(|stat| (stat.pid, stat.start)).collect();
        Sweep { kill_at, give_up_at: None, asked, pause: Duration::from_micros(500) }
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
        for stat in &tree.members {
            // A newcomer with a living parent may be that parent's clean-up, so it gets the grace.
            let due = first || !pids.contains(&stat.parent);
            if due && self.asked.insert((stat.pid, stat.start)) {
                send(stat, polite_signals(stat));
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

/// HUP is for interactive shells, which shrug off TERM and are known by ignoring TTOU. Any other
/// process that handles TERM is spared it: HUP would end it before its handler ran or, in bash, in
/// the middle of its clean-up.
fn polite_signals(stat: &Stat) -> &'static [Signal] {
    if stat.catches(SIGTERM) && !(stat.catches(SIGHUP) && stat.ignores(SIGTTOU)) {
        &[SIGTERM, SIGCONT]
    } else {
        &[SIGHUP, SIGTERM, SIGCONT]
    }
}

/// A process that may not be signalled ends up named as a survivor.
fn send(stat: &Stat, signals: &[Signal]) {
    let _ = os::send_signal(&stat.identity(), signals);
}
