//! One turn of the server's loop: the time, and when the next turn is wanted.

use std::os::fd::{AsFd, OwnedFd};
use std::task::Context;
use std::time::Duration;

use ptyhost_protocol::Identity;
use ptyhost_system::{Moment, Port, os, process};

/// Each part of the server looks at the time through this, so a timer that it has not reached is
/// never forgotten, and no timer runs that nobody waits for.
pub struct Turn<'a, 'b> {
    pub cx: &'a mut Context<'b>,
    pub now: Moment,
    pub next: Option<Moment>,
}

impl Turn<'_, '_> {
    /// Whether `at` has come. If not, there will be a turn when it does.
    pub fn is_due(&mut self, at: Moment) -> bool {
        if at > self.now {
            self.wake_at(at);
        }
        at <= self.now
    }

    /// Like [`Turn::is_due`] for a timer that may not be set; one that is due is cleared.
    pub fn fires(&mut self, timer: &mut Option<Moment>) -> bool {
        timer.take_if(|at| self.is_due(*at)).is_some()
    }

    /// Asks for a turn at `at`, and gives that back.
    pub fn wake_at(&mut self, at: Moment) -> Moment {
        self.next = Some(self.next.map_or(at, |next| next.min(at)));
        at
    }

    /// Asks for a turn after `pause`, and gives its time.
    pub fn after(&mut self, pause: Duration) -> Moment {
        self.wake_at(self.now + pause)
    }

    /// Asks for another turn as soon as the runtime has looked for events.
    pub fn again(&self) {
        self.cx.waker().wake_by_ref();
    }
}

/// Whether a sleep until `until` is long enough to give up memory that takes time to get back.
pub fn is_long_sleep(now: Moment, until: Option<Moment>) -> bool {
    until.is_none_or(|until| until.since(now) > Duration::from_secs(3))
}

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
        self.ended = self.ended
            || match &self.port {
                Some(port) => port.poll_consume(turn.cx, |_| ((), false)).is_ready(),
                None if turn.is_due(self.check_at) => {
                    self.check_at = turn.after(UNWATCHED_CHECK);
                    !self.identity.iter().any(process::is_alive)
                }
                None => false,
            };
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
