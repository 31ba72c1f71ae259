//! Finding the processes and the session around the caller.

use std::collections::HashSet;
use std::path::Path;

use ptyhost_protocol::{ErrorCode, Known, Pid, SESSION_VARIABLE, SessionId};
use ptyhost_store::Folder;
use ptyhost_store::members::host_folder;
use ptyhost_system::process::{self, Run};

use super::list::status;
use crate::Result;
use crate::machine::{Address, Machine};

/// The living process with this pid, on this machine.
pub fn owner_by_pid(pid: Pid) -> Result<Known> {
    process::require(pid)
}

/// The caller's nearest ancestor that has one of these names. A wrapper shell between the two
/// may outlive the owner, so the parent alone would not do.
pub fn owner_by_name(names: &[String]) -> Option<Known> {
    /// Linux cuts an executable's name to this many bytes.
    const CUT: usize = 15;
    let mut ancestors = process::ancestors(process::own_pid()).filter(|stat| stat.run != Run::Dead);
    let owner = ancestors.find(|stat| {
        let is_cut_name = |name: &String| stat.name.len() == CUT && name.starts_with(&stat.name);
        let known_as = stat.names();
        names.iter().any(|name| {
            is_cut_name(name) || known_as.iter().any(|own| own.eq_ignore_ascii_case(name))
        })
    });
    owner.map(|stat| stat.known())
}

/// What the environment says is the id of the session that the caller runs in.
pub fn own_session_id() -> Option<String> {
    std::env::var(SESSION_VARIABLE).ok().filter(|id| !id.is_empty())
}

pub async fn check_terminal(target: &Address, terminal: &Path) -> Result<Option<SessionId>> {
    let Some(inside) = session_of_terminal(target, terminal) else { return Ok(None) };
    refuse_cycle(target, &inside).await?;
    Ok(Some(inside))
}

/// The session whose terminal is the one at this path, where the caller is running. A variable
/// can be stale or unset, so it is only one of the candidates, and the path decides.
fn session_of_terminal(target: &Address, terminal: &Path) -> Option<SessionId> {
    let mut candidates: Vec<Folder> = Vec::new();
    // The caller's keeper counts for a remote target too: a link may lead back to this machine.
    if let Some(folder) = process::ancestors(process::own_pid()).find_map(|stat| host_folder(&stat))
    {
        candidates.push(folder);
    }
    if let Machine::Local(local) = &target.machine {
        if let Some(named) = own_session_id().and_then(|id| id.parse().ok()) {
            candidates.push(local.dir.folder(&named));
        }
        candidates.push(local.dir.folder(&target.id));
    }
    candidates.iter().find_map(|folder| {
        let record = folder.read_record().ok()?;
        let is_running =
            record.end.is_none() && record.program.as_ref().is_none_or(process::is_alive);
        (is_running && Path::new(&record.terminal?) == terminal).then_some(record.id)
    })
}

/// Refuses if `target` shows the terminal of `inside`, directly or through other sessions.
async fn refuse_cycle(target: &Address, inside: &SessionId) -> Result<()> {
    let mut waiting = vec![inside.clone()];
    let mut seen = HashSet::new();
    while let Some(id) = waiting.pop() {
        if id == target.id {
            return Err(ErrorCode::Refused.because(format!(
                "this terminal is shown by session {id} itself, so attaching would make a cycle"
            )));
        }
        let is_new = seen.insert(id.clone());
        if is_new && let Ok(status) = status(&target.machine.address(id)).await {
            waiting.extend(status.clients.into_iter().filter_map(|viewer| viewer.inside));
        }
    }
    Ok(())
}
