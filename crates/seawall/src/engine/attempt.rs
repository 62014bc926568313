//! What an operation is told about the attempt that it is making.

use std::time::Duration;

use super::{CallContext, Extras};
use crate::base::Rare;
use crate::model::{Allowance, Endpoint};
use crate::time::{Clock, Inherited};

/// One run of an operation.
#[derive(Clone, Debug)]
pub struct Attempt {
    number: u32,
    deadlines: Option<(Inherited, Clock)>,
    extras: Rare<Extras>,
    endpoint: Rare<Endpoint>,
}

impl Attempt {
    #[inline(always)]
    pub(crate) fn new(call: &CallContext, clock: &Clock) -> Self {
        Self {
            number: call.attempts,
            deadlines: (call.deadline().finite()).map(|_| (call.inherited, clock.clone())),
            extras: call.extras.clone(),
            endpoint: call.endpoint.clone(),
        }
    }

    /// 1 for the first attempt, 2 for the first retry, and so on.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Where a [`Balancer`](crate::Balancer) has sent it, if it has passed one.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.endpoint.get()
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

    /// Passes on what the answer to this attempt says about a quota, for a [`Pacer`](crate::Pacer) to
    /// keep to. It is heard only if the call has a [scope](crate::Call::scope), which says whose
    /// quota that is. It is not heard from one of a balancer's endpoints, which cannot speak for the rest.
    pub fn report(&self, allowance: Allowance) {
        const MOST_REPORTS: usize = 8;
        if let Some(extras) = self
            .extras
            .get()
            .filter(|it| it.scope.is_some() && self.endpoint().is_none())
        {
            let mut reports = extras.reports.lock();
            if reports.len() < MOST_REPORTS {
                reports.push(allowance);
            }
        }
    }
}
