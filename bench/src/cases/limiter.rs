//! A rate limiter that admits every blocking call.

use std::num::NonZeroU32;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use seawall::RateLimiterSettings;

use super::{Case, Expect, NAME, SEAWALL, Target, VALID};
use crate::operation::{Failure, succeed};
use crate::subject::{Subject, share};

/// More than any subject can use, and governor's finest rate: one call a nanosecond.
pub const CALLS_PER_SECOND: NonZeroU32 = NonZeroU32::new(1_000_000_000).unwrap();

pub const CASE: Case = Case {
    name: "rate-limiter",
    expect: Expect::Success,
    targets: &[Target {
        peers: &["governor"],
        lead: [0.9, 0.9],
    }],
    subjects,
};

fn subjects() -> Vec<Subject> {
    let governor = share(governor());
    let ours = share(seawall().build(NAME).expect(VALID));
    vec![
        Subject::blocking(SEAWALL, move |input| ours.call(|| succeed(input))),
        Subject::blocking("governor", move |input| {
            governor.check().map_err(|_| Failure)?;
            succeed(input)
        }),
    ]
}

/// Reads the CPU's counter, which is governor's default clock.
pub fn governor() -> DefaultDirectRateLimiter {
    RateLimiter::direct(Quota::per_second(CALLS_PER_SECOND))
}

pub fn seawall() -> RateLimiterSettings {
    seawall::RateLimiter::builder().limit(CALLS_PER_SECOND.get())
}
