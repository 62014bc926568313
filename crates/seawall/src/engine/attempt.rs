//! What an operation is told about the attempt that it is making.

use std::time::Duration;

use super::CallContext;
use crate::base::Nanos;
use crate::time::Clock;

/// One run of an operation.
#[derive(Clone, Debug)]
pub struct Attempt {
    number: u32,
    deadline: Option<(Nanos, Clock)>,
}

impl Attempt {
    #[inline(always)]
    pub(crate) fn new(call: &CallContext, clock: &Clock) -> Self {
        Self {
            number: call.attempts,
            deadline: call.deadline().finite().map(|at| (at, clock.clone())),
        }
    }

    /// 1 for the first attempt, 2 for the first retry, and so on.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The time left until the earliest deadline, or `None` if there is none. Pass it on to a
    /// client that has timeouts of its own.
    pub fn remaining(&self) -> Option<Duration> {
        let (deadline, clock) = self.deadline.as_ref()?;
        Some((*deadline - clock.now()).duration())
    }
}
