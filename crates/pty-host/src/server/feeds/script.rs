//! A client that waits for a script to end, or to ask for input.

use std::task::{Poll, ready};
use std::time::Duration;

use ptyhost_protocol::{Error, Script, ScriptId, ScriptState};

use super::looks::Looks;
use crate::session::{Repose, Session};
use crate::turn::Turn;

/// An event loop is taken to ask once it has had the terminal raw, and been silent, for this long.
const MENU_QUIET: Duration = Duration::from_millis(200);

pub struct ScriptWaiter {
    id: ScriptId,
    looks: Looks,
}

impl ScriptWaiter {
    pub fn new(id: ScriptId) -> ScriptWaiter {
        ScriptWaiter { id, looks: Looks::default() }
    }

    pub fn poll(
        &mut self,
        session: &mut Session,
        has_queued_input: bool,
        turn: &mut Turn,
    ) -> Poll<Result<Script, Error>> {
        let script = session.record().script(&self.id)?;
        if script.to.is_some() {
            return Poll::Ready(Ok(script.clone()));
        }
        let may_ask = session.io().is_terminal() && session.is_running_script();
        if !may_ask || !self.looks.is_due(session.state(), turn) {
            return Poll::Pending;
        }
        let look = ready!(session.poll_look());
        let may_be_menu = !has_queued_input
            && !session.io().is_cooked()
            && turn.is_due(session.active_at() + MENU_QUIET);
        let asks = session.judge(&look, has_queued_input).is_blocked
            || (may_be_menu && session.repose(&look) != Repose::Busy);
        self.looks.note_look(session.state(), turn);
        if !asks {
            return Poll::Pending;
        }
        let mut script = session.record().script(&self.id)?.clone();
        script.state = ScriptState::Waiting;
        script.to = Some(session.journal().end());
        Poll::Ready(Ok(script))
    }
}
