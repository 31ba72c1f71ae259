//! A connection to a session that is made again whenever it closes, with its liveness.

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

use crate::client::Machine;
use crate::connection::{Connection, Incoming};
use crate::liveness::{Monitor, Patience};
use crate::remote::{LINK_TIMEOUT, Redial};
use crate::{Error, Result, Session};

/// How much output a reader behind a link gets before it tells the host.
const RECEIPT_STEP: u64 = 32 << 10;

/// What a link has to tell.
#[derive(Debug)]
pub enum Heard {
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
    /// A connection, and whether the far end has said hello.
    Open(Connection, bool),
}

pub struct Link {
    session: Session,
    state: State,
    monitor: Monitor,
    told: Liveness,
    timer: Pin<Box<Sleep>>,
    /// A second connection to an unresponsive server, which has its keeper look at it.
    knock: Option<UnixStream>,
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
    pub fn new(session: &Session, patience: Patience) -> Link {
        let monitor = Monitor::new(patience, session.client().is_remote(), Instant::now());
        Link {
            state: State::Opening(open(session, Duration::ZERO)),
            session: session.clone(),
            timer: Box::pin(tokio::time::sleep_until(monitor.look_at().into())),
            told: monitor.state(),
            monitor,
            knock: None,
            redial: None,
            refusals: 0,
            has_upgraded: false,
            passes_heartbeats: false,
            claim: None,
            received: Offset(0),
        }
    }

    /// Gives heartbeats as events too, for a bridge to pass on.
    pub fn with_heartbeats(mut self) -> Link {
        self.passes_heartbeats = true;
        self
    }

    /// Has the host stay for this link for as long as it lives, or changes what for.
    pub fn claim(&mut self, to: Claimed) {
        let id = self.claim.as_ref().map_or_else(|| ClaimId(random_bits()), |claim| claim.id);
        let remote = self.session.client().is_remote();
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
        if self.claim.take().is_some_and(|claim| claim.remote) {
            let _ = self.send(Request::Claim(None));
            let _ = self.poll_flush(&mut Context::from_waker(Waker::noop()));
        }
    }

    /// Queues a request, if there is anyone to hear it. Nothing is sent before the hello: a
    /// frozen server would carry out a stale request whenever it woke.
    pub fn send(&mut self, request: Request) -> Result<()> {
        match &mut self.state {
            State::Open(connection, true) => connection.send(request),
            _ => Ok(()),
        }
    }

    /// How many bytes of requests have not been written.
    pub fn unsent(&mut self) -> usize {
        let State::Open(connection, _) = &mut self.state else { return 0 };
        connection.wire().map_or(0, |wire| wire.unsent())
    }

