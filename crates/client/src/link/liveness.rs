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
pub struct Deadlines {
    /// For the first contact.
    pub first: Duration,
    /// Between frames after that.
    pub later: Duration,
}

impl Deadlines {
    /// For a stream or a request.
    pub const USUAL: Deadlines = Deadlines { first: DEADLINE, later: DEADLINE };
    /// For a one-shot probe.
    pub const PROBE: Deadlines = Deadlines { first: PROBE_DEADLINE, later: PROBE_DEADLINE };
    /// For a stream whose first answer someone is waiting to see.
    pub const QUICK_START: Deadlines = Deadlines { first: PROBE_DEADLINE, later: DEADLINE };
}

/// Judges one host.
#[derive(Debug)]
pub struct Monitor {
    state: Liveness,
    deadlines: Deadlines,
    window: Duration,
    /// When the current window began.
    since: Instant,
    link: LinkHealth,
    look_at: Instant,
}

/// What is known of the link to the host's machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LinkHealth {
    /// The host is on this machine.
    NotNeeded,
    Down,
    WorkedAt(Instant),
}

impl Monitor {
    /// A monitor that has had no contact yet; `remote` if the host is behind a link.
    pub fn new(deadlines: Deadlines, remote: bool, now: Instant) -> Monitor {
        Monitor {
            state: Liveness::Unknown,
            deadlines,
            window: deadlines.first,
            since: now,
            link: if remote { LinkHealth::Down } else { LinkHealth::NotNeeded },
            look_at: now + deadlines.first / 2,
        }
    }

    /// The judgement.
    pub fn state(&self) -> Liveness {
        self.state
    }

    /// A frame came from the host.
    pub fn heard(&mut self, now: Instant) {
        self.link_works(now);
        self.state = Liveness::Responsive;
        self.window = self.deadlines.later;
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
        if self.link != LinkHealth::NotNeeded {
            self.link = LinkHealth::WorkedAt(now);
        }
        if was_down {
            self.restart(now);
        }
    }

    /// The link to the other machine closed, which says nothing of the host.
    pub fn link_dropped(&mut self) {
        self.state = Liveness::Unknown;
        self.link = LinkHealth::Down;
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
            if let LinkHealth::WorkedAt(at) = &mut self.link {
                *at = now;
            }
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
        self.link == LinkHealth::Down || self.link_silence(now) > LINK_DEADLINE
    }

    /// For how long a link that once worked has been silent.
    pub fn link_silence(&self, now: Instant) -> Duration {
        match self.link {
            LinkHealth::WorkedAt(at) => now.saturating_duration_since(at),
            LinkHealth::NotNeeded | LinkHealth::Down => Duration::ZERO,
        }
    }

    fn restart(&mut self, now: Instant) {
        self.since = now;
        self.look_at = now + self.window / 2;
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
            Watch { monitor: Monitor::new(Deadlines::USUAL, remote, now), now }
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
