//! A session's program before its start: its descriptors, its environment and its exec.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::fcntl::OFlag;
use nix::sys::termios::{InputFlags, SetArg, tcgetattr, tcsetattr};
use portable_pty::PtySize;
use ptyhost_protocol::*;
use ptyhost_store::members::MARK_VARIABLE;
use ptyhost_store::{DIR_VARIABLE, Folder};
use ptyhost_system::os::{self, Detachment};
use ptyhost_system::random_bits;

use super::integration;
use crate::session::{Live, dialect};
use crate::shared::descriptors::file;

/// Both ends of everything between the host and the program. The host's are described at
/// [`Descriptors`](crate::shared::descriptors::Descriptors).
pub struct Wiring {
    pub output: File,
    pub far_side: File,
    pub input: Option<File>,
    pub relay: Option<(File, File)>,
    pub scripts: Option<(File, File)>,
    /// The path of the terminal.
    pub terminal: Option<String>,
    pub program: Ends,
}

/// The program's ends.
pub struct Ends {
    stdio: [Stdio; 3],
    terminal: bool,
    extra: Vec<(OwnedFd, RawFd)>,
}

impl Wiring {
    pub fn open(kind: Kind, size: Size) -> Result<Wiring, Error> {
        match kind {
            Kind::Terminal => {
                Wiring::terminal(size).map_err(|error| Error::NoPty { source: error.into() })
            }
            Kind::Background(stdin) => Wiring::background(stdin).doing("make a pipe"),
            Kind::ScriptShell => Wiring::script_shell().doing("make a pipe"),
            _ => Err(Error::unsupported("this kind of session")),
        }
    }

    /// portable-pty only opens the pair. Its spawn reports a failed exec as success, and its
    /// writer types a newline and Ctrl-D when dropped.
    fn terminal(size: Size) -> io::Result<Wiring> {
        let size = PtySize { rows: size.rows, cols: size.cols, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).map_err(io::Error::other)?;
        let (Some(master), Some(path)) = (pair.master.as_raw_fd(), pair.master.tty_name()) else {
            return Err(io::Error::other("it has no name"));
        };
        // SAFETY: `pair` keeps it open.
        let output = file(unsafe { os::duplicate(master) }?);
        os::set_nonblocking(&output)?;
        let open = |flags: OFlag| {
            let flags = (flags | OFlag::O_NOCTTY).bits();
            File::options().read(true).write(true).custom_flags(flags).open(&path)
        };
        let slave = open(OFlag::empty())?;
        let mut settings = tcgetattr(&slave)?;
        settings.input_flags |= InputFlags::IUTF8;
        tcsetattr(&slave, SetArg::TCSANOW, &settings)?;
        let (relay_out, relay_in) = io::pipe()?;
        let stdio = [slave.try_clone()?.into(), slave.try_clone()?.into(), slave.into()];
        Ok(Wiring {
            output,
            far_side: open(OFlag::O_NONBLOCK)?,
            input: None,
            relay: Some((file(relay_out), file(relay_in))),
            scripts: None,
            terminal: Some(path.to_string_lossy().into_owned()),
            program: Ends { stdio, terminal: true, extra: Vec::new() },
        })
    }

    fn background(stdin: Stdin) -> io::Result<Wiring> {
        let (output, far_side) = io::pipe()?;
        os::set_nonblocking(&output)?;
        let (stdin, input) = match stdin {
            Stdin::Null => (Stdio::null(), None),
            Stdin::Inherit => (Stdio::inherit(), None),
            Stdin::Pipe => {
                let (stdin, input) = io::pipe()?;
                os::set_nonblocking(&input)?;
                (stdin.into(), Some(file(input)))
            }
            _ => return Err(io::ErrorKind::Unsupported.into()),
        };
        let stdio = [stdin, far_side.try_clone()?.into(), far_side.try_clone()?.into()];
        Ok(Wiring {
            output: file(output),
            far_side: file(far_side),
            input,
            relay: None,
            scripts: None,
            terminal: None,
            program: Ends { stdio, terminal: false, extra: Vec::new() },
        })
    }

    /// The shell's own stdout and stderr, with its prompts, go nowhere; a script gets the pipe.
    fn script_shell() -> io::Result<Wiring> {
        let mut wiring = Wiring::background(Stdin::Pipe)?;
        if let Some(input) = &mut wiring.input {
            input.write_all(dialect::PRELUDE)?;
        }
        let script = os::anonymous_file(c"ptyhost-script")?;
        let (reports, reporter) = io::pipe()?;
        os::set_nonblocking(&reports)?;
        let [_, stdout, stderr] = &mut wiring.program.stdio;
        *stdout = Stdio::null();
        *stderr = Stdio::null();
        let fds = [wiring.far_side.as_fd(), script.as_fd(), reporter.as_fd()];
        for (fd, number) in fds.into_iter().zip(dialect::DESCRIPTORS) {
            wiring.program.extra.push((fd.try_clone_to_owned()?, number));
        }
        wiring.scripts = Some((script, file(reports)));
        Ok(wiring)
    }
}

