//! What a release has sent, every later build reads. `fixtures/v1` has one frame of each kind as
//! 0.1.0 wrote it, and `fixtures/v2` the kinds that have come since.

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use ptyhost_protocol::*;
use serde_json::Value;

use crate::{encode, samples, split};

const V1_REQUESTS: &[u8] = include_bytes!("../fixtures/v1/requests");
const V1_EVENTS: &[u8] = include_bytes!("../fixtures/v1/events");
const V2_REQUESTS: &[u8] = include_bytes!("../fixtures/v2/requests");
const V2_EVENTS: &[u8] = include_bytes!("../fixtures/v2/events");

/// A JSON body may have gained fields, and must have lost none.
fn has_all_of(new: &Value, old: &Value) -> bool {
    match old {
        Value::Object(fields) => {
            fields.iter().all(|(name, old)| new.get(name).is_some_and(|new| has_all_of(new, old)))
        }
        Value::Array(items) => new.as_array().is_some_and(|new| {
            new.len() == items.len() && new.iter().zip(items).all(|(new, old)| has_all_of(new, old))
        }),
        _ => new == old,
    }
}

fn check<M: Message + PartialEq + Debug>(released: &[u8], mut samples: Vec<M>, kind: fn(&M) -> u8) {
    let is_retired = |kind| M::decode(kind, Bytes::new()) == Err(FrameError::RetiredKind(kind));
    let mut released = split(released);
    released.retain(|(kind, _)| !is_retired(*kind));
    released.sort_by_key(|(kind, _)| *kind);
    samples.sort_by_key(kind);
    let written = split(&encode(&samples));
    assert_eq!(written.len(), released.len());
    for (((kind, old), (new_kind, new)), sample) in released.iter().zip(&written).zip(&samples) {
        assert_eq!(M::decode(*kind, old.clone()).as_ref(), Ok(sample));
        assert_eq!(new_kind, kind);
        match serde_json::from_slice(old) {
            Ok(old @ Value::Object(_)) => {
                assert!(has_all_of(&serde_json::from_slice(new).unwrap(), &old), "{new:?}");
            }
            _ => assert_eq!(new, old),
        }
    }
    for number in (0..=u8::MAX).filter(|&number| !is_retired(number)) {
        let is_known = M::decode(number, Bytes::new()) != Err(FrameError::UnknownKind(number));
        let has_sample = samples.iter().any(|message| kind(message) == number);
        assert_eq!(has_sample, is_known, "kind {number} needs a fixture");
    }

    let stream = [&HELLO, &encode(&samples)[..]].concat();
    let mut random = fastrand::Rng::with_seed(1);
    for longest in [1, 7, 100, stream.len()] {
        let mut decoder = Decoder::default();
        let mut read = Vec::<M>::new();
        let mut rest = &stream[..];
        while !rest.is_empty() {
            decoder.feed(rest.split_off(..random.usize(1..=longest).min(rest.len())).unwrap());
            read.extend(std::iter::from_fn(|| decoder.decode().unwrap()));
        }
        assert_eq!(read, samples);
    }
}

#[test]
fn every_released_request_is_retired_or_keeps_its_bytes() {
    check(&[V1_REQUESTS, V2_REQUESTS].concat(), samples::requests(), Request::kind);
}

#[test]
fn every_released_event_is_retired_or_keeps_its_bytes() {
    check(&[V1_EVENTS, V2_EVENTS].concat(), samples::events(), Event::kind);
}

#[test]
fn a_message_over_the_limit_is_refused_and_leaves_the_stream_whole() {
    let mut out = BytesMut::from("before");
    let long = Event::Text(Text(vec![0; MAX_FRAME + 1].into()));
    assert_eq!(long.encode(&mut out), Err(FrameError::TooLong(MAX_FRAME + 1)));
    assert_eq!(out, "before");
}

#[test]
fn the_longest_script_fits_in_a_frame_whatever_its_characters() {
    let script = Some("\x01".repeat(MAX_SCRIPT));
    let request =
        Request::Exec(ExecRequest { script, ..ExecRequest::collect("x".parse().unwrap()) });
    assert_eq!(request.encode(&mut BytesMut::new()), Ok(()));
}

#[test]
fn a_client_of_the_first_release_is_never_sent_what_it_would_skip_in_place_of_an_answer() {
    let mut responder = Responder::default();
    responder.decoder.feed(&[&HELLO, V1_REQUESTS].concat());
    let served = std::iter::from_fn(|| responder.next_request().unwrap()).count();
    let mut answers = samples::events();
    // These answer only requests that such a client does not have.
    answers.retain(|answer| {
        !matches!(
            answer,
            Event::Layout(_) | Event::Recap(_) | Event::Commands(_) | Event::Environment(_)
        )
    });
    let count = answers.len();
    for answer in answers {
        responder.send(answer);
    }

    let mut sent = split(&responder.outbox[HELLO.len()..]);
    assert_eq!(sent.len(), 1 + split(V1_REQUESTS).len() - served + count);
    let ignorable = [Event::Greeting(Greeting::own()), Event::Discarded(true), Event::Peril(None)];
    sent.retain(|(kind, _)| !ignorable.iter().any(|event| event.kind() == *kind));
    for (kind, body) in sent {
        assert!(split(V1_EVENTS).iter().any(|(known, _)| *known == kind), "kind {kind}");
        assert!(kind != 9 || body.ends_with(b"upgrade the client"), "{body:?}");
    }
}
