//! The server: one loop, on one thread, that reads the program's output and serves every client.
//! The heartbeats come from the same loop, so a stuck one cannot look alive.

mod claims;
mod client;
mod door;
mod reader;
mod requests;
mod typing;
mod viewer;
mod waiter;
mod watcher;

use std::cell::Cell;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use claims::Absentees;
use client::{Client, Feed};
use door::Door;
use ptyhost_protocol::{Happening, Offset, Refusal};
use ptyhost_system::store::Folder;
use ptyhost_system::{Doing, Moment, SERVER_NAME, os};
use tokio::time::{Instant, Sleep};
use typing::Keyboard;
use viewer::Viewer;

use crate::kit::Kit;
use crate::notes::Handover;
use crate::session::Session;
use crate::shared::Word;
use crate::turn::{Turn, is_long_sleep};

/// How long a session that is over waits for its clients to take the rest. After that they read
/// it from disk.
const LINGER: Duration = Duration::from_millis(500);
/// The same when the rest, or the result, is only in this host's memory.
const MEMORY_LINGER: Duration = Duration::from_secs(30);
/// How often the loop turns while it is deliberately not reading, so that the keeper sees it alive.
const PUSH_BACK_TURN: Duration = Duration::from_secs(1);
/// What the shared page says when no reader has a place.
const NO_PLACE: Offset = Offset(u64::MAX);
/// The longest single sleep: the runtime's timer has a limit, and rules do not.
const MAX_SLEEP: Duration = Duration::from_secs(365 * 24 * 3600);

thread_local! {
    /// The session has no client, and nothing to do for a while.
    static RESTED: Cell<bool> = const { Cell::new(false) };
}

struct Server {
    session: Session,
    door: Door,
    clients: Vec<Client>,
    keyboard: Keyboard,
    absent: Absentees,
    /// What goes to the event log once the clients have been served.
    to_log: Vec<Happening>,
    over_since: Option<Moment>,
}

/// How a server came to be.
pub enum Origin {
    /// With its session, and with the watch that the program's process opened on itself.
    First(Option<OwnedFd>),
    Replacement(Option<Handover>),
}

