//! `new` and `restart`.

use std::ffi::OsString;

use clap::Args;
use ptyhost_client::protocol::{ReadFrom, ReadOptions, ReadUntil};
use ptyhost_client::{Liveness, Name, ReadEvent, Result, Spec, Status};
use serde::Serialize;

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
        start(self.options.apply(spec, context)?, context).await
    }
}

impl Restart {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let spec = context.find(&self.session).await?.respec().await?;
        start(self.options.apply(spec, context)?, context).await
    }
}

async fn start(spec: Spec, context: &Context) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct StartedJson {
        #[serde(flatten)]
        status: Status,
        created: bool,
    }
    // With `--json` the host is promised a reader, and stays until one has come. A short job's
    // session so cannot be removed before its status is read. The empty read below keeps that
    // promise.
    let spec = Spec { await_reader: context.json, ..spec };
    let started = context.client.start_or_find(spec).await?;
    let session = context.client.session(started.id.clone());
    if context.json {
        let status = session.status().await?;
        let nothing =
            ReadOptions { from: ReadFrom::Last(0), until: ReadUntil::Now, lossless: true };
        if started.created && status.liveness == Liveness::Responsive {
            let mut reader = session.read(nothing);
            while !matches!(reader.next().await?, ReadEvent::End(_)) {}
        }
        print::json(&StartedJson { status, created: started.created })?;
    } else {
        print::line(started.id)?;
    }
    if started.created {
        warn_if_at_risk(&session).await;
    }
    Ok(0)
}
