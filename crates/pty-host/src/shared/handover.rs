//! Handing a session to its next server, if need be through an exec.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use ptyhost_protocol::{Doing, Error, Millis, Sender};
use ptyhost_store::Folder;
use ptyhost_store::members::HOST_VERB;
use ptyhost_system::os;
use serde::{Deserialize, Serialize};

use super::descriptors::{Descriptors, file};

/// Carries the descriptors' numbers and the role, as JSON.
const INHERITANCE: &str = "PTYHOST_INHERITANCE";

/// Why a server is not its session's first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    pub reason: String,
    pub by: Option<Sender>,
    pub timer_ms: Option<Millis>,
    pub fell_back: bool,
}

/// What the new image is to be.
#[derive(Debug, Serialize, Deserialize)]
pub enum Role {
    /// The server, which may be a later build than the keeper that says so.
    Server(Option<Handover>),
}

/// Becomes `binary`. It returns only if the exec fails.
pub fn exec(binary: &Path, folder: &Folder, descriptors: Descriptors, role: Role) -> io::Error {
    let numbers = descriptors.map(|file| os::keep_across_exec(file.into()));
    match numbers.and_then(|numbers| Ok(serde_json::to_string(&(numbers, role))?)) {
        Ok(text) => {
            let mut command = Command::new(binary);
            command.arg0("ptyhost").arg(HOST_VERB).arg(folder.path()).env(INHERITANCE, text).exec()
        }
        Err(error) => error,
    }
}

/// What the previous image left for this one, if there was one.
///
/// # Safety
///
/// Nothing in this process owns a descriptor that it inherited.
pub unsafe fn receive() -> Option<Result<(Descriptors, Role), Error>> {
    let text = std::env::var(INHERITANCE).ok()?;
    let adopt = || {
        let (numbers, role): (Descriptors<RawFd>, _) = serde_json::from_str(&text)?;
        // SAFETY: the caller's promise, and the keeper names each descriptor once.
        let descriptors = numbers.map(|fd| unsafe { os::adopt_inherited(fd) }.map(file))?;
        io::Result::Ok((descriptors, role))
    };
    Some(adopt().doing("take over the session's descriptors"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A session that a first-release keeper holds must be servable by every later build.
    #[test]
    fn what_a_keeper_of_version_1_hands_over_is_read() {
        let (descriptors, role): (Descriptors<RawFd>, Role) =
            serde_json::from_str(include_str!("../../fixtures/v1/inheritance.json")).unwrap();
        assert!(descriptors.relay.is_some() && descriptors.output != descriptors.far_side);
        assert!(matches!(role, Role::Server(Some(Handover { by: Some(_), .. }))));
    }
}
