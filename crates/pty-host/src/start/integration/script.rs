//! Handing a script to bash or zsh through a pipe, which keeps nothing once it has been read.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;

use ptyhost_system::{os, process};

/// The scripts close this number first of all.
const DESCRIPTOR: RawFd = 9;
/// Where the shell finds the script.
pub const PATH: &str = "/dev/fd/9";

#[derive(Default)]
pub struct Script {
    text: Vec<u8>,
}

impl Script {
    /// Assigns the shell variable `__ptyhost_NAME`.
    pub fn assign(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.text.extend(format!("__ptyhost_{name}='").bytes());
        for &byte in value.as_ref().as_encoded_bytes() {
            match byte {
                b'\'' => self.text.extend(br#"'"'"'"#),
                _ => self.text.push(byte),
            }
        }
        self.text.extend(b"'\n");
    }

    /// Ends it with `body`, and gives the descriptor for the shell that `line` starts. `None` if
    /// that shell could not read it all, since it would then run none of the user's files.
    pub fn into_pipe(mut self, body: &str, line: &[OsString]) -> Option<(OwnedFd, RawFd)> {
        // Linux gives a user who has many pipes only 8 KiB in each.
        for code in body.lines().map(str::trim_start).filter(|code| !code.starts_with('#')) {
            self.text.extend(code.bytes());
            self.text.push(b'\n');
        }
        let (reader, mut writer) = io::pipe().ok()?;
        os::set_nonblocking(&writer).ok()?;
        writer.write_all(&self.text).ok()?;
        let has_path = Path::new(&format!("/dev/fd/{}", reader.as_raw_fd())).exists();
        let is_taken = process::named_descriptors(line).contains(&DESCRIPTOR);
        (has_path && !is_taken).then(|| (reader.into(), DESCRIPTOR))
    }
}
