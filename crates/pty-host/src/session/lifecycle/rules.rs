//! The rules that stop a session with nobody asking. They only give the order; the stop is the same.

use ptyhost_protocol::*;
use ptyhost_store::StopOrder;
use ptyhost_system::{Moment, process};

use super::parking::{Parking, Stillness};
use crate::session::activity::Judgement;
use crate::session::program::ExitWatch;
use crate::session::state::{Live, State};
use crate::turn::Turn;

pub struct RuleWatch {
    owner: ExitWatch,
    parking: Option<Parking>,
    /// See [`Stillness::touches`].
    touches: u64,
}

/// An order that the server gives itself.
pub fn by_server(cause: Cause, rule: Option<Rule>, reason: Option<String>) -> StopOrder {
    let request = StopRequest { reason, if_idle: cause == Cause::Parked, ..StopRequest::default() };
    StopOrder { cause, rule, by: process::sender(process::own_pid()), request }
}

fn watch_owner(state: &State) -> ExitWatch {
    ExitWatch::new(state.record().owner.as_ref().map(|owner| owner.identity.clone()))
}

/// The rule with the earliest deadline, of those that need no observing.
fn next_timed(rules: &Rules, live: &Live) -> Option<(Moment, Cause, Rule)> {
    let timed = |from: Moment, cause, name: &str, after_ms: Millis| {
        (from + after_ms, cause, Rule { name: name.to_owned(), after_ms })
    };
    let timeout =
        rules.kill_after_ms.map(|after| timed(live.started, Cause::Timeout, "kill-after", after));
    let orphan =
        live.owner_gone.map(|at| timed(at, Cause::OwnerGone, "owner-grace", rules.owner_grace_ms));
    [timeout, orphan].into_iter().flatten().min_by_key(|(at, ..)| *at)
}

impl RuleWatch {
    pub fn new(state: &State) -> RuleWatch {
        let parking = state.record().rules.park_after_ms.map(Parking::new);
        RuleWatch { owner: watch_owner(state), parking, touches: 0 }
    }

    /// Someone has used the session, so its time towards parking begins again.
    pub fn touch(&mut self) {
        self.touches += 1;
    }

    /// Gives the session another owner, or none.
    pub fn adopt(
        &mut self,
        owner: Option<&Known>,
        by: Sender,
        state: &mut State,
    ) -> Result<Happening, Error> {
        if let Some(owner) = owner.filter(|owner| !process::is_alive(&owner.identity)) {
            return Err(Error::usage(format!("no process has pid {}", owner.identity.pid)));
        }
        state.transact(|state| {
            let saved = state.edit();
            saved.record.owner = owner.cloned();
            saved.live.owner_gone = None;
            Ok(())
        })?;
        self.owner = watch_owner(state);
        Ok(Happening::Adopted { owner: owner.map(Process::from), by })
    }

    /// The order of a deadline that has passed, or of an owner that has gone and not been replaced.
    pub fn timed_order(&mut self, state: &mut State, turn: &mut Turn) -> Option<StopOrder> {
        let has_owner_ended = self.owner.has_ended(turn);
        let owner = |state: &State| state.record().owner.as_ref().map(Process::from);
        if has_owner_ended
            && state.live().owner_gone.is_none()
            && let Some(owner) = owner(state)
        {
            state.edit().live.owner_gone = Some(turn.now);
            state
                .log(Happening::OwnerGone { owner, grace_ms: state.record().rules.owner_grace_ms });
        }
        let (_, cause, rule) =
            next_timed(&state.record().rules, state.live()).filter(|(at, ..)| turn.is_due(*at))?;
        let owner = owner(state).filter(|_| cause == Cause::OwnerGone);
        Some(by_server(cause, Some(rule), owner.map(|owner| format!("its owner, {owner}, ended"))))
    }

    /// When [`RuleWatch::parking_order`] is next to be called.
    pub fn next_parking_look(&self, state: &State) -> Option<Moment> {
        self.parking.as_ref().filter(|_| !state.has_ended()).map(Parking::next)
    }

    /// Takes in one look for parking, which is `None` while a writable viewer is attached.
    pub fn parking_order(
        &mut self,
        look: Option<Judgement>,
        state: &State,
        turn: &mut Turn,
    ) -> Option<StopOrder> {
        let parking = self.parking.as_mut()?;
        let idle = look.filter(|look| look.activity == Activity::Idle);
        let stillness = idle.map(|look| Stillness {
            output: state.output_end(),
            cpu: look.cpu,
            touches: self.touches,
        });
        let is_due = parking.is_due(turn.now, stillness);
        turn.wake_at(parking.next());
        is_due.then(|| by_server(Cause::Parked, Some(parking.rule()), None))
    }

    /// When a working server next acts for a rule.
    pub fn deadline(&self, state: &State) -> Option<Moment> {
        let timed = next_timed(&state.record().rules, state.live()).map(|(at, ..)| at);
        // Where the owner cannot be watched, the keeper cannot see its end either.
        [timed, self.next_parking_look(state), self.owner.next_check()].into_iter().flatten().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owners_grace_runs_only_while_it_is_gone_and_the_earlier_deadline_wins() {
        let second = |count: u64| Moment(count * 1_000_000);
        let rules = Rules {
            kill_after_ms: Some(Millis(60_000)),
            owner_grace_ms: Millis(8000),
            ..Rules::default()
        };
        let next = |owner_gone: Option<u64>| {
            let live = Live {
                started: second(100),
                owner_gone: owner_gone.map(second),
                ..Live::default()
            };
            next_timed(&rules, &live).map(|(at, cause, _)| (at, cause))
        };
        assert_eq!(next(Some(110)), Some((second(118), Cause::OwnerGone)));
        assert_eq!(next(None), Some((second(160), Cause::Timeout)));
        assert_eq!(next(Some(155)), Some((second(160), Cause::Timeout)));
    }
}
