//! The events of a split view that its owner has not taken yet, in bounded memory.
//!
//! Acknowledgements arrive behind output, so input can only go on if that output is read. Output for
//! which there is no room is dropped here, and a gap and a repaint later stand in for it. Every other
//! event is kept, in order.

use std::collections::VecDeque;

use ptyhost_protocol::{Gap, Offset, Size};

use super::state::ViewEvent;

/// The backlog has no room for output once it holds this many bytes of it, or this many entries.
const ROOM_BYTES: usize = 256 << 10;
const ROOM_ENTRIES: usize = 1024;
/// With this many entries nothing more is read, even for the sake of input.
const MAX_ENTRIES: usize = 8192;

enum Entry {
    Event(ViewEvent),
    /// The acknowledgements of inputs with consecutive numbers, which so take no more room than one.
    Acks {
        first: u64,
        last: u64,
    },
}

/// Output that has been dropped, and for which no repaint has come yet.
struct Skipped {
    gap: Gap,
    /// The last change of size in it.
    size: Option<Size>,
    has_asked_for_repaint: bool,
}

#[derive(Default)]
pub struct Backlog {
    entries: VecDeque<Entry>,
    bytes: usize,
    /// The end of the output that has been kept.
    place: Option<Offset>,
    skipped: Option<Skipped>,
}

fn bytes_of(event: &ViewEvent) -> usize {
    match event {
        ViewEvent::Output(output) => output.data.len(),
        ViewEvent::Repaint(repaint) => repaint.data.len(),
        _ => 0,
    }
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether output would be kept.
    pub fn has_room(&self) -> bool {
        self.bytes < ROOM_BYTES && self.entries.len() < ROOM_ENTRIES
    }

    /// Whether no event of any kind should be added.
    pub fn is_at_limit(&self) -> bool {
        self.entries.len() >= MAX_ENTRIES
    }

    pub fn push(&mut self, event: ViewEvent) {
        let has_room = self.has_room();
        let is_skipping = self.skipped.is_some();
        match event {
            ViewEvent::Ack(number) => match self.entries.back_mut() {
                Some(Entry::Acks { last, .. }) if last.checked_add(1) == Some(number) => {
                    *last = number
                }
                _ => self.entries.push_back(Entry::Acks { first: number, last: number }),
            },
            ViewEvent::Repaint(ref repaint) if repaint.first && has_room => {
                self.end_skip(repaint.offset);
                self.keep(event);
            }
            ViewEvent::Repaint(repaint) if repaint.first => {
                // This may be the repaint that was asked for, so another is needed.
                self.skip(repaint.offset, repaint.offset).has_asked_for_repaint = false;
            }
            // A repaint is kept or dropped whole, so that one larger than the room still arrives.
            ViewEvent::Repaint(_) if is_skipping => {}
            ViewEvent::Output(output) if is_skipping || !has_room => {
                self.skip(output.offset, output.end());
            }
            ViewEvent::Gap(gap) if is_skipping || !has_room => {
                self.skip(gap.from, gap.to);
            }
            ViewEvent::Resized(size) => match &mut self.skipped {
                Some(skipped) => skipped.size = Some(size),
                None => self.keep(event),
            },
            event => self.keep(event),
        }
    }

    fn keep(&mut self, event: ViewEvent) {
        match &event {
            ViewEvent::Output(output) => self.place = Some(output.end()),
            ViewEvent::Repaint(repaint) => self.place = Some(repaint.offset),
            ViewEvent::Gap(gap) => self.place = Some(gap.to),
            _ => {}
        }
        self.bytes += bytes_of(&event);
        self.entries.push_back(Entry::Event(event));
    }

    fn skip(&mut self, from: Offset, to: Offset) -> &mut Skipped {
        let gap = Gap { from: self.place.unwrap_or(from), to };
        let skipped =
            self.skipped.get_or_insert(Skipped { gap, size: None, has_asked_for_repaint: false });
        skipped.gap.to = to;
        skipped
    }

    /// Queues the news of what was dropped, ahead of a repaint at `offset`.
    fn end_skip(&mut self, offset: Offset) {
        let Some(Skipped { gap, size, .. }) = self.skipped.take() else { return };
        if gap.from < offset {
            self.keep(ViewEvent::Gap(Gap { from: gap.from, to: offset }));
        }
        if let Some(size) = size {
            self.keep(ViewEvent::Resized(size));
        }
    }

    /// The output that has been dropped since the last repaint.
    pub fn skipped(&self) -> Option<Gap> {
        self.skipped.as_ref().map(|skipped| skipped.gap)
    }

    /// Queues the news of what was dropped, for a view that will get no repaint.
    pub fn give_up_repaint(&mut self) {
        if let Some(gap) = self.skipped() {
            self.end_skip(gap.to);
        }
    }

    /// Whether to ask the host for a repaint now. It says so once for each that is needed.
    pub fn take_repaint_request(&mut self) -> bool {
        let has_room = self.has_room();
        match &mut self.skipped {
            Some(skipped) if has_room && !skipped.has_asked_for_repaint => {
                skipped.has_asked_for_repaint = true;
                true
            }
            _ => false,
        }
    }

    pub fn pop(&mut self) -> Option<ViewEvent> {
        match self.entries.pop_front()? {
            Entry::Event(event) => {
                self.bytes -= bytes_of(&event);
                Some(event)
            }
            Entry::Acks { first, last } => {
                if first < last {
                    self.entries.push_front(Entry::Acks { first: first + 1, last });
                }
                Some(ViewEvent::Ack(first))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ptyhost_protocol::{Output, Repaint};

    use super::*;

    fn output(offset: usize, length: usize) -> ViewEvent {
        ViewEvent::Output(Output { offset: Offset(offset as u64), data: vec![b'x'; length].into() })
    }

    fn repaint(offset: Offset) -> ViewEvent {
        let data = "screen".into();
        ViewEvent::Repaint(Repaint { offset, size: Size::DEFAULT, first: true, last: true, data })
    }

    #[test]
    fn any_number_of_keys_and_echoes_take_bounded_room_and_lose_no_acknowledgement() {
        let mut backlog = Backlog::default();
        for key in 0..100_000 {
            backlog.push(ViewEvent::Ack(key as u64));
            backlog.push(output(key, 1));
        }
        assert!(backlog.entries.len() <= ROOM_ENTRIES + 1);
        let acks =
            std::iter::from_fn(|| backlog.pop()).filter(|event| matches!(event, ViewEvent::Ack(_)));
        assert!(acks.eq((0..100_000).map(ViewEvent::Ack)));
    }

    #[test]
    fn a_gap_the_size_and_a_repaint_stand_in_for_dropped_output() {
        let mut backlog = Backlog::default();
        let from = Offset(ROOM_BYTES as u64);
        backlog.push(output(0, ROOM_BYTES));
        backlog.push(output(ROOM_BYTES, 5));
        backlog.push(ViewEvent::Resized(Size::MIN));
        assert!(!backlog.take_repaint_request());
        assert_eq!(backlog.pop(), Some(output(0, ROOM_BYTES)));
        assert!(backlog.take_repaint_request());
        assert!(!backlog.take_repaint_request());
        backlog.push(output(ROOM_BYTES + 5, 5));
        backlog.push(repaint(from + 10));
        let events: Vec<_> = std::iter::from_fn(|| backlog.pop()).collect();
        let gap = ViewEvent::Gap(Gap { from, to: from + 10 });
        assert_eq!(events, [gap, ViewEvent::Resized(Size::MIN), repaint(from + 10)]);
    }
}
