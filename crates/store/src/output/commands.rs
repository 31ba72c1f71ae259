//! The records of a terminal's commands: a line of JSON for each that has ended.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use ptyhost_protocol::{CommandRecord, Record};

use crate::Folder;
use crate::files::private_file;

/// How many bytes of records are remembered, which is some 1,500 ordinary commands.
pub const COMMANDS_KEPT: u64 = 256 << 10;

/// The lines that are remembered. The first may have lost its start.
pub fn kept_commands(file: &File) -> io::Result<Vec<u8>> {
    let len = file.metadata()?.len();
    let mut lines = vec![0; len.min(COMMANDS_KEPT) as usize];
    file.read_exact_at(&mut lines, len.saturating_sub(COMMANDS_KEPT))?;
    Ok(lines)
}

/// A session's scripts, or else the commands in `file`. One that a server wrote just before it died
/// is there twice.
pub fn read_commands(record: &Record, file: Option<&File>) -> Vec<CommandRecord> {
    if record.kind.runs_scripts() {
        return record.scripts.iter().map(CommandRecord::from).collect();
    }
    let lines = file.and_then(|file| kept_commands(file).ok()).unwrap_or_default();
    let parse = |line| serde_json::from_slice::<CommandRecord>(line).ok();
    let commands = lines.split(|&byte| byte == b'\n').filter_map(parse);
    let by_number: BTreeMap<_, _> = commands.map(|command| (command.number, command)).collect();
    by_number.into_values().collect()
}

impl Folder {
    fn commands_path(&self) -> PathBuf {
        self.path().join("commands")
    }

    /// The stored records, if there are any.
    pub fn commands_file(&self) -> Option<File> {
        File::open(self.commands_path()).ok()
    }

    /// Brings the stored records up to date with `all`, which has just grown by `added`. A file that
    /// has gone, or has grown too long, is written anew.
    pub fn store_commands(&self, all: &File, added: &[u8]) -> io::Result<()> {
        let stored = private_file().create(false).append(true).open(self.commands_path());
        match stored {
            Ok(mut file) if file.metadata()?.len() < 2 * COMMANDS_KEPT => file
                .write_all(added)
                .inspect_err(|_| drop(std::fs::remove_file(self.commands_path()))),
            _ => self.replace(&self.commands_path(), &[&kept_commands(all)?], false).map(drop),
        }
    }
}
