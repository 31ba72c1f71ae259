//! Names, ids and quantities that must not be mixed up.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

/// The longest session name, hold id or script id, in bytes.
pub const MAX_NAME: usize = 128;

macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<$name, Error> {
                $check(text.as_str()).map(|()| $name(text))
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<$name, Error> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

checked_text! {
    /// One run of one program: twelve hexadecimal digits, never used again.
    SessionId, check_session_id
}

checked_text! {
    /// A session's name. It is matched exactly, and is safe as a file name.
    Name, check_name
}

checked_text! {
    /// A hold, unique in its session. The client makes it up, so asking twice holds once.
    HoldId, |text| check_word("hold id", text)
}

checked_text! {
    /// A script of a persistent shell. Asking twice with one id runs it once.
    ScriptId, |text| check_word("script id", text)
}

impl SessionId {
    /// An id from random bits.
    pub fn from_bits(bits: u64) -> SessionId {
        SessionId(format!("{:012x}", bits >> 16))
    }
}

impl HoldId {
    /// An id from random bits.
    pub fn from_bits(bits: u64) -> HoldId {
        HoldId(format!("h{:08x}", bits >> 32))
    }
}

impl ScriptId {
    /// An id from random bits.
    pub fn from_bits(bits: u64) -> ScriptId {
        ScriptId(format!("x{:012x}", bits >> 16))
    }
}

fn check_session_id(text: &str) -> Result<(), Error> {
    if text.len() == 12 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
        return Ok(());
    }
    Err(Error::usage(format!("{text:?} is not a session id")))
}

fn check_word(what: &str, text: &str) -> Result<(), Error> {
    let fault = if text.is_empty() {
        "is empty".to_owned()
    } else if text.len() > MAX_NAME {
        format!("has {} bytes, over the limit of {MAX_NAME}", text.len())
    } else if text.contains(char::is_control) {
        format!("{text:?} has a control character")
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("the {what} {fault}")))
}

fn check_name(text: &str) -> Result<(), Error> {
    check_word("name", text)?;
    let fault = if text.contains('/') {
        "has a '/'"
    } else if text.starts_with(['.', '-']) {
        "begins with '.' or '-'"
    } else if text.trim() != text {
        "begins or ends with a space"
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("the name {text:?} {fault}")))
}

/// A process id. Alone it may come to mean another process; see [`Identity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pid(pub u32);

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One process for all time, whatever happens to its pid, the time zone or the clock.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// The boot, and the pid namespace, in which the other two fields have meaning.
    pub boot: String,
    /// The process id.
    pub pid: Pid,
    /// When it started, in the kernel's ticks.
    pub start: u64,
}

/// A length of time, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Millis(pub u64);

impl From<Duration> for Millis {
    fn from(duration: Duration) -> Millis {
        Millis(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Millis> for Duration {
    fn from(millis: Millis) -> Duration {
        Duration::from_millis(millis.0)
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration((*self).into()).fmt(f)
    }
}

/// A wall-clock time in milliseconds since 1970, and RFC 3339 in JSON. It is for people to read:
/// no rule depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(u64);

impl Timestamp {
    /// The end of the year 9999, past which RFC 3339 has no form.
    const LAST: u64 = 253_402_300_799_999;

    /// The time this many milliseconds after 1970 began.
    pub fn from_millis(millis: u64) -> Timestamp {
        Timestamp(millis.min(Timestamp::LAST))
    }

    /// Milliseconds since 1970 began.
    pub fn millis(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this; zero if the clock was set back.
    pub fn since(self, earlier: Timestamp) -> Millis {
        Millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Timestamp {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Timestamp::from_millis(Millis::from(since).0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(self.0);
        humantime::format_rfc3339_millis(time).fmt(f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Timestamp, D::Error> {
        let text = String::deserialize(input)?;
        humantime::parse_rfc3339(&text).map(Timestamp::from).map_err(de::Error::custom)
    }
}
