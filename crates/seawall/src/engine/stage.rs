//! The contract between a call and the policies that it passes.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::{CallContext, Exit, HedgeRules};
use crate::base::Nanos;
use crate::model::{Outcome, Rejection};
use crate::nesting::Release;
use crate::observe::Identity;

/// All that a stage remembers about a call. Each policy gives the fields its own meaning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket {
    pub since: Nanos,
    pub word: u64,
}

/// A stage keeps the call waiting, until it is admitted or `until` comes.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    pub ticket: Ticket,
    pub until: Nanos,
}

/// For `admits_at`, while a stage is waiting for some call to end. Most ends are events, and asking again
/// after a second covers the rest.
pub fn when_free(is_free: bool, now: Nanos) -> Nanos {
    if is_free {
        Nanos::ZERO
    } else {
        now + Nanos::SECOND
    }
}

/// Why a call cannot go straight on to the next stage.
#[expect(
    missing_debug_implementations,
    reason = "it cannot be named outside the crate"
)]
pub enum Halt {
    Refused(Rejection),
    Paused(Pause),
    /// The call is admitted, and each lane of a race is to pass the stages further in on its own.
    Hedged(Arc<dyn HedgeRules>),
}

/// A policy, as a call sees it.
///
/// Every ticket comes back exactly once. An admission's goes to `succeed` or `leave`. A pause's is
/// spent by a ready `poll_pause`, by `end_pause` or by `abandon_pause`.
pub trait StageHooks {
    /// Whether, when it is called alone, it has to know of the writes and jobs in its operation.
    const WATCHES_NESTED_WORK: bool = false;
    /// A caller who goes through a hedge alone has plainly asked for hedging.
    const IS_HEDGE: bool = false;
    /// Its `try_enter` leaves an endpoint in the context.
    const CHOOSES_ENDPOINT: bool = false;

    fn identity(&self) -> &Identity;

    /// Admits or refuses on the fast path. `None` means that it has done nothing, and that `enter`
    /// has to decide.
    ///
    /// This and `succeed` are inlined into every call. They must not wait or panic. They pass `call`
    /// only to functions that are inlined too, so that it can stay in registers.
    #[inline(always)]
    fn try_enter(&self, _call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        None
    }

    /// Admits, refuses or pauses a call that `try_enter` could not decide on.
    fn enter(&self, _call: &mut CallContext) -> Result<Ticket, Halt> {
        unreachable!("this stage always decides in `try_enter`")
    }

    /// Takes the ticket back on the fast path, after a success that leaves nothing to decide.
    fn succeed(&self, ticket: Ticket, call: &mut CallContext);

    /// Takes the ticket back after any other outcome. To retry, it returns a pause, after which the
    /// call enters the stages further in again.
    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause>;

    /// Ends a pause ahead of its time.
    fn poll_pause(
        &self,
        _ticket: Ticket,
        _call: &mut CallContext,
        _context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        Poll::Pending
    }

    /// For a pause whose end is known roughly: when to call `poll_pause` again if nothing wakes it.
    fn next_look(&self, _ticket: Ticket) -> Option<Nanos> {
        None
    }

    /// The pause has run its full length.
    fn end_pause(&self, ticket: Ticket, _call: &mut CallContext) -> Result<Ticket, Rejection> {
        Ok(ticket)
    }

    /// The caller has gone.
    fn abandon_pause(&self, _ticket: Ticket, _call: &mut CallContext) {}

    /// For a quota: the request is not going out now. If one does later, `take_again` comes first.
    fn give_back(&self, _ticket: &mut Ticket, _call: &mut CallContext) {}

    /// Whether it is to be given back only if the call ends, and not whenever the call has to wait.
    fn keeps_permits_while_waiting(&self, _ticket: Ticket) -> bool {
        false
    }

    /// Returns the ticket as it is, unless it has been given back. If a pause that it returns comes
    /// to nothing, `leave` gets a default ticket.
    fn take_again(&self, ticket: Ticket, _call: &mut CallContext) -> Result<Ticket, Halt> {
        Ok(ticket)
    }

    /// For a limit on concurrent work: takes one more slot like that of `ticket`, for a job that
    /// will outlast its attempt. Returns what gives it back.
    fn hold_slot(&self, _ticket: Ticket) -> Option<Release> {
        None
    }

    /// If no call comes, until when it has state that a new policy would lack. Keyed pipelines do
    /// not evict it before then. They ask under a lock, so this must not emit events.
    fn kept_until(&self, _now: Nanos) -> Nanos {
        Nanos::ZERO
    }

    /// When it will admit a plain call without a wait, as far as it knows. It takes nothing. One who waits
    /// for that also asks again after each of the stage's events.
    fn admits_at(&self, _now: Nanos) -> Nanos {
        Nanos::ZERO
    }

    /// The answer has begun, and the call stays inside the stage while the rest of it arrives.
    fn hear_answer(&self, _ticket: &mut Ticket, _call: &mut CallContext) {}

    /// For a retry: whether it would make another attempt after this outcome. It changes nothing.
    fn would_retry(&self, _ticket: Ticket, _call: &mut CallContext, _: &Outcome<'_>) -> bool {
        false
    }

    /// The stage as a timeout, if it is one.
    #[inline(always)]
    fn as_timeout(&self) -> Option<&dyn TimeoutRules> {
        None
    }
}

/// What the driver's timer asks of a timeout that the call is inside.
pub trait TimeoutRules {
    /// Whether the call's earliest deadline is earlier for having entered it.
    fn has_set(&self, ticket: Ticket, call: &CallContext) -> bool;

    /// Its limit on each silence of a body that is flowing, if it lets one outlast it.
    fn idle_timeout(&self, ticket: Ticket) -> Nanos;

    /// When the running attempt will have taken so unusually long that it may be stuck.
    fn suspects_at(&self, ticket: Ticket, call: &CallContext) -> Nanos;

    /// That moment has come, and a retry would follow. Returns whether to give the attempt up.
    fn gives_up(&self, ticket: Ticket, call: &CallContext) -> bool;
}
