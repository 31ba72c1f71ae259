//! The parts of a status that are read from the processes at each look, and never stored.

use ptyhost_protocol::{Foreground, MAX_LISTED, Process, Status};
use ptyhost_system::{os, process};

use super::Look;
use super::ports::listening_ports;
use crate::session::commands::is_integrated;
use crate::session::state::{State, clip};

/// Adds the directory, the ports, and the foreground job's `leader`.
pub fn add_details(status: &mut Status, leader: Option<Process>, look: &Look, state: &State) {
    let program = status.pid.filter(|_| !state.has_ended());
    let mut candidates = leader.iter().map(|leader| leader.pid).chain(program);
    status.current_dir =
        candidates.find_map(os::current_dir).map(|dir| dir.to_string_lossy().into_owned());
    status.ports = listening_ports(look.pids());
    status.foreground = leader.map(|Process { pid, command }| {
        let argv = if is_integrated(Some(pid), state) {
            // Its own arguments have the integration's among them.
            state.record().command.clone()
        } else {
            let words = process::arguments(pid).into_iter().take(MAX_LISTED);
            words.map(|word| clip(&String::from_utf8_lossy(&word))).collect()
        };
        Foreground { pid, command, argv }
    });
}
