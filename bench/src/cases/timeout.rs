//! A timeout whose timer is armed and then cancelled, because the operation yields once.

use std::time::Duration;

use seawall::Timeout;

use super::{Case, Expect, NAME, SEAWALL, Target, VALID};
use crate::operation::yield_once;
use crate::subject::{Subject, share};

/// Later than the runtime's own next timer, and within the range of pingora's fast timers.
pub const LIMIT: Duration = Duration::from_secs(5);

pub const CASE: Case = Case {
    name: "timeout",
    expect: Expect::SuccessAfterYield,
    targets: &[Target {
        peers: &["tokio", "pingora-timeout"],
        lead: [1.5, 2.5],
    }],
    subjects,
};

pub fn seawall() -> Subject {
    let ours = share(Timeout::builder().duration(LIMIT).build(NAME).expect(VALID));
    Subject::future(SEAWALL, move |input| ours.run(move || yield_once(input)))
}

fn subjects() -> Vec<Subject> {
    vec![
        seawall(),
        Subject::future("tokio", |input| {
            tokio::time::timeout(LIMIT, yield_once(input))
        }),
        Subject::future("pingora-timeout", |input| {
            pingora_timeout::timeout(LIMIT, yield_once(input))
        }),
    ]
}
