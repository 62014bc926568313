//! What is measured, and by how much Seawall should lead.
//!
//! Each peer runs the cheapest of its stock policies that does the job, with no listeners, metrics
//! or logs. Other settings keep their defaults unless the case needs them changed.

mod adapters;
pub mod breaker;
mod bulkhead;
mod limiter;
mod pipeline;
mod retry;
pub mod timeout;

use std::ops::Range;

use crate::operation::FAILURE_PERIOD;
use crate::subject::{Subject, Tally};

/// The subject that the targets apply to.
pub const SEAWALL: &str = "seawall";

/// The name of Seawall's policies, which every rejection carries.
pub const NAME: &str = "inventory";
pub const VALID: &str = "the settings are valid";

/// Every case, in the order of the report.
pub const ALL: &[Case] = &[
    breaker::CLOSED,
    breaker::ASYNC,
    breaker::TIMED,
    breaker::TIME_WINDOW,
    breaker::FAILING,
    breaker::OPEN,
    limiter::CASE,
    bulkhead::CASE,
    retry::CASE,
    timeout::CASE,
    pipeline::CASE,
    pipeline::STANDARD,
];

/// A job that several libraries can do.
pub struct Case {
    pub name: &'static str,
    pub expect: Expect,
    pub targets: &'static [Target],
    /// Builds fresh policies. It is called inside the runtime.
    pub subjects: fn() -> Vec<Subject>,
}

/// How many times faster than the fastest of `peers` Seawall should be.
pub struct Target {
    pub peers: &'static [&'static str],
    /// On one thread and on two.
    pub lead: [f64; 2],
}

/// How the calls of a case end. Every batch is checked, so that no subject drifts onto another path.
#[derive(Clone, Copy, Debug)]
pub enum Expect {
    /// Every call succeeds.
    Success,
    /// Every call succeeds, and the operation's yield reaches the caller.
    SuccessAfterYield,
    /// Only the calls that [`flaky`](crate::operation::flaky) fails end in an error.
    OnePercentFailure,
    /// Every call ends in an error, although the operation would succeed.
    Rejection,
}

impl Expect {
    /// Whether `tally` is right for one call with each of `inputs`.
    pub fn holds(self, inputs: &Range<u64>, tally: Tally) -> bool {
        let calls = inputs.end - inputs.start;
        match self {
            Self::Success => tally.successes == calls,
            // A contended async lock adds yields of its own.
            Self::SuccessAfterYield => tally.successes == calls && tally.yields >= calls,
            Self::OnePercentFailure => {
                let failures = inputs.end / FAILURE_PERIOD - inputs.start / FAILURE_PERIOD;
                tally.successes == calls - failures
            }
            Self::Rejection => tally.successes == 0,
        }
    }
}
