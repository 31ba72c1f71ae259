//! Typing into a session without attaching.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use ptyhost_protocol::*;
use ptyhost_screen::Key;

use crate::link::liveness::Deadlines;
use crate::link::{Link, LinkEvent, Repeat};
use crate::machine::Address;
use crate::streams::view::input_queue::signal_key;
use crate::wire::unexpected;
use crate::{Error, Result};

/// The most bytes of text in one send.
pub const MAX_SEND: usize = 256 << 20;

const CTRL_D: u8 = 0x04;

/// What to type, in the order of its fields. No other sender's input comes in between.
#[derive(Clone, Debug, Default)]
pub struct Typed {
    /// Bytes to write as they are, unless they are a paste.
    pub text: Bytes,
    /// Write the text as a terminal would a paste.
    pub paste: bool,
    /// Keys, each encoded for the program's current modes.
    pub keys: Vec<Key>,
    /// Enter, once the program has read the rest, so that it is not taken for part of a paste.
    pub enter: bool,
    /// End the program's input: close its pipe, or type its terminal's end-of-file character.
    pub eof: bool,
    /// Give up after this long if the program is not reading. The error says how much went in.
    pub timeout: Option<Duration>,
}

/// What becomes of a line that cooked mode would cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LongLines {
    Refuse,
    Split,
}

impl Typed {
    /// Text alone.
    pub fn text(text: impl Into<Bytes>) -> Typed {
        Typed { text: text.into(), ..Typed::default() }
    }

    /// Text, then Enter.
    pub fn line(text: impl Into<Bytes>) -> Typed {
        Typed { enter: true, ..Typed::text(text) }
    }

    /// Writes the text as a terminal would a paste.
    pub fn paste(mut self) -> Self {
        self.paste = true;
        self
    }

    /// Adds a key, after the text and any earlier keys.
    pub fn key(mut self, key: Key) -> Self {
        self.keys.push(key);
        self
    }

    /// Presses Enter after the text and the keys.
    pub fn enter(mut self) -> Self {
        self.enter = true;
        self
    }

    /// Ends the program's input last.
    pub fn eof(mut self) -> Self {
        self.eof = true;
        self
    }

    /// Gives up after this long if the program is not reading.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// The key that this input begins with, if a terminal usually turns that into a signal.
    fn signal_key(&self) -> Option<u8> {
        if !self.text.is_empty() {
            return signal_key(&self.text);
        }
        signal_key(&self.keys.first()?.encode(InputModes::default()))
    }

    /// The frames for a program in this state.
    fn encode(&self, state: &InputState, long_lines: LongLines) -> Result<VecDeque<Input>> {
        let mut text = self.text.clone();
        if self.paste && state.tty {
            text = ptyhost_screen::paste(&text, state.modes).into();
        }
        if let Some(line) = state.cooked
            && !text.is_empty()
        {
            if long_lines == LongLines::Split {
                text = split_lines(&text, line);
            }
            let mut lengths = CookedLine::lengths(line.typed, &text);
            if let Some(length) = lengths.find(|&length| length > line.limit) {
                return Err(Error::LineTooLong { length, limit: line.limit });
            }
        }
        let mut inputs = VecDeque::new();
        for data in chunks(text) {
            let seq = inputs.len() as u64;
            inputs.push_back(Input { seq, separate: false, lazy_ack: false, data });
        }
        let mut keys = self.keys.clone();
        if self.enter {
            keys.push(Key::ENTER);
        }
        for key in keys {
            let mut data = Bytes::from(key.encode(state.modes));
            if !state.tty && data == "\r" {
                data = Bytes::from_static(b"\n");
            }
            let seq = inputs.len() as u64;
            inputs.push_back(Input { seq, separate: seq > 0, lazy_ack: false, data });
        }
        Ok(inputs)
    }
}

