//! What to wait for, which `wait` and `send` share.

use std::time::Duration;

use clap::Args;
use ptyhost_client::{Conditions, Pattern, ReadFrom, Result, Wait};

use super::parse;

#[derive(Args)]
#[command(next_help_heading = "Conditions")]
pub struct ConditionOptions {
    /// A line of its plain output matches, the unfinished line and echo included; may be repeated
    #[arg(long = "for", value_name = "REGEX", allow_hyphen_values = true)]
    patterns: Vec<String>,
    /// A line of its screen matches
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    screen: Option<String>,
    /// It has read all of its input and is idle
    #[arg(long)]
    idle: bool,
    /// It has read all of its input and waits for more
    #[arg(long)]
    input: bool,
    /// There has been no output or input for this long
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    quiet: Option<Duration>,
    /// This port accepts connections on loopback
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Where --for and the text begin: an offset, or `now` [default: at the latest input, else the start]
    #[arg(long, value_name = "OFFSET", value_parser = parse::place, allow_hyphen_values = true)]
    from: Option<ReadFrom>,
    /// Cut longer text in the middle [default: 16KiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes)]
    max_output: Option<u64>,
}

impl ConditionOptions {
    fn conditions(&self) -> Conditions {
        let ConditionOptions { idle, input, quiet, port, .. } = *self;
        Conditions { idle, input, quiet: quiet.map(Into::into), port, ..Conditions::default() }
    }

    pub fn has_conditions(&self) -> bool {
        !self.patterns.is_empty()
            || self.screen.is_some()
            || self.conditions() != Conditions::default()
    }

    /// Whether any of the options is given.
    pub fn is_given(&self) -> bool {
        self.has_conditions() || self.from.is_some() || self.max_output.is_some()
    }

    pub fn wait(&self, timeout: Option<Duration>) -> Result<Wait> {
        Ok(Wait {
            patterns: self.patterns.iter().map(|text| Pattern::new(text)).collect::<Result<_>>()?,
            screen: self.screen.as_deref().map(Pattern::new).transpose()?,
            from: self.from,
            conditions: self.conditions(),
            timeout,
            max_text: self.max_output,
        })
    }
}
