//! Writing input to the program: never blocking, and never one sender's inside another's.

use std::io;
use std::task::{Poll, ready};
use std::time::Duration;

use ptyhost_protocol::{CookedLine, Error, ErrorCode, Event, Input, InputState, Kind};
use ptyhost_screen::is_typing;
use ptyhost_system::os;

use super::client::{Client, Floor};
use super::peer::Typing;
use crate::session::{OutputTaken, Session};
use crate::turn::Turn;

/// How long a sender that has begun and gone silent keeps the others waiting.
const FLOOR_WAIT: Duration = Duration::from_secs(2);
/// How long input that is to be read on its own waits for the program to read what came before.
const SEPARATE_WAIT: Duration = Duration::from_millis(250);
const SEPARATE_CHECK: Duration = Duration::from_millis(1);

/// Takes turns among the clients' input and the answers to the program's queries.
#[derive(Default)]
pub struct Keyboard {
    /// The length of the unfinished line that senders have typed in cooked mode.
    line: u32,
}

impl Keyboard {
    /// Writes what the program will take of the clients' input, and of the answers to its queries.
    pub fn type_for(&mut self, clients: &mut [Client], session: &mut Session, turn: &mut Turn) {
        if let Some(holder) = clients.iter_mut().find(|client| client.floor.is_some()) {
            self.type_queue(holder, session, turn);
            if holder.floor.is_some() && !holder.gone {
                return;
            }
        }
        let Poll::Ready(_) = session.poll_write_replies(turn.cx) else { return };
        for client in clients {
            self.type_queue(client, session, turn);
            if client.floor.is_some() && !client.gone {
                return;
            }
        }
    }

    /// Drops all input that the program has not read, as a terminal does for Ctrl-C. The kernel
    /// would see that key only after the input before it, which may be never.
    pub fn discard(&mut self, clients: &mut [Client], asker: usize, session: &mut Session) {
        for (index, client) in clients.iter_mut().enumerate() {
            if index == asker {
                client.peer.acknowledge();
                client.peer.drop_typing();
            } else if !client.peer.has_queued_input() {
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
            client.floor = None;
            client.separate_by = None;
        }
        self.line = 0;
        session.discard_input();
    }

    fn type_queue(&mut self, client: &mut Client, session: &mut Session, turn: &mut Turn) {
        let had_room = client.peer.has_room();
        while client.peer.typing().is_some() {
            match self.type_next(client, session, turn) {
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(error)) => {
                    client.peer.drop_typing();
                    client.peer.refuse(error);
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
    ) -> Poll<Result<(), Error>> {
        match client.peer.typing() {
            Some(Typing::Bytes(input)) => {
                require_input(session)?;
                return self.write(input.clone(), client, session, turn);
            }
            Some(Typing::Begin) => {
                require_input(session)?;
                let taken = ready!(session.poll_output());
                client.floor = Some(Floor::Begun(turn.now));
                client.peer.send(Event::InputState(self.begin(session, taken)));
            }
            Some(&Typing::End { close }) => {
                if close {
                    // The pipe of a script shell is the host's own way to it.
                    if session.record().kind.runs_scripts() {
                        require_input(session)?;
                    }
                    let closed = ready!(self.close(session, turn));
                    closed.map_err(|error| Error::failed("end the program's input", error))?;
                }
                client.floor = None;
                client.peer.send(Event::Done(()));
            }
            None => {}
        }
        client.peer.finish_typing();
        Poll::Ready(Ok(()))
    }

    /// The modes and the offset that it gives count all of the output so far.
    fn begin(&mut self, session: &mut Session, _: OutputTaken) -> InputState {
        session.note_input();
        let tty = session.io().is_terminal();
        let cooked = tty && session.io().is_cooked();
        if !cooked {
            self.line = 0;
        }
        InputState {
            offset: session.journal().end(),
            tty,
            modes: session.current_screen().terminal.input_modes(),
            cooked: cooked.then_some(CookedLine { limit: os::MAX_COOKED_LINE, typed: self.line }),
        }
    }

    /// Writes some of the input at the front of a client's queue.
    fn write(
        &mut self,
        input: Input,
        client: &mut Client,
        session: &mut Session,
        turn: &mut Turn,
    ) -> Poll<Result<(), Error>> {
        if input.separate {
            let by = *client.separate_by.get_or_insert(turn.now + SEPARATE_WAIT);
            // A cooked line is not handed over before its end, so there is nothing to wait for.
            if turn.now < by && !session.io().is_cooked() && session.io().has_unread_input() {
                turn.after(SEPARATE_CHECK);
                return Poll::Pending;
            }
        }
        // A viewer's terminal also sends things that nobody typed, such as a change of focus.
        let is_typed = client.viewer().is_none() || is_typing(&input.data);
        if is_typed && !matches!(client.floor, Some(Floor::Frame)) {
            if let Some(viewer) = client.viewer_mut() {
                ready!(viewer.prepare_to_type(session));
            }
            if client.floor.is_none() {
                session.note_input();
            }
            session.note_typing(&input.data, turn);
        }
        client.floor.get_or_insert(Floor::Frame);
        let written =
            ready!(session.poll_write_input(turn.cx, &input.data)).map_err(|error| match error
                .kind()
            {
                io::ErrorKind::BrokenPipe => {
                    ErrorCode::Ended.because("the program has closed its stdin")
                }
                _ => Error::failed("write to the program", error),
            })?;
        client.separate_by = None;
        let counts_line = matches!(client.floor, Some(Floor::Begun(_))) && session.io().is_cooked();
        self.line = if counts_line {
            CookedLine::lengths(self.line, &input.data[..written]).last().unwrap_or(0)
        } else {
            0
        };
        let is_finished = client.peer.wrote(written);
        client.floor.take_if(|floor| is_finished && matches!(floor, Floor::Frame));
        Poll::Ready(Ok(()))
    }

    /// Closes a pipe. A terminal is sent its end-of-file character: twice after an unfinished
    /// line, where the first only hands that line over.
    fn close(&mut self, session: &mut Session, turn: &mut Turn) -> Poll<io::Result<()>> {
        if !session.io().is_terminal() {
            session.close_input();
            return Poll::Ready(Ok(()));
        }
        let key = session.io().end_of_file_key()?;
        if self.line > 0 {
            ready!(session.poll_write_input(turn.cx, &[key]))?;
            self.line = 0;
        }
        session.poll_write_input(turn.cx, &[key]).map_ok(drop)
    }
}

/// Refuses unless the program can be typed at.
fn require_input(session: &Session) -> Result<(), Error> {
    let id = &session.record().id;
    if session.state().has_ended() {
        return Err(Error::Ended { session: id.clone() });
    }
    let why = match session.record().kind {
        Kind::ScriptTerminal if session.record().running_script().is_none() => {
            "no script is running; use `ptyhost exec`"
        }
        _ if session.io().takes_input() => return Ok(()),
        Kind::ScriptShell => {
            "it runs scripts with no terminal; use `ptyhost exec`, with --tty for a new shell that can be typed at"
        }
        _ => "its stdin is closed or is not the host's; `new --no-tty --stdin` keeps one open",
    };
    Err(ErrorCode::Refused.because(format!("session {id} takes no input: {why}")))
}
