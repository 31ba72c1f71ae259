//! The hello and the framing: length, kind, body.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::codec::Codec;
use crate::Source;

/// What each side sends first: the magic and the version. It never changes.
pub const HELLO: [u8; 8] = *b"ptyhost\x01";

/// The longest body of a frame. It has room for the longest script or status, even if JSON has to
/// spend six bytes on each of their characters.
pub const MAX_FRAME: usize = 8 << 20;

/// The most raw bytes that a sender puts in one frame, so that heartbeats can pass between them.
pub const CHUNK: usize = 64 << 10;

/// A little-endian `u32` length of the body, then the kind.
const HEADER: usize = 5;

/// Why bytes could not be framed or read as a message.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FrameError {
    /// The stream began with something else.
    #[error("expected ptyhost's hello, got {0:?}")]
    NoHello(String),
    /// The length is past [`MAX_FRAME`].
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME}")]
    TooLong(usize),
    /// The frame is whole, but of a kind that this build does not know. The stream can go on.
    #[error("message kind {0} is unknown")]
    UnknownKind(u8),
    /// The frame is whole, and of a kind that only release 0.1.0 sends. The stream can go on.
    #[error("message kind {0} is retired")]
    RetiredKind(u8),
    /// The body does not fit its kind.
    #[error("malformed message of kind {kind}: {source}")]
    Malformed {
        /// The frame's kind.
        kind: u8,
        /// What was wrong with the body.
        source: Source,
    },
}

/// One direction's messages.
pub trait Message: Sized {
    /// Appends this message as a frame. On an error nothing is appended.
    fn encode(&self, out: &mut BytesMut) -> Result<(), FrameError>;

    /// Reads the body of a frame of this kind.
    fn decode(kind: u8, body: Bytes) -> Result<Self, FrameError>;
}

pub(super) fn put_frame<C: Codec<T>, T>(
    kind: u8,
    body: &T,
    out: &mut BytesMut,
) -> Result<(), FrameError> {
    let start = out.len();
    out.put_u32_le(0);
    out.put_u8(kind);
    let written = C::put(body, out).map_err(|source| FrameError::Malformed { kind, source });
    let length = out.len() - start - HEADER;
    let checked = if length > MAX_FRAME { Err(FrameError::TooLong(length)) } else { written };
    match checked {
        Ok(()) => out[start..start + 4].copy_from_slice(&(length as u32).to_le_bytes()),
        Err(_) => out.truncate(start),
    }
    checked
}

/// Turns a byte stream, split anywhere, into messages.
#[derive(Debug, Default)]
pub struct Decoder {
    buffer: BytesMut,
    has_hello: bool,
}

impl Decoder {
    /// Adds bytes from the stream.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The undecoded bytes, for a reader that appends to them without a copy.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.buffer
    }

    /// Whether the peer's hello has come.
    pub fn has_hello(&mut self) -> Result<bool, FrameError> {
        if !self.has_hello {
            let have = self.buffer.len().min(HELLO.len());
            if self.buffer[..have] != HELLO[..have] {
                let line =
                    self.buffer[..].split(|&byte| byte == b'\n').find(|line| !line.is_empty());
                let text = String::from_utf8_lossy(line.unwrap_or_default());
                return Err(FrameError::NoHello(text.chars().take(80).collect()));
            }
            if have == HELLO.len() {
                self.buffer.advance(have);
                self.has_hello = true;
            }
        }
        Ok(self.has_hello)
    }

    /// The next message, if all of it has come. After an unknown or a retired kind the stream can
    /// go on; any other error ends it.
    pub fn decode<M: Message>(&mut self) -> Result<Option<M>, FrameError> {
        if !self.has_hello()? || self.buffer.len() < HEADER {
            return Ok(None);
        }
        let mut header = &self.buffer[..HEADER];
        let length = header.get_u32_le() as usize;
        let kind = header.get_u8();
        if length > MAX_FRAME {
            return Err(FrameError::TooLong(length));
        }
        if self.buffer.len() < HEADER + length {
            return Ok(None);
        }
        self.buffer.advance(HEADER);
        M::decode(kind, self.buffer.split_to(length).freeze()).map(Some)
    }
}
