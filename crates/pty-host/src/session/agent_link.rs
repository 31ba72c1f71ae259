//! The link that the session's `SSH_AUTH_SOCK` names, which follows its clients' logins.

use std::ffi::OsStr;
use std::path::Path;

use super::state::State;

/// Points the link at a client's agent. The path is resolved first, so the link never leads to
/// itself or through another session's.
pub fn follow(agent: &OsStr, state: &mut State) {
    let Some(current) = &state.live().agent else { return };
    let Ok(target) = Path::new(agent).canonicalize() else { return };
    if target == *current {
        return;
    }
    if let Ok(()) = state.folder().point(state.folder().agent_path(), &target) {
        state.edit().live.agent = Some(target.into());
    }
}

/// The same, but only if the link leads nowhere, as after its login has ended.
pub fn offer(agent: &OsStr, state: &mut State) {
    if state.live().agent.as_ref().is_some_and(|target| !Path::new(target).exists()) {
        follow(agent, state);
    }
}

/// Makes the link again, in a folder that was deleted.
pub fn restore(state: &State) {
    if let Some(agent) = &state.live().agent {
        let _ = state.folder().point(state.folder().agent_path(), Path::new(agent));
    }
}