/// A variable of the creator's, after these changes.
fn lookup(changes: &[(OsString, Option<OsString>)], name: &str) -> Option<OsString> {
    let changed = changes.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
    changed.unwrap_or_else(|| std::env::var_os(name))
}

/// A variable as the program would get it from its creator, unless it is empty.
fn chosen(spec: &Spec, name: &str) -> Option<OsString> {
    lookup(&spec.env, name).filter(|value| !value.is_empty())
}

/// The program and its arguments.
pub fn command_line(spec: &Spec) -> Vec<OsString> {
    if spec.kind == Kind::ScriptShell {
        let path = chosen(spec, "PATH").unwrap_or_default();
        let has_bash = std::env::split_paths(&path).any(|folder| folder.join("bash").is_file());
        let words = if has_bash { dialect::BASH } else { dialect::SH };
        return words.iter().map(OsString::from).collect();
    }
    if !spec.command.is_empty() {
        return spec.command.clone();
    }
    let shell = chosen(spec, "SHELL").or_else(|| os::own_user().map(|user| user.shell.into()));
    vec![shell.filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into())]
}

/// Makes the link that follows the newest client's agent, and gives its first target. A link too
/// long to connect to would be worse than one that goes stale.
pub fn link_agent(folder: &Folder, spec: &Spec) -> Option<OsString> {
    let explicit = spec.env.iter().any(|(key, _)| key == AGENT_VARIABLE);
    let fits = folder.agent_path().as_os_str().len() <= os::MAX_SOCKET_PATH;
    let agent = chosen(spec, AGENT_VARIABLE).filter(|_| fits && !explicit)?;
    // Past any enclosing session's link, which goes when that session does.
    let agent = std::fs::canonicalize(&agent).map_or(agent, OsString::from);
    folder.point(folder.agent_path(), Path::new(&agent)).ok().map(|()| agent)
}

/// The changes to the creator's environment, in order.
pub fn variables(
    folder: &Folder,
    spec: &Spec,
    record: &Record,
    live: &Live,
    cwd: &Path,
) -> Vec<(OsString, Option<OsString>)> {
    let mut changes: Vec<(&str, Option<&OsStr>)> = Vec::new();
    let agent = folder.agent_path();
    if spec.kind == Kind::Terminal {
        changes.push(("TERM", Some("xterm-256color".as_ref())));
        // These describe the creator's terminal, not this one.
        changes.extend(["TMUX", "TMUX_PANE", "STY", "COLUMNS", "LINES"].map(|key| (key, None)));
        if ["LC_ALL", "LC_CTYPE", "LANG"].iter().all(|key| chosen(spec, key).is_none()) {
            changes.push(("LANG", Some("C.UTF-8".as_ref())));
        }
    }
    if spec.kind == Kind::ScriptShell {
        // An interactive shell would otherwise cut the user's history short, or run a start-up file.
        changes.extend([("HISTFILE", Some("".as_ref())), ("ENV", None)]);
    }
    if spec.cwd.is_some() {
        changes.push(("PWD", Some(cwd.as_os_str())));
    }
    if live.agent.is_some() {
        changes.push((AGENT_VARIABLE, Some(agent.as_os_str())));
    }
    changes.push((DIR_VARIABLE, Some(folder.dir().path().as_os_str())));
    changes.push((SESSION_VARIABLE, Some(folder.id().as_str().as_ref())));
    changes.push((MARK_VARIABLE, record.mark.as_deref().map(OsStr::new)));
    let own = changes.into_iter().map(|(key, value)| (key.into(), value.map(OsString::from)));
    own.chain(spec.env.iter().cloned()).collect()
}

/// A program that is ready to be exec'd.
pub struct ProgramCommand {
    line: Vec<OsString>,
    /// The changes to the creator's environment, in order.
    variables: Vec<(OsString, Option<OsString>)>,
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
        ProgramCommand { line, variables, stdio: ends.stdio, detachment }
    }

    /// Has it mark its commands, if it is an interactive shell, and gives the key in those marks.
    pub fn integrate(&mut self, folder: &Folder) -> Option<String> {
        let key = format!("{:016x}", random_bits());
        let variable = |name: &str| lookup(&self.variables, name);
        let launch = integration::prepare(&self.line, &variable, &key, folder)?;
        self.line = launch.line;
        self.variables.extend(launch.variables);
        self.detachment.extra.extend(launch.descriptors);
        Some(key)
    }

    /// Gives it its creator's umask, limits and descriptors.
    pub fn inherit(&mut self, creator: Detachment) {
        self.detachment.umask = creator.umask;
        self.detachment.limits = creator.limits;
        self.detachment.extra.extend(creator.extra);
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
