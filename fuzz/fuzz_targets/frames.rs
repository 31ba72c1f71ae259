//! The frame decoder: a stream gives the same messages wherever it is split, and what decodes
//! encodes again.

#![no_main]

use std::fmt::Debug;

use bytes::BytesMut;
use libfuzzer_sys::fuzz_target;
use ptyhost_protocol::{Decoder, Event, FrameError, HELLO, Message, Request};

fn decode_all<M: Message>(stream: &[u8], step: usize) -> Vec<Result<M, FrameError>> {
    let (mut decoder, mut all) = (Decoder::default(), Vec::new());
    for piece in stream.chunks(step) {
        decoder.feed(piece);
        while let Some(next) = decoder.decode().transpose() {
            let goes_on = matches!(
                next,
                Ok(_) | Err(FrameError::UnknownKind(_) | FrameError::RetiredKind(_))
            );
            all.push(next);
            if !goes_on {
                return all;
            }
        }
    }
    all
}

fn check<M: Message + PartialEq + Debug>(stream: &[u8], step: usize) {
    let whole = decode_all::<M>(stream, usize::MAX);
    assert_eq!(whole, decode_all::<M>(stream, step));
    for message in whole.into_iter().flatten() {
        let mut again = BytesMut::from(&HELLO[..]);
        message.encode(&mut again).unwrap();
        assert_eq!(decode_all::<M>(&again, step), [Ok(message)]);
    }
}

fuzz_target!(|input: &[u8]| {
    let step = input.last().map_or(1, |&byte| usize::from(byte % 32) + 1);
    let stream = [&HELLO, input].concat();
    check::<Request>(&stream, step);
    check::<Event>(&stream, step);
    assert!(
        input.starts_with(&HELLO) || decode_all::<Event>(input, step).iter().all(Result::is_err)
    );
});
