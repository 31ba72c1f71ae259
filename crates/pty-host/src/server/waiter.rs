//! A client that waits for a condition of the session.

use std::time::Duration;

use ptyhost_protocol::{Activity, Awaited, Conditions, Event, WaitReason};
use ptyhost_system::Moment;

use crate::peer::Peer;
use crate::session::{Session, Verdicts};
use crate::turn::Turn;

/// The bounds on the time between two looks. It grows while nothing happens.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(100);

pub struct Waiter {
    conditions: Conditions,
    since: Moment,
    /// The session's count of changes, and the time, at the last look.
    looked: (u64, Moment),
    pause: Duration,
    /// A look at a large tree is slow, and must not take most of the server's time.
    not_before: Moment,
    listeners: Verdicts,
}

impl Waiter {
    pub fn new(conditions: Conditions, now: Moment) -> Waiter {
        Waiter {
            conditions,
            since: now,
            looked: (0, Moment(0)),
            pause: MIN_PAUSE,
            not_before: now,
            listeners: Verdicts::default(),
        }
    }

    /// The answer, if there is one. The program's end is sent before it.
    pub fn check(
        &mut self,
        peer: &mut Peer,
        session: &mut Session,
        turn: &mut Turn,
    ) -> Option<Awaited> {
        let has_left_a_server = session.has_ended() && self.is_served(session);
        let reason = match &session.record().end {
            Some(_) if has_left_a_server => WaitReason::Port,
            Some(end) => {
                peer.send(Event::Exit(Box::new(end.exit.clone())));
                WaitReason::Exit
            }
            None => self.look(session, turn).or_else(|| {
                let quiet_at = session.active_at.max(self.since) + self.conditions.quiet?;
                turn.is_due(quiet_at).then_some(WaitReason::Quiet)
            })?,
        };
        Some(Awaited { reason, offset: session.journal.end() })
    }

    fn is_served(&mut self, session: &mut Session) -> bool {
        self.conditions.port.is_some_and(|port| session.is_serving(port, &mut self.listeners))
    }

    fn look(&mut self, session: &mut Session, turn: &mut Turn) -> Option<WaitReason> {
        let Conditions { idle, input, port, .. } = self.conditions;
        if self.looked.0 != session.changes {
            self.pause = MIN_PAUSE;
        }
        if !(idle || input || port.is_some())
            || !turn.is_due(self.not_before.max(self.looked.1 + self.pause))
        {
            return None;
        }
        let began = Moment::now();
        let judgement = (idle || input).then(|| session.judge());
        let reason = match judgement {
            Some(look) if idle && look.activity == Activity::Idle => Some(WaitReason::Idle),
            Some(look) if input && look.wants_input => Some(WaitReason::Input),
            _ => self.is_served(session).then_some(WaitReason::Port),
        };
        self.not_before = began + Moment::now().since(began) * 5;
        self.looked = (session.changes, turn.now);
        self.pause = (self.pause * 2).min(MAX_PAUSE);
        turn.after(self.pause);
        reason
    }
}
