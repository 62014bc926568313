//! The contract between a call and the policies that it passes.

use std::slice;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::{CallContext, EnteredStages, Exit};
use crate::base::Nanos;
use crate::model::{CallResultKind, Rejection};
use crate::observe::Identity;
use crate::policies::Hedge;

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

#[derive(Debug)]
pub enum Halt {
    Refused(Rejection),
    Paused(Pause),
    /// Admitted, and the stages further in are to be passed in lanes.
    Hedged(Hedge),
}

/// A policy, as a call sees it.
///
/// Every ticket comes back exactly once. An admission's goes to `succeed` or `leave`. A pause's is
/// spent by a ready `poll_pause`, by `end_pause` or by `abandon_pause`.
pub trait StageHooks {
    fn identity(&self) -> &Identity;

    /// The quick way in. `None` means that it has done nothing, and leaves the call to `enter`.
    ///
    /// This and `succeed` are inlined into every call. They do not wait or panic, and lend `walk`
    /// to nothing that is not inlined too.
    #[inline(always)]
    fn try_enter(&self, _walk: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        None
    }

    /// Every other way in.
    fn enter(&self, _walk: &mut CallContext) -> Result<Ticket, Halt> {
        unreachable!("a stage that always has a quick answer needs no other")
    }

    /// The quick way out, for a success that leaves nothing to decide.
    fn succeed(&self, ticket: Ticket, call: &mut CallContext);

    /// Every other way out. A pause sends the call back inwards once it is over.
    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause>;

    /// Ends a pause ahead of its time.
    fn poll_pause(
        &self,
        _ticket: Ticket,
        _walk: &mut CallContext,
        _context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        Poll::Pending
    }

    /// The pause has run its full length.
    fn end_pause(&self, ticket: Ticket, _walk: &mut CallContext) -> Result<Ticket, Rejection> {
        Ok(ticket)
    }

    /// The caller has gone.
    fn abandon_pause(&self, _ticket: Ticket, _walk: &mut CallContext) {}

    /// Until when it has state that replacing it with a new one would wrongly reset, if no call
    /// comes. It is asked under a lock, so it announces nothing.
    fn kept_until(&self, _now: Nanos) -> Nanos {
        Nanos::ZERO
    }

    /// Whether `deadline` is earlier than the one with which the call entered this stage.
    fn has_set(&self, _ticket: Ticket, _deadline: Nanos) -> bool {
        false
    }
}

/// Something that calls can go through: a pipeline, or one policy.
pub trait StageList: Sized {
    type Stage: StageHooks;
    /// Keeps a call on the list of stages that it started with.
    type Version: Clone + Default;
    type Tickets: Tickets;
    const IS_ONE_STAGE: bool = false;

    fn reporter(&self) -> &Identity;
    fn version(&self) -> Self::Version;
    fn stages<'a>(&'a self, version: &'a Self::Version) -> &'a [Self::Stage];
    fn count_call(&self, _tally: CallResultKind) {}
    fn start_timing(&self, _walk: &mut CallContext) {}
    fn stop_timing(&self, _walk: &mut CallContext) {}

    /// Begins a call that has no deadline yet, and walks inwards. Returns `None` at the first stage
    /// that has no quick answer.
    fn try_enter_all(&self, entered: &mut EnteredStages<Self>) -> Option<Result<(), Rejection>>;

    /// Walks all the way out with a success that leaves nothing to decide.
    fn succeed_all(&self, entered: &mut EnteredStages<Self>);
}

impl<C: StageHooks> StageList for C {
    type Stage = Self;
    type Version = ();
    type Tickets = Option<Ticket>;
    const IS_ONE_STAGE: bool = true;

    #[inline(always)]
    fn reporter(&self) -> &Identity {
        self.identity()
    }

    #[inline(always)]
    fn version(&self) {}

    #[inline(always)]
    fn stages<'a>(&'a self, (): &()) -> &'a [Self] {
        slice::from_ref(self)
    }

    #[inline(always)]
    fn try_enter_all(&self, entered: &mut EnteredStages<Self>) -> Option<Result<(), Rejection>> {
        match self.try_enter(&mut entered.call)? {
            Ok(ticket) => entered.tickets = Some(ticket),
            Err(rejection) => return Some(Err(rejection)),
        }
        Some(Ok(()))
    }

    #[inline(always)]
    fn succeed_all(&self, entered: &mut EnteredStages<Self>) {
        if let Some(ticket) = entered.tickets {
            self.succeed(ticket, &mut entered.call);
        }
    }
}

/// A stack with a ticket for each stage that a call is inside.
pub trait Tickets: Clone + Default {
    fn held(&self) -> &[Ticket];
    fn push(&mut self, ticket: Ticket);
    fn pop(&mut self) -> Option<Ticket>;
}

impl Tickets for Option<Ticket> {
    #[inline(always)]
    fn held(&self) -> &[Ticket] {
        self.as_slice()
    }

    #[inline(always)]
    fn push(&mut self, ticket: Ticket) {
        *self = Some(ticket);
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Ticket> {
        self.take()
    }
}

impl Tickets for SmallVec<[Ticket; 8]> {
    #[inline(always)]
    fn held(&self) -> &[Ticket] {
        self
    }

    #[inline(always)]
    fn push(&mut self, ticket: Ticket) {
        self.push(ticket);
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Ticket> {
        self.pop()
    }
}
