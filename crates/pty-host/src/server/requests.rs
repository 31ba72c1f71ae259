//! What each request does. Input is not among them: it goes from its peer to the keyboard.

use std::task::{Poll, ready};
use std::time::Duration;

use ptyhost_protocol::*;
use ptyhost_store::{LOCK_WAIT, StopOrder, still_locked};
use ptyhost_system::{os, process};

use super::claims::HeldClaim;
use super::client::{Awaiting, Feed};
use super::clients::Clients;
use super::feeds::{Reader, ScriptWaiter, Viewer, Waiter, Watcher};
use super::keyboard::Keyboard;
use crate::session::{FreshLook, OutputTaken, Session};
use crate::turn::Turn;

/// How often a rename is tried while another process has the lock on a name.
const LOCK_RETRY: Duration = Duration::from_millis(5);

/// A request's answer, unless it has none or that comes later.
type Answer = Result<Option<Event>, Error>;

/// The parts of the server that requests reach. A client is named by its index.
pub struct Dispatcher<'a> {
    pub session: &'a mut Session,
    pub clients: &'a mut Clients,
    pub keyboard: &'a mut Keyboard,
    /// How many lasting connections there is room for.
    pub capacity: usize,
}

impl Dispatcher<'_> {
    pub fn serve_requests(&mut self, turn: &mut Turn) {
        for index in 0..self.clients.connected.len() {
            self.serve_client(index, turn);
        }
    }

    fn serve_client(&mut self, index: usize, turn: &mut Turn) {
        loop {
            let client = &mut self.clients.connected[index];
            let next = client.deferred.take().or_else(|| client.peer.next_request());
            let Some(request) = next else { return };
            let Poll::Ready(answer) = self.serve(index, &request, turn) else {
                self.clients.connected[index].deferred = Some(request);
                return;
            };
            if let Some(event) = answer.unwrap_or_else(|error| Some(Event::Refused(error))) {
                self.clients.connected[index].peer.send(event);
            }
        }
    }

    /// Carries out a request. `Pending` means that it has done nothing, and needs the next turn.
    fn serve(&mut self, index: usize, request: &Request, turn: &mut Turn) -> Poll<Answer> {
        self.require_room(index, request)?;
        let client = &mut self.clients.connected[index];
        let session = &mut *self.session;
        let mut answer = None;
        match request {
            Request::Status(()) => {
                let look = ready!(session.poll_look());
                answer = Some(Event::Status(Box::new(self.status(&look, turn))));
            }
            Request::Summary(lines) => {
                let look = ready!(session.poll_look());
                answer = Some(Event::Summary(Box::new(self.summary(*lines, &look, turn))));
            }
            Request::Screen(options) => {
                for event in session.current_screen().text(*options) {
                    client.peer.send(event);
                }
            }
            Request::View(options) => {
                let look = ready!(session.poll_look());
                self.attach(index, options, look.output_taken());
                answer = Some(Event::Status(Box::new(self.status(&look, turn))));
            }
            Request::Read(options) => answer = Some(self.read(index, *options)),
            Request::Watch(lines) => client.feed = Feed::Watch(Box::new(Watcher::new(*lines))),
            Request::Await(conditions) => {
                check_conditions(conditions, session)?;
                client.awaiting = Some(Awaiting::Wait(Waiter::new(*conditions, turn.now)));
            }
            Request::Resize(size) => {
                if let Some(viewer) = client.viewer_mut() {
                    let taken = ready!(session.poll_output());
                    viewer.resize(*size, session, taken);
                }
            }
            Request::Theme(theme) if client.viewer().is_some_and(Viewer::is_writable) => {
                session.learn_theme(*theme);
            }
            Request::Repaint(()) => {
                if let Some(viewer) = client.viewer_mut() {
                    viewer.ask_for_repaint();
                }
            }
            Request::Shown(offset) => {
                if let Some(viewer) = client.viewer_mut() {
                    viewer.note_shown(*offset);
                }
                if let Some(HeldClaim { place: Some(place), .. }) = &mut client.claim {
                    *place = (*offset).max(*place);
                }
            }
            Request::Claim(Some(claim)) => {
                if let Some(agent) = &claim.agent {
                    session.offer_agent(agent);
                }
                self.clients.claim(index, claim.clone());
            }
            Request::Claim(None) => client.claim = None,
            Request::Discard(key) => {
                let applies = key.is_none_or(|key| session.io().takes_for_signal(key));
                if applies {
                    self.keyboard.discard(&mut self.clients.connected, index, session);
                }
                answer = Some(Event::Discarded(applies));
            }
            Request::Stop(request) => ready!(self.stop(index, request, turn))?,
            Request::Signal(request) => {
                let pids = session.signal(&request.name, process::sender(client.pid))?;
                answer = Some(Event::Signalled(pids));
            }
            Request::Change(change) => return self.change(index, change, turn),
            Request::Exec(request) => {
                let taken = ready!(session.poll_output());
                answer =
                    Some(Event::Script(Box::new(ready!(self.exec(index, request, taken, turn))?)));
            }
            Request::CancelScript(()) => match session.cancel_script(turn)? {
                Some(id) => client.awaiting = Some(Awaiting::Script(ScriptWaiter::new(id))),
                None => answer = Some(Event::Done(())),
            },
            Request::Layout(()) => client.send_layout(session.record()),
            Request::Recap(from) => {
                let taken = ready!(session.poll_output());
                answer = Some(Event::Recap(Box::new(session.recap(*from, taken))));
            }
            Request::Commands(()) => {
                ready!(session.poll_output());
                answer = Some(Event::Commands(session.commands()));
            }
            Request::Environment(()) => answer = Some(Event::Environment(session.environment()?)),
            // A theme from any other client is ignored, and the peer gives no other request.
            _ => {}
        }
        Poll::Ready(Ok(answer))
    }

    /// Refuses, and closes the connection, if the request would have it stay and there is no room.
    fn require_room(&mut self, index: usize, request: &Request) -> Result<(), Error> {
        use Request::*;
        let lasts =
            matches!(request, View(_) | Read(_) | Watch(_) | Await(_) | Exec(_) | Claim(Some(_)));
        if !lasts
            || self.clients.connected[index].is_lasting()
            || self.clients.count_lasting() < self.capacity
        {
            return Ok(());
        }
        self.clients.connected[index].peer.close();
        Err(ErrorCode::Failed.because(format!(
            "the session's server has no descriptors left for more than its {} clients",
            self.capacity
        )))
    }

    fn sender(&self, index: usize) -> Sender {
        process::sender(self.clients.connected[index].pid)
    }

    fn status(&mut self, look: &FreshLook, turn: &mut Turn) -> Status {
        let mut status = self.session.status(look, self.clients.has_queued_input(), turn);
        status.clients = self.clients.describe_viewers(self.session.record().size());
        status
    }

    fn summary(&mut self, lines: u16, look: &FreshLook, turn: &mut Turn) -> Summary {
        let preview =
            if lines == 0 { Vec::new() } else { self.session.current_screen().preview(lines) };
        Summary::new(self.status(look, turn), preview)
    }

    fn attach(&mut self, index: usize, options: &ViewOptions, taken: OutputTaken) {
        let by = self.sender(index);
        if options.detach_others && !options.read_only {
            let reason = format!("{} attached and detached the others", Process::from(by.clone()));
            self.clients.detach_viewers(&reason, self.session);
        }
        self.clients.attach(index, Viewer::attach(options.clone(), by, self.session, taken));
    }

    fn read(&mut self, index: usize, options: ReadOptions) -> Event {
        let (reader, extent) = Reader::new(options, self.session.state());
        let client = &mut self.clients.connected[index];
        client.feed = Feed::Read(reader);
        match &mut client.claim {
            Some(held) => {
                let says_its_place = held.claim.remote && options.lossless;
                held.place = says_its_place.then_some(extent.from);
            }
            None if options.lossless => self.clients.note_unclaimed_reader(),
            None => {}
        }
        Event::Reading(extent)
    }

    fn stop(
        &mut self,
        index: usize,
        request: &StopRequest,
        turn: &mut Turn,
    ) -> Poll<Result<(), Error>> {
        if self.session.is_over() {
            // All that is left to stop is the wait for clients.
            self.clients.give_up_claims(self.session.state().is_on_disk());
        }
        let order = StopOrder::asked_by(self.sender(index), request.clone());
        ready!(self.session.stop(order, self.clients.has_queued_input(), turn))?;
        self.clients.connected[index].awaiting = Some(Awaiting::Stop);
        Poll::Ready(Ok(()))
    }

    fn change(&mut self, index: usize, change: &Change, turn: &mut Turn) -> Poll<Answer> {
        match change {
            Change::Detach => {
                let reason = format!("detached by {}", Process::from(self.sender(index)));
                self.clients.detach_viewers(&reason, self.session);
            }
            Change::Resize { size } => {
                self.session.state().require_running()?;
                let taken = ready!(self.session.poll_output());
                self.session.resize(*size, taken);
            }
            _ => {
                let done = self.session.change(change, self.sender(index), turn.now)?;
                if done.is_none() {
                    let retry = Awaiting::Change(change.clone(), turn.now + LOCK_WAIT);
                    self.clients.connected[index].awaiting = Some(retry);
                    return Poll::Ready(Ok(None));
                }
            }
        }
        Poll::Ready(Ok(Some(Event::Done(()))))
    }

    fn exec(
        &mut self,
        index: usize,
        request: &ExecRequest,
        taken: OutputTaken,
        turn: &mut Turn,
    ) -> Poll<Result<Script, Error>> {
        let client = &mut self.clients.connected[index];
        let agent = client.claim.as_ref().and_then(|held| held.claim.agent.as_ref());
        if let Some(agent) = agent.filter(|_| self.session.record().running_script().is_none()) {
            self.session.follow_agent(agent);
        }
        let script = ready!(self.session.exec(request, taken, turn))?;
        if let Some(held) = client.claim.as_mut().filter(|held| held.claim.to == Claimed::Output) {
            held.place.get_or_insert(script.from);
        }
        let is_running = script.state == ScriptState::Running;
        client.awaiting =
            is_running.then(|| Awaiting::Script(ScriptWaiter::new(script.id.clone())));
        Poll::Ready(Ok(script))
    }

    /// Queues the answers, and the watchers' summaries, that have become due.
    pub fn answer_waiting(&mut self, turn: &mut Turn) {
        for index in 0..self.clients.connected.len() {
            if let Poll::Ready(answer) = self.poll_awaited(index, turn) {
                let client = &mut self.clients.connected[index];
                client.awaiting = None;
                client.peer.send(answer);
            }
            self.update_watcher(index, turn);
        }
    }

    fn poll_awaited(&mut self, index: usize, turn: &mut Turn) -> Poll<Event> {
        let awaiting = &self.clients.connected[index].awaiting;
        let is_waiter = matches!(awaiting, Some(Awaiting::Wait(_) | Awaiting::Script(_)));
        let has_queued_input = is_waiter && self.clients.has_queued_input();
        let client = &mut self.clients.connected[index];
        let session = &mut *self.session;
        Poll::Ready(match &mut client.awaiting {
            Some(Awaiting::Stop) if !session.state().is_being_stopped() => {
                let look = ready!(session.poll_look());
                Event::Status(Box::new(self.status(&look, turn)))
            }
            Some(Awaiting::Wait(waiter)) => Event::Awaited(ready!(waiter.poll(
                &mut client.peer,
                session,
                has_queued_input,
                turn
            ))),
            Some(Awaiting::Script(waiter)) => {
                let script = ready!(waiter.poll(session, has_queued_input, turn));
                script.map(Box::new).map_or_else(Event::Refused, Event::Script)
            }
            Some(Awaiting::Change(_, until)) if turn.now >= *until => {
                Event::Refused(still_locked("claim the name"))
            }
            Some(Awaiting::Change(change, _)) => {
                match session.change(change, process::sender(client.pid), turn.now) {
                    Ok(Some(())) => Event::Done(()),
                    Ok(None) => {
                        turn.after(LOCK_RETRY);
                        return Poll::Pending;
                    }
                    Err(error) => Event::Refused(error),
                }
            }
            Some(Awaiting::Stop) | None => return Poll::Pending,
        })
    }

    fn update_watcher(&mut self, index: usize, turn: &mut Turn) {
        let client = &mut self.clients.connected[index];
        let Feed::Watch(watcher) = &mut client.feed else { return };
        if client.peer.unsent() >= CHUNK {
            return;
        }
        let Some(lines) = watcher.lines_due(self.session.state(), turn) else { return };
        let Poll::Ready(look) = self.session.poll_look() else { return };
        let summary = self.summary(lines, &look, turn);
        let client = &mut self.clients.connected[index];
        if let Feed::Watch(watcher) = &mut client.feed {
            watcher.offer(summary, &mut client.peer, self.session.state(), turn);
        }
    }
}

fn check_conditions(conditions: &Conditions, session: &Session) -> Result<(), Error> {
    let has_terminal = session.io().is_terminal() && !session.state().has_ended();
    if conditions.input && has_terminal && !os::shows_terminal_reads() {
        return Err(ErrorCode::Refused.because(
            "this system does not show whether a program waits for input: \
             wait for its prompt, for quiet or for it to be idle",
        ));
    }
    Ok(())
}
