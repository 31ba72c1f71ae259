//! Writing input to the program: never blocking, and never one sender's inside another's.

use std::io;
use std::task::Poll;
use std::time::Duration;

use nix::sys::termios::{FlushArg, SpecialCharacterIndices, tcflush, tcgetattr};
use ptyhost_protocol::{CookedLine, ErrorCode, Event, InputState, Kind, Refusal};
use ptyhost_screen::is_typing;
use ptyhost_system::{Moment, Port, os};

use super::client::Client;
use crate::notes::Note;
use crate::peer::Typing;
use crate::session::Session;
use crate::shared::Word;
use crate::turn::Turn;

/// How long a sender that has begun and gone silent keeps the others waiting.
const FLOOR_WAIT: Duration = Duration::from_secs(2);
/// How long input that is to be read on its own waits for the program to read what came before.
const SEPARATE_WAIT: Duration = Duration::from_millis(250);
const SEPARATE_CHECK: Duration = Duration::from_millis(1);

/// The program's input.
pub struct Keyboard {
    port: Option<Port>,
    /// The length of the unfinished line that senders have typed in cooked mode.
    line: u32,
}

/// A client's turn at the keyboard.
pub enum Floor {
    /// One of its frames is partly written.
    Frame,
    /// It has begun, and has until this time to send more.
    Begun(Moment),
}

impl Keyboard {
    pub fn new(session: &Session) -> io::Result<Keyboard> {
        let input = match session.record().kind {
            Kind::Terminal => Some(&session.kit.output),
            Kind::Background(_) => session.kit.input.as_ref(),
            Kind::ScriptShell => None,
        };
        let port = input.map(|input| input.try_clone().and_then(Port::for_writing)).transpose()?;
        Ok(Keyboard { port, line: 0 })
    }

    /// Writes what the program will take of the clients' input, and of the answers to its queries.
    pub fn type_for(&mut self, clients: &mut [Client], session: &mut Session, turn: &mut Turn) {
        if let Some(holder) = clients.iter_mut().find(|client| client.floor.is_some()) {
            self.type_queue(holder, session, turn);
            if holder.floor.is_some() && !holder.gone {
                return;
            }
        }
        if let Some(port) = &mut self.port
            && port.poll_flush(turn.cx, &mut session.replies).is_pending()
        {
            return;
        }
        for client in clients {
            self.type_queue(client, session, turn);
            if client.floor.is_some() && !client.gone {
                return;
            }
        }
    }

    /// Drops all input that the program has not read, as a terminal does for Ctrl-C. The kernel
    /// would see that key only after the input before it, which may be never.
    pub fn discard(&mut self, clients: &mut [Client], asker: usize, session: &Session) {
        for (index, client) in clients.iter_mut().enumerate() {
            if index == asker {
                client.peer.acknowledge();
                client.peer.drop_typing();
            } else if !client.has_queued_input() {
                continue;
            } else if client.viewer().is_some() {
                // More of its input is on its way, and must not arrive without its start. So it is
                // told to drop the rest, and attaches again.
                client.peer.acknowledge();
                client.peer.send(Event::Discarded(true));
                client.peer.close();
            } else {
                let why = "another client interrupted the program, which dropped the input";
                client.peer.refuse(ErrorCode::Refused.because(why));
                client.peer.close();
            }
            (client.floor, client.separate_by) = (None, None);
        }
        self.line = 0;
        let _ = tcflush(&session.kit.far_side, FlushArg::TCIFLUSH);
    }

