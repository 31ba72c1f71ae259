//! A connection to a session that is made again whenever it closes, with its liveness.

mod connection;
pub mod liveness;

use std::fmt;
use std::future::poll_fn;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use ptyhost_protocol::{
    AGENT_VARIABLE, Claim, ClaimId, Claimed, Doing, ErrorCode, Event, Liveness, Offset, Request,
};
use ptyhost_system::random_bits;
use tokio::time::Sleep;

use self::connection::{Connection, Incoming};
use self::liveness::{Deadlines, Monitor};
use crate::local::repair;
use crate::machine::{Address, Machine};
use crate::remote::Redial;
use crate::remote::bridge::LINK_TIMEOUT;
use crate::{Error, Result};

/// How much output a reader behind a link gets before it tells the host.
const RECEIPT_STEP: u64 = 32 << 10;

/// What a link gives its owner.
#[derive(Debug)]
pub enum LinkEvent {
    /// A server, or the archive, is listening and knows nothing of this client yet.
    Connected,
    /// Whatever was sent and not answered may or may not have been carried out.
    Disconnected,
    /// The judgement of the host has changed.
    Liveness(Liveness),
    /// Anything but a heartbeat.
    Event(Event),
}

type Opening = Pin<Box<dyn Future<Output = Result<Connection>> + Send + Sync>>;

enum State {
    Opening(Opening),
    Open {
        connection: Connection,
        /// The server or the archive has said that it is listening.
        is_connected: bool,
    },
}

/// Whether a request may be sent again if its connection breaks before the answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Safe,
    Never,
}

pub struct Link {
    address: Address,
    state: State,
    monitor: Monitor,
    /// The liveness that the owner was last given.
    reported: Liveness,
    timer: Pin<Box<Sleep>>,
    /// A second connection to an unresponsive server. A keeper wakes when its listener is readable,
    /// and so notices that the server is stuck.
    keeper_alert: Option<UnixStream>,
    /// Set once the other machine has been reached, after which a failure is worth another try.
    redial: Option<Redial>,
    /// How many connections in a row have closed before a hello.
    refusals: u32,
    /// An outdated server has been replaced, and no other has answered since.
    has_upgraded: bool,
    passes_heartbeats: bool,
    /// Made again on each connection, before anything else is asked.
    claim: Option<Claim>,
    /// How much output the host has been told has arrived.
    received: Offset,
}

