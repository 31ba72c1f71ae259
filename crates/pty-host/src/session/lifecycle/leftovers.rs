//! What a program that has ended has left running.

use std::time::Duration;

use ptyhost_protocol::Coverage;
use ptyhost_system::Moment;
use ptyhost_system::process::Stat;

use crate::session::program::Program;
use crate::session::state::State;
use crate::turn::Turn;

/// How often leftovers are searched for when no keeper says that one has ended.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
/// The most leftovers that the record names. The rest are found through them.
const MAX_LEFTOVERS: usize = 1024;

pub struct Leftovers {
    /// When to search again; `None` while the keeper will announce any change.
    search_at: Option<Moment>,
    are_gone: bool,
}

impl Default for Leftovers {
    fn default() -> Leftovers {
        Leftovers { search_at: Some(Moment(0)), are_gone: false }
    }
}

impl Leftovers {
    /// Whether it is certain that no process is left.
    pub fn are_gone(&self) -> bool {
        self.are_gone
    }

    /// A process may have ended.
    pub fn look_again(&mut self) {
        self.search_at = Some(Moment(0));
    }

    pub fn advance(&mut self, program: &mut Program, state: &mut State, turn: &mut Turn) {
        if state.has_ended() && self.search_at.is_some_and(|at| turn.is_due(at)) {
            self.search(program, state, turn);
        }
    }

    /// Brings the record's leftovers up to date, and says whether the search could miss one.
    pub fn search(
        &mut self,
        program: &mut Program,
        state: &mut State,
        turn: &mut Turn,
    ) -> Coverage {
        let tree = program.tree(state);
        self.are_gone = tree.is_gone();
        let is_unannounced =
            !tree.is_gone() && (tree.coverage == Coverage::Partial || !tree.settled);
        self.search_at = is_unannounced.then(|| turn.after(SEARCH_INTERVAL));
        let leftovers: Vec<_> = tree.members.iter().take(MAX_LEFTOVERS).map(Stat::known).collect();
        if leftovers != state.record().leftovers {
            state.edit().record.leftovers = leftovers;
        }
        tree.coverage
    }
}
