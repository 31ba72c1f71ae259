//! The server: one loop, on one thread, that reads the program's output and serves every client.
//! The heartbeats come from the same loop, so a stuck one cannot look alive.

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
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use client::{Client, Feed};
use door::Door;
use ptyhost_protocol::{Happening, Offset, Recording, Refusal};
use ptyhost_system::store::Folder;
use ptyhost_system::{Doing, Moment, SERVER_NAME, os};
use tokio::time::{Instant, Sleep};
use typing::Keyboard;

use crate::kit::Kit;
use crate::notes::Handover;
use crate::session::Session;
use crate::shared::Word;
use crate::turn::{Turn, is_long_sleep};

/// How long a lossless reader's place is kept while it is not connected.
const READER_WAIT: Duration = Duration::from_secs(30);
/// How long a session that is over waits for its clients to take the rest. After that they read
/// it from disk.
const LINGER: Duration = Duration::from_millis(500);
/// The same when the rest is only in this host's memory.
const MEMORY_LINGER: Duration = Duration::from_secs(30);
/// How often the loop turns while it is deliberately not reading, so that the keeper sees it alive.
const PUSH_BACK_TURN: Duration = Duration::from_secs(1);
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
    /// The lossless readers that are expected to connect.
    expected: Option<Expected>,
    /// What goes to the event log once the clients have been served.
    to_log: Vec<Happening>,
    over_since: Option<Moment>,
}

struct Expected {
    readers: u64,
    place: Offset,
    until: Moment,
}

/// Serves the session until it is over.
pub fn run(folder: Folder, kit: Kit, handover: Option<Handover>) -> Result<(), Refusal> {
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
        let mut server = Server::new(Session::open(folder, kit, handover)?)?;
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
    fn new(session: Session) -> Result<Server, Refusal> {
        let readers = session.page.get(Word::Readers);
        let until = Moment::now() + READER_WAIT;
        session.page.set(Word::Ready, 1);
        Ok(Server {
            door: Door::new(&session.kit.listener).doing("watch the socket")?,
            clients: Vec::new(),
            keyboard: Keyboard::new(&session).doing("watch the program's input")?,
            expected: session.clients.lossless.map(|place| Expected { readers, place, until }),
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
        self.dismiss_clients();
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

    fn dismiss_clients(&mut self) {
        for client in self.clients.extract_if(.., |client| client.gone) {
            self.session.rest_again();
            if let Feed::View(_) = client.feed {
                self.session.changes += 1;
                self.to_log.push(Happening::Detached { by: client.viewer_name() });
            }
        }
    }

    /// Tells the session, and the next server, what the clients mean for it.
    fn gather_facts(&mut self, turn: &mut Turn) {
        self.expected.take_if(|expected| expected.readers == 0 || turn.is_due(expected.until));
        let readers = || self.clients.iter().filter_map(Client::lossless_place);
        let place = readers().chain(self.expected.as_ref().map(|expected| expected.place)).min();
        let expected = self.expected.as_ref().map_or(0, |expected| expected.readers);
        self.session.page.set(Word::ReaderPlace, place.unwrap_or_default().0);
        self.session.page.set(Word::Readers, readers().count() as u64 + expected);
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
        let on_disk = self.session.record().recording == Recording::Disk;
        let lossless = self.clients.iter().any(|client| client.lossless_place().is_some());
        let owed =
            self.clients.iter().any(Client::is_owed) || (self.expected.is_some() && !on_disk);
        !lossless && (!owed || turn.is_due(since + if on_disk { LINGER } else { MEMORY_LINGER }))
    }
}
