//! What a tool is, and what every tool is given.

use std::path::PathBuf;

use ptyhost_client::{Client, Result, Session, Spec};
use rmcp::schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::given::Given;
use super::reply::Reply;

pub struct ToolContext {
    pub client: Client,
    /// What every new session begins from.
    pub defaults: Spec,
    /// The directory that this server started in.
    pub directory: Option<PathBuf>,
    pub given: Given,
}

impl ToolContext {
    pub async fn find(&self, session: &str) -> Result<Session> {
        self.client.find(session).await
    }

    /// A new session starts in this server's directory, which may have been deleted and made again.
    pub fn follow_directory(&self) {
        if let Some(directory) = &self.directory {
            let _ = std::env::set_current_dir(directory);
        }
    }
}

/// A tool, implemented by the struct of its arguments. The doc comments of that struct and its
/// fields are the descriptions that the model reads.
pub trait Tool: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const READ_ONLY: bool = false;

    async fn call(self, context: &ToolContext) -> Result<Reply>;
}
