//! What is known of a host, as a state machine that is given the time.
//!
//! It knows nothing of output. A program may be silent for days; its host still sends heartbeats.

use std::time::{Duration, Instant};

use ptyhost_protocol::Liveness;

/// How long a host may be unheard before it is `unresponsive`.
pub const DEADLINE: Duration = Duration::from_secs(5);
/// The same for a one-shot probe, such as a listing's.
pub const PROBE_DEADLINE: Duration = Duration::from_secs(1);
/// An observer that looks this much later than it meant to was itself not running.
const LATE: Duration = Duration::from_millis(500);
/// A link to another machine says something each second; after this it is not known to work.
const LINK_DEADLINE: Duration = Duration::from_secs(3);

/// How long a [`Monitor`] waits.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// For the first contact.
    pub first: Duration,
    /// Between frames after that.
    pub later: Duration,
}

impl Patience {
    /// For a stream or a request.
    pub const USUAL: Patience = Patience { first: DEADLINE, later: DEADLINE };
    /// For a one-shot probe.
    pub const PROBE: Patience = Patience { first: PROBE_DEADLINE, later: PROBE_DEADLINE };
    /// For a stream whose first answer someone is waiting to see.
    pub const BRISK: Patience = Patience { first: PROBE_DEADLINE, later: DEADLINE };
}

/// Judges one host.
#[derive(Debug)]
pub struct Monitor {
    state: Liveness,
    patience: Patience,
    window: Duration,
    /// When the current window began.
    since: Instant,
    /// For a host on another machine, when the link was last known to work.
    link: Option<Option<Instant>>,
    look_at: Instant,
}

impl Monitor {
    /// A monitor that has had no contact yet; `remote` if the host is behind a link.
    pub fn new(patience: Patience, remote: bool, now: Instant) -> Monitor {
        let (state, window, link) = (Liveness::Unknown, patience.first, remote.then_some(None));
        Monitor { state, patience, window, since: now, link, look_at: now + window / 2 }
    }

    /// The judgement.
    pub fn state(&self) -> Liveness {
        self.state
    }

    /// A frame came from the host.
    pub fn heard(&mut self, now: Instant) {
        self.link_works(now);
        (self.state, self.window) = (Liveness::Responsive, self.patience.later);
        self.restart(now);
    }

    /// The host's server is being replaced at this client's wish, so even a probe waits for it.
    pub fn expect_new_server(&mut self, now: Instant) {
        self.window = DEADLINE;
        self.restart(now);
    }

    /// The other machine spoke, though not for the host.
    pub fn link_works(&mut self, now: Instant) {
        let was_down = self.is_link_down(now);
        self.link = self.link.map(|_| Some(now));
        if was_down {
            self.restart(now);
        }
    }

    /// The link to the other machine closed, which says nothing of the host.
    pub fn link_dropped(&mut self) {
        (self.state, self.link) = (Liveness::Unknown, Some(None));
    }

    /// The host's lock is free. Nothing else means that it has gone.
    pub fn lock_is_free(&mut self) {
        self.state = Liveness::Gone;
    }

    /// When to call [`Monitor::look`], unless something is heard first.
    pub fn look_at(&self) -> Instant {
        self.look_at
    }

    /// Judges, once all that has come has been read.
    pub fn look(&mut self, now: Instant) {
        if now < self.look_at {
            return;
        }
        if self.state == Liveness::Gone || now > self.look_at + LATE {
            // The silence may have been the observer's own, as on a machine that slept.
            self.link = self.link.map(|heard| heard.map(|_| now));
            return self.restart(now);
        }
        let deadline = self.since + self.window;
        if now < deadline {
            self.look_at = deadline.min(now + PROBE_DEADLINE);
            return;
        }
        self.state =
            if self.is_link_down(now) { Liveness::Unknown } else { Liveness::Unresponsive };
        self.look_at = now + PROBE_DEADLINE;
    }

    fn is_link_down(&self, now: Instant) -> bool {
        self.link.is_some_and(|heard| heard.is_none_or(|at| now > at + LINK_DEADLINE))
    }

    /// For how long a link that once worked has been silent.
    pub fn link_silence(&self, now: Instant) -> Duration {
        self.link.flatten().map_or(Duration::ZERO, |heard| now.saturating_duration_since(heard))
    }

    fn restart(&mut self, now: Instant) {
        (self.since, self.look_at) = (now, now + self.window / 2);
    }
}

#[cfg(test)]
mod tests {
    use Liveness::*;

    use super::*;

    /// A monitor on a virtual clock, with an observer that looks whenever it is told to.
    struct Watch {
        monitor: Monitor,
        now: Instant,
    }

    impl Watch {
        fn new(remote: bool) -> Watch {
            let now = Instant::now();
            Watch { monitor: Monitor::new(Patience::USUAL, remote, now), now }
        }

        fn pass(&mut self, millis: u64) -> Liveness {
            let end = self.now + Duration::from_millis(millis);
            while self.monitor.look_at() <= end {
                self.now = self.now.max(self.monitor.look_at());
                self.monitor.look(self.now);
            }
            self.now = end;
            self.monitor.state()
        }

        fn beat(&mut self) -> Liveness {
            self.monitor.heard(self.now);
            self.monitor.state()
        }
    }

    #[test]
    fn a_day_of_heartbeats_and_nothing_else_is_responsive() {
        let mut watch = Watch::new(false);
        assert_eq!(watch.pass(10), Unknown);
        for _ in 0..86_400 {
            watch.beat();
            assert_eq!(watch.pass(1000), Responsive);
        }
    }

    #[test]
    fn lost_heartbeats_are_unresponsive_and_never_gone_until_they_return() {
        let mut watch = Watch::new(false);
        watch.beat();
        assert_eq!(watch.pass(4999), Responsive);
        assert_eq!(watch.pass(1), Unresponsive);
        assert_eq!(watch.pass(3_600_000), Unresponsive);
        assert_eq!(watch.beat(), Responsive);
        watch.monitor.lock_is_free();
        assert_eq!(watch.pass(60_000), Gone);
    }

    #[test]
    fn an_observer_that_slept_gives_the_host_a_whole_window() {
        for awake in [0, 1000, 3000, 4900] {
            let mut watch = Watch::new(false);
            watch.beat();
            watch.pass(awake);
            watch.now += Duration::from_secs(106);
            assert_eq!(watch.pass(4999), Responsive);
            assert_eq!(watch.pass(1), Unresponsive);
        }
    }

    #[test]
    fn a_silent_link_is_not_the_hosts_fault() {
        let mut watch = Watch::new(true);
        watch.beat();
        assert_eq!(watch.pass(60_000), Unknown);
        for second in 0..5 {
            watch.monitor.link_works(watch.now);
            assert_eq!(watch.pass(1000), if second < 4 { Unknown } else { Unresponsive });
        }
    }
}
