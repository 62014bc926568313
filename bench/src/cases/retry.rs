//! An async retry whose first attempt succeeds at once.

use backon::{ConstantBuilder, Retryable as _};
use layered::{Execute, Layer as _};
use seatbelt::retry::Retry as SeatbeltRetry;
use seawall::Retry;

use super::{Case, Expect, NAME, SEAWALL, Target, VALID, adapters};
use crate::operation::immediate;
use crate::subject::{Subject, share};

pub const CASE: Case = Case {
    name: "retry",
    expect: Expect::Success,
    targets: &[Target {
        peers: &["backon", "seatbelt"],
        lead: [1.2, 1.2],
    }],
    subjects,
};

fn subjects() -> Vec<Subject> {
    let seatbelt = SeatbeltRetry::layer("retry", &adapters::seatbelt_context())
        .clone_input()
        .recovery_with(|outcome, _| adapters::seatbelt_recovery(outcome))
        .layer(Execute::new(immediate));
    let ours = share(Retry::builder().build(NAME).expect(VALID));
    vec![
        Subject::future(SEAWALL, move |input| ours.run(move || immediate(input))),
        Subject::future("backon", |input| (move || immediate(input)).retry(backon())),
        adapters::seatbelt(seatbelt),
    ]
}

/// backon builds a backoff for every call, and the constant one has the least state.
#[inline]
pub fn backon() -> ConstantBuilder {
    ConstantBuilder::default()
}
