//! A viewer's protocol state, with no I/O: what it tells its owner, and what it sends.

use std::collections::VecDeque;

use bytes::Bytes;
use ptyhost_protocol::*;

use crate::Error;
pub use crate::link::Heard;
use crate::send::signal_key;

/// How much output may be shown before the host is told.
const SHOWN_STEP: u64 = 32 << 10;

/// What a [`View`](crate::View) gives.
#[derive(Clone, Debug, PartialEq)]
pub enum ViewEvent {
    /// The first attach has been accepted. A repaint follows.
    Attached(Box<Status>),
    /// Part of a repaint. Reset the terminal at its `first`: there is another after a reconnect,
    /// a gap or a request.
    Repaint(Repaint),
    /// Live output. Its offsets skip the queries that the host has answered.
    Output(Output),
    /// The viewer lagged, and a repaint stands in for this output.
    Gap(Gap),
    /// The output that follows is for this size.
    Resized(Size),
    /// The input with this number has been written to the program.
    Ack(u64),
    /// The connection broke before the input with this number was acknowledged. It is not sent again.
    DeliveryUnknown(u64),
    /// The input with this number was dropped, in whole or in part, by an interrupt or on request.
    Discarded(u64),
    /// Sent at the attach, and whenever either fact changes.
    Liveness {
        /// About the host.
        state: Liveness,
        /// About the program. `false` is no fault, however long it lasts.
        output_since_attach: bool,
    },
    /// Input or a request was refused. The view goes on.
    Refused(Error),
    /// The program has ended. This is the last event.
    Exit(Box<Exit>),
    /// The host vanished with no record of the end. This is the last event.
    Lost,
    /// The viewer was detached, for this reason. This is the last event.
    Detached(String),
}

/// Input that has not been acknowledged. Only the last piece of a caller's input has its number.
#[derive(Debug)]
struct Piece {
    input: Input,
    number: u64,
    last: bool,
}

/// The callers' numbers of these pieces, each once.
fn numbers_of<'a>(pieces: impl Iterator<Item = &'a Piece>) -> Vec<u64> {
    let mut numbers: Vec<u64> = pieces.map(|piece| piece.number).collect();
    numbers.dedup();
    numbers
}

/// A viewer's state.
#[derive(Debug)]
pub struct ViewState {
    options: ViewOptions,
    /// For the owner, oldest first.
    pub events: VecDeque<ViewEvent>,
    /// For the host, oldest first.
    pub requests: VecDeque<Request>,
    /// Acknowledgements of single keys may come late.
    pub lazy_acks: bool,
    /// How many bytes the program has been given on this connection.
    pub written: u64,
    subscribed: bool,
    liveness: Liveness,
    attached_at: Option<Offset>,
    output_since_attach: bool,
    /// The end of the output that the viewer has, for telling what a reconnect skipped.
    place: Option<Offset>,
    resuming: bool,
    theme: Option<Theme>,
    reported: Option<Offset>,
    repainted: Option<Offset>,
    unsent: VecDeque<Piece>,
    sent: VecDeque<Piece>,
    /// The bytes in `unsent` and in `sent`.
    queued: (usize, usize),
    pieces: u64,
    /// For each [`Request::Discard`] that awaits its answer, the last piece that it is about.
    discarding: VecDeque<u64>,
    claim: Option<Claim>,
}

impl ViewState {
    /// A viewer that is not yet connected.
    pub fn new(options: ViewOptions) -> ViewState {
        ViewState {
            options,
            events: VecDeque::new(),
            requests: VecDeque::new(),
            lazy_acks: false,
            written: 0,
            subscribed: false,
            liveness: Liveness::Unknown,
            attached_at: None,
            output_since_attach: false,
            place: None,
            resuming: false,
            theme: None,
            reported: None,
            repainted: None,
            unsent: VecDeque::new(),
            sent: VecDeque::new(),
            queued: (0, 0),
            pieces: 0,
            discarding: VecDeque::new(),
            claim: None,
        }
    }

