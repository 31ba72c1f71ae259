//! Bad input gets an error that names its cause, and leaves nothing half made.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use ptyhost_protocol::{Decoder, ErrorCode, Event, HELLO};

use crate::support::*;

#[test]
fn a_start_that_fails_says_why_and_leaves_nothing() {
    let world = World::new();
    world.sh("touch plain; printf '#!/no/such/interpreter\\n' >script; chmod +x script").ok();
    let long = "n".repeat(129);
    for (args, code, cause) in [
        (
            &["new", "s", "--", "no-such-program"][..],
            127,
            r#""no-such-program": command not found"#,
        ),
        (&["run", "--name", "s", "--", "./plain"], 126, "Permission denied"),
        (&["new", "s", "--", "./script"], 126, "interpreter"),
        (
            &["new", "s", "--cwd", "no-such-dir", "--", "true"],
            1,
            r#"directory "no-such-dir": No such file"#,
        ),
        (&["run", "--cwd", "plain", "--", "true"], 125, "Not a directory"),
        (&["new", "../up"], 2, "has a '/'"),
        (&["new", ""], 2, "is empty"),
        (&["new", "a\x1b[31m"], 2, "control character"),
        (&["new", &long], 2, "limit of 128"),
        (&["new", "s", "--size", "80by24"], 2, "80by24"),
        (&["new", "s", "--size", "0x0"], 2, "0x0"),
        (&["new", "s", "--kill-after", "soon"], 2, "not a duration"),
        (&["new", "s", "--log-limit", "lots"], 2, "lots"),
        (&["new", "s", "--log-limit", "1"], 2, "at least"),
        (&["new", "s", "--env", "novalue"], 2, "KEY=VALUE"),
        (&["new", "s", "--lifetime", "environment"], 2, "background shells"),
    ] {
        world.run(args).fails(code, cause);
        let ran = world.run(&[&["--json"], args].concat());
        let error = &serde_json::from_slice::<Value>(&ran.stdout).unwrap()["error"];
        assert!(
            ran.code == code
                && error["code"].is_string()
                && error["message"].as_str().unwrap().contains(cause),
            "{error}"
        );
    }
    assert_eq!(world.sh("ls state/sessions state/names").ok(), "state/names:\n\nstate/sessions:");
    eventually("no host is left", || world.processes().is_empty());
}

#[test]
fn a_state_directory_that_is_a_file_is_named() {
    let world = World::new();
    std::fs::write(&world.state, "").unwrap();
    world.run(&["new"]).fails(1, "is not a directory");
}

#[test]
fn a_bad_frame_ends_only_its_own_connection() {
    let world = World::new();
    let id = world.start("s", "cat");
    let (server, mut bystander) = (world.process("s", "server_pid"), world.attach("s"));
    let exchange = |bytes: &[u8], count: usize| {
        let mut socket = UnixStream::connect(world.folder(&id).join("socket")).unwrap();
        socket.write_all(bytes).unwrap();
        let (mut decoder, mut events, mut buffer) = (Decoder::default(), Vec::new(), [0; 4096]);
        while events.len() < count
            && let Ok(read @ 1..) = socket.read(&mut buffer)
        {
            decoder.feed(&buffer[..read]);
            events.extend(std::iter::from_fn(|| decoder.decode::<Event>().unwrap()));
            events.retain(|event| !matches!(event, Event::Greeting(_)));
        }
        events
    };
    let after_hello = |frame: &[u8]| [&HELLO[..], b"\x02\0\0\0\x16{}", frame].concat();
    for (bytes, cause) in [
        (after_hello(b"\xff\xff\xff\xff\x01"), "over the limit"),
        (after_hello(b"\x01\0\0\0\x17\x07"), "malformed message of kind 23"),
        (
            after_hello(b"\x09\0\0\0\x0f\xfd\xff\xff\xff\xff\xff\xff\xff\x7f"),
            "malformed message of kind 15",
        ),
    ] {
        let events = exchange(&bytes, usize::MAX);
        assert!(
            matches!(&events[..], [Event::Refused(error)] if error.to_string().contains(cause)),
            "{events:?}"
        );
    }
    let mut stranger = UnixStream::connect(world.folder(&id).join("socket")).unwrap();
    stranger.write_all(b"GET / HTTP/1.1\r\n").unwrap();
    let mut answer = Vec::new();
    stranger.read_to_end(&mut answer).unwrap();
    assert!(String::from_utf8_lossy(&answer).contains("expected ptyhost's hello"));
    exchange(&after_hello(b"\x09\0\0\0\x05half"), 0);
    let events = exchange(&after_hello(b"\x03\0\0\0\x63new\0\0\0\0\x01"), 2);
    let [Event::Refused(unknown), Event::Status(_), ..] = &events[..] else { panic!("{events:?}") };
    assert!(
        unknown.code() == ErrorCode::Unsupported && unknown.to_string().contains("ptyhost repair")
    );

    bystander.type_in("still here\r");
    bystander.await_text("still here\nstill here");
    assert_eq!(world.process("s", "server_pid"), server);
}
