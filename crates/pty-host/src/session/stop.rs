//! The one way that a session is stopped, and the rules that lead to it.

use ptyhost_protocol::*;
use ptyhost_system::{Moment, Progress, Sweep, process};

use super::Session;
use crate::activity::Judgement;
use crate::notes::Note;
use crate::rules::{self, Stillness};
use crate::saved::Stop;
use crate::shared::Word;
use crate::turn::Turn;

impl Session {
    /// Begins a stop, or joins the one in progress. Every path comes through here: it checks,
    /// then records, and only then may a signal be sent. It runs within one turn, so no hold or
    /// input can come between the check and the record.
    pub fn stop(
        &mut self,
        cause: Cause,
        rule: Option<Rule>,
        by: Pid,
        request: StopRequest,
    ) -> Result<(), Refusal> {
        request.reason.iter().try_for_each(|reason| check_text("reason", reason))?;
        let kill_at = Moment::now() + request.grace;
        if let Some(stop) = &mut self.saved.live.stop {
            if kill_at < stop.kill_at {
                (stop.kill_at, self.sweep) = (kill_at, None);
                self.decided();
            }
            return Ok(());
        }
        self.end_at_once();
        if request.service && !self.record().service {
            return Err(Refusal::not_a_service(self.folder.id()));
        }
        if self.has_ended() {
            self.refresh_leftovers();
            if self.record().leftovers.is_empty() || self.record().service != request.service {
                return Ok(());
            }
        }
        let Judgement { activity, mut work, .. } = self.judge();
        if request.if_idle && activity != Activity::Idle {
            return Err(Refusal::not_idle(self.folder.id(), activity, &work));
        }
        work.retain(Work::is_at_stake);
        if self.saved.live.no_record {
            work.iter_mut()
                .filter(|item| item.kind != WorkKind::Hold && item.pid.is_none())
                .for_each(|item| item.reason = None);
        }
        let by = Some(process::sender(by));
        let coverage = if self.record().keeper.is_some() && self.page.is(Word::Subreaper) {
            Coverage::Full
        } else {
            Coverage::Partial
        };
        let record = Exit {
            by,
            reason: request.reason,
            rule,
            discarded: work,
            ..Exit::new(cause, coverage)
        };
        self.log(Happening::Stopping { stop: record.clone() });
        self.saved.live.stop = Some(Stop { record, kill_at, asked: false });
        self.decided();
        self.save();
        Ok(())
    }

    pub fn is_stopping(&self) -> bool {
        self.saved.live.stop.is_some()
    }

    /// Whether a stop has been asked for and the program's end is not yet recorded, though it has
    /// died.
    pub fn is_settling(&self) -> bool {
        let died = |stopped: &Exit| {
            let program = self.record().program.as_ref().map(|program| program.pid);
            !stopped.survivors.iter().any(|survivor| Some(survivor.pid) == program)
        };
        self.is_stopping()
            || (!self.has_ended() && self.saved.live.stopped.as_ref().is_some_and(died))
    }

    pub(super) fn advance_stop(&mut self, turn: &mut Turn) {
        if !self.is_stopping() || self.sweep.as_ref().is_some_and(|&(_, next)| !turn.is_due(next)) {
            return;
        }
        let tree = self.tree();
        let Some(stop) = &mut self.saved.live.stop else { return };
        if tree.coverage == Coverage::Partial {
            stop.record.coverage = Coverage::Partial;
        }
        let asked = if stop.asked { &tree.members[..] } else { &[] };
        let (sweep, next) =
            self.sweep.get_or_insert_with(|| (Sweep::new(stop.kill_at, asked), turn.now));
        match sweep.step(&tree, Moment::now()) {
            Progress::Again(at) => {
                *next = turn.wake_at(at);
                self.unsaved |= !std::mem::replace(&mut stop.asked, true);
            }
            Progress::Done(survivors) => {
                let stop = Exit { survivors, ..stop.record.clone() };
                (self.saved.live.stop, self.sweep) = (None, None);
                self.saved.live.stopped = Some(stop.clone());
                self.record_now();
                if self.has_ended() {
                    self.saved.record.leftovers_stop = Some(stop.clone());
                    self.refresh_leftovers();
                }
                if !self.is_settling() {
                    self.log(Happening::Stopped { stop });
                }
            }
        }
    }

