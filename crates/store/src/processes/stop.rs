//! The one way that a session is stopped, by its server or, where there is none, by a client: it is
//! checked, then recorded, and only then are signals sent. These are decisions only, and are given
//! the processes and the time.

use ptyhost_protocol::*;
use ptyhost_system::{Moment, Progress, Signals, Sweep, Tree};
use serde::{Deserialize, Serialize};

/// A wish to stop a session, from a client or a rule.
#[derive(Clone, Debug)]
pub struct StopOrder {
    /// What to record as the cause.
    pub cause: Cause,
    /// The rule that fired.
    pub rule: Option<Rule>,
    /// Who asks; for a rule, the server.
    pub by: Sender,
    /// On what terms.
    pub request: StopRequest,
}

impl StopOrder {
    /// A client's order.
    pub fn asked_by(by: Sender, request: StopRequest) -> StopOrder {
        StopOrder { cause: Cause::Killed, rule: None, by, request }
    }

    /// Whether a session with this record can have anything for the order to stop.
    pub fn applies_to(&self, record: &Record) -> Result<bool, Error> {
        if let Some(reason) = &self.request.reason {
            check_text("reason", reason)?;
        }
        if self.request.service && !record.service {
            return Err(Error::NotAService { session: record.id.clone() });
        }
        // A host that ended in order stayed until the last of its processes had gone.
        let is_over = record.end.is_some() && record.leftovers.is_empty();
        Ok(!is_over && record.service == self.request.service)
    }

    /// Accepts or refuses the order, given what the session is doing. The caller records the stop
    /// before it takes the first step.
    pub fn decide(
        self,
        record: &Record,
        (activity, mut work): (Activity, Vec<Work>),
        coverage: Coverage,
        now: Moment,
    ) -> Result<Stop, Error> {
        if self.request.if_idle && activity != Activity::Idle {
            return Err(Error::NotIdle { session: record.id.clone(), activity, work });
        }
        work.retain(Work::is_at_stake);
        if record.recording == Recording::Memory {
            // The program's own words stay off the disk.
            let is_declared = |item: &&mut Work| item.kind != WorkKind::Hold && item.pid.is_none();
            for item in work.iter_mut().filter(is_declared) {
                item.reason = None;
            }
        }
        let mut exit = Exit::new(self.cause, coverage);
        exit.by = Some(self.by);
        exit.reason = self.request.reason;
        exit.rule = self.rule;
        exit.discarded = work;
        Ok(Stop { record: exit, kill_at: now + self.request.grace, asked: false })
    }
}

/// A stop that has been decided, in the form that a new server takes over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    /// What is known so far of the end that it brings.
    pub record: Exit,
    /// When the grace ends.
    pub kill_at: Moment,
    /// The first signals have gone out.
    pub asked: bool,
}

/// A stop on its way through a session's processes.
#[derive(Debug)]
pub struct Stopping {
    stop: Stop,
    sweep: Option<Sweep>,
    next: Moment,
}

impl Stopping {
    /// Begins a stop, or goes on with one that another server began.
    pub fn new(stop: Stop) -> Stopping {
        Stopping { stop, sweep: None, next: Moment(0) }
    }

    /// The stop as it stands.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// When the next step is due.
    pub fn next(&self) -> Moment {
        self.next
    }

    /// Makes the next step due at once, since a process has ended.
    pub fn look_again(&mut self) {
        self.next = Moment(0);
    }

    /// Takes in a second order, which can only shorten the grace.
    pub fn join(&mut self, grace: Millis, now: Moment) {
        if now + grace < self.stop.kill_at {
            *self = Stopping::new(Stop { kill_at: now + grace, ..self.stop.clone() });
        }
    }

    /// The signals that are due to the session's processes and, once the stop is over, its record.
    pub fn step(&mut self, tree: &Tree, now: Moment) -> (Signals, Option<Exit>) {
        let stop = &mut self.stop;
        if tree.coverage == Coverage::Partial {
            stop.record.coverage = Coverage::Partial;
        }
        let asked = if stop.asked { &tree.members[..] } else { &[] };
        let sweep = self.sweep.get_or_insert_with(|| Sweep::new(stop.kill_at, asked, now));
        let (signals, progress) = sweep.step(tree, now);
        stop.asked = true;
        match progress {
            Progress::Again(at) => {
                self.next = at;
                (signals, None)
            }
            Progress::Done(survivors) => {
                let mut record = stop.record.clone();
                record.survivors = survivors;
                (signals, Some(record))
            }
        }
    }
}
