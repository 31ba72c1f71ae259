//! Arguments that several tools take. Each is spelt as on the command line, or as a number.

use std::borrow::Cow;
use std::time::Duration;

use ptyhost_client::ReadFrom;
use rmcp::schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use crate::args::parse::{self, CommandNumber};

/// How long a call waits by default. It is less than MCP clients wait for a reply.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// How much output a reply holds unless told otherwise, and at most.
const DEFAULT_OUTPUT: u64 = 16 << 10;
const MAX_OUTPUT: u64 = 1 << 20;

/// A duration such as `"500ms"`, or a number of seconds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct DurationArg(pub Duration);

impl DurationArg {
    pub fn or_default(timeout: Option<DurationArg>) -> Option<Duration> {
        Some(timeout.map_or(DEFAULT_TIMEOUT, |time| time.0))
    }
}

impl TryFrom<Value> for DurationArg {
    type Error = String;

    fn try_from(value: Value) -> Result<DurationArg, String> {
        let text = as_text(value);
        let seconds = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
        seconds.map_or_else(|| parse::duration(&text), Ok).map(DurationArg)
    }
}

/// How many bytes of output a reply may hold.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct OutputLimit(u64);

impl OutputLimit {
    pub fn or_default(limit: Option<OutputLimit>) -> u64 {
        limit.map_or(DEFAULT_OUTPUT, |limit| limit.0)
    }
}

impl TryFrom<Value> for OutputLimit {
    type Error = String;

    fn try_from(value: Value) -> Result<OutputLimit, String> {
        match parse::bytes(&as_text(value))? {
            bytes @ ..=MAX_OUTPUT => Ok(OutputLimit(bytes)),
            bytes => Err(format!("{bytes} is over a reply's limit of {MAX_OUTPUT} bytes")),
        }
    }
}

/// An offset, or `"now"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct PlaceArg(pub ReadFrom);

impl TryFrom<Value> for PlaceArg {
    type Error = String;

    fn try_from(value: Value) -> Result<PlaceArg, String> {
        parse::place(&as_text(value)).map(PlaceArg)
    }
}

/// A command's number, or `"last"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct CommandArg(pub CommandNumber);

impl TryFrom<Value> for CommandArg {
    type Error = String;

    fn try_from(value: Value) -> Result<CommandArg, String> {
        parse::command_number(&as_text(value)).map(CommandArg)
    }
}

/// A list of strings, or one alone.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Texts(pub Vec<String>);

impl TryFrom<Value> for Texts {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Texts, serde_json::Error> {
        match value {
            Value::Null => Ok(Texts::default()),
            Value::String(text) => Ok(Texts(vec![text])),
            list => serde_json::from_value(list).map(Texts),
        }
    }
}

fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Gives a type a schema with one JSON type, though it accepts more: some
/// clients refuse a schema with a choice of types.
macro_rules! schema {
    ($name:ident, $schema:tt) => {
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!(DurationArg, { "type": "string" });
schema!(PlaceArg, { "type": "string" });
schema!(CommandArg, { "type": "string" });
schema!(Texts, { "type": "array", "items": { "type": "string" } });
schema!(OutputLimit, { "type": "integer", "minimum": 0, "maximum": MAX_OUTPUT });

/// Turns a parser's failure into a usage error that names the argument.
pub fn check_argument<T, E: std::fmt::Display>(
    name: &str,
    parsed: Result<T, E>,
) -> ptyhost_client::Result<T> {
    parsed.map_err(|error| ptyhost_client::Error::usage(format!("{name}: {error}")))
}