    fn type_queue(&mut self, client: &mut Client, session: &mut Session, turn: &mut Turn) {
        let had_room = client.peer.has_room();
        while client.peer.typing().is_some() {
            match self.type_next(client, session, turn) {
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(refusal)) => {
                    client.peer.drop_typing();
                    client.peer.refuse(refusal);
                    client.floor = None;
                }
                Poll::Pending => break,
            }
            if let Some(Floor::Begun(until)) = &mut client.floor {
                *until = turn.now + FLOOR_WAIT;
            }
        }
        if client.peer.typing().is_none() {
            client
                .floor
                .take_if(|floor| matches!(floor, Floor::Begun(until) if turn.is_due(*until)));
        }
        if !had_room && client.peer.has_room() {
            turn.again();
        }
    }

    fn type_next(
        &mut self,
        client: &mut Client,
        session: &mut Session,
        turn: &mut Turn,
    ) -> Poll<Result<(), Refusal>> {
        let id = session.folder.id();
        if session.has_ended() && !matches!(client.peer.typing(), Some(Typing::End { .. })) {
            return Poll::Ready(Err(Refusal::ended(id)));
        }
        if self.port.is_none() && !matches!(client.peer.typing(), Some(Typing::End { .. })) {
            let why = match session.record().kind {
                Kind::ScriptShell => "it runs scripts; use `ptyhost exec`",
                _ => {
                    "its stdin is closed or is not the host's; `new --no-tty --stdin` keeps one open"
                }
            };
            return Poll::Ready(Err(
                ErrorCode::Refused.because(format!("session {id} takes no input: {why}"))
            ));
        }
        match client.peer.typing() {
            Some(Typing::Bytes(_)) => return self.write(client, session, turn),
            Some(Typing::Begin) => {
                client.floor = Some(Floor::Begun(turn.now));
                client.peer.send(Event::InputState(self.begin(session)));
            }
            Some(&Typing::End { close }) => {
                if close && std::task::ready!(self.close(session, turn)).is_err() {
                    return Poll::Ready(Err(
                        ErrorCode::Failed.because("cannot end the program's input")
                    ));
                }
                client.floor = None;
                client.peer.send(Event::Done(()));
            }
            None => {}
        }
        client.peer.wrote(0);
        Poll::Ready(Ok(()))
    }

    fn begin(&mut self, session: &mut Session) -> InputState {
        session.drain_if_allowed();
        session.catch_up();
        session.mark_input();
        let tty = session.record().kind == Kind::Terminal;
        let cooked = tty && session.is_cooked();
        if !cooked {
            self.line = 0;
        }
        InputState {
            offset: session.journal.end(),
            tty,
            modes: session.terminal.input_modes(),
            cooked: cooked.then_some(CookedLine { limit: os::MAX_COOKED_LINE, typed: self.line }),
        }
    }

    fn write(
        &mut self,
        client: &mut Client,
        session: &mut Session,
        turn: &mut Turn,
    ) -> Poll<Result<(), Refusal>> {
        let (Some(Typing::Bytes(input)), Some(port)) = (client.peer.typing(), &mut self.port)
        else {
            return Poll::Ready(Ok(()));
        };
        let input = input.clone();
        if input.separate {
            let by = *client.separate_by.get_or_insert(turn.now + SEPARATE_WAIT);
            // A cooked line is not handed over before its end, so there is nothing to wait for.
            if turn.now < by && !session.is_cooked() && session.has_unread_input() {
                turn.after(SEPARATE_CHECK);
                return Poll::Pending;
            }
        }
        let typed = client.viewer().is_none() || is_typing(&input.data);
        if typed && !matches!(client.floor, Some(Floor::Frame)) {
            client.viewer_mut().into_iter().for_each(|viewer| viewer.typed(session));
            if client.floor.is_none() {
                session.mark_input();
            }
            session.note_typing(&input.data, turn.now);
        }
        client.floor.get_or_insert(Floor::Frame);
        let written = match std::task::ready!(port.poll_write(turn.cx, &input.data)) {
            Ok(written) => written,
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Poll::Ready(Err(
                    ErrorCode::Ended.because("the program has closed its stdin")
                ));
            }
            Err(error) => return Poll::Ready(Err(Refusal::failed("write to the program", error))),
        };
        client.separate_by = None;
        if session.record().kind == Kind::Terminal {
            let cooked = matches!(client.floor, Some(Floor::Begun(_))) && session.is_cooked();
            self.line = if cooked {
                CookedLine::lengths(self.line, &input.data[..written]).last().unwrap_or(0)
            } else {
                0
            };
        }
        if client.peer.wrote(written) {
            client.floor.take_if(|floor| matches!(floor, Floor::Frame));
        }
        client.ack_owed = input.lazy_ack;
        if !input.lazy_ack {
            client.peer.acknowledge();
        }
        Poll::Ready(Ok(()))
    }

    /// Closes a pipe. A terminal is sent its end-of-file character: twice after an unfinished
    /// line, where the first only hands that line over.
    fn close(&mut self, session: &mut Session, turn: &mut Turn) -> Poll<io::Result<()>> {
        if session.record().kind != Kind::Terminal {
            (self.port, session.kit.input) = (None, None);
            session.page.set(Word::InputClosed, 1);
            Note::Look.send(&session.kit.notes, &[]);
            return Poll::Ready(Ok(()));
        }
        let end =
            tcgetattr(&session.kit.far_side)?.control_chars[SpecialCharacterIndices::VEOF as usize];
        while let Some(port) = &mut self.port {
            std::task::ready!(port.poll_write(turn.cx, &[end]))?;
            if std::mem::take(&mut self.line) == 0 {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
