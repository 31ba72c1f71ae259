//! Zsh reads the script from a `.zshenv` in the session's folder, which is its `ZDOTDIR` until then.

use std::ffi::OsString;
use std::fs;

use ptyhost_store::Folder;

use super::script::{self, Script};
use super::{Launch, Lookup, is_cluster};

/// The file that zsh reads first has one of these names.
const SYSTEM_FILES: [&str; 2] = ["/etc/zshenv", "/etc/zsh/zshenv"];

pub fn prepare(line: &[OsString], variable: Lookup, key: &str, folder: &Folder) -> Option<Launch> {
    let (program, arguments) = line.split_first()?;
    let mut changed = vec![program.clone()];
    let mut files = "all";
    // With `-f` zsh would not read the script either, so the script turns that option on.
    for word in arguments {
        match word.to_str()? {
            "--login" | "--interactive" => changed.push(word.clone()),
            "-f" | "--no-rcs" => files = "none",
            cluster if is_cluster(cluster, "dfil") => {
                if cluster.contains('f') {
                    files = "none";
                }
                changed.push(cluster.replace('f', "i").into());
            }
            _ => return None,
        }
    }
    if SYSTEM_FILES.into_iter().any(uses_zdotdir) {
        return None;
    }
    let mut script = Script::default();
    script.assign("key", key);
    script.assign("files", files);
    if let Some(own) = variable("ZDOTDIR") {
        script.assign("zdotdir", own);
    }
    let pipe = script.into_pipe(include_str!("marks.zsh"), line)?;
    fs::write(folder.path().join(".zshenv"), format!("builtin source {}\n", script::PATH)).ok()?;
    let variables = vec![("ZDOTDIR".into(), Some(folder.path().into()))];
    Some(Launch { line: changed, variables, descriptors: vec![pipe] })
}

/// Such a file would be misled by the session's folder, or lead zsh past the script.
fn uses_zdotdir(file: &str) -> bool {
    let text = fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    text.lines().any(|line| line.contains("ZDOTDIR") && !line.trim_start().starts_with('#'))
}