    /// Takes in what the link has heard. An error ends the view.
    pub fn hear(&mut self, heard: Heard) -> Result<(), Error> {
        match heard {
            Heard::Connected => {
                self.options.resumed = self.place;
                self.requests.push_back(Request::View(self.options.clone()));
                self.requests.extend(self.theme.map(Request::Theme));
                self.requests.extend(self.claim.clone().map(Some).map(Request::Claim));
                (self.subscribed, self.reported) = (true, None);
            }
            Heard::Disconnected => {
                (self.subscribed, self.resuming) = (false, true);
                self.requests.clear();
                self.discarding.clear();
                let numbers = self.drop_sent();
                self.events.extend(numbers.into_iter().map(ViewEvent::DeliveryUnknown));
            }
            Heard::Liveness(state) => {
                self.liveness = state;
                // A first contact is told after the status, with the attach.
                if self.attached_at.is_some() || state == Liveness::Unresponsive {
                    self.tell_liveness();
                }
            }
            Heard::Event(event) => self.take(event)?,
        }
        self.release_input();
        Ok(())
    }

    fn take(&mut self, event: Event) -> Result<(), Error> {
        let event = match event {
            Event::Status(status) if self.attached_at.is_none() => {
                (self.attached_at, self.liveness) = (Some(status.output_bytes), status.liveness);
                // What the first attach asked for is not asked again by a reconnect.
                self.options.detach_others = false;
                self.events.push_back(ViewEvent::Attached(status));
                self.tell_liveness();
                return Ok(());
            }
            Event::Repaint(repaint) => {
                let missed = self.place.filter(|&from| self.resuming && from < repaint.offset);
                self.events
                    .extend(missed.map(|from| ViewEvent::Gap(Gap { from, to: repaint.offset })));
                self.reach(repaint.offset);
                (self.resuming, self.repainted) = (false, Some(repaint.offset));
                ViewEvent::Repaint(repaint)
            }
            Event::Output(output) => {
                self.reach(output.end());
                ViewEvent::Output(output)
            }
            Event::Ack(ack) => {
                self.written = ack.written;
                while let Some(piece) =
                    self.sent.pop_front_if(|piece| Some(piece.input.seq) <= ack.seq)
                {
                    self.queued.1 -= piece.input.data.len();
                    self.events.extend(piece.last.then_some(ViewEvent::Ack(piece.number)));
                }
                return Ok(());
            }
            Event::Discarded(dropped) => {
                let through = self.discarding.pop_front().unwrap_or(self.pieces);
                if dropped {
                    self.drop_through(through);
                }
                return Ok(());
            }
            Event::Refused(error) if self.attached_at.is_none() => return Err(error),
            Event::Refused(error) => {
                // The host drops all of a client's input when it refuses some.
                self.drop_sent();
                ViewEvent::Refused(error)
            }
            Event::Gap(gap) => ViewEvent::Gap(gap),
            Event::Resized(size) => ViewEvent::Resized(size),
            Event::Exit(exit) => ViewEvent::Exit(exit),
            Event::Done(()) => ViewEvent::Lost,
            Event::Detached(reason) => ViewEvent::Detached(reason),
            _ => return Ok(()),
        };
        self.events.push_back(event);
        Ok(())
    }

    /// Forgets the input that is on its way, and gives its numbers.
    fn drop_sent(&mut self) -> Vec<u64> {
        // The rest of an input that was cut would arrive without its start.
        let mut is_cut = self.sent.back().is_some_and(|piece| !piece.last);
        while is_cut && let Some(piece) = self.unsent.pop_front() {
            is_cut = !piece.last;
        }
        let numbers = numbers_of(self.sent.iter());
        self.sent.clear();
        self.count_queued();
        numbers
    }

    /// Drops the input up to this piece, and says so.
    fn drop_through(&mut self, last: u64) {
        let all = self.sent.iter().chain(&self.unsent);
        let numbers = numbers_of(all.filter(|piece| piece.input.seq <= last));
        self.events.extend(numbers.into_iter().map(ViewEvent::Discarded));
        self.sent.retain(|piece| piece.input.seq > last);
        self.unsent.retain(|piece| piece.input.seq > last);
        self.count_queued();
    }

