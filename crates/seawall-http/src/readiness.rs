//! Tower's contract: each call is made on a service that has just said that it is ready.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::{Mutex, PoisonError};

use tower_service::Service;

use crate::boxed::BoxError;

/// Takes the service that is ready, and leaves a clone that has reserved nothing.
pub fn take_ready<S: Clone>(service: &mut S) -> S {
    let clone = service.clone();
    mem::replace(service, clone)
}

/// The readiness that a caller obtained, kept for the first attempt.
pub struct Reservation<S>(Mutex<Option<S>>);

impl<S: Clone> Reservation<S> {
    /// Also returns a spare, from which later attempts take their clones.
    pub fn take(service: &mut S) -> (Self, S) {
        let spare = service.clone();
        (Self(Mutex::new(Some(take_ready(service)))), spare)
    }

    /// Makes one attempt, and first waits for readiness unless that is reserved.
    pub fn call<R>(
        &self,
        spare: &S,
        request: R,
    ) -> impl Future<Output = Result<S::Response, BoxError>> + use<S, R>
    where
        S: Service<R, Error: Into<BoxError>>,
    {
        let reserved = self.claim();
        let is_ready = reserved.is_some();
        let mut service = reserved.unwrap_or_else(|| spare.clone());
        async move {
            if !is_ready {
                let readiness = poll_fn(|context| service.poll_ready(context));
                readiness.await.map_err(Into::into)?;
            }
            service.call(request).await.map_err(Into::into)
        }
    }

    /// Gives the readiness back if `call` has to queue. The call ahead of it in that queue may need
    /// the same capacity for a retry, and each would wait for the other.
    pub async fn lend_to<F: Future>(&self, call: F) -> F::Output {
        let (mut call, mut is_first_poll) = (pin!(call), true);
        poll_fn(|context| {
            let polled = call.as_mut().poll(context);
            if mem::take(&mut is_first_poll) {
                drop(self.claim());
            }
            polled
        })
        .await
    }

    fn claim(&self) -> Option<S> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
