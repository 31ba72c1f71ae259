//! `attach`: this terminal, or a frontend that speaks JSON lines.

use std::ffi::OsString;
use std::io::IsTerminal;

use clap::Args;
use ptyhost_client::{ErrorCode, Result, ScreenOptions, Session, Spec, State, ViewOptions};

use crate::args::detach_key::DetachKey;
use crate::args::options::SessionOptions;
use crate::attach::frontend;
use crate::attach::terminal::{Outcome, Role, attach_terminal};
use crate::context::Context;
use crate::exit_code::{self, ExitCode};
use crate::output::ending::warn_if_at_risk;
use crate::output::print;

#[derive(Args)]
pub struct Attach {
    /// The session's name or id [default: the only running one]
    session: Option<String>,
    /// Create it if none is running
    #[arg(short, long)]
    create: bool,
    /// Detach its other viewers
    #[arg(short, long, conflicts_with = "read_only")]
    detach_others: bool,
    /// Only look: never type or resize
    #[arg(short, long)]
    read_only: bool,
    /// How many lines of history to bring
    #[arg(long, value_name = "N", default_value_t = ViewOptions::default().history)]
    history: u32,
    #[command(flatten)]
    key: DetachKey,
    /// With -c, the program and its arguments [default: your shell]
    #[arg(last = true, requires = "create")]
    command: Vec<OsString>,
    #[command(flatten)]
    options: SessionOptions,
}

impl Attach {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let key = self.key.parse()?;
        let size = self.options.size;
        let is_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let needs_terminal = || {
            ErrorCode::Failed.because(
                "attach needs a terminal on stdin and stdout: use --json, `logs -f` or `screen`",
            )
        };
        let mut is_creator = false;
        let create = async |spec| -> Result<Session> {
            let started =
                context.client.find_or_start_viewed(self.options.apply(spec, context)?).await?;
            is_creator = started.created;
            Ok(context.client.session(started.id))
        };
        let session = match (self.session, self.create) {
            (_, true) if !is_terminal && !context.json => return Err(needs_terminal()),
            (Some(name), true) => create(Spec::terminal(self.command).name(name.parse()?)).await?,
            (Some(name), false) => context.find(&name).await?,
            (None, may_create) => match only_running(context).await? {
                Some(session) => session,
                None if may_create => create(Spec::terminal(self.command)).await?,
                None => {
                    return Err(ErrorCode::NoSuchSession
                        .because("no session is running: `ptyhost attach -c NAME` starts one"));
                }
            },
        };
        let options = ViewOptions {
            size,
            history: self.history,
            read_only: self.read_only,
            detach_others: self.detach_others,
            ..ViewOptions::default()
        };
        if is_creator {
            warn_if_at_risk(&session).await;
        }
        if context.json {
            return frontend::attach(&session, options, is_creator).await;
        }
        let outcome = if is_terminal {
            let role = Role { key, is_creator, shows_output: true };
            attach_terminal(&session, options, role).await?
        } else {
            let status = session.status().await?;
            if status.state == State::Running {
                return Err(needs_terminal());
            }
            Outcome::AlreadyEnded(status.exit.map(Box::new))
        };
        if let Outcome::AlreadyEnded(_) = outcome {
            let options = ScreenOptions { history: self.history, ansi: is_terminal };
            let screen = session.screen(options).await?;
            print::bytes(format!("{}\n", screen.text.trim_end()).as_bytes())?;
        }
        let last_line = format!("[{}]\n", print::escape(&outcome.describe(&session)));
        let _ = print::write_all(std::io::stderr(), last_line.as_bytes());
        Ok(match outcome {
            Outcome::Detached(_) => 0,
            Outcome::Signal(signal) => exit_code::for_signal(signal),
            Outcome::Ended(exit) | Outcome::AlreadyEnded(exit) => {
                exit_code::for_job(exit.as_deref())
            }
        })
    }
}

async fn only_running(context: &Context) -> Result<Option<Session>> {
    let mut running = context.client.list().await?;
    running.retain(|status| status.state == State::Running);
    if running.len() > 1 {
        let names: Vec<&str> = running.iter().map(|status| status.handle()).collect();
        let names = ptyhost_protocol::describe_all(&names);
        return Err(ErrorCode::Failed
            .because(format!("{} sessions are running, so name one: {names}", running.len())));
    }
    Ok(running.pop().map(|status| context.client.session(status.id)))
}
