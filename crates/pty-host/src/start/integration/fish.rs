//! Fish reads the script by an `--init-command`, which it runs with or without its configuration.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use ptyhost_store::Folder;

use super::{Launch, is_cluster};

pub fn prepare(line: &[OsString], key: &str, folder: &Folder) -> Option<Launch> {
    let mut words = line.iter().skip(1);
    while let Some(word) = words.next() {
        match word.to_str()? {
            "--login" | "--interactive" | "--no-config" | "--private" => {}
            "-C" | "--init-command" => _ = words.next()?,
            word if word.starts_with("--init-command=") || is_cluster(word, "ilNP") => {}
            _ => return None,
        }
    }
    let path = folder.path().join("marks.fish");
    let quoted = path.to_str()?.replace('\\', r"\\").replace('\'', r"\'");
    let script = format!("set -g __ptyhost_key {key}\n{}", include_str!("marks.fish"));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path).ok()?;
    file.write_all(script.as_bytes()).ok()?;
    // Last, so that the user's own commands have added their hooks.
    let mut line = line.to_vec();
    line.push(format!("--init-command=builtin source '{quoted}'").into());
    Some(Launch { line, variables: Vec::new(), descriptors: Vec::new() })
}
