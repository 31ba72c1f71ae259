//! What each request does.

use std::time::Duration;

use ptyhost_protocol::*;
use ptyhost_system::store::{LOCK_WAIT, still_locked};
use ptyhost_system::{os, process};

use super::claims::Present;
use super::client::{Feed, Pending};
use super::reader::Reader;
use super::waiter::Waiter;
use super::watcher::Watcher;
use super::{Server, viewer};
use crate::turn::Turn;

/// How often a rename is tried while another process has the lock on a name.
const LOCK_RETRY: Duration = Duration::from_millis(5);

impl Server {
    pub(super) fn serve_requests(&mut self, index: usize, turn: &mut Turn) {
        self.clients[index].receive(turn);
        while let Some(request) = self.clients[index].peer.next_request() {
            match self.serve(index, request, turn) {
                Ok(Some(answer)) => self.clients[index].peer.send(answer),
                Ok(None) => {}
                Err(refusal) => self.clients[index].peer.refuse(refusal),
            }
        }
    }

    /// Carries out a request that its [`crate::peer::Peer`] has admitted.
    fn serve(
        &mut self,
        index: usize,
        request: Request,
        turn: &mut Turn,
    ) -> Result<Option<Event>, Refusal> {
        if is_lasting(&request) && !self.clients[index].is_lasting() {
            let room = self.door.require_room(&self.clients);
            room.inspect_err(|_| self.clients[index].peer.close())?;
        }
        let (client, session) = (&mut self.clients[index], &mut self.session);
        let by = || process::sender(client.pid);
        match request {
            Request::Claim(Some(claim)) => self.claim(index, claim),
            Request::Claim(None) => client.claim = None,
            Request::Discard(key) => {
                let applies = key.is_none_or(|key| session.takes_for_signal(key));
                if applies {
                    self.keyboard.discard(&mut self.clients, index, session);
                }
                return Ok(Some(Event::Discarded(applies)));
            }
            Request::Status(()) => return Ok(Some(Event::Status(Box::new(self.status())))),
            Request::Summary(lines) => {
                return Ok(Some(Event::Summary(Box::new(self.summary(lines)))));
            }
            Request::View(options) => {
                return Ok(Some(Event::Status(Box::new(self.attach(index, options)))));
            }
            Request::Read(options) => {
                let (reader, extent) = Reader::new(options, session);
                client.feed = Feed::Read(reader);
                match &mut client.claim {
                    Some(present) => {
                        let says_its_place = present.claim.remote && options.lossless;
                        present.place = says_its_place.then_some(extent.from);
                    }
                    None if options.lossless => _ = self.absent.arrive(None),
                    None => {}
                }
                return Ok(Some(Event::Reading(extent)));
            }
            Request::Watch(lines) => client.feed = Feed::Watch(Box::new(Watcher::new(lines))),
            Request::Resize(size) => {
                client.viewer_mut().into_iter().for_each(|v| v.resize(size, session))
            }
            Request::Theme(theme) if client.viewer().is_some_and(viewer::Viewer::is_writable) => {
                session.learn_theme(theme);
            }
            Request::Repaint(()) => {
                client.viewer_mut().into_iter().for_each(|v| v.pace.invalidate())
            }
            Request::Shown(offset) => {
                client.viewer_mut().into_iter().for_each(|v| v.pace.shown(offset));
                if let Some(Present { place: Some(place), .. }) = &mut client.claim {
                    *place = offset.max(*place);
                }
            }
            Request::Screen(options) => {
                let (text, info) = session.screen(options);
                chunks(text.into()).for_each(|chunk| client.peer.send(Event::Text(Text(chunk))));
                return Ok(Some(Event::Screen(info)));
            }
            Request::Await(conditions) => {
                let is_terminal = session.record().kind == Kind::Terminal && !session.has_ended();
                if conditions.input && is_terminal && !os::shows_terminal_reads() {
                    return Err(ErrorCode::Refused.because(
                        "this system does not show whether a program waits for input: \
                         wait for its prompt, for quiet or for it to be idle",
                    ));
                }
                client.pending = Some(Pending::Wait(Waiter::new(conditions, turn.now)))
            }
            Request::Stop(request) => {
                let by = client.pid;
                if session.is_over() {
                    // All that is left to stop is the wait for clients: those that may be out of
                    // reach, and those that can read the rest from disk.
                    self.absent.give_up();
                    let on_disk = session.is_on_disk();
                    for client in &mut self.clients {
                        client.gone |=
                            client.claim.take_if(|own| on_disk || own.claim.remote).is_some();
                    }
                }
                session.clients.queued_input |=
                    self.clients.iter().any(|client| client.has_queued_input());
                session.stop(Cause::Killed, None, by, request)?;
                self.clients[index].pending = Some(Pending::Stop);
            }
            Request::Signal(request) => {
                return session.signal(&request.name, by()).map(Event::Signalled).map(Some);
            }
            Request::Change(Change::Detach) => {
                let reason = format!("detached by {}", Process::from(by()));
                self.detach_viewers(&reason);
                return Ok(Some(Event::Done(())));
            }
            Request::Change(change) => {
                let done = session.change(change.clone(), by())?;
                if done.is_none() {
                    client.pending = Some(Pending::Change(change, turn.now + LOCK_WAIT));
                }
                return Ok(done.map(Event::Done));
            }
            Request::Exec(request) => {
                let agent = client.claim.as_ref().and_then(|own| own.claim.agent.as_ref());
                if let Some(agent) = agent.filter(|_| session.running_script().is_none()) {
                    session.follow_agent(agent);
                }
                let script = session.exec(request)?;
                if let Some(present) =
                    client.claim.as_mut().filter(|own| own.claim.to == Claimed::Output)
                {
                    present.place.get_or_insert(script.from);
                }
                client.pending = (script.state == ScriptState::Running)
                    .then(|| Pending::Script(script.id.clone()));
                return Ok(Some(Event::Script(script)));
            }
            Request::CancelScript(()) => {
                client.pending = session.cancel_script()?.map(Pending::Script);
                return Ok(client.pending.is_none().then_some(Event::Done(())));
            }
            // Input is in the peer's queue, and the peer refuses the rest.
            _ => {}
        }
        Ok(None)
    }

