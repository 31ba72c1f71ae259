//! The hosts under test, each in a directory of its own.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use ptyhost_client::Client;
use ptyhost_system::os;
use ptyhost_system::process::{self, Stat};

use crate::memory::Memory;
use crate::program::{self, Program};
use crate::terminal::Terminal;

/// Marks every process of one [`Bench`].
const MARK: &str = "PTYHOST_BENCH";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    Ptyhost,
    Tmux,
    Shpool,
    Screen,
    /// It keeps no screen, so it is a limit and no peer.
    Dtach,
    /// The program on the terminal itself.
    Bare,
}

impl Host {
    pub const ALL: [Host; 6] =
        [Host::Ptyhost, Host::Tmux, Host::Shpool, Host::Screen, Host::Dtach, Host::Bare];

    pub fn name(self) -> &'static str {
        ["ptyhost", "tmux", "shpool", "screen", "dtach", "bare"][self as usize]
    }

    pub fn is_chosen(self) -> bool {
        crate::is_chosen("HOSTS", self.name())
    }
}

/// One host's directory and processes. Dropping it ends them.
pub struct Bench {
    pub host: Host,
    dir: tempfile::TempDir,
    listener: UnixListener,
    children: Vec<Child>,
}

impl Bench {
    pub fn new(host: Host) -> Result<Bench> {
        let dir = tempfile::Builder::new().prefix("bench-").tempdir()?;
        let mut bench = Bench {
            host,
            listener: UnixListener::bind(dir.path().join("control"))?,
            dir,
            children: Vec::new(),
        };
        fs::set_permissions(bench.path(""), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let settings = match host {
            Host::Tmux => "set -g history-limit 10000\nset -g status off\nset -g escape-time 0\n",
            Host::Shpool => {
                "output_spool_lines = 10000\nprompt_prefix = \"\"\nnodaemonize = true\nforward_env = [\"PTYHOST_BENCH\"]\n"
            }
            Host::Screen => "defscrollback 10000\nstartup_message off\ndefutf8 on\n",
            _ => "",
        };
        fs::write(bench.path("settings"), settings)?;
        if host == Host::Shpool {
            let daemon = bench
                .command(["daemon"])
                .stderr(Stdio::null())
                .spawn()
                .context("cannot run shpool")?;
            bench.children.push(daemon);
            while !bench.path("socket").exists() {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        Ok(bench)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The `ptyhost` that was built beside this binary.
    pub fn binary() -> PathBuf {
        std::env::current_exe().unwrap_or_default().with_file_name("ptyhost")
    }

    pub fn client(&self) -> Result<Client> {
        Ok(Client::at(self.path("state"))?.with_binary(Bench::binary()))
    }

    /// Any program, with this host's environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .current_dir(self.path(""));
        command.env("TERM", "xterm-256color").env("LANG", "C.UTF-8").env("SHELL", "/bin/sh");
        command
            .env(MARK, self.path(""))
            .env("HOME", self.path(""))
            .env("PTYHOST_DIR", self.path("state"));
        command.env("SCREENDIR", self.path("screens")).env("XDG_RUNTIME_DIR", self.path(""));
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    /// The host's own command.
    pub fn command(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = self.program(if self.host == Host::Ptyhost {
            Bench::binary()
        } else {
            self.host.name().into()
        });
        let socket = self.path("socket");
        let settings = self.path("settings");
        match self.host {
            Host::Tmux => command.arg("-S").arg(socket).arg("-f").arg(settings),
            Host::Shpool => command.arg("--socket").arg(socket).arg("--config-file").arg(settings),
            Host::Screen => command.arg("-c").arg(settings),
            _ => &mut command,
        };
        command.args(arguments);
        command
    }

    /// Runs the host's command, and gives its stdout.
    pub fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let output = self
            .command(arguments)
            .stdout(Stdio::piped())
            .output()
            .with_context(|| format!("cannot run {}", self.host.name()))?;
        ensure!(
            output.status.success(),
            "{} {arguments:?}: {}",
            self.host.name(),
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(output.stdout)
    }

    /// The command that starts a detached session.
    pub fn starter(&self, name: &str, program: &[String]) -> Command {
        let socket = self.path(name).display().to_string();
        let line = program.join(" ");
        let mut command = self.command(match self.host {
            Host::Ptyhost => vec!["new", name, "--size", "120x40", "--"],
            Host::Tmux => vec!["new-session", "-d", "-s", name, "-x", "120", "-y", "40"],
            Host::Shpool => vec!["attach", "--background", "--cmd", &line, name],
            Host::Screen => vec!["-dmS", name],
            Host::Dtach | Host::Bare => vec!["-n", &socket, "-E", "-z"],
        });
        command.args(if self.host == Host::Shpool { &[] } else { program });
        command
    }

    pub fn program_line(&self) -> Result<Vec<String>> {
        Program::command_line(&self.path("control"))
    }

    pub fn accept(&self) -> Result<Program> {
        Program::accept(&self.listener)
    }

    /// Starts the program detached, at 120x40.
    pub fn start(&self, name: &str) -> Result<Program> {
        let started = self.starter(name, &self.program_line()?).stderr(Stdio::null()).status();
        ensure!(
            started.with_context(|| format!("cannot run {}", self.host.name()))?.success(),
            "{} did not start",
            self.host.name()
        );
        let mut program = self.accept()?;
        // These take their size only from a terminal.
        if matches!(self.host, Host::Shpool | Host::Screen | Host::Dtach) {
            self.attach_to(name, &mut program)?;
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(program)
    }

    pub fn attach(&self, name: &str) -> Result<Terminal> {
        let socket = self.path(name).display().to_string();
        Terminal::open(self.command(match self.host {
            Host::Ptyhost => vec!["attach", name, "--history", "0"],
            Host::Tmux => vec!["attach-session", "-t", name],
            Host::Shpool => vec!["attach", "--force", name],
            Host::Screen => vec!["-d", "-r", name],
            Host::Dtach | Host::Bare => vec!["-a", &socket, "-E", "-z", "-r", "none"],
        }))
    }

    fn attach_to(&self, name: &str, program: &mut Program) -> Result<Terminal> {
        let mut terminal = self.attach(name)?;
        terminal.drain(Duration::from_millis(400))?;
        program.order("say", "ATTACHED")?;
        terminal.await_marker("ATTACHED")?;
        Ok(terminal)
    }

    /// Starts the program with a terminal attached.
    pub fn start_attached(&self, name: &str) -> Result<(Program, Terminal)> {
        if self.host == Host::Bare {
            let line = self.program_line()?;
            let mut command = self.program(&line[0]);
            command.args(&line[1..]);
            let terminal = Terminal::open(command)?;
            return Ok((self.accept()?, terminal));
        }
        let mut program = self.start(name)?;
        let terminal = self.attach_to(name, &mut program)?;
        Ok((program, terminal))
    }

    fn processes(&self) -> impl Iterator<Item = Stat> {
        let mark = format!("{MARK}={}", self.path("").display());
        let is_marked = move |stat: &Stat| {
            os::environment(stat.pid).split(|&byte| byte == 0).any(|v| v == mark.as_bytes())
        };
        os::all_pids().into_iter().filter_map(process::living).filter(is_marked)
    }

    /// The folders in `/proc` of the host's and its clients' processes, without the program's.
    fn folders(&self) -> Vec<PathBuf> {
        let is_program = |stat: &Stat| {
            process::arguments(stat.pid).get(1).is_some_and(|verb| verb == program::VERB.as_bytes())
        };
        self.processes()
            .filter(|stat| !is_program(stat))
            .map(|stat| PathBuf::from(format!("/proc/{}", stat.pid)))
            .collect()
    }

    /// The sum of one column of `schedstat`, over the host's and its clients' threads.
    fn scheduler_total(&self, column: usize) -> f64 {
        let figure = |thread: fs::DirEntry| -> Option<f64> {
            let text = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            text.split_whitespace().nth(column)?.parse().ok()
        };
        let mut total = 0.0;
        for folder in self.folders() {
            if let Ok(threads) = fs::read_dir(folder.join("task")) {
                total += threads.flatten().filter_map(figure).sum::<f64>();
            }
        }
        total
    }

    pub fn cpu_millis(&self) -> f64 {
        self.scheduler_total(0) / 1e6
    }

    /// How often its threads have been given a core.
    pub fn wake_ups(&self) -> f64 {
        self.scheduler_total(2)
    }

    /// The memory of the processes that run the host's own binary, whatever its sessions run.
    pub fn memory(&self) -> Result<Memory> {
        let is_host = |folder: &PathBuf| {
            let binary = fs::read_link(folder.join("exe")).unwrap_or_default();
            // Some systems install screen under a name that ends in its version.
            binary
                .file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(self.host.name()))
        };
        let mut folders = self.folders();
        folders.retain(is_host);
        ensure!(!folders.is_empty(), "no process of {} was found", self.host.name());
        Memory::of(&folders).with_context(|| format!("cannot measure {}", self.host.name()))
    }

    /// Waits for whatever the host does after a flood, and gives its CPU time then.
    pub fn settled_cpu_millis(&self, mut pause: impl FnMut(Duration) -> Result<()>) -> Result<f64> {
        loop {
            let before = self.cpu_millis();
            pause(Duration::from_millis(650))?;
            let after = self.cpu_millis();
            if after - before < 20.0 {
                return Ok(after);
            }
        }
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(30) {
            let mut found_any = false;
            for stat in self.processes() {
                found_any |= os::send_signal(&stat.identity(), &[Signal::SIGKILL]).is_ok();
            }
            if !found_any {
                break;
            }
        }
        for child in &mut self.children {
            let _ = child.wait();
        }
        while os::reap().is_some() {}
    }
}

pub fn sleep(time: Duration) -> Result<()> {
    std::thread::sleep(time);
    Ok(())
}
