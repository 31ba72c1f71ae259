//! A client that waits for a condition of the session.

use std::task::{Poll, ready};
use std::time::Duration;

use ptyhost_protocol::{Activity, Awaited, Conditions, Event, Offset, WaitReason};
use ptyhost_system::{Moment, os};

use super::looks::Looks;
use crate::server::peer::Peer;
use crate::session::{FreshLook, Judgement, PortCheck, Repose, Session, Settlement};
use crate::turn::Turn;

/// Where the system does not show what a program waits for, this much quiet is taken for its response.
const UNSEEN_RESPONSE: Duration = Duration::from_millis(500);

pub struct Waiter {
    conditions: Conditions,
    since: Moment,
    looks: Looks,
    port: Option<PortCheck>,
    settlement: Settlement,
}

impl Waiter {
    pub fn new(conditions: Conditions, now: Moment) -> Waiter {
        Waiter {
            conditions,
            since: now,
            looks: Looks::default(),
            port: conditions.port.map(PortCheck::new),
            settlement: Settlement::default(),
        }
    }

    /// The answer, once there is one. The program's end is sent before it.
    pub fn poll(
        &mut self,
        peer: &mut Peer,
        session: &mut Session,
        has_queued_input: bool,
        turn: &mut Turn,
    ) -> Poll<Awaited> {
        let end = session.journal().end();
        let has_left_a_server = session.state().has_ended() && self.is_served(session);
        let reason = match &session.record().end {
            _ if self.conditions.output_past.is_some_and(|past| end > past) => WaitReason::Output,
            Some(_) if has_left_a_server => WaitReason::Port,
            Some(program) => {
                peer.send(Event::Exit(Box::new(program.exit.clone())));
                WaitReason::Exit
            }
            None => match ready!(self.look(session, has_queued_input, turn)) {
                Some(reason) => reason,
                None if self
                    .conditions
                    .quiet
                    .is_some_and(|time| self.is_quiet(time.into(), session, turn)) =>
                {
                    WaitReason::Quiet
                }
                None => return Poll::Pending,
            },
        };
        Poll::Ready(Awaited { reason, offset: end })
    }

    fn is_quiet(&self, time: Duration, session: &Session, turn: &mut Turn) -> bool {
        turn.is_due(session.active_at().max(self.since) + time)
    }

    fn is_served(&mut self, session: &mut Session) -> bool {
        self.port.as_mut().is_some_and(|port| session.is_serving(port))
    }

    /// Which of the conditions that take a look holds, if one is due.
    fn look(
        &mut self,
        session: &mut Session,
        has_queued_input: bool,
        turn: &mut Turn,
    ) -> Poll<Option<WaitReason>> {
        let Conditions { idle, input, port, response, .. } = self.conditions;
        let needs_judgement = idle || input || response.is_some();
        if !(needs_judgement || port.is_some()) || !self.looks.is_due(session.state(), turn) {
            return Poll::Ready(None);
        }
        let mut reason = None;
        if needs_judgement {
            let look = ready!(session.poll_look());
            let judgement = session.judge(&look, has_queued_input);
            reason = match response {
                _ if idle && judgement.activity == Activity::Idle => Some(WaitReason::Idle),
                _ if input && judgement.wants_input => Some(WaitReason::Input),
                Some(since) if !has_queued_input => {
                    self.response(since, &look, &judgement, session, turn)
                }
                _ => None,
            };
        }
        let reason = reason.or_else(|| self.is_served(session).then_some(WaitReason::Port));
        self.looks.note_look(session.state(), turn);
        Poll::Ready(reason)
    }

    /// How the program has dealt with the input that began at `since`, if it has.
    fn response(
        &mut self,
        since: Offset,
        look: &FreshLook,
        judgement: &Judgement,
        session: &mut Session,
        turn: &mut Turn,
    ) -> Option<WaitReason> {
        let record = session.record();
        if record.kind.runs_scripts() && record.running_script().is_none() {
            return Some(WaitReason::Command);
        }
        let has_finished = session.state().live().commands.running.is_none()
            && record.last_command.as_ref().is_some_and(|last| last.to >= Some(since));
        let is_seen = os::shows_terminal_reads();
        // A shell marks its prompt before it has drawn that, and before its line editor is on.
        let is_premature = judgement.at_prompt && is_seen && !judgement.is_blocked;
        let reason = if judgement.wants_input && !is_premature {
            WaitReason::Input
        } else if !is_seen {
            self.is_quiet(UNSEEN_RESPONSE, session, turn).then_some(WaitReason::Quiet)?
        } else {
            match session.repose(look) {
                Repose::Blocked => WaitReason::Input,
                Repose::Watching { .. } if judgement.wants_input => WaitReason::Input,
                repose => {
                    let end = session.journal().end();
                    let has_settled =
                        self.settlement.has_settled(repose, end, session.has_drawn(), turn.now);
                    has_settled.then_some(WaitReason::Settled)?
                }
            }
        };
        Some(if has_finished { WaitReason::Command } else { reason })
    }
}
