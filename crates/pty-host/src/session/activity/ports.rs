//! The ports that a session listens on, and whether one is ready and not merely open: another server
//! may have had it first.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::Duration;

use ptyhost_protocol::{MAX_LISTED, Pid};
use ptyhost_store::members::session_of;
use ptyhost_system::os;
use ptyhost_system::process::{self, Listener};

use crate::session::program::Program;
use crate::session::state::State;

/// How long a connection to a loopback port may take, which is none unless its queue is full.
const CONNECT_WAIT: Duration = Duration::from_millis(20);

/// How many processes, and how many descriptors of each, a status looks through for listeners.
const MAX_PROCESSES: usize = 256;
const MAX_DESCRIPTORS: usize = 1024;

/// The ports that these processes listen on.
pub fn listening_ports(processes: &[Pid]) -> Vec<u16> {
    let sockets =
        processes.iter().take(MAX_PROCESSES).flat_map(|&pid| os::sockets(pid, MAX_DESCRIPTORS));
    let sockets: HashSet<u32> = sockets.collect();
    if sockets.is_empty() {
        return Vec::new();
    }
    let own = os::listeners().into_iter().flatten().filter(|own| sockets.contains(&own.socket));
    let ports: BTreeSet<u16> = own.map(|listener| listener.port).collect();
    ports.into_iter().take(MAX_LISTED).collect()
}

fn has_listener(pid: Pid, listener: Listener) -> bool {
    os::sockets(pid, usize::MAX).contains(&listener.socket)
}

/// One wait for a port.
pub struct PortCheck {
    port: u16,
    /// The listeners that have been looked into, and whether each is someone else's.
    is_foreign: HashMap<u32, bool>,
}

impl PortCheck {
    pub fn new(port: u16) -> PortCheck {
        PortCheck { port, is_foreign: HashMap::new() }
    }

    /// Whether the port accepts connections on a listener that may be this session's doing. One
    /// that a stranger has opened since the start may be, as with `docker run -p`.
    pub fn is_served(&mut self, program: &mut Program, state: &State) -> bool {
        let mut listeners = os::listeners().unwrap_or_default();
        listeners.retain(|listener| listener.port == self.port);
        let mut may_be_own = listeners.is_empty();
        for listener in listeners {
            let verdict = self.is_foreign.entry(listener.socket);
            may_be_own |= !*verdict.or_insert_with(|| is_foreign(listener, program, state));
        }
        may_be_own && accepts(self.port)
    }
}

/// Whether a listener was there before the program, or belongs to a session that was.
fn is_foreign(listener: Listener, program: &mut Program, state: &State) -> bool {
    if state.live().earlier_listeners.contains(&listener.socket) {
        return true;
    }
    if program.tree(state).members.iter().any(|stat| has_listener(stat.pid, listener)) {
        return false;
    }
    // The session that this one was started from may well open a port on its behalf.
    let enclosing = session_of(process::own_pid()).map(|record| record.id);
    let is_of_earlier_session = |pid: Pid| {
        session_of(pid).is_some_and(|other| {
            other.created_at < state.record().created_at && Some(other.id) != enclosing
        })
    };
    let mut holders = os::all_pids().into_iter().filter(|&pid| has_listener(pid, listener));
    holders.any(is_of_earlier_session)
}

fn accepts(port: u16) -> bool {
    [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].into_iter().any(|host| {
        let address = SocketAddr::new(host, port);
        // A socket that is given the very port that it asks for connects to itself.
        TcpStream::connect_timeout(&address, CONNECT_WAIT)
            .is_ok_and(|stream| stream.local_addr().ok() != Some(address))
    })
}