/// Ctrl-D in the middle of a line gives the program what there is of it, and adds nothing.
fn split_lines(text: &[u8], CookedLine { limit, mut typed }: CookedLine) -> Bytes {
    let mut split = Vec::with_capacity(text.len());
    for &byte in text {
        typed = CookedLine::lengths(typed, &[byte]).last().unwrap_or(0);
        if typed > limit {
            split.push(CTRL_D);
            typed = 1;
        }
        split.push(byte);
    }
    split.into()
}

/// Whether a send that failed with this error is worth repeating, and safe to: the host or the link
/// to it did not answer, and none of the input has gone in.
pub fn can_resend(error: &Error) -> bool {
    let is_passing = matches!(error.code(), ErrorCode::Link | ErrorCode::Unresponsive);
    is_passing && !matches!(error, Error::PartlySent { .. })
}

pub async fn send(address: &Address, typed: Typed, long_lines: LongLines) -> Result<Offset> {
    let mut link = Link::new(address.clone(), Deadlines::USUAL);
    let offset = send_on(&mut link, typed, long_lines).await?;
    link.finish();
    Ok(offset)
}

/// Sends on a link that has not connected yet.
pub async fn send_on(link: &mut Link, typed: Typed, long_lines: LongLines) -> Result<Offset> {
    if typed.text.len() > MAX_SEND {
        return Err(Error::usage(format!("the text is over the limit of {MAX_SEND} bytes")));
    }
    let mut written = 0;
    let sending = send_counting(link, &typed, long_lines, &mut written);
    let error = match tokio::time::timeout(typed.timeout.unwrap_or(Duration::MAX), sending).await {
        Ok(Ok(offset)) => return Ok(offset),
        Ok(Err(error)) => error,
        Err(_) => ErrorCode::TimedOut.because("the program did not take its input in time"),
    };
    let is_uncertain = matches!(error.code(), ErrorCode::TimedOut | ErrorCode::DeliveryUnknown);
    if is_uncertain || written > 0 {
        return Err(Error::PartlySent { written, source: Box::new(error) });
    }
    Err(error)
}

/// Sends, and keeps the count of written bytes where it outlasts a timeout.
async fn send_counting(
    link: &mut Link,
    typed: &Typed,
    long_lines: LongLines,
    written: &mut u64,
) -> Result<Offset> {
    if let Some(key) = typed.signal_key() {
        // An interrupt must not wait behind input that the program does not read.
        let discard = Request::Discard(Some(key));
        while !matches!(link.next_answer(&discard).await?, Some(Event::Discarded(_))) {}
    }
    let state = match link.ask(Request::BeginInput(()), Repeat::Safe).await? {
        Event::InputState(state) => state,
        other => return Err(unexpected(other)),
    };
    let mut unsent = typed.encode(&state, long_lines)?;
    let total: u64 = unsent.iter().map(|input| input.data.len() as u64).sum();
    let mut sent = 0;
    let mut has_sent_end = false;
    loop {
        while sent - *written < INPUT_WINDOW as u64 && !has_sent_end {
            if let Some(input) = unsent.pop_front() {
                sent += input.data.len() as u64;
                link.send(Request::Input(input))?;
            } else {
                has_sent_end = true;
                link.send(Request::EndInput(typed.eof))?;
            }
        }
        match link.next().await? {
            LinkEvent::Event(Event::Ack(ack)) => *written = ack.written.min(sent),
            LinkEvent::Event(Event::Done(())) => break,
            LinkEvent::Event(other) => return Err(unexpected(other)),
            LinkEvent::Disconnected if *written == total && !typed.eof => break,
            // A stuck server is replaced, which ends the wait one way or the other.
            LinkEvent::Liveness(_) => {}
            LinkEvent::Connected | LinkEvent::Disconnected => {
                let message = "the connection broke during the input";
                return Err(ErrorCode::DeliveryUnknown.because(message));
            }
        }
    }
    Ok(state.offset)
}
