//! `detach`, `rename`, `label` and `resize`: each changes one thing about a session.

use clap::Args;
use ptyhost_client::{Name, Result, Size};

use crate::args::parse;
use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::print;

#[derive(Args)]
pub struct Detach {
    /// The session's name or id [default: the one that this runs in]
    session: Option<String>,
}

impl Detach {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let session = context.find_or_own(self.session.as_deref()).await?;
        session.detach().await?;
        context.print_status_if_json(&session).await
    }
}

#[derive(Args)]
pub struct Rename {
    /// The session's name or id
    session: String,
    /// Its new name
    name: Name,
}

impl Rename {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let session = context.find(&self.session).await?;
        session.rename(self.name).await?;
        context.print_status_if_json(&session).await
    }
}

#[derive(Args)]
pub struct Label {
    /// The session's name or id
    session: String,
    /// K=V sets a label, and K- removes one
    #[arg(required = true, value_name = "K=V|K-", value_parser = label_change)]
    changes: Vec<(String, Option<String>)>,
}

fn label_change(text: &str) -> std::result::Result<(String, Option<String>), String> {
    match (parse::pair(text), text.strip_suffix('-')) {
        (Ok((key, value)), _) => Ok((key, Some(value))),
        (_, Some(key)) if !key.is_empty() => Ok((key.to_owned(), None)),
        _ => Err("expected KEY=VALUE or KEY-".to_owned()),
    }
}

impl Label {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let session = context.find(&self.session).await?;
        session.label(self.changes).await?;
        context.print_status_if_json(&session).await
    }
}

#[derive(Args)]
pub struct Resize {
    /// The session's name or id
    session: String,
    /// Its new size
    #[arg(value_name = "COLSxROWS", value_parser = parse::size)]
    size: Size,
}

impl Resize {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let session = context.find(&self.session).await?;
        session.resize(self.size).await?;
        if let Some(size) = self.size.usable().filter(|&size| size != self.size) {
            print::note(format_args!("the size is {size}, the nearest that a session can have"));
        }
        context.print_status_if_json(&session).await
    }
}
