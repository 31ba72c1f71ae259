//! A viewer's protocol state, with no I/O: what it tells its owner, and what it sends.

use std::collections::VecDeque;

use bytes::Bytes;
use ptyhost_protocol::*;

use super::input_queue::{InputQueue, signal_key};
use crate::Error;
use crate::link::LinkEvent;

/// How much output may be shown before the host is told.
const SHOWN_STEP: u64 = 32 << 10;

/// What a [`View`](crate::View) gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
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

impl ViewEvent {
    /// Whether the view ends with this event.
    pub(crate) fn is_last(&self) -> bool {
        matches!(self, ViewEvent::Exit(_) | ViewEvent::Lost | ViewEvent::Detached(_))
    }
}

/// A viewer's state.
#[derive(Debug)]
pub struct ViewState {
    options: ViewOptions,
    /// For the owner, oldest first.
    pub events: VecDeque<ViewEvent>,
    /// For the host, oldest first.
    pub requests: VecDeque<Request>,
    /// The input whose fate is not known yet.
    pub(super) inputs: InputQueue,
    /// How many bytes the program has been given on this connection.
    pub written: u64,
    subscribed: bool,
    liveness: Liveness,
    attached_at: Option<Offset>,
    output_since_attach: bool,
    /// The end of the output that the viewer has, for telling what a reconnect skipped.
    place: Option<Offset>,
    /// The connection broke, and no repaint has come since.
    resuming: bool,
    theme: Option<Theme>,
    /// How much output the host has been told is shown.
    reported: Option<Offset>,
    /// The offset of a repaint that the viewer has not said it has shown.
    repainted: Option<Offset>,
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
            inputs: InputQueue::default(),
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
            discarding: VecDeque::new(),
            claim: None,
        }
    }

    /// The options that the view has now.
    pub(super) fn options(&self) -> &ViewOptions {
        &self.options
    }

    /// Acts on one event of the link. An error ends the view.
    pub fn handle(&mut self, event: LinkEvent) -> Result<(), Error> {
        match event {
            LinkEvent::Connected => {
                self.subscribed = true;
                self.reported = None;
                self.options.resumed = self.place.or(self.options.resumed);
                self.request(Request::View(self.options.clone()));
                if let Some(theme) = self.theme {
                    self.request(Request::Theme(theme));
                }
                if self.claim.is_some() {
                    self.request(Request::Claim(self.claim.clone()));
                }
            }
            LinkEvent::Disconnected => {
                self.subscribed = false;
                self.resuming = true;
                self.requests.clear();
                self.discarding.clear();
                let numbers = self.inputs.drop_sent();
                self.events.extend(numbers.into_iter().map(ViewEvent::DeliveryUnknown));
            }
            LinkEvent::Liveness(state) => {
                self.liveness = state;
                // The first contact is reported after `Attached`, which has yet to come.
                if self.attached_at.is_some() || state == Liveness::Unresponsive {
                    self.report_liveness();
                }
            }
            LinkEvent::Event(event) => self.take(event)?,
        }
        self.release_input();
        Ok(())
    }

    fn take(&mut self, event: Event) -> Result<(), Error> {
        let event = match event {
            Event::Status(status) if self.attached_at.is_none() => {
                self.attached_at = Some(status.output_bytes);
                self.liveness = status.liveness;
                // A reconnect must not detach viewers that have come since.
                self.options.detach_others = false;
                self.events.push_back(ViewEvent::Attached(status));
                self.report_liveness();
                return Ok(());
            }
            Event::Repaint(repaint) => {
                if self.resuming
                    && let Some(from) = self.place
                    && from < repaint.offset
                {
                    self.events.push_back(ViewEvent::Gap(Gap { from, to: repaint.offset }));
                }
                self.reach(repaint.offset);
                self.resuming = false;
                self.repainted = Some(repaint.offset);
                ViewEvent::Repaint(repaint)
            }
            Event::Output(output) => {
                self.reach(output.end());
                ViewEvent::Output(output)
            }
            Event::Ack(ack) => {
                self.written = ack.written;
                let Some(seq) = ack.seq else { return Ok(()) };
                while let Some(number) = self.inputs.next_acknowledged(seq) {
                    self.events.push_back(ViewEvent::Ack(number));
                }
                return Ok(());
            }
            Event::Discarded(dropped) => {
                let through = self.discarding.pop_front().unwrap_or(self.inputs.latest_seq());
                if dropped {
                    self.drop_through(through);
                }
                return Ok(());
            }
            Event::Refused(error) if self.attached_at.is_none() => return Err(error),
            Event::Refused(error) => {
                // The host drops all of a client's input when it refuses some.
                self.inputs.drop_sent();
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

    /// Drops the input up to the piece with this `seq`, and says so.
    fn drop_through(&mut self, seq: u64) {
        let numbers = self.inputs.drop_through(seq);
        self.events.extend(numbers.into_iter().map(ViewEvent::Discarded));
    }

    /// Drops the input that the program has not read; with a key, if that is a signal to it.
    pub fn discard(&mut self, key: Option<u8>) {
        if self.subscribed && !self.options.read_only {
            self.discarding.push_back(self.inputs.latest_seq());
            self.requests.push_back(Request::Discard(key));
        } else if key.is_none() {
            self.drop_through(self.inputs.latest_seq());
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
            self.report_liveness();
        }
    }

    fn report_liveness(&mut self) {
        self.events.push_back(ViewEvent::Liveness {
            state: self.liveness,
            output_since_attach: self.output_since_attach,
        });
    }

    /// Queues input under the caller's number.
    pub fn input(&mut self, number: u64, data: Bytes) {
        // An interrupt drops the input before it, with two exceptions. What is typed at a host that
        // does not answer is all kept, in order. And an earlier interrupt is kept, since it has
        // already dropped what was in the way of both.
        if let Some(key) = signal_key(&data)
            && self.liveness == Liveness::Responsive
            && !self.inputs.ends_with_signal()
        {
            self.discard(Some(key));
        }
        self.inputs.push(number, data);
        self.release_input();
    }

    /// Input is held back from a host that is not answering, where its fate would be unknown.
    fn release_input(&mut self) {
        let is_answering = matches!(self.liveness, Liveness::Responsive | Liveness::Gone);
        if !self.subscribed || !is_answering {
            return;
        }
        while let Some(input) = self.inputs.send_next(self.discarding.back().copied()) {
            self.requests.push_back(Request::Input(input));
        }
    }

    fn request(&mut self, request: Request) {
        if self.subscribed {
            self.requests.push_back(request);
        }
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
        for heard in [
            LinkEvent::Connected,
            LinkEvent::Liveness(Liveness::Responsive),
            LinkEvent::Event(status),
        ] {
            view.handle(heard).unwrap();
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
                view.handle(LinkEvent::Event(Event::Output(Output {
                    offset: Offset(0),
                    data: "x".into(),
                })))
                .unwrap();
                assert_eq!(facts(&mut view), [(Liveness::Responsive, true)]);
            }
            view.handle(LinkEvent::Liveness(Liveness::Unresponsive)).unwrap();
            view.handle(LinkEvent::Liveness(Liveness::Responsive)).unwrap();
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
        view.handle(LinkEvent::Disconnected).unwrap();
        assert_eq!(view.events.back(), Some(&ViewEvent::DeliveryUnknown(7)));
        view.handle(LinkEvent::Connected).unwrap();
        assert_eq!(typed(&mut view), b"later");
    }

    #[test]
    fn keys_that_share_a_number_with_a_lost_one_are_all_kept() {
        let mut view = attached();
        view.input(0, "\r".into());
        view.handle(LinkEvent::Liveness(Liveness::Unknown)).unwrap();
        for key in "rm x".bytes() {
            view.input(0, vec![key].into());
        }
        for heard in [
            LinkEvent::Disconnected,
            LinkEvent::Connected,
            LinkEvent::Liveness(Liveness::Responsive),
        ] {
            view.handle(heard).unwrap();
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
            view.handle(LinkEvent::Event(Event::Ack(all_written))).unwrap();
            assert_eq!(typed(&mut view), b"");
            view.handle(LinkEvent::Event(Event::Discarded(is_signal))).unwrap();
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
