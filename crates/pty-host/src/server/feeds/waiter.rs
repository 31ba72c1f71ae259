//! A client that waits for a condition of the session.

use std::task::{Poll, ready};
use std::time::Duration;

use ptyhost_protocol::{Activity, Awaited, Conditions, Event, WaitReason};
use ptyhost_system::Moment;

use crate::server::peer::Peer;
use crate::session::{PortCheck, Session};
use crate::turn::Turn;

/// The bounds on the time between two looks. It grows while nothing happens.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(100);

pub struct Waiter {
    conditions: Conditions,
    since: Moment,
    /// The session's count of changes at the last look.
    changes: u64,
    looked_at: Moment,
    pause: Duration,
    /// A look at a large tree is slow, and must not take most of the server's time.
    not_before: Moment,
    port: Option<PortCheck>,
}

impl Waiter {
    pub fn new(conditions: Conditions, now: Moment) -> Waiter {
        Waiter {
            conditions,
            since: now,
            changes: 0,
            looked_at: Moment(0),
            pause: MIN_PAUSE,
            not_before: now,
            port: conditions.port.map(PortCheck::new),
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
        let has_left_a_server = session.state().has_ended() && self.is_served(session);
        let reason = match &session.record().end {
            Some(_) if has_left_a_server => WaitReason::Port,
            Some(end) => {
                peer.send(Event::Exit(Box::new(end.exit.clone())));
                WaitReason::Exit
            }
            None => match ready!(self.look(session, has_queued_input, turn)) {
                Some(reason) => reason,
                None if self.is_quiet(session, turn) => WaitReason::Quiet,
                None => return Poll::Pending,
            },
        };
        Poll::Ready(Awaited { reason, offset: session.journal().end() })
    }

    fn is_quiet(&self, session: &Session, turn: &mut Turn) -> bool {
        let since = session.active_at().max(self.since);
        self.conditions.quiet.is_some_and(|quiet| turn.is_due(since + quiet))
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
        let Conditions { idle, input, port, .. } = self.conditions;
        if self.changes != session.state().changes() {
            self.pause = MIN_PAUSE;
        }
        if !(idle || input || port.is_some())
            || !turn.is_due(self.not_before.max(self.looked_at + self.pause))
        {
            return Poll::Ready(None);
        }
        let mut judgement = None;
        if idle || input {
            let look = ready!(session.poll_look());
            judgement = Some(session.judge(&look, has_queued_input));
        }
        let reason = match judgement {
            Some(look) if idle && look.activity == Activity::Idle => Some(WaitReason::Idle),
            Some(look) if input && look.wants_input => Some(WaitReason::Input),
            _ => self.is_served(session).then_some(WaitReason::Port),
        };
        // The look was part of this turn, so the turn's length stands for its cost.
        self.not_before = turn.now + Moment::now().since(turn.now) * 5;
        self.changes = session.state().changes();
        self.looked_at = turn.now;
        self.pause = (self.pause * 2).min(MAX_PAUSE);
        turn.after(self.pause);
        Poll::Ready(reason)
    }
}
