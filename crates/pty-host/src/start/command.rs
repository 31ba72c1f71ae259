//! A session's program before its start: its descriptors, its command line and its environment.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Stdio;

use nix::sys::termios::{InputFlags, SetArg, tcgetattr, tcsetattr};
use portable_pty::PtySize;
use ptyhost_protocol::*;
use ptyhost_store::members::MARK_VARIABLE;
use ptyhost_store::{DIR_VARIABLE, Folder};
use ptyhost_system::{os, random_bits};

use super::integration;
use crate::session::{Dialect, Live, SnapshotFile};
use crate::shared::descriptors::file;
use crate::shared::program_command::{
    Ends, ProgramCommand, lookup, open_terminal, shell_variables,
};

/// Both ends of everything between the host and the program. The host's are described at
/// [`Descriptors`](crate::shared::descriptors::Descriptors).
pub struct Wiring {
    pub output: File,
    pub far_side: File,
    pub input: Option<File>,
    pub relay: Option<(File, File)>,
    pub scripts: Option<(File, File)>,
    pub succession: Option<[File; 3]>,
    /// The path of the terminal.
    pub terminal: Option<String>,
    pub program: Ends,
}

impl Wiring {
    pub fn open(kind: Kind, size: Size, session: &SessionId) -> Result<Wiring, Error> {
        let wiring = match kind {
            Kind::Terminal | Kind::ScriptTerminal => {
                Wiring::terminal(size).map_err(|error| Error::NoPty { source: error.into() })
            }
            Kind::Background(stdin) => Wiring::background(stdin).doing("make a pipe"),
            Kind::ScriptShell => Wiring::background(Stdin::Null).doing("make a pipe"),
            _ => Err(Error::unsupported("this kind of session")),
        }?;
        if kind.runs_scripts() {
            wiring.for_scripts(session).doing("make a pipe")
        } else {
            Ok(wiring)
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
        let slave = open_terminal(&path)?;
        let far_side = open_terminal(&path)?;
        os::set_nonblocking(&far_side)?;
        let mut settings = tcgetattr(&slave)?;
        settings.input_flags |= InputFlags::IUTF8;
        tcsetattr(&slave, SetArg::TCSANOW, &settings)?;
        let (relay_out, relay_in) = io::pipe()?;
        let stdio = [slave.try_clone()?.into(), slave.try_clone()?.into(), slave.into()];
        Ok(Wiring {
            output,
            far_side,
            input: None,
            relay: Some((file(relay_out), file(relay_in))),
            scripts: None,
            succession: None,
            terminal: Some(path.to_string_lossy().into_owned()),
            program: Ends { stdio, terminal: Some(0), extra: Vec::new() },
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
            succession: None,
            terminal: None,
            program: Ends { stdio, terminal: None, extra: Vec::new() },
        })
    }

    /// Has a persistent shell stand between the host and this output.
    fn for_scripts(mut self, session: &SessionId) -> io::Result<Wiring> {
        let (commands, input) = io::pipe()?;
        let (reports, reporter) = io::pipe()?;
        os::set_nonblocking(&input)?;
        os::set_nonblocking(&reports)?;
        let commands = file(commands);
        let reporter = file(reporter);
        let script = os::anonymous_file(c"ptyhost-script")?;
        self.program = Ends::of_shell(
            [&commands, &script, &reporter],
            self.terminal.as_deref(),
            &self.far_side,
        )?;
        self.input = Some(file(input));
        self.scripts = Some((script, file(reports)));
        self.succession = Some([commands, reporter, SnapshotFile::create(session)?]);
        Ok(self)
    }
}

/// A variable as the program would get it from its creator, unless it is empty.
pub fn chosen(spec: &Spec, name: &str) -> Option<OsString> {
    lookup(&spec.env, spec.clean_env, name).filter(|value| !value.is_empty())
}

/// The program and its arguments.
pub fn command_line(spec: &Spec) -> Vec<OsString> {
    let script_shell = || {
        let path = chosen(spec, "PATH").unwrap_or_default();
        let has_bash = std::env::split_paths(&path).any(|folder| folder.join("bash").is_file());
        let dialect = if has_bash { Dialect::Bash } else { Dialect::Sh };
        dialect.command(spec.kind.has_terminal()).into_iter().map(OsString::from)
    };
    if spec.kind.runs_scripts() {
        return script_shell().collect();
    }
    if spec.is_command_line {
        return script_shell().take(1).chain(["-c".into()]).chain(spec.command.clone()).collect();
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
    let agent =
        std::env::var_os(AGENT_VARIABLE).filter(|own| fits && !explicit && !own.is_empty())?;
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
    if spec.kind.has_terminal() {
        changes.push(("TERM", Some("xterm-256color".as_ref())));
        // These describe the creator's terminal, not this one.
        changes.extend(["TMUX", "TMUX_PANE", "STY", "COLUMNS", "LINES"].map(|key| (key, None)));
        if ["LC_ALL", "LC_CTYPE", "LANG"].iter().all(|key| chosen(spec, key).is_none()) {
            changes.push(("LANG", Some("C.UTF-8".as_ref())));
        }
    }
    if spec.kind.runs_scripts() {
        let own = shell_variables(spec.kind).into_iter();
        changes.extend(own.map(|(key, value)| (key, value.map(OsStr::new))));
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

/// Has the program mark its commands, if it is an interactive shell, and gives the key in those marks.
pub fn integrate(program: &mut ProgramCommand, folder: &Folder) -> Option<String> {
    let key = format!("{:016x}", random_bits());
    let launch = integration::prepare(&program.line, &|name| program.variable(name), &key, folder)?;
    program.line = launch.line;
    program.variables.extend(launch.variables);
    program.pass_on(launch.descriptors);
    Some(key)
}
