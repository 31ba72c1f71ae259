//! Arguments that several tools take. Each is spelt as on the command line, or as a number.

use std::borrow::Cow;
use std::time::Duration;

use rmcp::schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use crate::args::parse;

/// How long a call waits unless told otherwise: less than clients wait for a reply.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// How much output a reply holds unless told otherwise, and at most.
const DEFAULT_OUTPUT: u64 = 16 << 10;
const MAX_OUTPUT: u64 = 1 << 20;

/// A duration such as `"500ms"`, or a number of seconds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Time(pub Duration);

impl Time {
    pub fn or_default(timeout: Option<Time>) -> Option<Duration> {
        Some(timeout.map_or(DEFAULT_TIMEOUT, |time| time.0))
    }
}

impl TryFrom<Value> for Time {
    type Error = String;

    fn try_from(value: Value) -> Result<Time, String> {
        let text = spelling(value);
        let seconds = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
        seconds.map_or_else(|| parse::duration(&text), Ok).map(Time)
    }
}

/// How many bytes of output a reply may hold.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Budget(u64);

impl Budget {
    pub fn or_default(budget: Option<Budget>) -> u64 {
        budget.map_or(DEFAULT_OUTPUT, |budget| budget.0)
    }
}

impl TryFrom<Value> for Budget {
    type Error = String;

    fn try_from(value: Value) -> Result<Budget, String> {
        match parse::bytes(&spelling(value))? {
            bytes @ ..=MAX_OUTPUT => Ok(Budget(bytes)),
            bytes => Err(format!("{bytes} is over a reply's limit of {MAX_OUTPUT} bytes")),
        }
    }
}

fn spelling(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Each offers one spelling, because some clients refuse a schema with a choice of types.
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

schema!(Time, { "type": "string" });
schema!(Budget, { "type": "integer", "minimum": 0, "maximum": MAX_OUTPUT });

/// Reads an argument with a parser of the command line's, and names it if that fails.
pub fn named<T, E: std::fmt::Display>(
    name: &str,
    parsed: Result<T, E>,
) -> ptyhost_client::Result<T> {
    parsed.map_err(|error| ptyhost_client::Error::usage(format!("{name}: {error}")))
}
