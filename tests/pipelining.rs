//! A client that speaks the socket protocol itself, and sends requests without waiting for answers.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use bytes::BytesMut;
use ptyhost_protocol::{
    Claim, ClaimId, Claimed, Conditions, Decoder, ErrorCode, Event, Greeting, HELLO, Input,
    Message, Request, StopRequest,
};

use crate::activity::{BASH, await_activity};
use crate::support::*;

struct Connection {
    socket: UnixStream,
    decoder: Decoder,
}

impl Connection {
    /// Connects, and sends all of the requests in one write.
    fn open(world: &World, id: &str, requests: &[Request]) -> Connection {
        let mut bytes = BytesMut::from(&HELLO[..]);
        for request in [Request::Greeting(Greeting::own())].iter().chain(requests) {
            request.encode(&mut bytes).unwrap();
        }
        let mut socket = UnixStream::connect(world.folder(id).join("socket")).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.write_all(&bytes).unwrap();
        Connection { socket, decoder: Decoder::default() }
    }

    #[track_caller]
    fn until(&mut self, is_wanted: impl Fn(&Event) -> bool) -> Event {
        loop {
            while let Some(event) = self.decoder.decode().unwrap() {
                if is_wanted(&event) {
                    return event;
                }
            }
            let mut buffer = [0; 4096];
            let read = self.socket.read(&mut buffer).unwrap();
            assert_ne!(read, 0, "the server closed the connection");
            self.decoder.feed(&buffer[..read]);
        }
    }
}

#[test]
fn a_wait_for_idle_counts_the_input_that_was_sent_before_it() {
    let world = World::new();
    let id = world.start("s", BASH);
    await_activity(&world, "idle", &["prompt"]);
    let data = "sleep 0.2; touch done\r".into();
    let requests = [
        Request::BeginInput(()),
        Request::Input(Input { seq: 0, separate: false, lazy_ack: false, data }),
        Request::EndInput(false),
        Request::Await(Conditions::default().idle()),
    ];
    Connection::open(&world, &id, &requests).until(|event| matches!(event, Event::Awaited(_)));
    assert!(world.path("done").exists());
}

#[test]
fn a_script_shells_input_cannot_be_closed() {
    let world = World::new();
    world.ok(&["exec", "s", "--", "kept=yes"]);
    let id = world.status("s")["id"].as_str().unwrap().to_owned();
    let answer = Connection::open(&world, &id, &[Request::EndInput(true)])
        .until(|event| matches!(event, Event::Refused(_) | Event::Done(())));
    assert!(matches!(&answer, Event::Refused(error) if error.code() == ErrorCode::Refused));
    world.ok(&["repair", "s"]);
    assert_eq!(world.ok(&["exec", "s", "--", "echo $kept"]), "yes");
}

#[test]
fn a_stop_that_only_ends_a_claim_is_answered_before_the_host_exits() {
    let world = World::new();
    let id = world.start("s", "read line");
    let claim = Claim { id: ClaimId(1), remote: false, to: Claimed::Output, agent: None };
    let mut claimer =
        Connection::open(&world, &id, &[Request::Claim(Some(claim)), Request::Status(())]);
    claimer.until(|event| matches!(event, Event::Status(_)));
    world.ok(&["send", "s", "--enter"]);
    world.ok(&["wait", "s"]);
    // Two heartbeats outlast the time for which the host would stay without the claim.
    for _ in 0..2 {
        claimer.until(|event| matches!(event, Event::Heartbeat(_)));
    }
    Connection::open(&world, &id, &[Request::Stop(StopRequest::default())])
        .until(|event| matches!(event, Event::Status(_)));
    world.await_gone("s");
}