    fn rules_apply(&self) -> bool {
        let live = &self.saved.live;
        live.stop.is_none() && live.stopped.is_none() && !self.record().service && !self.is_over()
    }

    fn next_timed_rule(&self) -> Option<(Moment, Cause, Rule)> {
        rules::next_timed(&self.record().rules, self.saved.live.started, self.saved.live.owner_gone)
    }

    pub(super) fn apply_rules(&mut self, turn: &mut Turn) {
        if !self.rules_apply() {
            return;
        }
        if self.owner.has_ended(turn)
            && self.saved.live.owner_gone.is_none()
            && let Some(owner) = self.record().owner.as_ref().map(Process::from)
        {
            self.saved.live.owner_gone = Some(turn.now);
            self.decided();
            self.log(Happening::OwnerGone { owner, grace_ms: self.record().rules.owner_grace_ms });
        }
        if let Some((at, cause, rule)) = self.next_timed_rule()
            && turn.is_due(at)
        {
            let owner = self.record().owner.as_ref().filter(|_| cause == Cause::OwnerGone);
            let reason = owner.map(|owner| format!("its owner, {}, ended", Process::from(owner)));
            let _ = self.stop(
                cause,
                Some(rule),
                process::own_pid(),
                StopRequest { reason, ..StopRequest::default() },
            );
        } else if !self.has_ended()
            && self.parking.as_ref().is_some_and(|parking| turn.is_due(parking.next()))
        {
            self.consider_parking(turn);
        }
    }

    fn consider_parking(&mut self, turn: &mut Turn) {
        let look = (!self.clients.has_writer).then(|| self.judge());
        let idle = look.filter(|look| look.activity == Activity::Idle);
        let stillness = idle.map(|look| Stillness {
            output: self.journal.end(),
            cpu: look.cpu,
            touches: self.touches,
        });
        let Some(parking) = &mut self.parking else { return };
        let (due, rule) = (parking.is_due(turn.now, stillness), parking.rule());
        turn.wake_at(parking.next());
        if due {
            let _ = self.stop(
                Cause::Parked,
                Some(rule),
                process::own_pid(),
                StopRequest { if_idle: true, ..StopRequest::default() },
            );
        }
    }

    /// Tells the keeper what a working server would not sleep through.
    pub(super) fn publish_deadline(&mut self) {
        let live = &self.saved.live;
        let rules = self.rules_apply();
        let timed = rules.then(|| self.next_timed_rule()).flatten().map(|(at, ..)| at);
        let park = self
            .parking
            .as_ref()
            .filter(|_| rules && !self.has_ended())
            .map(|parking| parking.next());
        let stop = live.stop.as_ref().map(|stop| stop.kill_at);
        // Where the owner cannot be watched, the keeper cannot see its end either.
        let look = self.owner.next_check().filter(|_| rules);
        let deadline = [timed, park, stop, look].into_iter().flatten().min();
        let owner = self.record().owner.as_ref().filter(|_| rules && live.owner_gone.is_none());
        let (pid, start) =
            owner.map_or((0, 0), |owner| (owner.identity.pid.0.into(), owner.identity.start));
        let sooner = deadline.is_some_and(|new| self.page.deadline().is_none_or(|old| new < old));
        let other_owner =
            (pid, start) != (self.page.get(Word::OwnerPid), self.page.get(Word::OwnerStart));
        self.page.set(Word::Deadline, deadline.map_or(0, |at| at.0));
        self.page.set(Word::OwnerStart, start);
        self.page.set(Word::OwnerPid, pid);
        if sooner || other_owner {
            Note::Look.send(&self.kit.notes, &[]);
        }
    }
}
