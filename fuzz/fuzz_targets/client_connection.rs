//! A viewer and its liveness monitor: any events from the host, any reconnects, any clock.

#![no_main]

use std::collections::HashSet;
use std::time::{Duration, Instant};

use libfuzzer_sys::fuzz_target;
use ptyhost_client::fuzzing::{DEADLINE, Deadlines, LinkEvent, Monitor, ViewState};
use ptyhost_client::{Liveness, ViewEvent};
use ptyhost_protocol::{Decoder, HELLO, Offset, Request, ViewOptions};

fuzz_target!(|input: &[u8]| {
    let mut view = ViewState::new(ViewOptions::default());
    let mut decoder = Decoder::default();
    let mut now = Instant::now();
    let mut connected = false;
    let is_remote = input.len().is_multiple_of(2);
    let mut monitor = Monitor::new(Deadlines::USUAL, is_remote, now);
    let mut heard_at = now;
    let mut typed = 0;
    let mut sent = HashSet::new();
    let mut settled = HashSet::new();
    decoder.feed(&HELLO);
    for (piece, &action) in input.chunks(3).zip(input.iter().rev()) {
        let amount = u64::from(action >> 3);
        let before = monitor.state();
        let mut heard = Vec::new();
        decoder.feed(piece);
        while connected && let Ok(Some(event)) = decoder.decode() {
            monitor.heard(now);
            heard_at = now;
            heard.push(LinkEvent::Event(event));
        }
        match action % 8 {
            0 if amount < 4 || !connected => {
                connected = !connected;
                heard.push(if connected { LinkEvent::Connected } else { LinkEvent::Disconnected });
            }
            1 => {
                typed += 1;
                view.input(typed, vec![b'x'; (amount * amount * 100) as usize].into());
            }
            2 => view.shown(Offset(amount << 12)),
            3 if amount < 8 => view.discard((amount < 4).then_some(3)),
            3 => view.repaint(),
            4 => monitor.link_works(now),
            _ => {
                now += Duration::from_millis(amount * amount * 10);
                monitor.look(now);
                assert!(monitor.look_at() > now);
            }
        }
        assert_ne!(monitor.state(), Liveness::Gone, "only a free lock means that");
        if monitor.state() != before {
            assert!(monitor.state() == Liveness::Responsive || now >= heard_at + DEADLINE);
            heard.push(LinkEvent::Liveness(monitor.state()));
        }
        for event in heard {
            let Ok(()) = view.handle(event) else { return };
        }
        for request in view.requests.drain(..) {
            assert!(connected);
            if let Request::Input(input) = request {
                assert!(sent.insert(input.seq), "input was sent twice");
            }
        }
        for event in view.events.drain(..) {
            if let ViewEvent::Ack(number)
            | ViewEvent::DeliveryUnknown(number)
            | ViewEvent::Discarded(number) = event
            {
                assert!(number <= typed && settled.insert(number), "one input got two verdicts");
            }
        }
    }
});