impl Link {
    pub fn new(address: Address, deadlines: Deadlines) -> Link {
        let monitor = Monitor::new(deadlines, address.machine.is_remote(), Instant::now());
        Link {
            state: State::Opening(open(&address, Duration::ZERO)),
            address,
            timer: Box::pin(tokio::time::sleep_until(monitor.look_at().into())),
            reported: monitor.state(),
            monitor,
            keeper_alert: None,
            redial: None,
            refusals: 0,
            has_upgraded: false,
            passes_heartbeats: false,
            claim: None,
            received: Offset(0),
        }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Gives heartbeats as events too, for a bridge to pass on.
    pub fn with_heartbeats(mut self) -> Link {
        self.passes_heartbeats = true;
        self
    }

    /// Keeps the host from exiting while this link lives. A second call changes the claim's purpose.
    pub fn claim(&mut self, to: Claimed) {
        let id = self.claim.as_ref().map_or_else(|| ClaimId(random_bits()), |claim| claim.id);
        let remote = self.address.machine.is_remote();
        let agent = std::env::var_os(AGENT_VARIABLE).filter(|_| !remote);
        self.claim = Some(Claim { id, remote, to, agent });
        let _ = self.send(Request::Claim(self.claim.clone()));
    }

    /// Output up to here has arrived. Until the host hears that, a link that drops may lose it.
    pub fn confirm(&mut self, offset: Offset) {
        let is_remote = self.claim.as_ref().is_some_and(|claim| claim.remote);
        if is_remote && offset.since(self.received) >= RECEIPT_STEP {
            self.received = offset;
            let _ = self.send(Request::Shown(offset));
        }
    }

    /// A host cannot tell a far client that has gone from a link that has dropped, unless it is told.
    fn give_up_claim(&mut self) {
        let Some(claim) = self.claim.take() else { return };
        if claim.remote {
            let _ = self.send(Request::Claim(None));
            let _ = self.poll_flush(&mut Context::from_waker(Waker::noop()));
        }
    }

    /// Queues a request, if there is anyone to hear it. Nothing is sent before the hello: a
    /// frozen server would carry out a stale request whenever it woke.
    pub fn send(&mut self, request: Request) -> Result<()> {
        match &mut self.state {
            State::Open { connection, is_connected: true } => connection.send(request),
            _ => Ok(()),
        }
    }

    /// How many bytes of requests have not been written.
    pub fn unsent(&mut self) -> usize {
        let State::Open { connection, .. } = &mut self.state else { return 0 };
        connection.wire().map_or(0, |wire| wire.unsent())
    }

    /// Writes queued requests without reading anything.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let State::Open { connection, is_connected: true } = &mut self.state else {
            return Poll::Ready(());
        };
        connection.wire().map_or(Poll::Ready(()), |wire| wire.poll_flush(cx))
    }

    pub async fn next(&mut self) -> Result<LinkEvent> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<LinkEvent>> {
        loop {
            if self.reported != self.monitor.state() {
                self.reported = self.monitor.state();
                self.keeper_alert = match (&self.address.machine, self.reported) {
                    (Machine::Local(local), Liveness::Unresponsive) => {
                        local.dial(&self.address.id).ok()
                    }
                    _ => None,
                };
                return Poll::Ready(Ok(LinkEvent::Liveness(self.reported)));
            }
            match self.poll_connection(cx)? {
                Poll::Ready(Some(heard)) => return Poll::Ready(Ok(heard)),
                Poll::Ready(None) => continue,
                Poll::Pending => {}
            }
            // The timer is not moved for each frame: it fires early, and is set again then.
            ready!(self.timer.as_mut().poll(cx));
            let now = Instant::now();
            self.monitor.look(now);
            self.timer.as_mut().reset(self.monitor.look_at().into());
            if self.monitor.link_silence(now) > LINK_TIMEOUT {
                if let State::Open { connection: Connection::Bridge(bridge), .. } = &mut self.state
                {
                    bridge.abandon();
                }
                if let Some(heard) = self.drop_link() {
                    return Poll::Ready(Ok(heard));
                }
            }
        }
    }

    fn poll_connection(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<LinkEvent>>> {
        let (connection, is_connected) = match &mut self.state {
            State::Open { connection, is_connected } => (connection, is_connected),
            State::Opening(opening) => {
                let opened = ready!(opening.as_mut().poll(cx));
                self.finish_opening(opened)?;
                return Poll::Ready(Ok(None));
            }
        };
        let event = match ready!(connection.poll_incoming(cx))? {
            Incoming::Event(event) => event,
            Incoming::BridgeDropped => return Poll::Ready(Ok(self.drop_link())),
            Incoming::OutdatedServer => {
                self.upgrade_server()?;
                return Poll::Ready(Ok(None));
            }
        };
        let now = Instant::now();
        if matches!(connection, Connection::Bridge(_)) {
            self.redial = Some(Redial::default());
            self.monitor.link_works(now);
        }
        let heard = match event {
            Event::Relay(()) => return Poll::Ready(Ok(None)),
            Event::Closed(()) => {
                let was_connected = std::mem::take(is_connected);
                self.refusals = if was_connected { 0 } else { self.refusals + 1 };
                match connection {
                    Connection::Bridge(_) => {
                        connection.send(Request::Open(self.address.id.clone()))?
                    }
                    _ => {
                        let pause =
                            Duration::from_millis(self.refusals.saturating_sub(1).min(100).into());
                        self.state = State::Opening(open(&self.address, pause));
                    }
                }
                return Poll::Ready(Ok(was_connected.then_some(LinkEvent::Disconnected)));
            }
            Event::Refused(error) if !*is_connected => return Poll::Ready(Err(error)),
            Event::Opened(()) => {
                *is_connected = true;
                self.has_upgraded = false;
                if self.claim.is_some() {
                    connection.send(Request::Claim(self.claim.clone()))?;
                }
                Some(LinkEvent::Connected)
            }
            Event::Heartbeat(_) if !self.passes_heartbeats => None,
            event => Some(LinkEvent::Event(event)),
        };
        match (connection, &heard) {
            (Connection::Archive(_), _) => self.monitor.lock_is_free(),
            (_, Some(LinkEvent::Event(Event::Status(status))))
                if status.liveness == Liveness::Gone =>
            {
                self.monitor.lock_is_free();
            }
            _ if self.monitor.state() == Liveness::Gone => {}
            _ => self.monitor.heard(now),
        }
        Poll::Ready(Ok(heard))
    }

    fn finish_opening(&mut self, opened: Result<Connection>) -> Result<()> {
        match opened {
            Ok(connection) => self.state = State::Open { connection, is_connected: false },
            Err(error) if error.code() == ErrorCode::Link && self.redial.is_some() => {
                self.drop_link();
            }
            Err(error) => {
                // A finished future must not be polled again, so later polls get the same error.
                self.state = State::Opening(Box::pin(std::future::ready(Err(error.clone()))));
                return Err(error);
            }
        }
        Ok(())
    }

    /// Has the outdated server at the other end replaced, and connects to the new one.
    fn upgrade_server(&mut self) -> Result<()> {
        let (
            State::Open { connection: Connection::Socket { wire, .. }, .. },
            Machine::Local(local),
        ) = (&self.state, &self.address.machine)
        else {
            return Ok(());
        };
        let socket = wire.copy_socket().doing("keep a socket")?;
        let local = local.clone();
        let id = self.address.id.clone();
        if self.has_upgraded {
            local.note_fall_back(&id);
        }
        self.has_upgraded = true;
        self.monitor.expect_new_server(Instant::now());
        self.state = State::Opening(Box::pin(async move {
            if local.has_fallen_back(&id) {
                return Err(repair::explain_fall_back(&local.dir.folder(&id)));
            }
            repair::upgrade(local.dir.folder(&id), &local.binary, socket).await?;
            local.connect(&id).await.map(Connection::from)
        }));
        Ok(())
    }

    /// Gives up on a bridge, and dials again.
    fn drop_link(&mut self) -> Option<LinkEvent> {
        tracing::debug!(session = %self.address.id, "the link dropped");
        self.monitor.link_dropped();
        let pause = self.redial.get_or_insert_default().next_pause();
        let old = std::mem::replace(&mut self.state, State::Opening(open(&self.address, pause)));
        matches!(old, State::Open { is_connected: true, .. }).then_some(LinkEvent::Disconnected)
    }

    /// The error with which a request that does not wait for its host ends at this liveness, if any.
    pub fn failure(&self, liveness: Liveness) -> Option<Error> {
        let id = &self.address.id;
        match liveness {
            Liveness::Unresponsive => Some(Error::Unresponsive { session: id.clone() }),
            Liveness::Unknown => {
                Some(ErrorCode::Link.because(format!("the link to session {id} dropped")))
            }
            _ => None,
        }
    }

    /// Sends a request, and gives the first event of its answer.
    pub async fn ask(&mut self, request: Request, repeat: Repeat) -> Result<Event> {
        self.send(request.clone())?;
        loop {
            match self.next_answer(&request).await? {
                Some(event) => return Ok(event),
                None if repeat == Repeat::Safe => {}
                None => {
                    let message = "the connection broke before the answer, so it is unknown whether it was done";
                    return Err(ErrorCode::DeliveryUnknown.because(message));
                }
            }
        }
    }

    /// The next event of the answer to `request`, which is sent on each new connection. `None`
    /// means that the connection broke, so that a further call gets the answer from its start.
    pub async fn next_answer(&mut self, request: &Request) -> Result<Option<Event>> {
        loop {
            match self.next().await? {
                LinkEvent::Connected => self.send(request.clone())?,
                LinkEvent::Disconnected => return Ok(None),
                LinkEvent::Liveness(liveness) => {
                    if let Some(error) = self.failure(liveness) {
                        return Err(error);
                    }
                }
                LinkEvent::Event(Event::Refused(error)) => return Err(error),
                LinkEvent::Event(event) => return Ok(Some(event)),
            }
        }
    }

    /// Leaves a bridge for the next call to use, so that one command logs in once.
    pub fn finish(mut self) {
        self.give_up_claim();
        let state =
            std::mem::replace(&mut self.state, State::Opening(Box::pin(std::future::pending())));
        if let (
            State::Open { connection: Connection::Bridge(bridge), .. },
            Machine::Remote(remote),
        ) = (state, &self.address.machine)
        {
            remote.keep(*bridge);
        }
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link")
            .field("session", &self.address.id)
            .field("liveness", &self.reported)
            .finish_non_exhaustive()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.give_up_claim();
    }
}

fn open(address: &Address, pause: Duration) -> Opening {
    let Address { machine, id } = address.clone();
    Box::pin(async move {
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        match machine {
            Machine::Local(local) => local.connect(&id).await.map(Connection::from),
            Machine::Remote(remote) => {
                let bridge = remote.begin(Request::Open(id)).await?;
                Ok(Connection::Bridge(Box::new(bridge)))
            }
        }
    })
}
