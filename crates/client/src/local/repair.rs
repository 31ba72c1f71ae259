//! Having a keeper replace its server: on request, and whenever a server of release 0.1.0 is met.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_store::members::{self, is_keeper};
use ptyhost_store::{Folder, Presence, patiently};
use ptyhost_system::{os, process};
use semver::Version;

use crate::Result;
use crate::blocking::blocking;

/// How long a keeper gets to end an outdated server, and a binary to say its version.
const ANSWER_WAIT: Duration = Duration::from_secs(2);
const CHECK: Duration = Duration::from_millis(1);
/// The first release whose servers this client can talk to.
const FIRST_WITH_GREETING: Version = Version::new(0, 2, 0);

/// Whether a server of this version has to be replaced before this client can talk to it.
pub fn is_outdated(version: &str) -> bool {
    Version::parse(version).is_ok_and(|version| version < FIRST_WITH_GREETING)
}

/// Asks for another server of the build that the session has.
pub async fn request(folder: &Folder) -> Result<()> {
    let folder = folder.clone();
    blocking(move || signal_keeper(&folder, None)).await
}

/// Asks a verified keeper to replace its server; with `binary`, by one from there.
fn signal_keeper(folder: &Folder, binary: Option<&Path>) -> Result<()> {
    let keeper = match folder.read_record() {
        Ok(record) => record.keeper,
        // A damaged record is one of the things that a repair mends.
        Err(_) => members::host(folder).into_iter().find(is_keeper).map(|stat| stat.identity()),
    };
    let died = || Error::KeeperLost { session: folder.id().clone() };
    let keeper = keeper.filter(process::is_alive).ok_or_else(died)?;
    // A disk that takes no link costs the upgrade, and not the repair.
    let named = binary.map_or(Ok(()), |binary| folder.point(folder.upgrade_path(), binary));
    let was_reached = os::send_signal(&keeper, &[Signal::SIGUSR1]).doing("signal the keeper")?;
    if !was_reached {
        return Err(died());
    }
    named.doing("name the new binary, so the server is replaced with the build that it had")
}

/// Checks `condition` until it holds, or [`ANSWER_WAIT`] has passed; and says whether it did.
fn holds_soon(mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while began.elapsed() < ANSWER_WAIT {
        if condition() {
            return true;
        }
        std::thread::sleep(CHECK);
    }
    false
}

/// The release that a binary is. A library's binary need not be of its own release.
fn version_of(binary: &Path) -> Result<Version> {
    let action = format!("learn the version of {}", binary.display());
    if std::env::current_exe().is_ok_and(|own| own == binary) {
        return Version::parse(VERSION).doing(action);
    }
    let mut command = Command::new(binary);
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().doing(&action)?;
    let mut stdout = child.stdout.take().expect("it is piped");
    let mut line = [0; 256];
    let has_spoken = holds_soon(|| os::is_readable(&stdout) || os::has_hung_up(&stdout));
    let length = if has_spoken { stdout.read(&mut line).unwrap_or(0) } else { 0 };
    let _ = child.kill();
    let _ = child.wait();
    let line = String::from_utf8_lossy(&line[..length]);
    Version::parse(line.trim().trim_start_matches("ptyhost ")).doing(action)
}

/// Whether a session's server is of a later release than this binary. One that does not say its
/// version is left to the keeper, which falls back from a binary that cannot serve.
fn would_downgrade(folder: &Folder, binary: &Path) -> bool {
    let running =
        folder.read_record().ok().and_then(|record| Version::parse(&record.server_version).ok());
    running.is_some_and(|running| version_of(binary).is_ok_and(|new| new < running))
}

/// Replaces the server at the other end of `socket`, unless another client has just done so.
fn replace_outdated(folder: &Folder, binary: &Path, socket: &OwnedFd) -> Result<()> {
    if version_of(binary)? < FIRST_WITH_GREETING {
        return Err(Error::OutdatedPeer { peer: binary.display().to_string() });
    }
    // Clients take turns, or a second would have the new server killed under the first one's
    // request. Where the folder cannot be locked, that is a lesser harm than no upgrade.
    let lock = File::open(folder.path()).doing("open the session's folder")?;
    patiently("upgrade the server", || match lock.try_lock() {
        Err(std::fs::TryLockError::WouldBlock) => Ok(None),
        _ => Ok(Some(())),
    })?;
    if os::has_hung_up(socket) {
        return Ok(());
    }
    let signalled = signal_keeper(folder, Some(binary));
    // A host that is just exiting has no keeper to signal, and needs none.
    if (signalled.is_ok() || folder.presence()? != Presence::Held)
        && holds_soon(|| os::has_hung_up(socket))
    {
        return Ok(());
    }
    signalled?;
    Err(ErrorCode::Unresponsive.because(format!("its keeper did not act in {ANSWER_WAIT:?}")))
}

/// Why the keeper went back to its own build, if it has done so since this place in the log.
pub fn fall_back_since(folder: &Folder, since: LogCursor) -> Option<Error> {
    let mut entries = folder.entries().into_iter().rev().filter(|entry| entry.cursor > since);
    entries.find_map(|entry| match entry.what {
        Happening::ServerReplaced { reason, fell_back: true, .. } => {
            Some(ErrorCode::Failed.because(reason))
        }
        _ => None,
    })
}

/// The binary as a keeper can find it. A keeper sits in `/`, and looks a bare name up in `PATH`.
fn binary_for_keeper(binary: &Path) -> Result<PathBuf> {
    match binary.components().count() {
        1 => Ok(binary.to_owned()),
        _ => std::path::absolute(binary).doing("find the binary"),
    }
}

/// Asks for a server from this binary or, if that is the older of the two, of the build that the
/// session has.
pub async fn request_from(folder: &Folder, binary: &Path) -> Result<()> {
    let folder = folder.clone();
    let binary = binary_for_keeper(binary)?;
    blocking(move || {
        let binary = Some(binary).filter(|binary| !would_downgrade(&folder, binary));
        signal_keeper(&folder, binary.as_deref())
    })
    .await
}

/// Replaces a server of release 0.1.0, to which `socket` is connected, and returns once that
/// server has gone.
pub async fn upgrade(folder: Folder, binary: &Path, socket: OwnedFd) -> Result<()> {
    let session = folder.id().clone();
    let binary = binary_for_keeper(binary)?;
    let replaced = blocking(move || replace_outdated(&folder, &binary, &socket)).await;
    replaced.map_err(|error| Error::OutdatedServer { session, source: Box::new(error) })
}

/// The error for a server that is still outdated after [`upgrade`].
pub fn explain_fall_back(folder: &Folder) -> Error {
    let why = fall_back_since(folder, LogCursor(0));
    let why = why.unwrap_or_else(|| ErrorCode::Failed.because("its keeper started the same again"));
    Error::OutdatedServer { session: folder.id().clone(), source: Box::new(why) }
}
