//! `new` and `restart`.

use std::ffi::OsString;

use clap::Args;
use ptyhost_client::{Name, Result, Spec, Started};

use crate::args::options::SessionOptions;
use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::ending::warn_if_at_risk;
use crate::output::print;

#[derive(Args)]
pub struct New {
    /// A name to find it by
    name: Option<Name>,
    /// If a running session has the name, print its id instead of failing
    #[arg(long, requires = "name")]
    if_absent: bool,
    /// Start it with the directory and the exported variables of this shell of `exec`
    #[arg(long, value_name = "SHELL")]
    like: Option<String>,
    /// The program and its arguments [default: your shell]
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: SessionOptions,
}

#[derive(Args)]
pub struct Restart {
    /// The ended session's name or id
    session: String,
    #[command(flatten)]
    options: SessionOptions,
}

impl New {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let spec =
            Spec { name: self.name, if_absent: self.if_absent, ..Spec::terminal(self.command) };
        let mut spec = self.options.apply(spec, context)?;
        if let Some(shell) = self.like {
            spec = spec.like(context.find(&shell).await?.environment().await?);
        }
        start(spec, context).await
    }
}

impl Restart {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let spec = context.find(&self.session).await?.respec().await?;
        start(self.options.apply(spec, context)?, context).await
    }
}

async fn start(spec: Spec, context: &Context) -> Result<ExitCode> {
    let started = if context.json {
        let started = context.client.start_with_status(spec).await?;
        print::json(&started)?;
        Started { id: started.status.id, created: started.created }
    } else {
        let started = context.client.start_or_find(spec).await?;
        print::line(&started.id)?;
        started
    };
    if started.created {
        warn_if_at_risk(&context.client.session(started.id)).await;
    }
    Ok(0)
}
