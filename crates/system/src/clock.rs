//! The two clocks: one for rules, one for people.

use std::ops::Add;
use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};
use ptyhost_protocol::Timestamp;
use serde::{Deserialize, Serialize};

/// Microseconds on the monotonic clock. Unlike an `Instant` it can be saved, and means the same
/// to the next server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Moment(pub u64);

impl Moment {
    /// The present.
    pub fn now() -> Moment {
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("the monotonic clock exists");
        Moment(0) + Duration::from(now)
    }

    /// The time from `earlier` to this; zero if `earlier` is later.
    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl<D: Into<Duration>> Add<D> for Moment {
    type Output = Moment;

    fn add(self, duration: D) -> Moment {
        Moment(self.0.saturating_add(duration.into().as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

/// The time of day.
pub fn wall_clock() -> Timestamp {
    SystemTime::now().into()
}
