//! How much of each unfinished script's output this server has given, so that collecting gives only
//! what is new. It is the server's only state: the next server gives all of the output once more.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ptyhost_client::{ExecOutput, Offset, ScriptId, ScriptState, SessionId};

/// How many scripts are remembered.
const MAX_SCRIPTS: usize = 256;

struct Place {
    session: SessionId,
    script: ScriptId,
    offset: Offset,
    is_running: bool,
}

/// The newest first.
#[derive(Default)]
pub struct Given(Mutex<VecDeque<Place>>);

impl Given {
    fn places(&self) -> MutexGuard<'_, VecDeque<Place>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where to collect this script from.
    pub fn place(&self, session: &SessionId, script: &ScriptId) -> Option<Offset> {
        let is_it = |place: &&Place| place.session == *session && place.script == *script;
        self.places().iter().find(is_it).map(|place| place.offset)
    }

    /// A script that was given whole in one reply is given whole again.
    pub fn note(&self, result: &ExecOutput) {
        let is_running = matches!(result.state, ScriptState::Running | ScriptState::Waiting);
        let mut places = self.places();
        let known = places.len();
        places.retain(|place| place.session != result.session || place.script != result.id);
        if is_running || places.len() < known {
            let session = result.session.clone();
            places.push_front(Place {
                session,
                script: result.id.clone(),
                offset: result.to,
                is_running,
            });
            places.truncate(MAX_SCRIPTS);
        }
    }

    /// The text of a wait has given the session's output between these offsets.
    pub fn note_text(&self, session: &SessionId, from: Offset, to: Offset) {
        let mut places = self.places();
        let latest = places.iter_mut().find(|place| place.session == *session);
        if let Some(place) = latest.filter(|place| place.is_running && from <= place.offset) {
            place.offset = place.offset.max(to);
        }
    }
}
