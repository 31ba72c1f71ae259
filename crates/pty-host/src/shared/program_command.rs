//! A program that is ready to be exec'd: the session's first, or a shell that takes another's place.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::fcntl::OFlag;
use ptyhost_protocol::{Error, Kind};
use ptyhost_system::os::Detachment;

/// A persistent shell's numbers for the output, the script and the reports. dash allows one digit.
const SHELL_DESCRIPTORS: [RawFd; 3] = [7, 8, 9];

/// The program's ends of what is between it and the host.
pub struct Ends {
    pub stdio: [Stdio; 3],
    /// The descriptor that is to be its controlling terminal.
    pub terminal: Option<RawFd>,
    pub extra: Vec<(OwnedFd, RawFd)>,
}

impl Ends {
    /// A persistent shell's own stdout and stderr, with its prompts, go nowhere. Its scripts write to
    /// the `terminal` at this path, or else to the `pipe`.
    pub fn of_shell(
        [commands, script, reporter]: [&File; 3],
        terminal: Option<&str>,
        pipe: &File,
    ) -> io::Result<Ends> {
        let output = match terminal {
            Some(path) => open_terminal(path.as_ref())?,
            None => pipe.try_clone()?,
        };
        let mut extra = Vec::new();
        for (file, number) in [&output, script, reporter].into_iter().zip(SHELL_DESCRIPTORS) {
            extra.push((file.try_clone()?.into(), number));
        }
        let stdio = [commands.try_clone()?.into(), Stdio::null(), Stdio::null()];
        Ok(Ends { stdio, terminal: terminal.map(|_| SHELL_DESCRIPTORS[0]), extra })
    }
}

/// Opens a PTY's slave, without making it this process's terminal.
pub fn open_terminal(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits()).open(path)
}

/// What a persistent shell of this kind has set or removed, unless its creator says otherwise.
pub fn shell_variables(kind: Kind) -> Vec<(&'static str, Option<&'static str>)> {
    // An interactive shell would otherwise cut the user's history short, or run a start-up file.
    let mut changes = vec![("HISTFILE", Some("")), ("ENV", None)];
    if kind.has_terminal() {
        let pagers = [
            "PAGER",
            "GIT_PAGER",
            "MANPAGER",
            "SYSTEMD_PAGER",
            "GH_PAGER",
            "AWS_PAGER",
            "PSQL_PAGER",
            "BAT_PAGER",
        ];
        changes.extend(pagers.map(|key| (key, Some("cat"))));
    } else {
        // git then fails at once where it would start an editor.
        changes.extend([("TERM", Some("dumb")), ("EDITOR", None), ("VISUAL", None)]);
    }
    changes
}

pub struct ProgramCommand {
    pub line: Vec<OsString>,
    /// The changes to the environment, in order.
    pub variables: Vec<(OsString, Option<OsString>)>,
    /// Whether those are made to an empty environment, and not to this process's.
    is_clean: bool,
    stdio: [Stdio; 3],
    detachment: Detachment,
}

impl ProgramCommand {
    pub fn new(
        line: Vec<OsString>,
        variables: Vec<(OsString, Option<OsString>)>,
        ends: Ends,
    ) -> ProgramCommand {
        let detachment =
            Detachment { terminal: ends.terminal, extra: ends.extra, ..Detachment::default() };
        ProgramCommand { line, variables, is_clean: false, stdio: ends.stdio, detachment }
    }

    /// Gives it none of this process's variables.
    pub fn clear_environment(&mut self) {
        self.is_clean = true;
    }

    /// A variable as the program will get it.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        lookup(&self.variables, self.is_clean, name)
    }

    /// Gives it more descriptors, each with its number.
    pub fn pass_on(&mut self, descriptors: Vec<(OwnedFd, RawFd)>) {
        self.detachment.extra.extend(descriptors);
    }

    /// Gives it its creator's umask, limits and descriptors.
    pub fn inherit(&mut self, creator: Detachment) {
        self.detachment.umask = creator.umask;
        self.detachment.limits = creator.limits;
        self.pass_on(creator.extra);
    }

    /// Becomes the program. It returns only if that fails.
    ///
    /// # Safety
    ///
    /// As for [`Detachment::apply`].
    pub unsafe fn exec(self) -> Error {
        let program = &self.line[0];
        let mut command = Command::new(program);
        let [stdin, stdout, stderr] = self.stdio;
        command.args(&self.line[1..]).stdin(stdin).stdout(stdout).stderr(stderr);
        if self.is_clean {
            command.env_clear();
        }
        for (key, value) in self.variables {
            match value {
                Some(value) => command.env(key, value),
                None => command.env_remove(key),
            };
        }
        // SAFETY: the caller's promise.
        let error = match unsafe { self.detachment.apply(&mut command) } {
            Ok(()) => command.exec(),
            Err(error) => error,
        };
        let exists = program.as_encoded_bytes().contains(&b'/') && Path::new(program).exists();
        Error::cannot_run(program, exists, error)
    }
}

/// A variable after these changes to this process's environment, or to a clean one.
pub fn lookup(
    changes: &[(OsString, Option<OsString>)],
    is_clean: bool,
    name: &str,
) -> Option<OsString> {
    let changed = changes.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
    changed.unwrap_or_else(|| std::env::var_os(name).filter(|_| !is_clean))
}
