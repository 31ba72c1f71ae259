//! Learning that a process has ended, without being its parent.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use ptyhost_protocol::Identity;
use ptyhost_system::{Moment, Port, os, process};

use crate::turn::Turn;

/// How often a process is looked for when the system refuses to watch it.
const UNWATCHED_CHECK: Duration = Duration::from_millis(250);

/// Tells when one process ends.
pub struct ExitWatch {
    identity: Option<Identity>,
    port: Option<Port>,
    ended: bool,
    /// When a process that cannot be watched is next looked for.
    check_at: Moment,
}

impl ExitWatch {
    /// A watch on no process has ended.
    pub fn new(identity: Option<Identity>) -> ExitWatch {
        let watch = identity.as_ref().map_or(Ok(None), os::watch_exit);
        let ended = matches!(watch, Ok(None));
        ExitWatch { ended, ..ExitWatch::through(identity, watch.ok().flatten()) }
    }

    /// A watch through a descriptor that was opened while the process lived.
    pub fn through(identity: Option<Identity>, watch: Option<OwnedFd>) -> ExitWatch {
        let port = watch.and_then(|fd| Port::new(fd).ok());
        ExitWatch { identity, port, ended: false, check_at: Moment(0) }
    }

    pub fn has_ended(&mut self, turn: &mut Turn) -> bool {
        if self.ended {
            return true;
        }
        if let Some(port) = &self.port {
            self.ended = port.poll_consume(turn.cx, |_| ((), false)).is_ready();
        } else if turn.is_due(self.check_at) {
            self.check_at = turn.after(UNWATCHED_CHECK);
            self.ended = !self.identity.as_ref().is_some_and(process::is_alive);
        }
        self.ended
    }

    /// When it is next looked for, if nothing will announce its end.
    pub fn next_check(&self) -> Option<Moment> {
        (self.port.is_none() && !self.ended).then_some(self.check_at)
    }

    /// Has it looked for at once, if nothing will announce its end.
    pub fn check_now(&mut self) {
        self.check_at = Moment(0);
    }

    /// The wait status of a process that has ended, without its parent's help.
    pub fn wait_status(&self) -> Option<i32> {
        let identity = self.identity.as_ref()?;
        let zombie = || {
            let own = os::has_own_ids(identity.pid);
            os::stat(identity.pid).filter(|stat| own && stat.is(identity))?.wait_status
        };
        self.port.as_ref().and_then(|port| os::reaped_status(port.as_fd())).or_else(zombie)
    }
}
