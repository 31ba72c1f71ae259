//! The ways in which a body becomes bytes.

use bincode::config::{self, Config};
use bytes::{BufMut, Bytes, BytesMut};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Source};

/// One way to write and read the bodies of type `T`.
pub trait Codec<T> {
    /// Appends the body.
    fn put(body: &T, out: &mut BytesMut) -> Result<(), Source>;

    /// Reads a whole body.
    fn take(bytes: Bytes) -> Result<T, Source>;
}

/// Fields by position, for a body whose shape is final.
pub struct Bincode;

/// Fields by name, for a body that may grow.
pub struct Json;

/// A few fixed numbers and then bytes as they are, for bulk. `body.rs` has each layout.
pub struct Raw;

/// An [`Error`] as JSON, with its code and its words beside its facts, so that a build which does
/// not know the facts can still act on the code and show the words.
pub struct Explained;

/// Without a limit, a forged length makes bincode abort the process.
fn bincode_config() -> impl Config {
    config::standard().with_limit::<{ 8 << 20 }>()
}

impl<T: Serialize + DeserializeOwned> Codec<T> for Bincode {
    fn put(body: &T, out: &mut BytesMut) -> Result<(), Source> {
        bincode::serde::encode_into_std_write(body, &mut out.writer(), bincode_config())?;
        Ok(())
    }

    fn take(bytes: Bytes) -> Result<T, Source> {
        let (body, used) = bincode::serde::decode_from_slice(&bytes, bincode_config())?;
        match bytes.len() - used {
            0 => Ok(body),
            extra => Err(Source::words(format!("{extra} bytes follow its last field"))),
        }
    }
}

impl<T: Serialize + DeserializeOwned> Codec<T> for Json {
    fn put(body: &T, out: &mut BytesMut) -> Result<(), Source> {
        out.put_slice(&serde_json::to_vec(body)?);
        Ok(())
    }

    fn take(bytes: Bytes) -> Result<T, Source> {
        Ok(serde_json::from_slice(&bytes)?)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Explanation {
    code: ErrorCode,
    message: String,
    facts: serde_json::Value,
}

impl Codec<Error> for Explained {
    fn put(error: &Error, out: &mut BytesMut) -> Result<(), Source> {
        let facts = match error {
            Error::Other { .. } => serde_json::Value::Null,
            error => serde_json::to_value(error)?,
        };
        Json::put(&Explanation { code: error.code(), message: error.to_string(), facts }, out)
    }

    fn take(bytes: Bytes) -> Result<Error, Source> {
        let Explanation { code, message, facts } = Json::take(bytes)?;
        Ok(serde_json::from_value(facts).unwrap_or(Error::Other { code, message }))
    }
}