    fn count_queued(&mut self) {
        let bytes = |pieces: &VecDeque<Piece>| pieces.iter().map(|one| one.input.data.len()).sum();
        self.queued = (bytes(&self.unsent), bytes(&self.sent));
    }

    /// Drops the input that the program has not read; with a key, if that is a signal to it.
    pub fn discard(&mut self, key: Option<u8>) {
        if self.subscribed && !self.options.read_only {
            self.discarding.push_back(self.pieces);
            self.requests.push_back(Request::Discard(key));
        } else if key.is_none() {
            self.drop_through(self.pieces);
        }
    }

    /// Lets the output of a session that waits for this viewer begin.
    pub fn claim(&mut self, id: ClaimId) {
        if self.claim.is_none() {
            self.claim = Some(Claim { id, remote: false, to: Claimed::Result, agent: None });
            self.request(Request::Claim(self.claim.clone()));
        }
    }

    fn reach(&mut self, offset: Offset) {
        self.place = Some(offset);
        if !self.output_since_attach && self.attached_at.is_some_and(|at| offset > at) {
            self.output_since_attach = true;
            self.tell_liveness();
        }
    }

    fn tell_liveness(&mut self) {
        let (state, output_since_attach) = (self.liveness, self.output_since_attach);
        self.events.push_back(ViewEvent::Liveness { state, output_since_attach });
    }

    /// Queues input under the caller's number.
    pub fn input(&mut self, number: u64, mut data: Bytes) {
        // A host that does not answer gets what was typed meanwhile as it was typed.
        let key = signal_key(&data).filter(|_| self.liveness == Liveness::Responsive);
        // One signal is not to drop the one before it, which has cleared the way for both.
        let last = self.unsent.back().or(self.sent.back());
        if key.is_some() && last.is_none_or(|last| signal_key(&last.input.data).is_none()) {
            self.discard(key);
        }
        self.queued.0 += data.len();
        loop {
            self.pieces += 1;
            let piece = data.split_to(data.len().min(CHUNK));
            let lazy_ack = self.lazy_acks && piece.len() < 64 && self.sent.len() < 64;
            let input = Input { seq: self.pieces, separate: false, lazy_ack, data: piece };
            self.unsent.push_back(Piece { input, number, last: data.is_empty() });
            if data.is_empty() {
                return self.release_input();
            }
        }
    }

    /// Input is held back from a host that is not answering, where its fate would be unknown.
    fn release_input(&mut self) {
        let answering = matches!(self.liveness, Liveness::Responsive | Liveness::Gone);
        while self.subscribed
            && answering
            && self.queued.1 < INPUT_WINDOW
            && let Some(piece) =
                self.unsent.pop_front_if(|piece| Some(&piece.input.seq) > self.discarding.back())
        {
            let length = piece.input.data.len();
            self.queued = (self.queued.0 - length, self.queued.1 + length);
            self.requests.push_back(Request::Input(piece.input.clone()));
            self.sent.push_back(piece);
        }
    }

    /// How many bytes of input have not been acknowledged.
    pub fn unacknowledged(&self) -> usize {
        self.queued.0 + self.queued.1
    }

    /// The numbers of the inputs whose acknowledgement is due, oldest first.
    pub fn outstanding(&self) -> Vec<u64> {
        let due = self.sent.iter().filter(|piece| !piece.input.lazy_ack).chain(&self.unsent);
        numbers_of(due)
    }

    fn request(&mut self, request: Request) {
        self.requests.extend(self.subscribed.then_some(request));
    }

    /// The viewer's terminal has this size now.
    pub fn resize(&mut self, size: Size) {
        self.options.size = Some(size);
        self.request(Request::Resize(size));
    }

    /// The viewer's terminal has these colours.
    pub fn theme(&mut self, theme: Theme) {
        self.theme = Some(theme);
        self.request(Request::Theme(theme));
    }

    /// Asks for a repaint. A viewer that is not connected gets one when it is.
    pub fn repaint(&mut self) {
        self.request(Request::Repaint(()));
    }

