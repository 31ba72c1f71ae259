//! A later release beside this one. It is played by this one, with fields and variants added to
//! what it says and what it stores.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};

use ptyhost_protocol::HELLO;

use crate::support::*;

/// Changes a JSON body, given its frame's kind.
type Edit = fn(u8, &mut Value);

/// Copies frames until either end closes. It also puts a frame of an unknown kind after each event.
fn relay(mut from: UnixStream, mut to: UnixStream, edit: Edit, are_events: bool) {
    let mut copy = || -> std::io::Result<()> {
        from.read_exact(&mut [0; HELLO.len()])?;
        to.write_all(&HELLO)?;
        loop {
            let mut header = [0; 5];
            from.read_exact(&mut header)?;
            let [length @ .., kind] = header;
            let mut body = vec![0; u32::from_le_bytes(length) as usize];
            from.read_exact(&mut body)?;
            if let Ok(mut json @ Value::Object(_)) = serde_json::from_slice(&body) {
                edit(kind, &mut json);
                body = json.to_string().into();
            }
            to.write_all(&[&(body.len() as u32).to_le_bytes()[..], &[kind], &body].concat())?;
            if are_events {
                to.write_all(b"\x03\0\0\0\x63new")?;
            }
        }
    };
    let _ = copy();
    let _ = to.shutdown(Shutdown::Both);
}

/// From now on, every connection to the session has its requests and its events edited.
fn intercept(world: &World, session: &str, requests: Edit, events: Edit) {
    let socket = world.folder(world.status(session)["id"].as_str().unwrap()).join("socket");
    let real = world.path(&format!("{session}.real"));
    let own = world.path(&format!("{session}.own"));
    let listener = UnixListener::bind(&own).unwrap();
    std::fs::hard_link(&socket, &real).unwrap();
    std::fs::rename(own, socket).unwrap();
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let Ok(server) = UnixStream::connect(&real) else { return };
            let (to_client, from_server) =
                (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || relay(client, server, requests, false));
            std::thread::spawn(move || relay(from_server, to_client, events, true));
        }
    });
}

fn add_fields(_: u8, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| add_fields(0, item)),
        Value::Object(fields) => {
            let inner = fields.iter_mut().filter(|(name, _)| *name != "labels");
            inner.for_each(|(_, field)| add_fields(0, field));
            fields.insert("novel".to_owned(), json!({"a": [1]}));
        }
        _ => {}
    }
}

#[test]
fn unknown_fields_and_events_change_nothing_in_either_direction() {
    let world = World::new();
    world.start("s", "cat");
    world.ok(&["exec", "shell", "--", "x=kept"]);
    for session in ["s", "shell"] {
        intercept(&world, session, add_fields, add_fields);
    }
    let hold = world.ok(&["hold", "s", "--reason", "deploy"]);
    world.run(&["kill", "s", "--if-idle"]).fails(4, "deploy");
    world.ok(&["release", "s", &hold]);
    world.ok(&["resize", "s", "90x30"]);
    world.ok(&["wait", "s", "--input"]);
    assert_eq!(pick(&world.status("s"), "cols activity"), json!([90, "waiting"]));
    assert_eq!(world.ok(&["exec", "shell", "--", "echo $x"]), "kept");
    let mut viewer = world.spawn(&["attach", "s", "--json"]);
    viewer.message("repaint");
    assert_eq!(world.json(&["kill", "s", "--reason", "done"])["exit"]["reason"], "done");
    assert_eq!(viewer.message("exit")["cause"], "killed");
}

#[test]
fn an_unknown_variant_in_a_request_is_refused_and_one_in_an_answer_is_shown_as_unknown() {
    let world = World::new();
    world.start("s", "cat");
    let requests: Edit = |_, body| match body["kind"].as_str() {
        Some("rename") => body["kind"] = json!("novel"),
        Some("report") => body["status"] = json!("novel"),
        _ => {}
    };
    let events: Edit = |_, body| {
        for at in ["/status/activity", "/status/work/0/kind", "/exit/cause", "/facts/kind"] {
            if let Some(variant) = body.pointer_mut(at) {
                *variant = json!("novel");
            }
        }
    };
    intercept(&world, "s", requests, events);
    world.run(&["rename", "s", "t"]).fails(1, "does not know this change");
    world.run(&["report", "idle", "--session", "s"]).fails(1, "does not know this status");
    world.run(&["kill", "s", "--if-idle"]).fails(4, "is not idle");
    let status = world.status("s");
    assert_eq!(pick(&status, "name activity"), json!(["s", "unknown"]));
    assert_eq!(status["work"][0]["kind"], "unknown");
    assert_eq!(world.json(&["kill", "s"])["exit"]["cause"], "unknown");
}

#[test]
fn a_later_releases_record_opens_and_loses_nothing_when_this_one_changes_it() {
    let world = World::new();
    world.ok(&["run", "--name", "s", "--", "echo", "stored"]);
    world.edit_record("s", |record| {
        add_fields(0, record);
        record["kind"] = json!({"novel": {"a": 1}});
        record["end"]["exit"]["cause"] = json!("novel");
    });
    let path = world.folder(world.status("s")["id"].as_str().unwrap()).join("record");
    let read = || serde_json::from_slice::<Value>(&std::fs::read(&path).unwrap()).unwrap();
    let mut expected = read();

    world.ok(&["rename", "s", "t"]);
    expected["name"] = json!("t");
    assert_eq!(read(), expected);
    let status = world.status("t");
    assert_eq!(pick(&status["exit"], "cause code"), json!(["unknown", 0]));
    assert_eq!((&status["problem"], world.ok(&["logs", "t"]).as_str()), (&Value::Null, "stored"));
}
