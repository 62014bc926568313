//! An error that several callers get.

use std::sync::Arc;

use super::{Cause, Error, Fault, Viewer, view};

impl<E> Error<E> {
    pub(crate) fn shared<Via>(self) -> Error<Arc<E>>
    where
        E: Fault<Via>,
    {
        self.convert(Arc::new, |error| view::<E, Via>(error))
    }

    fn convert<New>(self, convert: fn(E) -> New, viewer: Viewer<New>) -> Error<New> {
        Error {
            cause: match self.cause {
                Cause::Failed(error) => Cause::Failed(convert(error)),
                Cause::Rejected(rejection) => Cause::Rejected(rejection),
            },
            reporter: self.reporter,
            attempts: self.attempts,
            may_have_taken_effect: self.may_have_taken_effect,
            has_written: self.has_written,
            stop_reason: self.stop_reason,
            fallback_error: self.fallback_error.map(|error| Box::new(convert(*error))),
            viewer,
        }
    }
}

impl<E> Error<Arc<E>> {
    /// Turns the error of a `Cache` or a [`Batcher`](crate::Batcher) into that of any other call, so
    /// that it can be [flattened](Self::flatten).
    pub fn cloned<Via>(self) -> Error<E>
    where
        E: Clone + Fault<Via>,
    {
        self.convert(Arc::unwrap_or_clone, view::<E, Via>)
    }
}