    fn claim(&mut self, index: usize, claim: Claim) {
        let is_same = |own: &mut Present| own.claim.id == claim.id;
        let mut earlier = None;
        for (other, client) in self.clients.iter_mut().enumerate() {
            if let Some(present) = client.claim.take_if(is_same) {
                // A link that went silent leaves its connection open at this end.
                client.gone |= other != index;
                earlier = Some(present.place);
            }
        }
        let place = match earlier {
            Some(place) => place,
            None if claim.to == Claimed::Search => None,
            None => self.absent.arrive(Some(claim.id)),
        };
        claim.agent.iter().for_each(|agent| self.session.offer_agent(agent));
        self.clients[index].claim = Some(Present::new(claim, place));
    }

    fn viewers(&self) -> Vec<Viewer> {
        let size = self.session.record().size();
        self.clients
            .iter()
            .filter(|client| !client.gone)
            .filter_map(|c| Some(c.viewer()?.describe(size)))
            .collect()
    }

    fn status(&mut self) -> Status {
        self.session.clients.queued_input =
            self.clients.iter().any(|client| client.has_queued_input());
        self.session.status(self.viewers())
    }

    fn summary(&mut self, lines: u16) -> Summary {
        Summary { status: self.status(), preview: self.session.preview(lines) }
    }

    fn attach(&mut self, index: usize, options: ViewOptions) -> Status {
        let by = process::sender(self.clients[index].pid);
        if options.detach_others && !options.read_only {
            self.detach_viewers(&format!(
                "{} attached and detached the others",
                Process::from(by.clone())
            ));
        }
        self.to_log.push(Happening::Attached { by: by.clone(), read_only: options.read_only });
        let viewer = viewer::Viewer::attach(options, by, &mut self.session);
        self.clients[index].feed = Feed::View(Box::new(viewer));
        self.status()
    }

    fn detach_viewers(&mut self, reason: &str) {
        for client in self.clients.iter_mut().filter(|client| client.viewer().is_some()) {
            self.to_log.push(Happening::Detached { by: client.viewer_name() });
            client.feed = Feed::None;
            client.peer.send(Event::Detached(reason.to_owned()));
            client.peer.close();
        }
        self.session.changes += 1;
    }

    /// Sends the answers that have become due.
    pub(super) fn answer_pending(&mut self, index: usize, turn: &mut Turn) {
        let (client, session) = (&mut self.clients[index], &mut self.session);
        let answer = match &mut client.pending {
            Some(Pending::Stop) if !session.is_settling() => {
                Some(Event::Status(Box::new(self.status())))
            }
            Some(Pending::Wait(waiter)) => {
                waiter.check(&mut client.peer, session, turn).map(Event::Awaited)
            }
            Some(Pending::Script(id)) => match session.record().script(id) {
                Ok(script) => {
                    (script.state != ScriptState::Running).then(|| Event::Script(script.clone()))
                }
                Err(refusal) => Some(Event::Refused(refusal)),
            },
            Some(Pending::Change(_, until)) if turn.now >= *until => {
                Some(Event::Refused(still_locked("claim the name")))
            }
            Some(Pending::Change(change, _)) => {
                turn.after(LOCK_RETRY);
                let done = session.change(change.clone(), process::sender(client.pid)).transpose();
                session.commit(turn);
                done.map(|done| done.map_or_else(Event::Refused, Event::Done))
            }
            Some(Pending::Stop) | None => None,
        };
        let client = &mut self.clients[index];
        if let Some(answer) = answer {
            client.pending = None;
            client.peer.send(answer);
        }
        if let Feed::Watch(watcher) = &mut client.feed
            && client.peer.outbox.len() < CHUNK
            && let Some(lines) = watcher.is_due(&self.session, turn)
        {
            let summary = self.summary(lines);
            let client = &mut self.clients[index];
            if let Feed::Watch(watcher) = &mut client.feed
                && watcher.is_news(&summary, &self.session, turn)
            {
                client.peer.send(Event::Summary(Box::new(summary)));
            }
        }
    }
}

/// Whether a request keeps its connection open for longer than an answer takes.
fn is_lasting(request: &Request) -> bool {
    use Request::*;
    matches!(request, View(_) | Read(_) | Watch(_) | Await(_) | Exec(_) | Claim(Some(_)))
}
