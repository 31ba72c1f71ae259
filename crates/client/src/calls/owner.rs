//! Finding the processes and the session around the caller.

use std::collections::HashSet;
use std::path::Path;

use ptyhost_protocol::{ErrorCode, Known, Pid, SESSION_VARIABLE, SessionId};
use ptyhost_store::members::host_folder;
use ptyhost_system::process::{self, Run};

use crate::client::Machine;
use crate::{Result, Session};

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

/// The session whose terminal is the one at this path, where the caller is running. A variable
/// can be stale or unset, so it is only one of the candidates, and the path decides.
pub fn enclosing_session(target: &Session, terminal: &Path) -> Option<SessionId> {
    let named = std::env::var(SESSION_VARIABLE).ok().and_then(|id| id.parse().ok());
    let keeper = process::ancestors(process::own_pid()).find_map(|stat| host_folder(&stat));
    // The keeper counts for a remote target too: a link may lead back to this machine.
    let others =
        named.iter().chain([target.id()]).filter_map(|id| match target.client().machine() {
            Machine::Local(local) => Some(local.dir.folder(id)),
            Machine::Remote(_) => None,
        });
    keeper.into_iter().chain(others).find_map(|folder| {
        let record = folder.read_record().ok()?;
        let running = record.end.is_none() && record.program.iter().all(process::is_alive);
        (running && Path::new(&record.terminal?) == terminal).then_some(record.id)
    })
}

impl Session {
    /// Refuses if showing this session in the terminal of `inside` would feed its output back
    /// to it, directly or through other sessions.
    pub async fn refuse_cycle(&self, inside: &SessionId) -> Result<()> {
        let (mut waiting, mut seen) = (vec![inside.clone()], HashSet::new());
        while let Some(id) = waiting.pop() {
            if id == *self.id() {
                return Err(ErrorCode::Refused.because(format!(
                    "this terminal is shown by session {id} itself, so attaching would make a cycle"
                )));
            }
            if seen.insert(id.clone())
                && let Ok(status) = self.client().session(id).status().await
            {
                waiting.extend(status.clients.into_iter().filter_map(|viewer| viewer.inside));
            }
        }
        Ok(())
    }
}
