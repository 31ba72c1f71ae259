//! Typing into a session without attaching.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use ptyhost_protocol::*;
use ptyhost_screen::Key;

use crate::link::{Heard, Link};
use crate::liveness::Patience;
use crate::wire::unexpected;
use crate::{Error, Result, Session};

/// The most bytes of text in one send.
pub const MAX_SEND: usize = 256 << 20;

const CTRL_D: u8 = 0x04;

/// The first key, if this input has only those that a terminal usually turns into signals.
pub(crate) fn signal_key(input: &[u8]) -> Option<u8> {
    input.first().copied().filter(|_| input.iter().all(|key| matches!(key, 0x03 | 0x1a | 0x1c)))
}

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
enum LongLines {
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

    /// The frames for a program in this state.
    fn encode(&self, state: &InputState, long_lines: LongLines) -> Result<VecDeque<Input>> {
        let text = match self.paste && state.tty {
            true => ptyhost_screen::paste(&self.text, state.modes).into(),
            false => self.text.clone(),
        };
        let text = match state.cooked {
            Some(line) if long_lines == LongLines::Split => split_lines(&text, line),
            _ => text,
        };
        let keys = self.keys.iter().copied().chain(self.enter.then_some(Key::ENTER));
        let keys = keys.map(|key| key.encode(state.modes));
        let keys: Vec<Vec<u8>> =
            keys.map(|key| if !state.tty && key == b"\r" { b"\n".to_vec() } else { key }).collect();
        if let Some(CookedLine { limit, typed }) = state.cooked.filter(|_| !text.is_empty())
            && let Some(length) = CookedLine::lengths(typed, &text).find(|&length| length > limit)
        {
            return Err(Error::LineTooLong { length, limit });
        }
        let parts = chunks(text)
            .map(|chunk| (chunk, false))
            .chain(keys.into_iter().map(|key| (key.into(), true)));
        let input = |((data, is_key), seq)| Input {
            seq,
            separate: is_key && seq > 0,
            lazy_ack: false,
            data,
        };
        Ok(parts.zip(0..).map(input).collect())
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

impl Session {
    /// Types, and returns once all of it has been written to the program. It gives the offset of
    /// the output before the input, from which to read or wait for the response.
    pub async fn send(&self, typed: Typed) -> Result<Offset> {
        self.deliver(typed, LongLines::Refuse).await
    }

    /// Like [`Session::send`], for a program that reads a stream and does not take each read for a
    /// line. A line that cooked mode would cut is handed over in parts instead of being refused.
    pub async fn send_stream(&self, typed: Typed) -> Result<Offset> {
        self.deliver(typed, LongLines::Split).await
    }

    async fn deliver(&self, typed: Typed, long_lines: LongLines) -> Result<Offset> {
        if typed.text.len() > MAX_SEND {
            return Err(Error::usage(format!("the text is over the limit of {MAX_SEND} bytes")));
        }
        let mut written = 0;
        let sending = self.send_counting(&typed, long_lines, &mut written);
        let result = tokio::time::timeout(typed.timeout.unwrap_or(Duration::MAX), sending).await;
        let timed_out =
            || ErrorCode::TimedOut.because("the program did not take its input in time");
        result.unwrap_or_else(|_| Err(timed_out())).map_err(|error| match (error.code(), written) {
            (ErrorCode::TimedOut | ErrorCode::DeliveryUnknown, _) | (_, 1..) => {
                Error::PartlySent { written, source: Box::new(error) }
            }
            _ => error,
        })
    }

    async fn send_counting(
        &self,
        typed: &Typed,
        long_lines: LongLines,
        written: &mut u64,
    ) -> Result<Offset> {
        let mut link = Link::new(self, Patience::USUAL);
        let first_key = typed.keys.first().map(|key| key.encode(InputModes::default()));
        let first =
            if typed.text.is_empty() { &first_key.unwrap_or_default() } else { &typed.text[..] };
        if let Some(key) = signal_key(first) {
            // It is not to wait behind input that the program does not read.
            let answer = |event| Ok(matches!(event, Some(Event::Discarded(_))).then_some(()));
            link.ask(Request::Discard(Some(key)), true, answer).await?;
        }
        let state = match link.ask(Request::BeginInput(()), true, Ok).await? {
            Event::InputState(state) => state,
            other => return Err(unexpected(other)),
        };
        let mut unsent = typed.encode(&state, long_lines)?;
        let total: u64 = unsent.iter().map(|input| input.data.len() as u64).sum();
        let (mut sent, mut ended) = (0, false);
        loop {
            while sent - *written < INPUT_WINDOW as u64 && !ended {
                ended = unsent.is_empty();
                sent += unsent.front().map_or(0, |input| input.data.len() as u64);
                link.send(unsent.pop_front().map_or(Request::EndInput(typed.eof), Request::Input))?;
            }
            match link.next().await? {
                Heard::Event(Event::Ack(ack)) => *written = ack.written.min(sent),
                Heard::Event(Event::Done(())) => break,
                Heard::Event(other) => return Err(unexpected(other)),
                Heard::Disconnected if *written == total && !typed.eof => break,
                // A stuck server is replaced, which ends the wait one way or the other.
                Heard::Liveness(_) => {}
                Heard::Connected | Heard::Disconnected => {
                    return Err(
                        ErrorCode::DeliveryUnknown.because("the connection broke during the input")
                    );
                }
            }
        }
        link.finish();
        Ok(state.offset)
    }
}
