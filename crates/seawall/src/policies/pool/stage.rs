//! A pool as a stage of a call that runs on its caller's thread: a concurrency limit with a queue.

use std::task::{Context, Poll};
use std::time::Duration;

use super::ThreadPool;
use super::scheduler::{Arrival, Count, Entry};
use crate::base::Nanos;
use crate::engine::{CallContext, Exit, Flag, Halt, Pause, StageHooks, Ticket, when_free};
use crate::model::{Ending, Reason, Rejection};
use crate::observe::Identity;

/// The ticket of a pause holds the call's place in the queue. An offloaded call passes freely,
/// because each of its attempts takes a slot as a job.
impl StageHooks for ThreadPool {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        if call.options.is(Flag::Offloaded) {
            return Ok(Ticket::default());
        }
        match self.0.arrive(Entry::Call(None), call.options.may_wait) {
            Ok(Arrival { has_slot: true, .. }) => {
                self.0.admit(Duration::ZERO);
                Ok(Ticket::default())
            }
            Ok(Arrival { place: word, .. }) => {
                let since = call.now(&self.0.identity.clock);
                let (ticket, until) = (Ticket { since, word }, call.deadline());
                Err(Halt::Paused(Pause { ticket, until }))
            }
            Err((reason, _)) => Err(Halt::Refused(self.0.refuse(reason))),
        }
    }

    #[inline(always)]
    fn succeed(&self, _: Ticket, call: &mut CallContext) {
        if !call.options.is(Flag::Offloaded) {
            self.finish_call();
        }
    }

    fn admits_at(&self, now: Nanos) -> Nanos {
        when_free(self.metrics().available > 0, now)
    }

    fn kept_until(&self, _: Nanos) -> Nanos {
        let metrics = self.metrics();
        Nanos::never_if(metrics.running > 0 || metrics.waiting > 0)
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        match exit.outcome.ending() {
            Ending::Unused if !call.options.is(Flag::Offloaded) => self.0.release(false),
            _ => self.succeed(ticket, call),
        }
        None
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        let granted = self.0.poll_call(ticket.word, context.waker());
        granted.map(|()| Ok(self.admit_waiter(ticket, call)))
    }

    fn end_pause(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Rejection> {
        match self.0.withdraw(ticket.word) {
            Some(_) => Err(self.0.refuse(Reason::BulkheadFull)),
            None => Ok(self.admit_waiter(ticket, call)),
        }
    }

    fn abandon_pause(&self, ticket: Ticket, _: &mut CallContext) {
        self.0.count(Count::Cancelled);
        if self.0.withdraw(ticket.word).is_none() {
            self.0.release(false);
        }
    }
}

impl ThreadPool {
    fn admit_waiter(&self, ticket: Ticket, call: &mut CallContext) -> Ticket {
        let wait = call.now(&self.0.identity.clock) - ticket.since;
        self.0.admit(wait.duration());
        Ticket::default()
    }

    #[inline(never)]
    fn finish_call(&self) {
        self.0.release(false);
        self.0.complete();
    }
}
