//! `ls`.

use std::collections::HashMap;

use clap::Args;
use nix::sys::resource::Resource;
use ptyhost_client::protocol::ListOptions;
use ptyhost_client::terminal::{raise_limit, terminal_size};
use ptyhost_client::{Client, FleetEvent, Result, Summary};
use serde::Serialize;

use crate::args::parse;
use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::machines::watch_all;
use crate::output::stdout::until_reader_gone;
use crate::output::{listing, print};

#[derive(Args)]
pub struct Ls {
    /// Only sessions with this label
    #[arg(long, value_name = "K=V", value_parser = parse::pair)]
    label: Vec<(String, String)>,
    /// Add the last lines of each screen
    #[arg(long, value_name = "LINES")]
    preview: Option<u16>,
    /// Print a status a line: all of them, then each change, new session and removal
    #[arg(long)]
    watch: bool,
}

/// A status as `ls` prints it.
#[derive(Serialize)]
struct ListedSession<'a> {
    #[serde(flatten)]
    status: &'a ptyhost_client::Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preview: Option<&'a [String]>,
}

impl ListedSession<'_> {
    fn headings(&self) -> Vec<String> {
        self.host.map(|_| "HOST").into_iter().chain(listing::HEADINGS).map(str::to_owned).collect()
    }

    fn cells(&self) -> Vec<String> {
        self.host.map(str::to_owned).into_iter().chain(listing::cells(self.status)).collect()
    }
}

impl Ls {
    fn listed<'a>(&self, host: &'a Option<String>, summary: &'a Summary) -> ListedSession<'a> {
        ListedSession {
            status: &summary.status,
            host: host.as_deref(),
            preview: self.preview.map(|_| &summary.preview[..]),
        }
    }

    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let labels = self.label.iter().cloned().collect();
        let options = ListOptions { only: None, labels, preview: self.preview.unwrap_or(0) };
        if self.watch {
            return until_reader_gone(self.watch(context, options)).await;
        }
        raise_limit(Resource::RLIMIT_NOFILE);
        let list = |(_, client): &(_, Client)| {
            let (client, options) = (client.clone(), options.clone());
            tokio::spawn(async move { client.summaries(options).await })
        };
        let (mut all, mut code) = (Vec::new(), 0);
        for (task, (host, _)) in
            context.machines.iter().map(list).collect::<Vec<_>>().into_iter().zip(&context.machines)
        {
            match task.await.expect("listing does not panic") {
                Ok(summaries) => all.extend(summaries.into_iter().map(|summary| (host, summary))),
                Err(error) if context.machines.len() == 1 => return Err(error),
                Err(error) => {
                    print::note(error);
                    code = 1;
                }
            }
        }
        let all: Vec<ListedSession> =
            all.iter().map(|(host, summary)| self.listed(host, summary)).collect();
        if context.json {
            print::json(&all)?;
        } else if let Some(first) = all.first() {
            let rows: Vec<_> = [first.headings()]
                .into_iter()
                .chain(all.iter().map(ListedSession::cells))
                .collect();
            let previews = [None].into_iter().chain(all.iter().map(|listed| listed.preview));
            let lines = listing::sessions(rows, columns()).into_iter().zip(previews);
            print::bytes(
                lines
                    .map(|(line, preview)| with_preview(line, preview))
                    .collect::<String>()
                    .as_bytes(),
            )?;
        }
        Ok(code)
    }

    async fn watch(&self, context: &Context, options: ListOptions) -> Result<ExitCode> {
        let mut events = watch_all(&context.machines, &options);
        // A line for people leaves out much of a status, and is not worth repeating.
        let mut printed = HashMap::new();
        while let Some((index, event)) = events.recv().await {
            let host = &context.machines[index].0;
            match event {
                Ok(FleetEvent::Changed(summary)) if context.json => {
                    print::json(&self.listed(host, &summary))?
                }
                Ok(FleetEvent::Changed(summary)) => {
                    let listed = self.listed(host, &summary);
                    let status = listed.status;
                    let (handle, state) = (status.handle(), listing::state_word(status));
                    let host = host.as_ref().map(|host| format!("{host}:")).unwrap_or_default();
                    let line = format!(
                        "{:16}  {}  {state:12}  {}",
                        host + handle,
                        status.id,
                        listing::detail(status)
                    );
                    let text = with_preview(listing::fit_width(&line, columns()), listed.preview);
                    if printed.insert((index, status.id.clone()), text.clone()).as_ref()
                        != Some(&text)
                    {
                        print::bytes(text.as_bytes())?;
                    }
                }
                Ok(FleetEvent::Removed(id)) if context.json => {
                    let mut removal = serde_json::json!({ "id": id, "removed": true });
                    host.iter().for_each(|host| removal["host"] = host.as_str().into());
                    print::json(&removal)?
                }
                Ok(FleetEvent::Removed(id)) => {
                    printed.remove(&(index, id.clone()));
                    print::line(format_args!("{:16}  {id}  removed", "-"))?
                }
                Ok(FleetEvent::Synced) => {}
                Err(error) if context.machines.len() == 1 => return Err(error),
                Err(error) => print::note(error),
            }
        }
        Ok(1)
    }
}

/// A pipe gets whole lines.
fn columns() -> usize {
    terminal_size(std::io::stdout())
        .and_then(|size| size.usable())
        .map_or(usize::MAX, |size| size.cols.into())
}

fn with_preview(line: String, preview: Option<&[String]>) -> String {
    let indent = |line| listing::fit_width(&format!("    | {line}"), columns()) + "\n";
    let preview = preview.unwrap_or_default().iter().map(indent);
    [line + "\n"].into_iter().chain(preview).collect()
}
