//! A call that waits without blocking. Written by hand, it is a third of the cost of an `async fn`.

use std::hint::cold_path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::attempt_loop::AttemptLoop;
use super::callbacks::{Callbacks, Classifier, Operation, Waits};
use super::driver::CallDriver;
use super::settle::{Setback, is_plain};
use super::{CallContext, CallOptions, EnteredStages, StageList};
use crate::model::Error;

pin_project! {
    pub struct CallFuture<'a, G: StageList, O, C, W, F, E> {
        // First, so that a cancelled operation is gone before its permits are handed on.
        #[pin]
        running: Option<F>,
        // Only a call that has to wait, or meets trouble, gets one.
        lane: Option<AttemptLoop<'a, G, F, E>>,
        // Taken by the first poll.
        guard: Option<&'a G>,
        options: CallOptions,
        callbacks: Callbacks<'a, O, C, W, E>,
    }
}

impl<'a, G: StageList, O, C, W, F, E> CallFuture<'a, G, O, C, W, F, E> {
    #[inline(always)]
    pub fn new(guard: &'a G, options: CallOptions, callbacks: Callbacks<'a, O, C, W, E>) -> Self {
        Self {
            running: None,
            lane: None,
            guard: Some(guard),
            options,
            callbacks,
        }
    }
}

impl<G, O, C, W, F, T, E> Future for CallFuture<'_, G, O, C, W, F, E>
where
    G: StageList,
    O: Operation<F>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
    F: Future<Output = Result<T, E>>,
{
    type Output = Result<T, Error<E>>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.as_mut().project();
        let (mut running, callbacks) = (this.running, this.callbacks);
        let setback = if let Some(guard) = *this.guard
            && G::IS_ONE_STAGE
            && !O::MAY_BE_REFUSED
            && this.options.can_use_fast_path()
        {
            *this.guard = None;
            let mut entered = EnteredStages::new(CallContext::new(*this.options));
            let setback = match guard.try_enter_all(&mut entered) {
                Some(Ok(())) => {
                    let mut verdict = None;
                    let polled = entered.attempt(guard, |call| {
                        running.set(Some(
                            callbacks.operation.start(call, &guard.reporter().clock),
                        ));
                        let result = ready!(poll_running(running.as_mut(), context));
                        running.set(None);
                        verdict = callbacks.classifier.classify(&result);
                        Poll::Ready(result)
                    });
                    match polled {
                        Poll::Ready(Ok(value)) if is_plain(verdict) => {
                            guard.succeed_all(&mut entered);
                            return Poll::Ready(Ok(value));
                        }
                        Poll::Ready(result) => Some(Setback::Returned(result, verdict)),
                        Poll::Pending => None,
                    }
                }
                Some(Err(rejection)) if entered.holds_nothing() => {
                    return Poll::Ready(Err(callbacks.turn_away(guard, rejection)));
                }
                Some(Err(rejection)) => Some(Setback::Refused(rejection)),
                None => None,
            };
            let lane = (this.lane)
                .get_or_insert_with(|| AttemptLoop::new(CallDriver::resume(guard, entered.take())));
            if running.is_some() {
                Some(ready!(lane.poll_deadline(running, context)))
            } else {
                setback
            }
        } else {
            None
        };
        if G::IS_ONE_STAGE {
            cold_path();
        }
        // Taken apart, or a quick success would be written to memory and copied out of it too.
        match ready!(self.carry_on(setback, context)) {
            Ok(value) => Poll::Ready(Ok(value)),
            Err(error) => {
                cold_path();
                Poll::Ready(Err(error))
            }
        }
    }
}

impl<G, O, C, W, F, T, E> CallFuture<'_, G, O, C, W, F, E>
where
    G: StageList,
    O: Operation<F>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
    F: Future<Output = Result<T, E>>,
{
    /// Takes over where the quick way ended.
    #[inline(never)]
    fn carry_on(
        self: Pin<&mut Self>,
        mut setback: Option<Setback<T, E>>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, Error<E>>> {
        let mut this = self.project();
        let mut is_admitted = this.running.is_some();
        if let Some(guard) = this.guard.take() {
            // Built in place, as the tickets of a pipeline are too many to move.
            let driver =
                || CallDriver::resume(guard, EnteredStages::new(CallContext::new(*this.options)));
            let lane = this.lane.get_or_insert_with(|| AttemptLoop::new(driver()));
            match lane.open() {
                Ok(is_inside) => is_admitted = is_inside,
                Err(rejection) => setback = Some(Setback::Refused(rejection)),
            }
        }
        let lane = this.lane.as_mut().filter(|lane| !lane.driver.is_over());
        let lane = lane.expect("a guarded call was polled after it had finished");
        if is_admitted {
            // Most calls that have had to wait end here.
            match ready!(lane.poll_attempt(this.running.as_mut(), this.callbacks, context)) {
                Ok(value) => {
                    lane.driver.succeed();
                    return Poll::Ready(Ok(value));
                }
                Err(trouble) => setback = Some(trouble),
            }
        }
        Poll::Ready(
            match ready!(lane.poll(this.running, this.callbacks, setback, None, context)) {
                Ok(value) => {
                    lane.driver.succeed();
                    Ok(value)
                }
                Err(settled) => settled.result,
            },
        )
    }
}

#[inline(always)]
pub fn poll_running<F: Future>(
    running: Pin<&mut Option<F>>,
    context: &mut Context<'_>,
) -> Poll<F::Output> {
    let running = running.as_pin_mut();
    running.expect("an attempt has been started").poll(context)
}
