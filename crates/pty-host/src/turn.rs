//! One turn of the server's loop: the time, and when the next turn is wanted.

use std::task::Context;
use std::time::Duration;

use ptyhost_system::Moment;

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
