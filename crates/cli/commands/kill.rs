//! `kill` and `services`: stopping sessions, and the services that they leave running.

use std::time::Duration;

use clap::{Args, Subcommand};
use ptyhost_client::{ListOptions, Result, Session, Status, StopRequest};
use ptyhost_protocol::describe_all;

use crate::args::parse;
use crate::batch::{report_all, run_for_each};
use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::ending::describe_end;
use crate::output::print;

#[derive(Args)]
pub struct Kill {
    /// The session's name or id
    #[arg(required_unless_present = "label")]
    session: Option<String>,
    /// Every session with this label
    #[arg(long, value_name = "K=V", value_parser = parse::pair, conflicts_with = "session")]
    label: Vec<(String, String)>,
    /// Refuse unless it is idle
    #[arg(long)]
    if_idle: bool,
    #[command(flatten)]
    options: StopOptions,
}

#[derive(Args)]
struct StopOptions {
    /// How long processes get to end before they are killed [default: 3s]
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    grace: Option<Duration>,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl StopOptions {
    fn request(self) -> StopRequest {
        let usual = StopRequest::default();
        StopRequest {
            grace: self.grace.map_or(usual.grace, Into::into),
            reason: self.reason,
            ..usual
        }
    }
}

impl Kill {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let request = StopRequest { if_idle: self.if_idle, ..self.options.request() };
        if let Some(session) = self.session {
            return stop_one(context.find(&session).await?, request, context).await;
        }
        let options =
            ListOptions { labels: self.label.into_iter().collect(), ..ListOptions::default() };
        stop_all(context.client.killable(options).await?, request, context).await
    }
}

fn outcome(status: &Status) -> String {
    let mut text = format!("{}: {}", status.handle(), describe_end(status.exit.as_ref()));
    if let Some(stop) = &status.leftovers_stop {
        text += &format!("; what it left running was {stop}");
    }
    if !status.leftovers.is_empty() {
        text += &format!("; its service goes on until `ptyhost services stop {}`", status.id);
    }
    text
}

async fn stop_one(session: Session, request: StopRequest, context: &Context) -> Result<ExitCode> {
    let status = session.kill(request).await?;
    print::json_or_line(context.json, &status, outcome(&status))?;
    Ok(0)
}

async fn stop_all(
    all: impl IntoIterator<Item = Status>,
    request: StopRequest,
    context: &Context,
) -> Result<ExitCode> {
    let sessions = all.into_iter().map(|status| context.client.session(status.id)).collect();
    let results = run_for_each(sessions, |session| {
        let request = request.clone();
        async move { session.kill(request).await }
    })
    .await;
    report_all(results, context.json, outcome)
}

#[derive(Args)]
pub struct Services {
    #[command(subcommand)]
    action: Option<ServicesAction>,
}

#[derive(Subcommand)]
enum ServicesAction {
    /// Stop a service, or all of them
    #[command(after_help = "Examples:\n  ptyhost services stop db")]
    Stop {
        /// The name or id of the session that published it
        #[arg(required_unless_present = "all")]
        session: Option<String>,
        /// Every service
        #[arg(long, conflicts_with = "session")]
        all: bool,
        #[command(flatten)]
        options: StopOptions,
    },
}

impl Services {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let Some(ServicesAction::Stop { session, options, .. }) = self.action else {
            let show = |status: &Status| {
                format!("{}  {}  {}", status.handle(), status.id, describe_all(&status.leftovers))
            };
            let services = context.client.services().await?;
            return report_all(services.into_iter().map(Ok).collect(), context.json, show);
        };
        let request = options.request().service();
        match session {
            Some(wanted) => {
                stop_one(context.client.find_service(&wanted).await?, request, context).await
            }
            None => stop_all(context.client.services().await?, request, context).await,
        }
    }
}
