//! The JSON lines of `attach --json` and `run --json`.

use std::io::Write;

use base64::prelude::*;
use bytes::Bytes;
use ptyhost_client::{
    Exit, Gap, Liveness, Offset, Output, Repaint, Rgb, SessionId, Size, State, Status,
};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::output::print::ErrorJson;
use crate::output::print::json_line;

/// The version of these messages.
pub const VERSION: u32 = 1;

/// What a frontend is sent. `output` and `repaint` are written by hand: they are nearly all of
/// the bytes, and base64 needs no escaping.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Out<'a> {
    Hello {
        version: u32,
        status: &'a Status,
    },
    Started {
        id: &'a SessionId,
    },
    Gap(Gap),
    Resized(Size),
    Ack {
        seq: u64,
    },
    DeliveryUnknown {
        seq: u64,
    },
    Discarded {
        seq: u64,
    },
    Liveness {
        state: Liveness,
        output_since_attach: bool,
    },
    Exit {
        state: State,
        #[serde(flatten)]
        exit: Option<&'a Exit>,
    },
    Detached {
        reason: &'a str,
    },
    Error {
        error: ErrorJson,
    },
}

impl<'a> Out<'a> {
    pub fn end(exit: Option<&'a Exit>) -> Out<'a> {
        Out::Exit { state: if exit.is_some() { State::Exited } else { State::Lost }, exit }
    }

    pub fn line(&self) -> Bytes {
        json_line(self).into()
    }

    pub fn output(output: &Output) -> Bytes {
        with_data(format_args!(r#""output","offset":{}"#, output.offset), &output.data)
    }

    pub fn repaint(repaint: &Repaint) -> Bytes {
        let Repaint { offset, size: Size { cols, rows }, first, last, data } = repaint;
        with_data(
            format_args!(
                r#""repaint","offset":{offset},"cols":{cols},"rows":{rows},"first":{first},"last":{last}"#
            ),
            data,
        )
    }
}

fn with_data(fields: std::fmt::Arguments<'_>, data: &[u8]) -> Bytes {
    let mut line = Vec::with_capacity(data.len() / 3 * 4 + 160);
    let _ = write!(
        line,
        r#"{{"type":{fields},"data":"{}"}}"#,
        base64::display::Base64Display::new(data, &BASE64_STANDARD)
    );
    line.push(b'\n');
    line.into()
}

/// What a frontend sends.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum In {
    Input {
        #[serde(default)]
        seq: u64,
        #[serde(deserialize_with = "from_base64")]
        data: Vec<u8>,
    },
    Resize(Size),
    Theme {
        foreground: Option<Colour>,
        background: Option<Colour>,
    },
    Discard,
    Repaint,
    Shown {
        offset: Offset,
    },
    Detach,
}

fn from_base64<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
    let decoded = BASE64_STANDARD.decode(String::deserialize(input)?);
    decoded.map_err(|error| de::Error::custom(format_args!("`data` is not base64: {error}")))
}

/// `#rgb`, `#rrggbb`, or X11's `rgb:rrrr/gggg/bbbb`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Colour(pub Rgb);

impl TryFrom<String> for Colour {
    type Error = String;

    fn try_from(text: String) -> Result<Colour, String> {
        let digits =
            text.trim().trim_start_matches('#').trim_start_matches("rgb:").replace('/', "");
        let width = digits.len() / 3;
        let part = |index: usize| {
            let value =
                u32::from_str_radix(digits.get(index * width..(index + 1) * width)?, 16).ok()?;
            Some((value * 255 / ((1 << (4 * width)) - 1)) as u8)
        };
        let is_whole = (1..=4).contains(&width) && digits.len() == 3 * width;
        if is_whole
            && let Some(red) = part(0)
            && let Some(green) = part(1)
            && let Some(blue) = part(2)
        {
            return Ok(Colour(Rgb(red, green, blue)));
        }
        Err(format!("{text:?} is not a colour such as #1e1e2e"))
    }
}
