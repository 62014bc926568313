//! A pool as a stage of a call that runs on its caller's thread: a concurrency limit with a queue.

use std::task::{Context, Poll};
use std::time::Duration;

use super::ThreadPool;
use super::engine::{Arrival, Count, Entry};
use crate::base::Nanos;
use crate::engine::{Checkpoint, Exit, Halt, Pause, Ticket, Walk};
use crate::model::{Ending, Reason, Rejection};
use crate::observe::Identity;

/// The ticket of a pause holds the call's place in the queue. An offloaded call passes freely,
/// because each of its attempts takes a slot as a job.
impl Checkpoint for ThreadPool {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    fn enter(&self, walk: &mut Walk) -> Result<Ticket, Halt> {
        if walk.terms.is_offloaded {
            return Ok(Ticket::default());
        }
        match self.0.arrive(Entry::Call(None), walk.terms.may_wait) {
            Ok(Arrival { has_slot: true, .. }) => {
                self.0.admit(Duration::ZERO);
                Ok(Ticket::default())
            }
            Ok(Arrival { place: word, .. }) => {
                let since = walk.now(&self.0.identity.clock);
                let (ticket, until) = (Ticket { since, word }, walk.deadline());
                Err(Halt::Paused(Pause { ticket, until }))
            }
            Err((reason, _)) => Err(Halt::Refused(self.0.refuse(reason))),
        }
    }

    #[inline(always)]
    fn succeed(&self, _: Ticket, walk: &mut Walk) {
        if !walk.terms.is_offloaded {
            self.finish_call();
        }
    }

    fn kept_until(&self, _: Nanos) -> Nanos {
        let metrics = self.metrics();
        Nanos::never_if(metrics.running > 0 || metrics.waiting > 0)
    }

    fn leave(&self, ticket: Ticket, walk: &mut Walk, exit: &mut Exit<'_>) -> Option<Pause> {
        match exit.outcome.ending() {
            Ending::Unused if !walk.terms.is_offloaded => self.0.release(false),
            _ => self.succeed(ticket, walk),
        }
        None
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        walk: &mut Walk,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        let granted = self.0.poll_call(ticket.word, context.waker());
        granted.map(|()| Ok(self.admit_waiter(ticket, walk)))
    }

    fn end_pause(&self, ticket: Ticket, walk: &mut Walk) -> Result<Ticket, Rejection> {
        match self.0.withdraw(ticket.word) {
            Some(_) => Err(self.0.refuse(Reason::BulkheadFull)),
            None => Ok(self.admit_waiter(ticket, walk)),
        }
    }

    fn abandon_pause(&self, ticket: Ticket, _: &mut Walk) {
        self.0.count(Count::Cancelled);
        if self.0.withdraw(ticket.word).is_none() {
            self.0.release(false);
        }
    }
}

impl ThreadPool {
    fn admit_waiter(&self, ticket: Ticket, walk: &mut Walk) -> Ticket {
        let wait = walk.now(&self.0.identity.clock) - ticket.since;
        self.0.admit(wait.duration());
        Ticket::default()
    }

    #[inline(never)]
    fn finish_call(&self) {
        self.0.release(false);
        self.0.complete();
    }
}