    /// The viewer has shown everything before `offset`. The host is told only now and then.
    pub fn shown(&mut self, offset: Offset) {
        let ends_repaint = self.repainted.take_if(|repainted| offset >= *repainted).is_some();
        if ends_repaint || self.reported.is_none_or(|reported| offset.since(reported) >= SHOWN_STEP)
        {
            self.reported = Some(offset);
            self.request(Request::Shown(offset));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attached() -> ViewState {
        let record = Record::blank(SessionId::from_bits(0), String::new(), Timestamp::default());
        let status =
            Event::Status(Box::new(record.status(Liveness::Responsive, Timestamp::default())));
        let mut view = ViewState::new(ViewOptions::default());
        for heard in [Heard::Connected, Heard::Liveness(Liveness::Responsive), Heard::Event(status)]
        {
            view.hear(heard).unwrap();
        }
        view.requests.clear();
        view
    }

    fn facts(view: &mut ViewState) -> Vec<(Liveness, bool)> {
        let fact = |event| match event {
            ViewEvent::Liveness { state, output_since_attach } => {
                Some((state, output_since_attach))
            }
            _ => None,
        };
        view.events.drain(..).filter_map(fact).collect()
    }

    #[test]
    fn heartbeat_loss_reads_the_same_with_and_without_earlier_output() {
        for spoke in [false, true] {
            let mut view = attached();
            assert_eq!(facts(&mut view), [(Liveness::Responsive, false)]);
            if spoke {
                view.hear(Heard::Event(Event::Output(Output {
                    offset: Offset(0),
                    data: "x".into(),
                })))
                .unwrap();
                assert_eq!(facts(&mut view), [(Liveness::Responsive, true)]);
            }
            view.hear(Heard::Liveness(Liveness::Unresponsive)).unwrap();
            view.hear(Heard::Liveness(Liveness::Responsive)).unwrap();
            assert_eq!(
                facts(&mut view),
                [(Liveness::Unresponsive, spoke), (Liveness::Responsive, spoke)]
            );
            assert_eq!(view.requests, []);
        }
    }

    #[test]
    fn unacknowledged_input_is_reported_and_never_sent_again() {
        let mut view = attached();
        view.input(7, vec![b'a'; 2 * INPUT_WINDOW].into());
        view.input(8, "later".into());
        view.hear(Heard::Disconnected).unwrap();
        assert_eq!(view.events.back(), Some(&ViewEvent::DeliveryUnknown(7)));
        view.hear(Heard::Connected).unwrap();
        assert_eq!(typed(&mut view), b"later");
    }

    #[test]
    fn keys_that_share_a_number_with_a_lost_one_are_all_kept() {
        let mut view = attached();
        view.input(0, "\r".into());
        view.hear(Heard::Liveness(Liveness::Unknown)).unwrap();
        "rm x".bytes().for_each(|key| view.input(0, vec![key].into()));
        for heard in [Heard::Disconnected, Heard::Connected, Heard::Liveness(Liveness::Responsive)]
        {
            view.hear(heard).unwrap();
        }
        assert_eq!(typed(&mut view), b"rm x");
    }

    #[test]
    fn an_interrupt_passes_queued_input_only_if_the_terminal_takes_it_for_one() {
        for is_signal in [true, false] {
            let mut view = attached();
            view.input(1, vec![b'a'; INPUT_WINDOW + 1].into());
            typed(&mut view);
            view.input(2, "\x03".into());
            let all_written = Ack { seq: Some((INPUT_WINDOW / CHUNK) as u64), written: 0 };
            view.hear(Heard::Event(Event::Ack(all_written))).unwrap();
            assert_eq!(typed(&mut view), b"");
            view.hear(Heard::Event(Event::Discarded(is_signal))).unwrap();
            assert_eq!(typed(&mut view), if is_signal { &b"\x03"[..] } else { b"a\x03" });
            assert_eq!(view.events.contains(&ViewEvent::Discarded(1)), is_signal);
        }
    }

    fn typed(view: &mut ViewState) -> Vec<u8> {
        let data =
            |request| if let Request::Input(input) = request { input.data } else { Bytes::new() };
        view.requests.drain(..).flat_map(data).collect()
    }
}
