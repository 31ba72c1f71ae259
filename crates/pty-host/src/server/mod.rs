//! The server: one loop, on one thread, that reads the program's output and serves every client.
//! The heartbeats come from the same loop, so a stuck one cannot look alive.

mod acceptor;
mod claims;
mod client;
mod clients;
pub mod feeds;
mod keyboard;
pub mod peer;
mod requests;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use acceptor::Acceptor;
use clients::Clients;
use keyboard::Keyboard;
use ptyhost_protocol::{Doing, Error};
use ptyhost_store::Folder;
use ptyhost_store::members::SERVER_NAME;
use ptyhost_system::{Moment, os};
use requests::Dispatcher;
use tokio::time::{Instant, Sleep};

pub use crate::session::Origin;
use crate::session::Session;
use crate::shared::descriptors::Descriptors;
use crate::shared::page::Word;
use crate::turn::Turn;

/// How long a session that is over waits for its clients to take the rest. After that they read
/// it from disk.
const LINGER: Duration = Duration::from_millis(500);
/// The same when the rest, or the result, is only in this host's memory.
const MEMORY_LINGER: Duration = Duration::from_secs(30);
/// How often the loop turns while it is deliberately not reading, so that the keeper sees it alive.
const HOLD_BACK_TURN: Duration = Duration::from_secs(1);
/// How long after the last sign of life a session writes what it has put off and frees memory.
const REST_AFTER: Duration = Duration::from_millis(500);
/// The longest single sleep: the runtime's timer has a limit, and rules do not.
const MAX_SLEEP: Duration = Duration::from_secs(365 * 24 * 3600);

struct Server {
    session: Session,
    acceptor: Acceptor,
    clients: Clients,
    keyboard: Keyboard,
    /// The session's count of changes when the rest was last put off, or taken.
    changes_seen: u64,
    rest_at: Option<Moment>,
    over_since: Option<Moment>,
}

/// Serves the session until it is over.
pub fn run(folder: Folder, descriptors: Descriptors, origin: Origin) -> Result<(), Error> {
    os::set_process_name(SERVER_NAME);
    os::ignore_signals(&[nix::sys::signal::SIGPIPE]);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_io().enable_time().max_io_events_per_tick(64).build();
    let serve = async {
        let is_first = matches!(origin, Origin::First(_));
        let mut server = Server::new(Session::open(folder, descriptors, origin)?, is_first)?;
        let mut timer = pin!(tokio::time::sleep(MAX_SLEEP));
        let mut armed = None;
        poll_fn(|cx| {
            let mut turn = Turn { cx, now: Moment::now(), next: None };
            server.turn(&mut turn);
            if server.is_finished(&mut turn) {
                return Poll::Ready(());
            }
            arm(timer.as_mut(), &mut armed, &mut turn);
            Poll::Pending
        })
        .await;
        server.session.finish();
        Ok(())
    };
    // The loop serves every client in one poll, which the runtime's budget would cut short.
    runtime.doing("start the runtime")?.block_on(tokio::task::unconstrained(serve))
}

/// Sets the timer only when it must fire sooner. Firing early costs a turn now and then; moving
/// it later would cost a system call at each keystroke.
fn arm(mut timer: Pin<&mut Sleep>, armed: &mut Option<Moment>, turn: &mut Turn) {
    if timer.is_elapsed() {
        *armed = None;
    }
    if let Some(next) = turn.next.filter(|&next| armed.is_none_or(|armed| next < armed)) {
        *armed = Some(next);
        timer.as_mut().reset(Instant::now() + next.since(Moment::now()).min(MAX_SLEEP));
    }
    if armed.is_some() && timer.poll(turn.cx).is_ready() {
        turn.again();
    }
}

impl Server {
    fn new(session: Session, is_first: bool) -> Result<Server, Error> {
        session.state().page().set(Word::Ready, 1);
        Ok(Server {
            acceptor: Acceptor::new(session.listener()).doing("watch the socket")?,
            clients: Clients::new(session.state(), is_first),
            keyboard: Keyboard::default(),
            changes_seen: 0,
            rest_at: None,
            over_since: None,
            session,
        })
    }

    /// Does all that can be done now, in five phases.
    fn turn(&mut self, turn: &mut Turn) {
        self.session.state().page().bump(Word::Turns);

        // Hear. Whatever the program wrote before these things happened is there to be taken.
        self.session.hear(turn);
        self.acceptor.accept(&mut self.clients.connected, turn);
        self.clients.receive(turn);

        // Take output.
        let lossless = self.clients.lossless_place();
        let was_holding_back = self.session.holds_back(lossless);
        self.session.take_output(lossless, turn);

        // Decide.
        self.decide(turn);
        let is_resting = self.is_rest_due(turn);
        if is_resting {
            self.session.rest(turn);
            self.changes_seen = self.session.state().changes();
        }

        // Save. Nothing is acknowledged before this.
        self.session.commit(turn);

        // Send, which only reads the session.
        self.clients.send(&self.session, turn);

        if is_resting {
            self.clients.free_buffers();
            os::trim_heap();
        }
        let holds_back = self.session.holds_back(self.clients.lossless_place());
        if holds_back {
            turn.after(HOLD_BACK_TURN);
        }
        if self.session.has_deferred_work() || (was_holding_back && !holds_back) {
            turn.again();
        }
    }

    /// Input is typed after all that judges activity, which so sees it as queued or as unread.
    fn decide(&mut self, turn: &mut Turn) {
        let Server { session, clients, keyboard, acceptor, .. } = self;
        let mut dispatcher =
            Dispatcher { session, clients, keyboard, capacity: acceptor.capacity() };
        dispatcher.serve_requests(turn);
        dispatcher.session.decide(dispatcher.clients.facts(), turn);
        let changes = dispatcher.session.state().changes();
        dispatcher.answer_waiting(turn);

        keyboard.type_for(&mut clients.connected, session, turn);
        clients.make_repaints(session, turn);
        session.await_first_viewer(clients.has_creators_view(), turn);
        let has_anyone_left = clients.dismiss(session, turn);
        if has_anyone_left {
            // Serving a client may have taken memory, though it changed nothing.
            self.rest_at = Some(turn.now + REST_AFTER);
        }
        if session.state().changes() != changes && clients.has_observers() {
            turn.again();
        }
        acceptor.follow(session.listener(), turn);
    }

    /// Whether the session has just been quiet for long enough.
    fn is_rest_due(&mut self, turn: &mut Turn) -> bool {
        let changes = self.session.state().changes();
        if self.changes_seen != changes {
            self.changes_seen = changes;
            self.rest_at = Some(turn.now + REST_AFTER);
        }
        turn.fires(&mut self.rest_at)
    }

    fn is_finished(&mut self, turn: &mut Turn) -> bool {
        if !self.session.is_over() {
            return false;
        }
        let since = *self.over_since.get_or_insert(turn.now);
        // A stop ends the claims that kept the host, and is answered in the turn after.
        if self.clients.keep_the_host(turn.now) || self.clients.is_any_awaiting_stop() {
            return false;
        }
        let state = self.session.state();
        let is_owed = self.clients.is_any_owed() || self.session.has_deferred_work();
        let linger = if state.owes_result() || (is_owed && !state.is_on_disk()) {
            MEMORY_LINGER
        } else if is_owed {
            LINGER
        } else {
            Duration::ZERO
        };
        turn.is_due(since + linger)
    }
}
