//! What each request does.

use ptyhost_protocol::*;
use ptyhost_system::process;

use super::client::{Feed, Pending};
use super::reader::Reader;
use super::waiter::Waiter;
use super::watcher::Watcher;
use super::{Server, door, viewer};
use crate::turn::Turn;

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
        let (client, session) = (&mut self.clients[index], &mut self.session);
        let by = || process::sender(client.pid);
        match request {
            Request::View(_) | Request::Watch(_) | Request::Await(_) if client.crowded => {
                client.peer.close();
                return Err(door::crowded());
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
                if let Some(expected) = self.expected.as_mut().filter(|_| options.lossless) {
                    expected.readers = expected.readers.saturating_sub(1);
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
                client.viewer_mut().into_iter().for_each(|v| v.pace.shown(offset))
            }
            Request::Screen(options) => {
                let (text, info) = session.screen(options);
                chunks(text.into()).for_each(|chunk| client.peer.send(Event::Text(Text(chunk))));
                return Ok(Some(Event::Screen(info)));
            }
            Request::Await(conditions) => {
                client.pending = Some(Pending::Wait(Waiter::new(conditions, turn.now)))
            }
            Request::Stop(request) => {
                let by = client.pid;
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
                return session.change(change, by()).map(Event::Done).map(Some);
            }
            Request::Exec(request) => {
                let script = session.exec(request)?;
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
