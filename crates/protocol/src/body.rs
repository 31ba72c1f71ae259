//! How a message's body becomes bytes: bincode for control, raw for bulk.

use bincode::config::{self, Config};
use bytes::{Buf, BufMut, Bytes, BytesMut, TryGetError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{CHUNK, MAX_FRAME, Offset, Size};

/// What can follow a frame's header. An error says what was wrong.
pub trait Body: Sized {
    /// Appends the body.
    fn put(&self, out: &mut BytesMut) -> Result<(), String>;

    /// Reads a whole body.
    fn take(body: Bytes) -> Result<Self, String>;
}

/// Without a limit, a forged length makes bincode abort the process. The limit counts decoded
/// width, and one byte on the wire can decode to eight.
fn bincode_config() -> impl Config {
    config::standard().with_limit::<{ 8 * MAX_FRAME }>()
}

impl<T: Serialize + DeserializeOwned> Body for T {
    fn put(&self, out: &mut BytesMut) -> Result<(), String> {
        bincode::serde::encode_into_std_write(self, &mut out.writer(), bincode_config())
            .map(drop)
            .map_err(|error| error.to_string())
    }

    fn take(body: Bytes) -> Result<T, String> {
        match bincode::serde::decode_from_slice(&body, bincode_config()) {
            Ok((value, used)) if used == body.len() => Ok(value),
            Ok((_, used)) => Err(format!("{} bytes follow its last field", body.len() - used)),
            Err(error) => Err(error.to_string()),
        }
    }
}

fn short(error: TryGetError) -> String {
    error.to_string()
}

/// Some of a session's output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// The offset of the first byte.
    pub offset: Offset,
    /// The bytes.
    pub data: Bytes,
}

impl Output {
    /// The offset after the last byte.
    pub fn end(&self) -> Offset {
        self.offset + self.data.len()
    }
}

impl Body for Output {
    fn put(&self, out: &mut BytesMut) -> Result<(), String> {
        out.put_u64_le(self.offset.0);
        out.put_slice(&self.data);
        Ok(())
    }

    fn take(mut body: Bytes) -> Result<Output, String> {
        Ok(Output { offset: Offset(body.try_get_u64_le().map_err(short)?), data: body })
    }
}

/// One chunk of the bytes that bring a freshly reset terminal to the session's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repaint {
    /// Live output continues from here.
    pub offset: Offset,
    /// The size that it is drawn for.
    pub size: Size,
    /// Whether this chunk begins the repaint: reset the terminal before writing it.
    pub first: bool,
    /// Whether this chunk ends the repaint.
    pub last: bool,
    /// The bytes.
    pub data: Bytes,
}

impl Repaint {
    /// All of a repaint, to be sent with [`Repaint::next_chunk`].
    pub fn whole(offset: Offset, size: Size, data: Vec<u8>) -> Repaint {
        Repaint { offset, size, first: true, last: false, data: data.into() }
    }

    /// Takes the next chunk from the rest of a repaint. After the last one, `last` is set here too.
    pub fn next_chunk(&mut self) -> Repaint {
        let data = self.data.split_to(self.data.len().min(CHUNK));
        self.last = self.data.is_empty();
        Repaint { data, first: std::mem::take(&mut self.first), ..*self }
    }
}

impl Body for Repaint {
    fn put(&self, out: &mut BytesMut) -> Result<(), String> {
        out.put_u64_le(self.offset.0);
        out.put_u16_le(self.size.cols);
        out.put_u16_le(self.size.rows);
        out.put_u8(u8::from(self.first) | u8::from(self.last) << 1);
        out.put_slice(&self.data);
        Ok(())
    }

    fn take(mut body: Bytes) -> Result<Repaint, String> {
        let offset = Offset(body.try_get_u64_le().map_err(short)?);
        let cols = body.try_get_u16_le().map_err(short)?;
        let rows = body.try_get_u16_le().map_err(short)?;
        let flags = body.try_get_u8().map_err(short)?;
        let (first, last) = (flags & 1 != 0, flags & 2 != 0);
        Ok(Repaint { offset, size: Size { cols, rows }, first, last, data: body })
    }
}

/// Bytes for the program to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// The sender's number for it, which comes back in the acknowledgement.
    pub seq: u64,
    /// Let the program read earlier input first, so that it takes this for a key of its own and
    /// not for the end of a paste.
    pub separate: bool,
    /// The acknowledgement may wait for the next frame, which saves a wake-up on each keystroke.
    pub lazy_ack: bool,
    /// The bytes.
    pub data: Bytes,
}

impl Body for Input {
    fn put(&self, out: &mut BytesMut) -> Result<(), String> {
        out.put_u64_le(self.seq);
        out.put_u8(u8::from(self.separate) | u8::from(self.lazy_ack) << 1);
        out.put_slice(&self.data);
        Ok(())
    }

    fn take(mut body: Bytes) -> Result<Input, String> {
        let seq = body.try_get_u64_le().map_err(short)?;
        let flags = body.try_get_u8().map_err(short)?;
        Ok(Input { seq, separate: flags & 1 != 0, lazy_ack: flags & 2 != 0, data: body })
    }
}

/// One chunk of a screen's text. The chunks, joined, are UTF-8.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text(pub Bytes);

/// Bytes in pieces of [`CHUNK`] at most.
pub fn chunks(mut bytes: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| bytes.split_to(bytes.len().min(CHUNK))))
}

impl Body for Text {
    fn put(&self, out: &mut BytesMut) -> Result<(), String> {
        out.put_slice(&self.0);
        Ok(())
    }

    fn take(body: Bytes) -> Result<Text, String> {
        Ok(Text(body))
    }
}
