//! All of a server's clients, with those that it expects back, and what they mean together.

use ptyhost_protocol::{self as protocol, Claim, Claimed, Event, Happening, Offset, Size};
use ptyhost_system::Moment;

use super::claims::{AbsentClaims, HeldClaim};
use super::client::{Awaiting, Client, Feed};
use super::feeds::Viewer;
use crate::session::{ClientFacts, Session, State};
use crate::shared::page::Word;
use crate::turn::Turn;

/// What the shared page says when no reader has a place.
const NO_PLACE: Offset = Offset(u64::MAX);

pub struct Clients {
    pub connected: Vec<Client>,
    absent: AbsentClaims,
    /// What goes to the event log once the clients have been served, so that none waits for that.
    to_log: Vec<Happening>,
}

impl Clients {
    /// None is connected yet. The shared page says which to expect.
    pub fn new(state: &State, is_first_server: bool) -> Clients {
        let count = state.page().get(Word::Readers);
        let place = state.page().offset(Word::ReaderPlace);
        let may_have_left = !is_first_server && state.is_on_disk() && place == NO_PLACE;
        let absent = AbsentClaims::new(count, place, Moment::now(), may_have_left);
        Clients { connected: Vec::new(), absent, to_log: Vec::new() }
    }

    fn viewers(&self) -> impl DoubleEndedIterator<Item = &Viewer> {
        self.connected.iter().filter(|client| !client.gone).filter_map(Client::viewer)
    }

    /// The viewers as a status lists them, in a session of this size.
    pub fn describe_viewers(&self, size: Size) -> Vec<protocol::Viewer> {
        self.viewers().map(|viewer| viewer.describe(size)).collect()
    }

    pub fn has_queued_input(&self) -> bool {
        self.connected.iter().any(|client| client.peer.has_queued_input())
    }

    pub fn facts(&self) -> ClientFacts {
        ClientFacts {
            has_writer: self.viewers().any(Viewer::is_writable),
            has_queued_input: self.has_queued_input(),
            oldest_mark: self.viewers().filter_map(Viewer::next_mark).min(),
        }
    }

    /// The place of the lossless reader that is furthest behind.
    pub fn lossless_place(&self) -> Option<Offset> {
        self.connected.iter().filter_map(Client::lossless_place).chain(self.absent.place()).min()
    }

    /// Whether the creator that was to attach has done so.
    pub fn has_creators_view(&self) -> bool {
        let is_painted = |client: &Client| client.viewer().is_some_and(Viewer::is_painted);
        self.connected.iter().any(|client| client.claim.is_some() && is_painted(client))
    }

    /// Whether any looks at the session again whenever that changes.
    pub fn has_observers(&self) -> bool {
        self.connected.iter().any(|client| {
            matches!(client.feed, Feed::Watch(_))
                || matches!(client.awaiting, Some(Awaiting::Wait(_)))
        })
    }

    pub fn count_lasting(&self) -> usize {
        self.connected.iter().filter(|client| client.is_lasting()).count()
    }

    pub fn is_any_owed(&self) -> bool {
        self.connected.iter().any(|client| !client.gone && client.is_owed())
    }

    pub fn is_any_awaiting_stop(&self) -> bool {
        self.connected.iter().any(|client| matches!(client.awaiting, Some(Awaiting::Stop)))
    }

    /// Whether the host of a session that is over has to stay for a claim.
    pub fn keep_the_host(&self, now: Moment) -> bool {
        let claims = |client: &Client| client.claim.is_some() || client.lossless_place().is_some();
        self.connected.iter().any(claims) || self.absent.keep_the_host(now)
    }

    /// Gives a client a claim, with the place that an earlier connection of its own had.
    pub fn claim(&mut self, index: usize, claim: Claim) {
        let mut earlier = None;
        for (other, client) in self.connected.iter_mut().enumerate() {
            let taken = client.claim.take_if(|held| held.claim.id == claim.id);
            if let Some(held) = taken {
                // A link that went silent leaves its connection open at this end.
                client.gone |= other != index;
                earlier = Some(held.place);
            }
        }
        let place = match earlier {
            Some(place) => place,
            None if claim.to == Claimed::Search => None,
            None => self.absent.arrive(Some(claim.id)),
        };
        self.connected[index].claim = Some(HeldClaim::new(claim, place));
    }

