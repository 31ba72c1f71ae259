//! A JSON body from a later build has fields and variants that this one does not know, and one from
//! an earlier build lacks fields.

use std::fmt::Debug;

use ptyhost_protocol::*;
use serde_json::{Value, json};

use crate::{encode, samples, split};

/// The fields whose values are variants of an enum.
const ENUMS: &[&str] = &[
    "activity",
    "cause",
    "code",
    "coverage",
    "kind",
    "lifetime",
    "liveness",
    "reason",
    "recording",
    "state",
    "status",
    "background",
];

/// The samples whose bodies are JSON, each with its kind and its body.
fn json_bodies<M: Message>(samples: Vec<M>) -> Vec<(M, u8, Value)> {
    let frames = split(&encode(&samples));
    let parsed = samples.into_iter().zip(frames).filter_map(|(sample, (kind, body))| {
        let body: Value = serde_json::from_slice(&body).ok()?;
        (body.is_object() || body.is_array()).then_some((sample, kind, body))
    });
    parsed.collect()
}

fn decode<M: Message>(kind: u8, body: &Value) -> M {
    M::decode(kind, body.to_string().into()).unwrap_or_else(|error| panic!("{error}: {body}"))
}

/// The JSON pointer of every value in a body.
fn pointers(value: &Value, at: String) -> Vec<String> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), value)).collect(),
        Value::Array(items) => {
            items.iter().zip(0..).map(|(item, n)| (format!("{n}"), item)).collect()
        }
        _ => Vec::new(),
    };
    let inner = inner.into_iter().flat_map(|(name, value)| pointers(value, format!("{at}/{name}")));
    inner.chain([at.clone()]).collect()
}

fn check_new_fields<M: Message + PartialEq + Debug>(samples: Vec<M>) -> usize {
    let bodies = json_bodies(samples);
    for (sample, kind, body) in &bodies {
        let mut later = body.clone();
        // Labels are a map, and a session's kind is a variant: neither has fields.
        let has_fields = |at: &String| !at.ends_with("/labels") && !at.ends_with("/kind");
        for at in pointers(body, String::new()).into_iter().filter(has_fields) {
            if let Some(Value::Object(fields)) = later.pointer_mut(&at) {
                fields.insert("novel".to_owned(), json!({"a": [1, "b", null]}));
            }
        }
        assert_eq!(decode::<M>(*kind, &later), *sample);
    }
    bodies.len()
}

/// Gives each variant in turn a name that no build has, and counts them.
fn check_new_variants<M: Message>(samples: Vec<M>) -> usize {
    let mut count = 0;
    for (_, kind, body) in json_bodies(samples) {
        for at in pointers(&body, String::new()) {
            let is_enum = ENUMS.iter().any(|name| at.ends_with(&format!("/{name}")));
            if is_enum && body.pointer(&at).is_some_and(Value::is_string) {
                let mut later = body.clone();
                *later.pointer_mut(&at).unwrap() = json!("novel");
                // A bridge passes on what it has read.
                encode(&[decode::<M>(kind, &later)]);
                count += 1;
            }
        }
    }
    count
}

#[test]
fn unknown_fields_are_ignored_in_both_directions() {
    assert_eq!(check_new_fields(samples::requests()), 17);
    assert_eq!(check_new_fields(samples::events()), 13);
}

#[test]
fn unknown_variants_are_read_in_both_directions() {
    assert!(check_new_variants(samples::requests()) >= 11);
    assert!(check_new_variants(samples::events()) >= 30);
}

#[test]
fn a_request_with_an_unknown_variant_is_never_taken_for_a_known_one() {
    let change = decode::<Request>(26, &json!({"kind": "novel", "name": "web"}));
    assert_eq!(change, Request::Change(Change::Unknown));
    for spec in [
        json!({"kind": "novel"}),
        json!({"kind": {"novel": {"a": 1}}}),
        json!({"kind": {"background": "novel"}}),
        json!({"rules": {"lifetime": "novel"}}),
    ] {
        let Request::Start(start) = decode(113, &json!({"spec": spec})) else { panic!() };
        assert_eq!(start.spec.check().unwrap_err().code(), ErrorCode::Unsupported, "{spec}");
    }
}

#[test]
fn an_unknown_end_or_evidence_is_never_the_harmless_one() {
    let end = json!({"cause": "novel", "coverage": "novel", "discarded": [{"kind": "novel"}]});
    let Event::Exit(exit) = decode(22, &end) else { panic!() };
    assert_eq!(
        (exit.cause, exit.coverage, exit.shell_code()),
        (Cause::Unknown, Coverage::Partial, None)
    );
    assert!(exit.discarded[0].is_at_stake());
}

#[test]
fn an_error_with_unknown_facts_keeps_its_code_and_its_words() {
    let later = json!({"code": "busy", "message": "it is novel", "facts": {"kind": "novel"}});
    assert_eq!(decode::<Event>(23, &later), Event::Refused(ErrorCode::Busy.because("it is novel")));
    let later = json!({"code": "novel", "message": "it is novel"});
    assert_eq!(
        decode::<Event>(23, &later),
        Event::Refused(ErrorCode::Failed.because("it is novel"))
    );
}

#[test]
fn missing_fields_have_their_defaults() {
    let empty = json!({});
    assert_eq!(decode::<Request>(23, &empty), Request::View(ViewOptions::default()));
    assert_eq!(decode::<Request>(24, &empty), Request::Await(Conditions::default()));
    assert_eq!(decode::<Request>(25, &empty), Request::Stop(StopRequest::default()));
    assert_eq!(decode::<Request>(113, &empty), Request::Start(Box::default()));
    let least = json!({
        "id": "0123456789ab", "cols": 80, "rows": 24, "created_at": "2027-01-15T08:00:00Z",
        "state": "running", "liveness": "responsive",
    });
    let Event::Status(status) = decode(24, &least) else { panic!() };
    assert_eq!((status.activity, status.exit), (Activity::Unknown, None));
}

#[test]
fn an_entry_from_a_later_build_is_read_as_unknown() {
    let line = r#"{"cursor":1,"at":"2027-01-15T08:00:00Z","session":null,"name":null,"kind":"novel","extra":1}"#;
    assert_eq!(serde_json::from_str::<Entry>(line).unwrap().what, Happening::Unknown);
}