/// Serves the session until it is over.
pub fn run(folder: Folder, kit: Kit, origin: Origin) -> Result<(), Refusal> {
    os::set_process_name(SERVER_NAME);
    os::ignore_signals(&[nix::sys::signal::SIGPIPE]);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    // As the last thing before the sleep, since whatever runs after it is mapped again.
    runtime.on_thread_park(|| {
        if RESTED.take() {
            os::release_code();
        }
    });
    let runtime = runtime.enable_io().enable_time().max_io_events_per_tick(64).build();
    let serve = async {
        let is_first = matches!(origin, Origin::First(_));
        let mut server = Server::new(Session::open(folder, kit, origin)?, is_first)?;
        let mut timer = pin!(tokio::time::sleep(MAX_SLEEP));
        let mut armed = None;
        poll_fn(|cx| {
            let mut turn = Turn { cx, now: Moment::now(), next: None };
            if server.turn(&mut turn) {
                return Poll::Ready(());
            }
            RESTED.set(server.clients.is_empty() && is_long_sleep(turn.now, turn.next));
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
    fn new(session: Session, is_first: bool) -> Result<Server, Refusal> {
        let (count, place) =
            (session.page.get(Word::Readers), session.page.offset(Word::ReaderPlace));
        let may_have_left = !is_first && session.is_on_disk() && place == NO_PLACE;
        session.page.set(Word::Ready, 1);
        Ok(Server {
            door: Door::new(&session.kit.listener).doing("watch the socket")?,
            clients: Vec::new(),
            keyboard: Keyboard::new(&session).doing("watch the program's input")?,
            absent: Absentees::new(count, place, Moment::now(), may_have_left),
            to_log: Vec::new(),
            over_since: None,
            session,
        })
    }

    /// Does all that can be done now, and says whether the server is finished.
    fn turn(&mut self, turn: &mut Turn) -> bool {
        self.session.page.bump(Word::Turns);
        self.session.listen(turn);
        self.door.admit(turn, &mut self.clients);
        for index in 0..self.clients.len() {
            self.serve_requests(index, turn);
        }
        self.keyboard.type_for(&mut self.clients, &mut self.session, turn);
        self.gather_facts(turn);
        self.session.act(turn);
        if std::mem::take(&mut self.session.rebound)
            && let Ok(door) = Door::new(&self.session.kit.listener)
        {
            self.door = door;
            turn.again();
        }
        // Nothing is acknowledged before it is saved.
        self.session.commit(turn);
        let (changes, was_pushing_back) = (self.session.changes, self.session.is_pushing_back());
        for index in 0..self.clients.len() {
            self.answer_pending(index, turn);
            self.clients[index].send(&mut self.session, turn);
        }
        self.dismiss_clients(turn);
        let is_painted = |client: &Client| client.viewer().is_some_and(Viewer::is_painted);
        let creator_sees = self.clients.iter().any(|one| one.claim.is_some() && is_painted(one));
        self.session.mind_first_viewer(creator_sees, turn);
        self.gather_facts(turn);
        self.to_log.drain(..).for_each(|happening| self.session.log(happening));
        if self.session.is_pushing_back() {
            turn.after(PUSH_BACK_TURN);
        } else if was_pushing_back || self.session.changes != changes {
            turn.again();
        }
        if self.session.rest(turn) {
            self.clients.iter_mut().for_each(Client::free_buffers);
            os::trim_heap();
        }
        self.is_finished(turn)
    }

    fn dismiss_clients(&mut self, turn: &mut Turn) {
        let on_disk = self.session.is_on_disk();
        let mut viewer_left = false;
        for mut client in self.clients.extract_if(.., |client| client.gone) {
            self.session.rest_again();
            if let Some(present) = client.take_claim() {
                self.absent.leave(present, turn.now, on_disk);
            }
            if let Feed::View(_) = client.feed {
                viewer_left = true;
                self.session.changes += 1;
                self.to_log.push(Happening::Detached { by: client.viewer_name() });
            }
        }
        let mut agents = self.clients.iter().filter_map(Client::viewer).filter_map(Viewer::agent);
        if viewer_left && let Some(agent) = agents.next_back() {
            self.session.follow_agent(agent);
        }
    }

    /// Tells the session, and the next server, what the clients mean for it.
    fn gather_facts(&mut self, turn: &mut Turn) {
        if let Some(next) = self.absent.expire(turn.now) {
            turn.wake_at(next);
        }
        let (is_over, is_pushing_back) = (self.session.is_over(), self.session.is_pushing_back());
        for client in &mut self.clients {
            let is_last = client.lossless_place() == self.session.clients.lossless;
            client.mind_claim(is_over || (is_pushing_back && is_last), turn);
        }
        let places = self.clients.iter().filter_map(Client::lossless_place);
        let place = places.chain(self.absent.place()).min();
        let expected = self.clients.iter().filter(|client| client.is_expected_back()).count();
        self.session.page.set(Word::ReaderPlace, place.unwrap_or(NO_PLACE).0);
        self.session.page.set(Word::Readers, (expected + self.absent.count()) as u64);
        let viewers = || self.clients.iter().filter_map(Client::viewer);
        let oldest_mark = viewers().filter_map(|viewer| viewer.next_mark()).min();
        self.session.marks.forget_before(oldest_mark.unwrap_or(u64::MAX));
        let facts = &mut self.session.clients;
        facts.lossless = place;
        facts.has_writer = viewers().any(|viewer| viewer.is_writable());
        facts.queued_input = self.clients.iter().any(Client::has_queued_input);
    }

    fn is_finished(&mut self, turn: &mut Turn) -> bool {
        if !self.session.is_over() {
            return false;
        }
        let since = *self.over_since.get_or_insert(turn.now);
        let is_claimed =
            |client: &Client| client.claim.is_some() || client.lossless_place().is_some();
        if self.clients.iter().any(is_claimed) || self.absent.keep_the_host(turn.now) {
            return false;
        }
        let is_owed = self.clients.iter().any(Client::is_owed);
        let linger = match is_owed {
            _ if self.session.owes_result() => MEMORY_LINGER,
            true if self.session.is_on_disk() => LINGER,
            true => MEMORY_LINGER,
            false => Duration::ZERO,
        };
        turn.is_due(since + linger)
    }
}
