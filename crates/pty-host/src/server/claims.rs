//! Claims: clients for whose sake the host stays, and output is kept, until they have what they
//! came for. These are decisions only, and are given the time.

use std::time::Duration;

use ptyhost_protocol::{Claim, ClaimId, Claimed, Offset};
use ptyhost_system::Moment;

/// How long the place of a reader that is not connected may slow the program.
const PLACE_WAIT: Duration = Duration::from_secs(30);
/// How long a host waits for a client whose link has dropped, if the output is only in its memory.
const LINK_WAIT: Duration = Duration::from_secs(600);
/// How long it waits for the previous server's clients, if none was in the middle of a read. They
/// come back at once, or had finished just as that server died.
const RETURN_WAIT: Duration = Duration::from_secs(2);
/// How long a client that only searches or collects may hold the program or the host up.
const STALL_WAIT: Duration = Duration::from_secs(10);

/// The claim of a client that is connected.
#[derive(Debug)]
pub struct HeldClaim {
    pub claim: Claim,
    /// The output from here on is kept for it, while no read of its own says where it is.
    pub place: Option<Offset>,
    /// Since when the client has held the session up without moving from this place.
    stalled: Option<(Moment, Option<Offset>)>,
}

impl HeldClaim {
    pub fn new(claim: Claim, place: Option<Offset>) -> HeldClaim {
        HeldClaim { place: place.filter(|_| claim.to == Claimed::Output), claim, stalled: None }
    }

    /// When the claim lapses, if the client stays where it is and the session keeps waiting.
    pub fn lapses_at(
        &mut self,
        now: Moment,
        place: Option<Offset>,
        is_awaited: bool,
    ) -> Option<Moment> {
        let unmoved = self.stalled.filter(|&(_, earlier)| earlier == place);
        let may_lapse = is_awaited && self.claim.to != Claimed::Output;
        self.stalled = may_lapse.then(|| unmoved.unwrap_or((now, place)));
        self.stalled.map(|(since, _)| since + STALL_WAIT)
    }
}

/// A client that is expected.
#[derive(Debug)]
struct AbsentClaim {
    /// Not known for the session's creator, or for a client of the previous server.
    id: Option<ClaimId>,
    place: Option<Offset>,
    since: Moment,
    /// How long the host stays for it.
    stay: Duration,
}

/// The claims of clients that are not connected.
#[derive(Debug)]
pub struct AbsentClaims(Vec<AbsentClaim>);

impl AbsentClaims {
    /// The clients that a new server is told to expect. `may_have_left` is for those of a previous
    /// server that may have had all they came for.
    pub fn new(count: u64, place: Offset, now: Moment, may_have_left: bool) -> AbsentClaims {
        let stay = if may_have_left { RETURN_WAIT } else { PLACE_WAIT };
        AbsentClaims(
            (0..count)
                .map(|_| AbsentClaim { id: None, place: Some(place), since: now, stay })
                .collect(),
        )
    }

    /// A client has come, and takes over this place.
    pub fn arrive(&mut self, id: Option<ClaimId>) -> Option<Offset> {
        let find = |id| self.0.iter().position(|absent| absent.id == id);
        let index = find(id).or_else(|| find(None))?;
        self.0.swap_remove(index).place
    }

    /// A client's connection has closed. Only one behind a link may be back for its output.
    pub fn leave(&mut self, held: HeldClaim, now: Moment, on_disk: bool) {
        if held.claim.remote && held.claim.to != Claimed::Search {
            let stay = if on_disk { PLACE_WAIT } else { LINK_WAIT };
            self.0.push(AbsentClaim {
                id: Some(held.claim.id),
                place: held.place,
                since: now,
                stay,
            });
        }
    }

    /// Forgets what has been waited for long enough, and gives the next time to.
    pub fn expire(&mut self, now: Moment) -> Option<Moment> {
        self.0.retain(|absent| now < absent.since + absent.stay.max(PLACE_WAIT));
        for absent in &mut self.0 {
            absent.place.take_if(|_| now >= absent.since + PLACE_WAIT);
        }
        let times = self.0.iter().flat_map(|one| [one.since + one.stay, one.since + PLACE_WAIT]);
        times.filter(|&at| at > now).min()
    }

    pub fn give_up(&mut self) {
        self.0.clear();
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The place that is furthest behind.
    pub fn place(&self) -> Option<Offset> {
        self.0.iter().filter_map(|absent| absent.place).min()
    }

    pub fn keep_the_host(&self, now: Moment) -> bool {
        self.0.iter().any(|absent| now < absent.since + absent.stay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(count: u64) -> Moment {
        Moment(count * 1_000_000)
    }

    fn held(to: Claimed, remote: bool) -> HeldClaim {
        HeldClaim::new(Claim { id: ClaimId(7), remote, to, agent: None }, Some(Offset(5)))
    }

    #[test]
    fn a_dropped_link_slows_the_program_briefly_and_keeps_memory_for_longer() {
        let mut absent = AbsentClaims::new(0, Offset(0), second(0), false);
        absent.leave(held(Claimed::Output, false), second(0), false);
        assert_eq!(absent.count(), 0);
        absent.leave(held(Claimed::Output, true), second(0), false);
        assert_eq!((absent.expire(second(1)), absent.place()), (Some(second(30)), Some(Offset(5))));
        assert_eq!((absent.expire(second(30)), absent.place()), (Some(second(600)), None));
        assert!(absent.keep_the_host(second(599)));
        assert_eq!((absent.expire(second(600)), absent.count()), (None, 0));
    }

    #[test]
    fn a_client_takes_its_own_place_before_an_unnamed_one() {
        let mut absent = AbsentClaims::new(1, Offset(0), second(0), false);
        absent.leave(held(Claimed::Output, true), second(0), true);
        let places = [7, 8, 9].map(|id| absent.arrive(Some(ClaimId(id))));
        assert_eq!(places, [Some(Offset(5)), Some(Offset(0)), None]);
    }

    #[test]
    fn only_a_search_that_is_in_the_way_and_does_not_move_lapses() {
        let (mut search, at) = (held(Claimed::Search, false), |place| Some(Offset(place)));
        assert_eq!(search.lapses_at(second(0), at(1), false), None);
        assert_eq!(search.lapses_at(second(60), at(1), true), Some(second(70)));
        assert_eq!(search.lapses_at(second(65), at(1), true), Some(second(70)));
        assert_eq!(search.lapses_at(second(69), at(2), true), Some(second(79)));
        assert_eq!(held(Claimed::Output, false).lapses_at(second(0), at(1), true), None);
    }
}
