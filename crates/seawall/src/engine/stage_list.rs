//! The stages that a call goes through, and the tickets that it holds from them.

use std::{mem, slice};

use smallvec::SmallVec;

use super::{CallContext, CallOptions, StageHooks, Ticket};
use crate::model::{CallResultKind, Rejection};
use crate::nesting::{AttemptLink, Frame};
use crate::observe::Identity;

/// Something that calls can go through: a pipeline, or a policy as a list of one stage.
pub trait StageList: Sized {
    type Stage: StageHooks;
    /// Keeps a call on the list of stages that it started with.
    type Version: Clone + Default;
    type Tickets: Tickets;
    const IS_ONE_STAGE: bool = false;
    /// See [`StageHooks`] for these two.
    const WATCHES_NESTED_WORK: bool = true;
    const IS_HEDGE: bool = false;

    /// The pipeline or the policy itself, which errors and spans name.
    fn owner(&self) -> &Identity;
    fn version(&self) -> Self::Version;
    fn at<'a>(&'a self, version: &'a Self::Version) -> &'a [Self::Stage];
    fn count_call(&self, _kind: CallResultKind) {}
    fn count_stream(&self, _has_ended: bool) {}
    fn begin_call(&self, _call: &mut CallContext) {}
    fn stop_timing(&self, _call: &mut CallContext) {}

    /// Begins a call that has no deadline yet, and enters every stage on the fast path. Returns
    /// `None` at the first stage whose `try_enter` does not decide.
    fn try_enter_all(&self, entered: &mut EnteredStages<Self>) -> Option<Result<(), Rejection>>;

    /// Leaves every stage after a success that leaves nothing to decide.
    fn succeed_all(&self, entered: &mut EnteredStages<Self>);
}

impl<C: StageHooks> StageList for C {
    type Stage = Self;
    type Version = ();
    type Tickets = Option<Ticket>;
    const IS_ONE_STAGE: bool = true;
    const WATCHES_NESTED_WORK: bool = <C as StageHooks>::WATCHES_NESTED_WORK;
    const IS_HEDGE: bool = <C as StageHooks>::IS_HEDGE;

    #[inline(always)]
    fn owner(&self) -> &Identity {
        self.identity()
    }

    #[inline(always)]
    fn version(&self) {}

    #[inline(always)]
    fn at<'a>(&'a self, (): &()) -> &'a [Self] {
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

/// The stages that a call is inside.
///
/// Unlike a driver, it has no destructor that cancels the call. So a call that goes well through one
/// policy can keep all of it in registers.
#[expect(
    missing_debug_implementations,
    reason = "it cannot be named outside the crate"
)]
pub struct EnteredStages<G: StageList> {
    pub version: G::Version,
    pub tickets: G::Tickets,
    pub call: CallContext,
}

impl<G: StageList> EnteredStages<G> {
    #[inline(always)]
    pub fn new(options: CallOptions) -> Self {
        Self {
            version: Default::default(),
            tickets: Default::default(),
            call: CallContext::new(options),
        }
    }

    /// Moves out all that it owns, so that this copy never has its address taken.
    #[inline(always)]
    pub fn take<Same>(&mut self) -> EnteredStages<Same>
    where
        Same: StageList<Version = G::Version, Tickets = G::Tickets>,
    {
        EnteredStages {
            version: mem::take(&mut self.version),
            tickets: mem::take(&mut self.tickets),
            call: self.call.take(),
        }
    }

    /// Lets the work that is nested in an attempt find this call, if that can matter.
    #[inline(always)]
    pub fn enter_frame<'a>(&self, link: &'a mut Option<AttemptLink>) -> Option<Frame<'a>> {
        let is_shield = self.call.options.is_declared_repeatable();
        (G::WATCHES_NESTED_WORK || is_shield).then(|| Frame::enter(link, is_shield))
    }
}

/// A stack with a ticket for each stage that a call is inside.
pub trait Tickets: Clone + Default {
    fn held(&self) -> &[Ticket];
    fn held_mut(&mut self) -> &mut [Ticket];
    fn push(&mut self, ticket: Ticket);
    fn pop(&mut self) -> Option<Ticket>;
}

impl Tickets for Option<Ticket> {
    #[inline(always)]
    fn held(&self) -> &[Ticket] {
        self.as_slice()
    }

    fn held_mut(&mut self) -> &mut [Ticket] {
        self.as_mut_slice()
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

    fn held_mut(&mut self) -> &mut [Ticket] {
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
