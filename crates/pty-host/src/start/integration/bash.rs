//! Bash reads the script as its `--rcfile`, after the system's own. One that would read no such
//! file is started in POSIX mode, where it reads `$ENV` and nothing else.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::script::{self, Script};
use super::{Launch, Lookup, is_cluster};

/// Each of these sets options before the script runs.
const OPTION_VARIABLES: [&str; 4] = ["POSIXLY_CORRECT", "POSIX_PEDANTIC", "SHELLOPTS", "BASHOPTS"];
/// A start in POSIX mode disturbs these, and the script puts them right.
const POSIX_VARIABLES: [&str; 3] = ["ENV", "HISTFILE", "MAILCHECK"];

#[derive(Default)]
struct Options {
    login: bool,
    no_profile: bool,
    no_rc: bool,
    rcfile: Option<PathBuf>,
    /// The arguments, without the choice of an rc file.
    kept: Vec<OsString>,
}

impl Options {
    fn parse(arguments: &[OsString]) -> Option<Options> {
        let mut options = Options::default();
        let mut words = arguments.iter().peekable();
        // Bash takes long options only before short ones.
        while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"--")) {
            match word.to_str()? {
                "--login" => options.login = true,
                "--noprofile" => options.no_profile = true,
                "--norc" => options.no_rc = true,
                "--noediting" => {}
                "--rcfile" | "--init-file" => {
                    options.rcfile = Some(sourced_path(words.next()?)?);
                    continue;
                }
                _ => return None,
            }
            options.kept.push(word.clone());
        }
        for word in words {
            let cluster = word.to_str().filter(|word| is_cluster(word, "il"))?;
            options.login |= cluster.contains('l');
            options.kept.push(word.clone());
        }
        Some(options)
    }

    /// Which of the user's files the script is to run.
    fn files(&self) -> &'static str {
        match self {
            Options { login: true, no_profile: false, .. } => "profile",
            Options { login: false, no_rc: false, .. } => "rc",
            _ => "none",
        }
    }
}

pub fn prepare(line: &[OsString], variable: Lookup, key: &str) -> Option<Launch> {
    let (program, arguments) = line.split_first()?;
    let options = Options::parse(arguments)?;
    let has_options = OPTION_VARIABLES.iter().any(|name| variable(name).is_some());
    if has_options || is_apples(program, variable) {
        return None;
    }
    let mut script = Script::default();
    script.assign("key", key);
    script.assign("files", options.files());
    let mut changed = vec![program.clone()];
    let mut variables = Vec::new();
    if options.files() == "rc" {
        script.assign("rcfile", options.rcfile.unwrap_or_default());
        changed.extend(["--rcfile".into(), script::PATH.into()]);
    } else {
        for name in POSIX_VARIABLES {
            if let Some(inherited) = variable(name) {
                script.assign(name, inherited);
            }
        }
        variables.push(("ENV".into(), Some(script::PATH.into())));
        changed.push("--posix".into());
    }
    changed.extend(options.kept);
    let pipe = script.into_pipe(include_str!("marks.bash"), line)?;
    Some(Launch { line: changed, variables, descriptors: vec![pipe] })
}

/// An rc file's name as `.` needs it, which would look for a bare one on `PATH` and expands no `~`.
fn sourced_path(name: &OsStr) -> Option<PathBuf> {
    let first = *name.as_encoded_bytes().first()?;
    (first != b'~').then(|| Path::new(".").join(name))
}

/// Whether it is the bash 3.2 of macOS, which ignores `$ENV` even in POSIX mode.
fn is_apples(program: &OsStr, variable: Lookup) -> bool {
    if !cfg!(target_os = "macos") {
        return false;
    }
    let mut found = Some(PathBuf::from(program));
    if program == "bash" {
        let path = variable("PATH").unwrap_or_default();
        found = std::env::split_paths(&path).map(|at| at.join(program)).find(|file| file.is_file());
    }
    found.and_then(|file| file.canonicalize().ok()).is_none_or(|file| file.starts_with("/bin"))
}
