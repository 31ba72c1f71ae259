//! A connection as the server sees it: any bytes from the client, any pace of the program.

#![no_main]

use libfuzzer_sys::fuzz_target;
use ptyhost_host::fuzzing::{Pace, Peer, Situation, Step, Typing};
use ptyhost_protocol::{Decoder, Event, FrameError, HELLO, Offset, Request};
use ptyhost_system::Moment;

#[derive(Default)]
struct Connection {
    peer: Peer,
    pace: Pace,
    read_only: bool,
    /// The input that has been written, which no acknowledgement may exceed.
    written: u64,
    /// What the client gets.
    client: Decoder,
}

impl Connection {
    fn serve(&mut self) {
        while let Some(request) = self.peer.next_request() {
            match request {
                Request::View(options) => {
                    // The input so far was sent before the client became a viewer.
                    self.peer.drop_typing();
                    self.read_only = options.read_only;
                }
                Request::Start(_) | Request::Input(_) | Request::Greeting(_) => {
                    panic!("{request:?}")
                }
                Request::Shown(offset) => self.pace.shown(offset),
                Request::Repaint(()) => self.pace.invalidate(),
                Request::Stop(_) | Request::Signal(_) | Request::Change(_) | Request::Exec(_) => {
                    assert!(!self.read_only)
                }
                other => assert!(other.kind() < ptyhost_protocol::FIRST_MACHINE_KIND),
            }
        }
        assert!(!self.read_only || self.peer.typing().is_none());
        self.client.feed(&self.peer.outbox().split());
        while let Some(event) = self.client.decode().transpose() {
            match event {
                Ok(Event::Ack(ack)) => assert!(ack.written <= self.written),
                // What a client that has sent no greeting is refused with.
                Ok(_) | Err(FrameError::RetiredKind(9)) => {}
                Err(error) => panic!("{error}"),
            }
        }
    }

    fn write(&mut self, most: usize) {
        let Some(Typing::Bytes(input)) = self.peer.typing() else {
            return self.peer.finish_typing();
        };
        let written = input.data.len().min(most);
        self.written += written as u64;
        self.pace.typed();
        self.peer.wrote(written);
    }

    /// A viewer is never sent output that does not exist, and never waits for a time gone by.
    fn feed(&mut self, at: &Situation) {
        self.pace.observe(at);
        let before = self.pace.sent();
        match self.pace.step(at) {
            Step::Output(bytes) => {
                assert!(bytes > 0 && before + bytes as usize <= at.end && !at.cropped);
                self.pace.advance(before + bytes as usize, bytes % 7 == 0);
            }
            Step::Repaint { .. } => {
                self.pace.repainted(at);
                assert_eq!(self.pace.sent(), at.end);
            }
            Step::Wait(until) => assert!(until > at.now),
            Step::Current => assert_eq!(before, at.end),
        }
    }
}

fuzz_target!(|input: &[u8]| {
    let mut server = Connection::default();
    let mut at = Situation {
        now: Moment(1 << 40),
        end: Offset(0),
        overtaken: false,
        cropped: false,
        ended: false,
    };
    server.peer.inbox().extend_from_slice(&HELLO);
    // The stream comes first, so that any recorded one is a seed. It chooses the actions too.
    for (piece, &action) in input.chunks(3).zip(input.iter().rev()) {
        server.peer.inbox().extend_from_slice(piece);
        server.serve();
        let amount = usize::from(action >> 3);
        match action % 8 {
            0 => server.write(amount),
            1 => at.end += amount * amount * 500,
            2 => at.now.0 += (amount * amount) as u64 * 2000,
            3 => (at.overtaken, at.cropped, at.ended) = (amount == 1, amount == 2, amount == 3),
            4 => server.peer.unsubscribe(),
            5 => server.pace.shown(server.pace.sent().back(amount as u64)),
            _ => server.feed(&at),
        }
    }
});
