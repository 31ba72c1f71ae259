//! Carrying a stop out, and keeping it where the next server finds it.

use ptyhost_protocol::{Exit, Happening, Millis};
use ptyhost_store::{Stop, Stopping};
use ptyhost_system::Moment;

use super::Leftovers;
use crate::session::program::Program;
use crate::session::state::State;
use crate::turn::Turn;

/// The stop that is under way, if any.
pub struct Stopper(Option<Stopping>);

impl Stopper {
    pub fn new(state: &State) -> Stopper {
        Stopper(state.live().stop.clone().map(Stopping::new))
    }

    /// Records a stop. Its first signals go out in the next turn, after this one's commit.
    pub fn begin(&mut self, stop: Stop, state: &mut State, turn: &Turn) {
        state.log(Happening::Stopping { stop: stop.record.clone() });
        state.edit().live.stop = Some(stop.clone());
        self.0 = Some(Stopping::new(stop));
        turn.again();
    }

    /// Takes in another order for the stop that is under way.
    pub fn join(&mut self, grace: Millis, state: &mut State, turn: &Turn) {
        if let Some(stopping) = &mut self.0 {
            stopping.join(grace, turn.now);
            save(stopping, state);
            turn.again();
        }
    }

    /// A process may have ended.
    pub fn look_again(&mut self) {
        if let Some(stopping) = &mut self.0 {
            stopping.look_again();
        }
    }

    pub fn advance(
        &mut self,
        program: &mut Program,
        leftovers: &mut Leftovers,
        state: &mut State,
        turn: &mut Turn,
    ) {
        let Some(stopping) = self.0.as_mut().filter(|stopping| turn.is_due(stopping.next())) else {
            return;
        };
        let (signals, result) = stopping.step(&program.tree(state), Moment::now());
        signals.send();
        if let Some(stop) = result {
            self.0 = None;
            record_result(stop, state);
            leftovers.look_again();
        } else {
            turn.wake_at(stopping.next());
            save(stopping, state);
        }
    }
}

fn save(stopping: &Stopping, state: &mut State) {
    if state.live().stop.as_ref() != Some(stopping.stop()) {
        state.edit().live.stop = Some(stopping.stop().clone());
    }
}

fn record_result(stop: Exit, state: &mut State) {
    let saved = state.edit();
    saved.live.stop = None;
    saved.live.stopped = Some(stop.clone());
    if saved.record.end.is_some() {
        saved.record.leftovers_stop = Some(stop.clone());
    }
    // A stop that has ended the program is logged as the program's end.
    if !state.is_being_stopped() {
        state.log(Happening::Stopped { stop });
    }
}
