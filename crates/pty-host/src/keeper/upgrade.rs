//! Handing a session to a server from another binary.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use ptyhost_protocol::Refusal;
use ptyhost_system::store::Folder;
use ptyhost_system::{Doing, HOST_VERB, os};

use crate::kit::{Kit, file};
use crate::notes::Handover;

/// Carries the kit's numbers and the handover, as JSON.
const INHERITANCE: &str = "PTYHOST_INHERITANCE";

/// Becomes `binary`'s server. It returns only if the exec fails.
pub fn exec(binary: &Path, folder: &Folder, kit: Kit, handover: Option<Handover>) -> io::Error {
    let numbers = kit.map(|file| os::bequeath(file.into()));
    match numbers.and_then(|numbers| Ok(serde_json::to_string(&(numbers, handover))?)) {
        Ok(text) => {
            Command::new(binary).arg(HOST_VERB).arg(folder.path()).env(INHERITANCE, text).exec()
        }
        Err(error) => error,
    }
}

/// What a keeper left for this process, if a keeper started it.
pub fn inheritance() -> Option<Result<(Kit, Option<Handover>), Refusal>> {
    let text = std::env::var(INHERITANCE).ok()?;
    let adopt = || {
        let (numbers, handover): (Kit<RawFd>, _) = serde_json::from_str(&text)?;
        io::Result::Ok((numbers.map(|fd| os::adopt_inherited(fd).map(file))?, handover))
    };
    Some(adopt().doing("take over the keeper's descriptors"))
}
