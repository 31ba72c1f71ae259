//! The state that a shell saves, so that another can take its place. It is only ever in memory.
//!
//! The file's first line is the session's id. The shell appends each snapshot, so one that it did not
//! finish leaves the one before whole: `begin`, the script's number, the directory, the variables,
//! the functions, the aliases and `end`, with a NUL on both sides of each.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memchr::memmem;
use ptyhost_protocol::{Record, SessionId};
use ptyhost_system::{os, process};

use super::dialect::listing::statements;

const BEGIN: &[u8] = b"\0begin\0";
const END: &[u8] = b"\0end\0";
/// The most bytes of a snapshot. A larger one is passed over.
const MAX_SNAPSHOT: u64 = 256 << 20;
/// The part of the file that has its first line, and is never freed.
const HEADER: u64 = 4096;

pub struct SnapshotFile(pub File);

pub struct Snapshot {
    /// Where it begins in the file.
    pub at: u64,
    /// The script that it was saved in or after.
    pub number: Option<u64>,
    pub cwd: OsString,
    variables: Vec<u8>,
    /// Commands that set the umask and define the functions.
    pub functions: Vec<u8>,
    pub aliases: Vec<u8>,
}

/// One line of the listing of variables. `sh` has one more for each that is exported or read-only.
pub struct Variable<'a> {
    pub name: String,
    /// `None` if it is unset or an array.
    pub value: Option<Vec<u8>>,
    pub is_exported: bool,
    pub statement: &'a [u8],
}

impl SnapshotFile {
    pub fn create(session: &SessionId) -> io::Result<File> {
        let mut file = os::anonymous_file(c"ptyhost-snapshots")?;
        writeln!(file, "{session}")?;
        Ok(file)
    }

    /// How the shell opens it: through the keeper, which has it under the same number, or else
    /// through this server. A descriptor of the shell's own would reach every command.
    pub fn paths(&self, record: &Record) -> Option<[PathBuf; 2]> {
        let keeper = record.keeper.as_ref().map_or(process::own_pid(), |keeper| keeper.pid);
        let through = |pid| os::path_of_descriptor(pid, &self.0);
        Some([through(keeper)?, through(process::own_pid())?])
    }

    pub fn len(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len())
    }

    /// The latest whole snapshot that begins at `from` or later.
    pub fn latest(&self, from: u64) -> Option<Snapshot> {
        let len = self.len();
        let from = from.max(len.saturating_sub(MAX_SNAPSHOT));
        let mut bytes = vec![0; len.checked_sub(from)? as usize];
        self.0.read_exact_at(&mut bytes, from).ok()?;
        let end = memmem::rfind(&bytes, END)?;
        let begin = memmem::rfind(&bytes[..end], BEGIN)?;
        let mut rest = &bytes[begin + BEGIN.len()..end];
        let mut part = || {
            let (part, after) = rest.split_at(memchr::memchr(0, rest).unwrap_or(rest.len()));
            rest = after.get(1..).unwrap_or_default();
            part
        };
        Some(Snapshot {
            at: from + begin as u64,
            number: str::from_utf8(part()).ok()?.parse().ok(),
            cwd: OsString::from_vec(part().strip_suffix(b"\n").unwrap_or_default().to_vec()),
            variables: part().to_vec(),
            functions: part().to_vec(),
            aliases: part().to_vec(),
        })
    }

    /// Frees the snapshots before this place.
    pub fn free_before(&self, at: u64) {
        if at > HEADER {
            os::punch_hole(&self.0, HEADER, at - HEADER);
        }
    }
}

impl Snapshot {
    pub fn variables(&self) -> impl Iterator<Item = Variable<'_>> {
        statements(&self.variables).filter_map(|statement| {
            let (flags, assignment) = match &statement.words[..] {
                [verb, flags, assignment, ..] if verb == b"declare" => (&flags[..], assignment),
                [verb, assignment] if verb == b"export" => (&b"x"[..], assignment),
                [.., assignment] => (&b""[..], assignment),
                [] => return None,
            };
            let mut halves = assignment.splitn(2, |&byte| byte == b'=');
            let is_array = flags.contains(&b'a') || flags.contains(&b'A');
            Some(Variable {
                name: String::from_utf8(halves.next()?.to_vec()).ok()?,
                value: halves.next().filter(|_| !is_array).map(<[u8]>::to_vec),
                is_exported: flags.contains(&b'x'),
                statement: statement.text,
            })
        })
    }
}
