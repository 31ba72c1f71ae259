//! The bodies that carry bulk, and their raw layouts.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::CHUNK;
use super::codec::{Codec, Raw};
use crate::{Offset, Size, Source};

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

impl Codec<Output> for Raw {
    fn put(output: &Output, out: &mut BytesMut) -> Result<(), Source> {
        out.put_u64_le(output.offset.0);
        out.put_slice(&output.data);
        Ok(())
    }

    fn take(mut body: Bytes) -> Result<Output, Source> {
        Ok(Output { offset: Offset(body.try_get_u64_le()?), data: body })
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

impl Codec<Repaint> for Raw {
    fn put(repaint: &Repaint, out: &mut BytesMut) -> Result<(), Source> {
        out.put_u64_le(repaint.offset.0);
        out.put_u16_le(repaint.size.cols);
        out.put_u16_le(repaint.size.rows);
        out.put_u8(u8::from(repaint.first) | u8::from(repaint.last) << 1);
        out.put_slice(&repaint.data);
        Ok(())
    }

    fn take(mut body: Bytes) -> Result<Repaint, Source> {
        let offset = Offset(body.try_get_u64_le()?);
        let cols = body.try_get_u16_le()?;
        let rows = body.try_get_u16_le()?;
        let flags = body.try_get_u8()?;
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

impl Codec<Input> for Raw {
    fn put(input: &Input, out: &mut BytesMut) -> Result<(), Source> {
        out.put_u64_le(input.seq);
        out.put_u8(u8::from(input.separate) | u8::from(input.lazy_ack) << 1);
        out.put_slice(&input.data);
        Ok(())
    }

    fn take(mut body: Bytes) -> Result<Input, Source> {
        let seq = body.try_get_u64_le()?;
        let flags = body.try_get_u8()?;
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

impl Codec<Text> for Raw {
    fn put(text: &Text, out: &mut BytesMut) -> Result<(), Source> {
        out.put_slice(&text.0);
        Ok(())
    }

    fn take(body: Bytes) -> Result<Text, Source> {
        Ok(Text(body))
    }
}
