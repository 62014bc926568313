//! A concurrency limit with room for every blocking call.

use seawall::{Bulkhead, BulkheadSettings};
use tokio::sync::Semaphore;

use super::{Case, Expect, NAME, SEAWALL, Target, VALID};
use crate::operation::{Failure, succeed};
use crate::subject::{Subject, share};

pub const MAX_CONCURRENT_CALLS: usize = 25;

pub const CASE: Case = Case {
    name: "bulkhead",
    expect: Expect::Success,
    targets: &[Target {
        peers: &["tokio"],
        lead: [1.1, 1.5],
    }],
    subjects,
};

fn subjects() -> Vec<Subject> {
    let semaphore = share(Semaphore::new(MAX_CONCURRENT_CALLS));
    let ours = share(seawall().build(NAME).expect(VALID));
    vec![
        Subject::blocking(SEAWALL, move |input| ours.call(|| succeed(input))),
        // The cheapest way in: a borrowed permit and no future.
        Subject::blocking("tokio", move |input| {
            let _permit = semaphore.try_acquire().map_err(|_| Failure)?;
            succeed(input)
        }),
    ]
}

pub fn seawall() -> BulkheadSettings {
    Bulkhead::builder().max_concurrent_calls(MAX_CONCURRENT_CALLS as u32)
}
