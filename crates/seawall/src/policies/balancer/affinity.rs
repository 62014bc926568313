//! Sends the calls with one key to one endpoint, by rendezvous hashing with a bound on load.
//!
//! Each endpoint draws a lot for the key, and the highest wins. So a change in the list moves only the
//! keys of the endpoints that have come or gone.

use super::choice::{Candidate, Request};
use super::member::Member;
use super::table::{Table, Tier};
use crate::base::Nanos;

/// An endpoint gets no more of its keys' calls while it has this many times its share of those in
/// flight, and a few to spare.
const MOST_LOAD: f32 = 1.25;
const SPARE_CALLS: f32 = 3.0;

pub(super) fn choose(
    table: &Table,
    tier: &Tier,
    key: u64,
    request: Request<'_>,
    now: Nanos,
) -> Option<Candidate> {
    let mean_load = table.in_flight as f32 / tier.slots.len() as f32;
    let rank = |member: &Member| {
        let has_room =
            (member.load.in_flight as f32) < mean_load * member.size * MOST_LOAD + SPARE_CALLS;
        let lot = fastrand::Rng::with_seed(key ^ member.hash).f64();
        // This makes the chance of winning follow the weight. It grows with the weight, so an endpoint
        // that is ramping up only ever gains keys.
        let weight = f64::from(member.size * member.warmth(now));
        (
            has_room,
            if weight == 1.0 {
                lot
            } else {
                lot.powf(weight.recip())
            },
        )
    };
    let untried = tier.slots.iter().filter(|slot| !request.has_tried(**slot));
    let mut readiness = 0.0_f32;
    let ranked = untried.map(|&slot| {
        readiness = readiness.max(table.members[slot].readiness(now));
        (rank(&table.members[slot]), slot)
    });
    let (_, slot) = ranked.reduce(|best, it| if it.0 > best.0 { it } else { best })?;
    Some(Candidate { slot, readiness })
}
