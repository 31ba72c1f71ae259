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

    /// Refuses a reason that cannot be recorded.
    pub fn check(&self) -> Result<(), Error> {
        check_text("reason", self.request.reason.as_deref().unwrap_or_default())
    }

    /// Whether a session with this record can have anything for the order to stop.
    pub fn applies_to(&self, record: &Record) -> Result<bool, Error> {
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

#[cfg(test)]
mod tests {
    use nix::sys::signal::Signal::{self, *};
    use ptyhost_system::process::{Actions, Run, Stat};

    use super::*;

    const START: Moment = Moment(1_000_000);
    const ASK: &[Signal] = &[SIGHUP, SIGTERM, SIGCONT];
    const HOUR: u64 = 3_600_000;

    /// A millisecond after the start, a pid, and what it was sent.
    type Sent = (u64, u32, &'static [Signal]);

    /// A process of the terminal that pid 10 leads.
    fn process(pid: u32, cleans_up: bool) -> Stat {
        Stat {
            pid: Pid(pid),
            name: "job".to_owned(),
            run: Run::Asleep,
            parent: Pid(pid - 1),
            group: Pid(10),
            session: Pid(10),
            cpu: 0,
            threads: 1,
            start: 1,
            actions: Some(Actions {
                ignored: 0,
                caught: u64::from(cleans_up) << (SIGTERM as i32 - 1),
            }),
            wait_status: None,
        }
    }

    fn record() -> Record {
        Record::blank(SessionId::from_bits(0), String::new(), Timestamp::default())
    }

    fn order(request: StopRequest) -> StopOrder {
        StopOrder::asked_by(Sender { pid: Pid(2), uid: 0, command: "test".to_owned() }, request)
    }

    fn stopping(grace: u64) -> Stopping {
        let order = order(StopRequest { grace: Millis(grace), ..StopRequest::default() });
        let doing = (Activity::Working, Vec::new());
        Stopping::new(order.decide(&record(), doing, Coverage::Full, START).unwrap())
    }

    /// Steps until the stop is over. `alive` is given the millisecond and all that has been sent.
    fn run(
        mut stopping: Stopping,
        alive: impl Fn(u64, &[Sent]) -> Vec<Stat>,
    ) -> (Vec<Sent>, u64, Exit) {
        let mut sent = Vec::new();
        loop {
            let now = stopping.next().max(START);
            let millis = now.since(START).as_millis() as u64;
            let tree =
                Tree { members: alive(millis, &sent), coverage: Coverage::Full, settled: true };
            let (signals, result) = stopping.step(&tree, now);
            for (process, signals) in signals.0 {
                // KILL and STOP are sent at each step, and only the first counts here.
                if !sent.iter().any(|&(_, pid, earlier)| pid == process.pid.0 && earlier == signals)
                {
                    sent.push((millis, process.pid.0, signals));
                }
            }
            if let Some(exit) = result {
                return (sent, millis, exit);
            }
        }
    }

    fn until_killed(_: u64, sent: &[Sent]) -> Vec<Stat> {
        let is_killed = sent.iter().any(|(.., signals)| *signals == [SIGKILL]);
        if is_killed { Vec::new() } else { vec![process(10, false)] }
    }

    #[test]
    fn a_process_that_obeys_is_not_waited_for() {
        let obeys =
            |_, sent: &[Sent]| if sent.is_empty() { vec![process(10, false)] } else { Vec::new() };
        let (sent, over_at, exit) = run(stopping(HOUR), obeys);
        assert_eq!((sent, over_at, exit.survivors), (vec![(0, 10, ASK)], 1, Vec::new()));
    }

    #[test]
    fn one_that_does_not_is_killed_exactly_at_the_end_of_the_grace() {
        let (sent, over_at, _) = run(stopping(HOUR), until_killed);
        assert_eq!((sent, over_at), (vec![(0, 10, ASK), (HOUR, 10, &[SIGKILL])], HOUR + 1));
    }

    #[test]
    fn one_that_outlives_the_kill_is_named_two_seconds_later() {
        let (_, over_at, exit) = run(stopping(3000), |_, _| vec![process(10, false)]);
        assert_eq!((over_at / 100, exit.survivors), (50, vec![process(10, false).process()]));
    }

    #[test]
    fn a_leader_is_frozen_for_a_clean_up_but_for_half_of_the_grace_at_most() {
        for (clean_up, leader_asked_at) in [(5_000, 5), (HOUR, 10)] {
            let (sent, ..) = run(stopping(20_000), |millis, sent| {
                let mut alive = until_killed(millis, sent);
                alive.extend((millis < clean_up && !alive.is_empty()).then(|| process(11, true)));
                alive
            });
            assert_eq!(sent[..2], [(0, 10, &[SIGSTOP][..]), (0, 11, &[SIGTERM, SIGCONT])]);
            assert_eq!((sent[2].0 / 1000, sent[2].1, sent[2].2), (leader_asked_at, 10, ASK));
        }
    }

    #[test]
    fn a_second_order_only_shortens_the_grace_and_a_new_server_asks_nobody_twice() {
        let mut first = stopping(HOUR);
        let tree =
            Tree { members: until_killed(0, &[]), coverage: Coverage::Partial, settled: true };
        assert_eq!(first.step(&tree, START).0.0.len(), 1);
        first.join(Millis(7000), START);
        first.join(Millis(HOUR), START);
        let (sent, _, exit) = run(Stopping::new(first.stop().clone()), until_killed);
        assert_eq!((sent, exit.coverage), (vec![(7000, 10, &[SIGKILL][..])], Coverage::Partial));
    }

    #[test]
    fn a_refusal_keeps_its_evidence_and_a_record_keeps_only_what_was_at_stake() {
        let work = vec![Work::new(WorkKind::Prompt), Work::new(WorkKind::UnreadInput)];
        let decide = |if_idle| {
            let order = order(StopRequest { if_idle, ..StopRequest::default() });
            order.decide(&record(), (Activity::Working, work.clone()), Coverage::Full, START)
        };
        assert!(
            matches!(decide(true), Err(Error::NotIdle { work: evidence, .. }) if evidence == work)
        );
        assert_eq!(decide(false).unwrap().record.discarded, work[1..]);
    }
}
