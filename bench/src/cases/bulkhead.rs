//! A concurrency limit with room for every blocking call.

use tokio::sync::Semaphore;

use super::{Case, Expect, Target};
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
    // The cheapest way in: a borrowed permit and no future.
    vec![Subject::blocking("tokio", move |input| {
        let _permit = semaphore.try_acquire().map_err(|_| Failure)?;
        succeed(input)
    })]
}
