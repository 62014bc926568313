//! The stages that a call is inside.
//!
//! It has no destructor that cancels, and the quick way lends it to nothing that is not inlined. So
//! a call that goes well through one policy keeps all its state in registers.

use std::mem;

use super::driver::CallDriver;
use super::stage::Tickets;
use super::{CallContext, StageList};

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
    pub fn new(call: CallContext) -> Self {
        Self {
            version: Default::default(),
            tickets: Default::default(),
            call,
        }
    }

    #[inline(always)]
    pub fn holds_nothing(&self) -> bool {
        self.tickets.held().is_empty()
    }

    /// Moves it to where a slower path can borrow it.
    #[inline(always)]
    pub fn take<Same>(&mut self) -> EnteredStages<Same>
    where
        Same: StageList<Version = G::Version, Tickets = G::Tickets>,
    {
        EnteredStages {
            version: mem::take(&mut self.version),
            tickets: mem::take(&mut self.tickets),
            call: self.call.clone(),
        }
    }

    /// Runs the first attempt of a call that came by the quick way, and cancels the call if it panics.
    #[inline(always)]
    pub fn attempt<R>(&mut self, guard: &G, user_code: impl FnOnce(&CallContext) -> R) -> R {
        self.call.start_attempt();
        let _scope = self.call.inherited.enter(&guard.reporter().clock);
        let unwinding = CancelOnPanic(guard, self);
        let result = user_code(&unwinding.1.call);
        mem::forget(unwinding);
        result
    }
}

struct CancelOnPanic<'a, G: StageList>(&'a G, &'a mut EnteredStages<G>);

impl<G: StageList> Drop for CancelOnPanic<'_, G> {
    fn drop(&mut self) {
        drop(CallDriver::resume(self.0, self.1.take()));
    }
}
