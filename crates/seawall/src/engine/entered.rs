//! The stages that a call is inside.
//!
//! It has no destructor that cancels, and the quick way lends it to nothing that is not inlined. So
//! a call that goes well through one policy keeps all its state in registers.

use std::mem;

use super::driver::Course;
use super::stage::Tickets;
use super::{Guard, Walk};

#[expect(
    missing_debug_implementations,
    reason = "it cannot be named outside the crate"
)]
pub struct Passage<G: Guard> {
    pub version: G::Version,
    pub tickets: G::Tickets,
    pub walk: Walk,
}

impl<G: Guard> Passage<G> {
    #[inline(always)]
    pub fn new(walk: Walk) -> Self {
        Self {
            version: Default::default(),
            tickets: Default::default(),
            walk,
        }
    }

    #[inline(always)]
    pub fn holds_nothing(&self) -> bool {
        self.tickets.held().is_empty()
    }

    /// Moves it to where a slower path can borrow it.
    #[inline(always)]
    pub fn take<Same>(&mut self) -> Passage<Same>
    where
        Same: Guard<Version = G::Version, Tickets = G::Tickets>,
    {
        Passage {
            version: mem::take(&mut self.version),
            tickets: mem::take(&mut self.tickets),
            walk: self.walk.clone(),
        }
    }

    /// Runs the first attempt of a call that came by the quick way, and cancels the call if it panics.
    #[inline(always)]
    pub fn attempt<R>(&mut self, guard: &G, user_code: impl FnOnce(&Walk) -> R) -> R {
        self.walk.start_attempt();
        let _scope = self.walk.ambient.enter(&guard.reporter().clock);
        let unwinding = CancelOnPanic(guard, self);
        let result = user_code(&unwinding.1.walk);
        mem::forget(unwinding);
        result
    }
}

struct CancelOnPanic<'a, G: Guard>(&'a G, &'a mut Passage<G>);

impl<G: Guard> Drop for CancelOnPanic<'_, G> {
    fn drop(&mut self) {
        drop(Course::resume(self.0, self.1.take()));
    }
}
