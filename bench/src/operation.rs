//! The operations that subjects guard. They do no work, so what is measured is the guard.
//!
//! Each decides its outcome from an input that has passed through `black_box`. A compiler that knew
//! the outcome would delete the failure path, and with it most of some policies. Hiding the result
//! instead would copy it with a load wider than its stores, a stall that costs more than a breaker.

use std::fmt;
use std::future::{Ready, ready};
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll};

/// [`flaky`] fails once in this many consecutive inputs.
pub const FAILURE_PERIOD: u64 = 100;

/// The one input for which the other operations fail. The harness never uses it.
pub const FAILING_INPUT: u64 = u64::MAX;

/// What every operation returns.
pub type Outcome = Result<u64, Failure>;

/// The operations' error.
#[derive(Clone, Copy, Debug)]
pub struct Failure;

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the operation failed")
    }
}

impl std::error::Error for Failure {}

/// Succeeds.
#[inline]
pub fn succeed(input: u64) -> Outcome {
    match black_box(input) {
        FAILING_INPUT => Err(Failure),
        input => Ok(input),
    }
}

/// Fails for the last input of every [`FAILURE_PERIOD`].
#[inline]
pub fn flaky(input: u64) -> Outcome {
    match black_box(input) {
        input if input % FAILURE_PERIOD == FAILURE_PERIOD - 1 => Err(Failure),
        input => Ok(input),
    }
}

/// Succeeds on the first poll.
#[inline]
pub fn immediate(input: u64) -> Ready<Outcome> {
    ready(succeed(input))
}

/// Is pending on the first poll, which makes a timeout arm its timer, and succeeds on the second.
#[inline]
pub fn yield_once(input: u64) -> YieldOnce {
    YieldOnce {
        input,
        yielded: false,
    }
}

/// The future of [`yield_once`].
///
/// It wakes nobody, so it would hang on a real executor. Subjects are polled again regardless, and
/// a wake-up would add the same cost to all of them.
pub struct YieldOnce {
    input: u64,
    yielded: bool,
}

impl Future for YieldOnce {
    type Output = Outcome;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Outcome> {
        if self.yielded {
            Poll::Ready(succeed(self.input))
        } else {
            self.yielded = true;
            Poll::Pending
        }
    }
}
