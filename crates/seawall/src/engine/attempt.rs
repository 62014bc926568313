//! What an operation is told about the attempt that it is making.

use std::time::Duration;

use super::CallContext;
use crate::time::{Clock, Inherited};

/// One run of an operation.
#[derive(Clone, Debug)]
pub struct Attempt {
    number: u32,
    deadlines: Option<(Inherited, Clock)>,
}

impl Attempt {
    #[inline(always)]
    pub(crate) fn new(call: &CallContext, clock: &Clock) -> Self {
        Self {
            number: call.attempts,
            deadlines: (call.deadline().finite()).map(|_| (call.inherited, clock.clone())),
        }
    }

    /// 1 for the first attempt, 2 for the first retry, and so on.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The time left until the earliest deadline, or `None` if there is none. Pass it on to a
    /// client that has timeouts of its own.
    pub fn remaining(&self) -> Option<Duration> {
        let (deadlines, clock) = self.deadlines.as_ref()?;
        Some((deadlines.earliest() - clock.now()).duration())
    }

    /// Like [`remaining`](Self::remaining), for a body or a stream that follows the answer. It
    /// leaves out the deadlines that hold only [until the answer](crate::Deadline::until_answer).
    pub fn remaining_for_body(&self) -> Option<Duration> {
        let (deadlines, clock) = self.deadlines.as_ref()?;
        Some((deadlines.deadline.finite()? - clock.now()).duration())
    }
}
