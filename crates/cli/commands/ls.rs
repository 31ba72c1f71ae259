//! `ls`.

use std::collections::HashMap;

use clap::Args;
use nix::sys::resource::Resource;
use ptyhost_client::{FleetEvent, ListOptions, Result, Summary};
use ptyhost_system::os::{raise_limit, terminal_size};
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
        let mut headings = listing::HEADINGS.map(str::to_owned).to_vec();
        if self.host.is_some() {
            headings.insert(0, "HOST".to_owned());
        }
        headings
    }

    fn cells(&self) -> Vec<String> {
        let mut cells = listing::cells(self.status);
        if let Some(host) = self.host {
            cells.insert(0, host.to_owned());
        }
        cells
    }

    /// What `--watch` prints for a person when the session changes.
    fn watch_text(&self) -> String {
        let status = self.status;
        let name = match self.host {
            Some(host) => format!("{host}:{}", status.handle()),
            None => status.handle().to_owned(),
        };
        let state = listing::state_word(status);
        let line = format!("{name:16}  {}  {state:12}  {}", status.id, listing::detail(status));
        with_preview(listing::fit_width(&line, columns()), self.preview)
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
        let mut tasks = Vec::new();
        for machine in &context.machines {
            let client = machine.client.clone();
            let options = options.clone();
            tasks.push(tokio::spawn(async move { client.summaries(options).await }));
        }
        let mut all = Vec::new();
        let mut code = 0;
        for (task, machine) in tasks.into_iter().zip(&context.machines) {
            match task.await.expect("listing does not panic") {
                Ok(summaries) => {
                    for summary in summaries {
                        all.push((&machine.name, summary));
                    }
                }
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
        } else {
            print_table(&all)?;
        }
        Ok(code)
    }

    async fn watch(&self, context: &Context, options: ListOptions) -> Result<ExitCode> {
        let mut events = watch_all(&context.machines, &options);
        // The text last printed for each session. A line for people leaves out much of a status, so
        // many changes give the same line, which is not printed again.
        let mut printed = HashMap::new();
        while let Some((index, event)) = events.recv().await {
            let host = &context.machines[index].name;
            match event {
                Ok(FleetEvent::Changed(summary)) if context.json => {
                    print::json(&self.listed(host, &summary))?
                }
                Ok(FleetEvent::Changed(summary)) => {
                    let text = self.listed(host, &summary).watch_text();
                    let previous = printed.insert((index, summary.status.id.clone()), text.clone());
                    if previous.as_ref() != Some(&text) {
                        print::bytes(text.as_bytes())?;
                    }
                }
                Ok(FleetEvent::Removed(id)) if context.json => {
                    let mut removal = serde_json::json!({ "id": id, "removed": true });
                    if let Some(host) = host {
                        removal["host"] = host.as_str().into();
                    }
                    print::json(&removal)?
                }
                Ok(FleetEvent::Removed(id)) => {
                    printed.remove(&(index, id.clone()));
                    print::line(format_args!("{:16}  {id}  removed", "-"))?
                }
                Ok(_) => {}
                Err(error) if context.machines.len() == 1 => return Err(error),
                Err(error) => print::note(error),
            }
        }
        Ok(1)
    }
}

/// Prints the sessions under their headings, or nothing if there are none.
fn print_table(sessions: &[ListedSession]) -> Result<()> {
    let Some(first) = sessions.first() else { return Ok(()) };
    let mut rows = vec![first.headings()];
    let mut previews = vec![None];
    for session in sessions {
        rows.push(session.cells());
        previews.push(session.preview);
    }
    let mut text = String::new();
    for (line, preview) in listing::sessions(rows, columns()).into_iter().zip(previews) {
        text += &with_preview(line, preview);
    }
    print::bytes(text.as_bytes())
}

/// The width of stdout's terminal. A pipe has no limit, and so gets whole lines.
fn columns() -> usize {
    terminal_size(std::io::stdout())
        .and_then(|size| size.usable())
        .map_or(usize::MAX, |size| size.cols.into())
}

fn with_preview(line: String, preview: Option<&[String]>) -> String {
    let mut text = line + "\n";
    for line in preview.unwrap_or_default() {
        text += &listing::fit_width(&format!("    | {line}"), columns());
        text.push('\n');
    }
    text
}
