//! Carrying a session through an exec.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use ptyhost_protocol::Refusal;
use ptyhost_system::store::Folder;
use ptyhost_system::{Doing, HOST_VERB, os};
use serde::{Deserialize, Serialize};

use crate::kit::{Kit, file};
use crate::notes::Handover;

/// Carries the kit's numbers and the role, as JSON.
const INHERITANCE: &str = "PTYHOST_INHERITANCE";

/// What the new image is to be.
#[derive(Debug, Serialize, Deserialize)]
pub enum Role {
    /// The server, which may be a later build than the keeper that says so.
    Server(Option<Handover>),
}

/// Becomes `binary`. It returns only if the exec fails.
pub fn exec(binary: &Path, folder: &Folder, kit: Kit, role: Role) -> io::Error {
    let numbers = kit.map(|file| os::bequeath(file.into()));
    match numbers.and_then(|numbers| Ok(serde_json::to_string(&(numbers, role))?)) {
        Ok(text) => {
            let mut command = Command::new(binary);
            command.arg0("ptyhost").arg(HOST_VERB).arg(folder.path()).env(INHERITANCE, text).exec()
        }
        Err(error) => error,
    }
}

/// What the previous image left for this one, if there was one.
pub fn inheritance() -> Option<Result<(Kit, Role), Refusal>> {
    let text = std::env::var(INHERITANCE).ok()?;
    let adopt = || {
        let (numbers, role): (Kit<RawFd>, _) = serde_json::from_str(&text)?;
        io::Result::Ok((numbers.map(|fd| os::adopt_inherited(fd).map(file))?, role))
    };
    Some(adopt().doing("take over the session's descriptors"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::saved::Saved;

    /// A session that a first-release keeper holds must be servable by every later build.
    #[test]
    fn what_a_keeper_of_version_1_hands_over_is_read() {
        let (kit, role): (Kit<RawFd>, Role) =
            serde_json::from_str(include_str!("../fixtures/v1/inheritance.json")).unwrap();
        assert!(kit.relay.is_some() && kit.output != kit.far_side);
        assert!(matches!(role, Role::Server(Some(Handover { by: Some(_), .. }))));

        let saved: Saved = serde_json::from_str(include_str!("../fixtures/v1/saved.json")).unwrap();
        assert_eq!(saved.record.name.unwrap().as_str(), "agent");
        assert_eq!(saved.live.holds[0].reason, "deploy");
        assert_eq!(saved.live.signs.evidence().0.len(), 2);
    }
}
