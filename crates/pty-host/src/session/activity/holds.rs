//! Work in flight that may have no process of its own.

use ptyhost_protocol::*;
use ptyhost_system::{Moment, process};

use crate::session::state::{SavedHold, State};

/// The most holds of one session.
const MAX_HOLDS: usize = 1024;

/// Adds a hold, in the place of any with its id, and gives what to log.
pub fn add(hold: &Hold, by: Sender, state: &mut State, now: Moment) -> Result<Happening, Error> {
    state.require_running()?;
    check_text("reason", &hold.reason)?;
    if state.live().holds.len() >= MAX_HOLDS {
        drop_lapsed(state, now);
    }
    if state.live().holds.iter().filter(|other| other.id != hold.id).count() >= MAX_HOLDS {
        return Err(
            ErrorCode::Refused.because(format!("a session can have {MAX_HOLDS} holds at most"))
        );
    }
    let Hold { id, reason, lasts, process } = hold.clone();
    let happening = Happening::Held { hold: id.clone(), reason: reason.clone(), by };
    let holds = &mut state.edit().live.holds;
    holds.retain(|other| other.id != id);
    holds.push(SavedHold { id, reason, until: lasts.map(|lasts| now + lasts), process });
    Ok(happening)
}

pub fn release(id: &HoldId, by: Sender, state: &mut State) -> Result<Happening, Error> {
    let Some(index) = state.live().holds.iter().position(|hold| hold.id == *id) else {
        return Err(Error::NoSuchHold { session: state.record().id.clone(), hold: id.clone() });
    };
    state.edit().live.holds.remove(index);
    Ok(Happening::Released { hold: id.clone(), by })
}

/// The holds that have not lapsed, as evidence.
pub fn current(state: &mut State, now: Moment) -> Vec<Work> {
    drop_lapsed(state, now);
    state.live().holds.iter().map(|hold| Work::hold(&hold.id, &hold.reason)).collect()
}

fn drop_lapsed(state: &mut State, now: Moment) {
    let lasts = |hold: &SavedHold| {
        hold.until.is_none_or(|until| now < until)
            && hold.process.as_ref().is_none_or(process::is_alive)
    };
    if !state.live().holds.iter().all(lasts) {
        state.edit().live.holds.retain(lasts);
    }
}