    /// A lossless reader that has no claim is here, and so is no longer expected.
    pub fn note_unclaimed_reader(&mut self) {
        self.absent.arrive(None);
    }

    /// Stops waiting for the clients that may be out of reach and, if the output is `on_disk`, for
    /// those that can read the rest there.
    pub fn give_up_claims(&mut self, on_disk: bool) {
        self.absent.give_up();
        for client in &mut self.connected {
            if client.claim.as_ref().is_some_and(|held| on_disk || held.claim.remote) {
                client.claim = None;
                client.gone = true;
            }
        }
    }

    pub fn attach(&mut self, index: usize, viewer: Viewer) {
        let by = viewer.by().clone();
        self.to_log.push(Happening::Attached { by, read_only: !viewer.is_writable() });
        self.connected[index].feed = Feed::View(Box::new(viewer));
    }

    pub fn detach_viewers(&mut self, reason: &str, session: &mut Session) {
        for client in &mut self.connected {
            let Some(viewer) = client.viewer() else { continue };
            self.to_log.push(Happening::Detached { by: viewer.by().clone() });
            client.feed = Feed::None;
            client.peer.send(Event::Detached(reason.to_owned()));
            client.peer.close();
        }
        session.note_viewers_changed();
    }

    pub fn receive(&mut self, turn: &mut Turn) {
        for client in &mut self.connected {
            client.receive(turn);
        }
    }

    pub fn make_repaints(&mut self, session: &mut Session, turn: &Turn) {
        for client in &mut self.connected {
            client.make_repaint(session, turn);
        }
    }

    /// Lets go of the clients that have gone and been served, and says whether there were any.
    pub fn dismiss(&mut self, session: &mut Session, turn: &Turn) -> bool {
        let before = self.connected.len();
        let mut has_viewer_left = false;
        let is_done = |client: &mut Client| client.gone && client.deferred.is_none();
        for mut client in self.connected.extract_if(.., is_done) {
            if let Some(held) = client.take_claim() {
                self.absent.leave(held, turn.now, session.state().is_on_disk());
            }
            if let Some(viewer) = client.viewer() {
                has_viewer_left = true;
                self.to_log.push(Happening::Detached { by: viewer.by().clone() });
            }
        }
        if has_viewer_left {
            session.note_viewers_changed();
            if let Some(agent) = self.viewers().filter_map(Viewer::agent).next_back() {
                session.follow_agent(agent);
            }
        }
        self.connected.len() < before
    }

    pub fn send(&mut self, session: &Session, turn: &mut Turn) {
        // Before, so that the next server expects a reader that has been answered; and after, so
        // that it does not wait for one that has finished.
        self.publish_readers(session.state());
        for client in &mut self.connected {
            client.send(session, turn);
        }
        self.expire_claims(session, turn);
        self.publish_readers(session.state());
        for happening in self.to_log.drain(..) {
            session.state().log(happening);
        }
    }

    fn expire_claims(&mut self, session: &Session, turn: &mut Turn) {
        if let Some(next) = self.absent.expire(turn.now) {
            turn.wake_at(next);
        }
        let last = self.lossless_place();
        let holds_back = session.holds_back(last);
        for client in &mut self.connected {
            let is_in_the_way = holds_back && client.lossless_place() == last;
            client.expire_claim(session.is_over() || is_in_the_way, turn);
        }
    }

    /// Tells the next server which clients to expect.
    fn publish_readers(&self, state: &State) {
        let expected = self.connected.iter().filter(|client| client.is_expected_back()).count();
        state.page().set(Word::ReaderPlace, self.lossless_place().unwrap_or(NO_PLACE).0);
        state.page().set(Word::Readers, (expected + self.absent.count()) as u64);
    }

    pub fn free_buffers(&mut self) {
        for client in &mut self.connected {
            client.peer.free_buffers();
        }
    }
}
