//! The options of a new session, which five verbs share.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, ValueEnum};
use ptyhost_client::{Kind, Lifetime, Pid, Result, Size, Spec, Stdin, owner_by_name};
use ptyhost_system::os::terminal_size;

use super::parse;
use crate::context::Context;
use crate::output::print;

#[derive(Args)]
#[command(next_help_heading = "Session options")]
pub struct SessionOptions {
    /// The screen's size [default: this terminal's, else 120x40]
    #[arg(long, value_name = "COLSxROWS", value_parser = parse::size)]
    pub size: Option<Size>,
    /// A background shell: no terminal, exact bytes, stdout and stderr in one stream
    #[arg(long)]
    pub no_tty: bool,
    /// Keep a background shell's stdin open for `send`; it is otherwise empty
    #[arg(long, requires = "no_tty")]
    pub stdin: bool,
    /// The program's directory
    #[arg(long, value_name = "DIR")]
    cwd: Option<OsString>,
    /// Set a variable
    #[arg(long, value_name = "K=V", value_parser = parse::pair)]
    env: Vec<(String, String)>,
    /// Remove a variable
    #[arg(long, value_name = "K")]
    unset: Vec<OsString>,
    /// Add a label
    #[arg(long, value_name = "K=V", value_parser = parse::pair)]
    label: Vec<(String, String)>,
    /// How much output to keep [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes)]
    log_limit: Option<u64>,
    /// Keep output, titles and reports off the disk
    #[arg(long)]
    no_record: bool,
    /// Start bash, zsh or fish as it is, without the marks by which its commands are known
    #[arg(long)]
    no_integration: bool,
    /// Stop it this long after its start
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    kill_after: Option<Duration>,
    /// Stop it once it has been idle for this long
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    park_after: Option<Duration>,
    /// Commands that are not work, such as language servers
    #[arg(long, value_name = "GLOB")]
    helper: Vec<String>,
    /// Stop it when this process ends
    #[arg(long, value_name = "PID", value_parser = parse::pid)]
    owner: Option<Pid>,
    /// Stop it when the nearest ancestor with one of these names ends
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', conflicts_with = "owner")]
    owner_name: Vec<String>,
    /// How long it may wait to be adopted after its owner ends [default: 0]
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    owner_grace: Option<Duration>,
    /// Who owns what a background shell leaves running when it succeeds [default: session]
    #[arg(long, value_enum, ignore_case = true)]
    lifetime: Option<LifetimeName>,
}

#[derive(Clone, Copy, ValueEnum)]
enum LifetimeName {
    Session,
    Environment,
}

impl SessionOptions {
    /// Gives `spec` with these options applied.
    pub fn apply(self, mut spec: Spec, context: &Context) -> Result<Spec> {
        let own_size =
            || terminal_size(std::io::stdin()).or_else(|| terminal_size(std::io::stderr()));
        // A persistent shell is shown on no terminal, so this one's size means nothing to it.
        spec.size =
            self.size.or(spec.size).or_else(|| own_size().filter(|_| !spec.kind.runs_scripts()));
        let drops_terminal = self.no_tty && spec.kind == Kind::Terminal;
        let opens_stdin = self.stdin && !spec.kind.runs_scripts();
        if drops_terminal || opens_stdin {
            spec.kind = Kind::Background(if self.stdin { Stdin::Pipe } else { Stdin::Null });
        }
        spec.cwd = self.cwd.or(spec.cwd);
        spec.env.extend(self.unset.into_iter().map(|key| (key, None)));
        spec.env.extend(self.env.into_iter().map(|(key, value)| (key.into(), Some(value.into()))));
        spec.labels.extend(self.label);
        spec.log_limit = self.log_limit;
        spec.no_record |= self.no_record;
        spec.no_integration |= self.no_integration;
        spec.rules.kill_after_ms = self.kill_after.map(Into::into);
        spec.rules.park_after_ms = self.park_after.map(Into::into);
        spec.rules.helpers = self.helper;
        if let Some(grace) = self.owner_grace {
            spec = spec.owner_grace(grace);
        }
        if let Some(name) = self.lifetime {
            spec = spec.lifetime(match name {
                LifetimeName::Session => Lifetime::Session,
                LifetimeName::Environment => Lifetime::Environment,
            });
        }
        spec.owner = self.owner.map(|pid| context.process("--owner", pid)).transpose()?;
        if !self.owner_name.is_empty() {
            context.require_local("--owner-name")?;
            let names: Vec<String> =
                self.owner_name.iter().map(|name| name.trim().to_owned()).collect();
            spec.owner = owner_by_name(&names);
            if spec.owner.is_none() {
                print::note(format_args!(
                    "no ancestor is named {}, so the session has no owner",
                    names.join(" or ")
                ));
            }
        }
        Ok(spec)
    }
}
