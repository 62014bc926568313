//! What the code that `#[resilient]` writes calls. It is not part of the API.

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::missing_errors_doc
)]

mod bounds;
mod site;

pub use bounds::{again, fallible, flatten, guard, settle};
pub use site::Site;

use crate::engine::StageList;
use crate::model::{CallResultKind, Error, Fault, Rejection, view};
use crate::observe::{Described, EventKind, Level, trace};

pub fn refuse<T, E: Fault<Via>, Via>(rejection: &Rejection) -> Result<T, Error<E>> {
    Err(Error::lone(rejection.clone(), view::<E, Via>))
}

/// Gives a closure the type of its argument.
pub fn choose<E>(error: &Error<E>, test: impl FnOnce(&Error<E>) -> bool) -> bool {
    test(error)
}

/// A fallback that is running. It was given the error, so this keeps what a report needs of that.
pub struct RunningFallback<'a, G> {
    guard: Option<&'a G>,
    error: Option<Described>,
}

impl<'a, G: StageList> RunningFallback<'a, G> {
    pub fn begin<E>(guard: Result<&'a G, &Rejection>, error: &Error<E>) -> Self {
        let is_heard = |guard: &G| trace::has_log() || guard.owner().emitter.wants(Level::Notable);
        let guard = guard.ok();
        let print = || crate::base::contain(|| Described::call(error));
        let error = guard.is_some_and(is_heard).then(print).flatten();
        Self { guard, error }
    }

    pub fn end<T, E>(self, substitute: Result<T, E>) -> Result<T, E> {
        if let Some(guard) = self.guard {
            guard.count_call(CallResultKind::FellBack);
        }
        if let Some((guard, error)) = self.guard.zip(self.error) {
            let succeeded = substitute.is_ok();
            let fell_back = |error| EventKind::FellBack { error, succeeded };
            guard.owner().report(|| error.clone().in_event(fell_back));
        }
        substitute
    }
}