    /// Writes queued requests without reading anything.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let State::Open(connection, true) = &mut self.state else { return Poll::Ready(()) };
        connection.wire().map_or(Poll::Ready(()), |wire| wire.poll_flush(cx))
    }

    pub async fn next(&mut self) -> Result<Heard> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Heard>> {
        loop {
            if self.told != self.monitor.state() {
                self.told = self.monitor.state();
                self.knock =
                    (self.told == Liveness::Unresponsive).then(|| self.session.knock()).flatten();
                return Poll::Ready(Ok(Heard::Liveness(self.told)));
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
                if let State::Open(Connection::Bridge(bridge), _) = &mut self.state {
                    bridge.abandon();
                }
                if let Some(heard) = self.drop_link() {
                    return Poll::Ready(Ok(heard));
                }
            }
        }
    }

    fn poll_connection(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Heard>>> {
        let (connection, greeted) = match &mut self.state {
            State::Open(connection, greeted) => (connection, greeted),
            State::Opening(opening) => {
                match (ready!(opening.as_mut().poll(cx)), &self.redial) {
                    (Ok(connection), _) => self.state = State::Open(connection, false),
                    (Err(error), Some(_)) if error.code() == ErrorCode::Link => {
                        drop(self.drop_link())
                    }
                    (Err(error), _) => {
                        self.state =
                            State::Opening(Box::pin(std::future::ready(Err(error.clone()))));
                        return Poll::Ready(Err(error));
                    }
                }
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
                let was_connected = std::mem::take(greeted);
                self.refusals = if was_connected { 0 } else { self.refusals + 1 };
                match connection {
                    Connection::Bridge(_) => {
                        connection.send(Request::Open(self.session.id().clone()))?
                    }
                    _ => {
                        let pause =
                            Duration::from_millis(self.refusals.saturating_sub(1).min(100).into());
                        self.state = State::Opening(open(&self.session, pause));
                    }
                }
                return Poll::Ready(Ok(was_connected.then_some(Heard::Disconnected)));
            }
            Event::Refused(error) if !*greeted => return Poll::Ready(Err(error)),
            Event::Opened(()) => {
                *greeted = true;
                self.has_upgraded = false;
                if self.claim.is_some() {
                    connection.send(Request::Claim(self.claim.clone()))?;
                }
                Some(Heard::Connected)
            }
            Event::Heartbeat(_) if !self.passes_heartbeats => None,
            event => Some(Heard::Event(event)),
        };
        match (connection, &heard) {
            (Connection::Archive(_), _) => self.monitor.lock_is_free(),
            (_, Some(Heard::Event(Event::Status(status)))) if status.liveness == Liveness::Gone => {
                self.monitor.lock_is_free();
            }
            _ if self.monitor.state() == Liveness::Gone => {}
            _ => self.monitor.heard(now),
        }
        Poll::Ready(Ok(heard))
    }

    /// Has the outdated server at the other end replaced, and connects to the new one.
    fn upgrade_server(&mut self) -> Result<()> {
        let (State::Open(Connection::Server(wire, _), _), Machine::Local(local)) =
            (&self.state, self.session.client().machine())
        else {
            return Ok(());
        };
        let socket = wire.copy_socket().doing("keep a socket")?;
        let local = local.clone();
        let id = self.session.id().clone();
        let is_second_time = self.has_upgraded;
        self.has_upgraded = true;
        self.monitor.expect_new_server(Instant::now());
        self.state = State::Opening(Box::pin(async move {
            if is_second_time {
                return Err(local.explain_fall_back(&id));
            }
            local.upgrade(&id, socket).await?;
            local.connect(&id).await
        }));
        Ok(())
    }

    /// Gives up on a bridge, and dials again.
    fn drop_link(&mut self) -> Option<Heard> {
        tracing::debug!(session = %self.session.id(), "the link dropped");
        self.monitor.link_dropped();
        let pause = self.redial.get_or_insert_default().next_pause();
        let old = std::mem::replace(&mut self.state, State::Opening(open(&self.session, pause)));
        matches!(old, State::Open(_, true)).then_some(Heard::Disconnected)
    }

    /// The error for a request that cannot wait for a host in this state, if it is such a state.
    pub fn failure(&self, liveness: Liveness) -> Option<Error> {
        let id = self.session.id();
        match liveness {
            Liveness::Unresponsive => Some(Error::Unresponsive { session: id.clone() }),
            Liveness::Unknown => {
                Some(ErrorCode::Link.because(format!("the link to session {id} dropped")))
            }
            _ => None,
        }
    }

    /// Sends a request and gives each event to `take`, until that has the answer. The request is
    /// sent again after a reconnect if it is `repeatable`.
    pub async fn ask<T>(
        &mut self,
        request: Request,
        repeatable: bool,
        mut take: impl FnMut(Option<Event>) -> Result<Option<T>>,
    ) -> Result<T> {
        self.send(request.clone())?;
        loop {
            match self.next().await? {
                Heard::Connected => self.send(request.clone())?,
                Heard::Disconnected if repeatable => drop(take(None)?),
                Heard::Disconnected => {
                    let message = "the connection broke before the answer, so it is unknown whether it was done";
                    return Err(ErrorCode::DeliveryUnknown.because(message));
                }
                Heard::Liveness(liveness) => self.failure(liveness).map_or(Ok(()), Err)?,
                Heard::Event(Event::Refused(error)) => return Err(error),
                Heard::Event(event) => {
                    if let Some(answer) = take(Some(event))? {
                        return Ok(answer);
                    }
                }
            }
        }
    }

    /// Leaves a bridge for the next call to use, so that one command logs in once.
    pub fn finish(mut self) {
        self.give_up_claim();
        let state =
            std::mem::replace(&mut self.state, State::Opening(Box::pin(std::future::pending())));
        if let (State::Open(Connection::Bridge(bridge), _), Machine::Remote(remote)) =
            (state, self.session.client().machine())
        {
            remote.keep(*bridge);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.give_up_claim();
    }
}

fn open(session: &Session, pause: Duration) -> Opening {
    let session = session.clone();
    Box::pin(async move {
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        match session.client().machine() {
            Machine::Local(local) => local.connect(session.id()).await,
            Machine::Remote(remote) => {
                let bridge = remote.begin(Request::Open(session.id().clone())).await?;
                Ok(Connection::Bridge(Box::new(bridge)))
            }
        }
    })
}
