//! The bytes of every message, across releases.

mod frozen;
mod growth;
mod samples;

use bytes::{Buf, Bytes, BytesMut};
use ptyhost_protocol::Message;

/// The kind and the body of each frame of a stream that has no hello.
fn split(mut stream: &[u8]) -> Vec<(u8, Bytes)> {
    let mut frames = Vec::new();
    while stream.has_remaining() {
        let length = stream.get_u32_le() as usize;
        frames.push((stream.get_u8(), stream.copy_to_bytes(length)));
    }
    frames
}

fn encode<M: Message>(messages: &[M]) -> BytesMut {
    let mut stream = BytesMut::new();
    for message in messages {
        message.encode(&mut stream).unwrap();
    }
    stream
}
