//! A call that waits without blocking. Written by hand, it is a third of the cost of an `async fn`.

use std::hint::cold_path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::attempt_loop::poll_running;
use super::fast_path::{self, FastEntry, FastPath};
use super::{
    AttemptLoop, CallDriver, CallOptions, Callbacks, Classifier, EnteredStages, Operation,
    StageList, Waits,
};
use crate::model::Error;

pin_project! {
    pub struct CallFuture<'a, G: StageList, O, C, W, F, E, P = CallOptions> {
        // First, so that a cancelled operation is dropped before its permits are handed on.
        #[pin]
        running: Option<F>,
        // A call that ends on the fast path never has one.
        attempts: Option<AttemptLoop<'a, G, F, E>>,
        // Taken by the first poll.
        stages: Option<&'a G>,
        options: P,
        callbacks: Callbacks<'a, O, C, W, E>,
    }
}

impl<'a, G: StageList, O, C, W, F, E, P> CallFuture<'a, G, O, C, W, F, E, P> {
    #[inline(always)]
    pub fn new(stages: &'a G, options: P, callbacks: Callbacks<'a, O, C, W, E>) -> Self {
        Self {
            running: None,
            attempts: None,
            stages: Some(stages),
            options,
            callbacks,
        }
    }
}

impl<G, O, C, W, F, T, E, P> Future for CallFuture<'_, G, O, C, W, F, E, P>
where
    P: Copy + Into<CallOptions>,
    G: StageList,
    O: Operation<F>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
    F: Future<Output = Result<T, E>>,
{
    type Output = Result<T, Error<E>>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.as_mut().project();
        // A pipeline has too many tickets to move them cheaply, so it starts in `poll_slowly`.
        if let Some(stages) = *this.stages
            && G::IS_ONE_STAGE
            && !O::MAY_BE_REFUSED
            && (*this.options).into().can_use_fast_path()
        {
            *this.stages = None;
            let mut entered = FastEntry::new((*this.options).into());
            let attempt = |operation: &mut O, call: &_| {
                this.running
                    .set(Some(operation.start(call, &stages.owner().clock)));
                let result = ready!(poll_running(this.running.as_mut(), context));
                this.running.set(None);
                Poll::Ready(result)
            };
            let progress = match fast_path::try_call(stages, &mut entered, this.callbacks, attempt)
            {
                FastPath::Succeeded(value) => return Poll::Ready(Ok(value)),
                FastPath::Refused(error) => return Poll::Ready(Err(error)),
                FastPath::Unfinished(progress) => progress,
            };
            let driver = || CallDriver::resume(stages, entered.take());
            let attempts = AttemptLoop::create_in(this.attempts, driver);
            attempts.driver.link = progress.link;
            let ended = match progress.first {
                Some((result, verdict)) => attempts.driver.judge(result, verdict, this.callbacks),
                None if this.running.is_some() => {
                    ready!(attempts.poll_deadline(this.running.as_mut(), context));
                    attempts.driver.judge_expiry(this.callbacks)
                }
                None => return self.poll_slowly(context),
            };
            return taken_apart(attempts.poll_to_end(
                this.running,
                this.callbacks,
                Some(ended),
                context,
            ));
        }
        if G::IS_ONE_STAGE {
            cold_path();
        }
        self.poll_slowly(context)
    }
}

/// Without this, a success on the fast path would be written to memory and copied out of it too.
#[inline(always)]
fn taken_apart<T, E>(polled: Poll<Result<T, E>>) -> Poll<Result<T, E>> {
    match ready!(polled) {
        Ok(value) => Poll::Ready(Ok(value)),
        Err(error) => {
            cold_path();
            Poll::Ready(Err(error))
        }
    }
}

impl<G, O, C, W, F, T, E, P> CallFuture<'_, G, O, C, W, F, E, P>
where
    P: Copy + Into<CallOptions>,
    G: StageList,
    O: Operation<F>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
    F: Future<Output = Result<T, E>>,
{
    /// An error is many words long. It comes back apart, so that a success is not copied as if it were one.
    #[inline(always)]
    fn poll_slowly(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T, Error<E>>> {
        let mut error = None;
        match ready!(self.poll_apart(&mut error, context)) {
            Some(value) => Poll::Ready(Ok(value)),
            None => {
                cold_path();
                Poll::Ready(Err(error
                    .take()
                    .expect("a call that has no value has an error")))
            }
        }
    }

    #[inline(never)]
    fn poll_apart(
        self: Pin<&mut Self>,
        error: &mut Option<Error<E>>,
        context: &mut Context<'_>,
    ) -> Poll<Option<T>> {
        let mut this = self.project();
        let (mut is_admitted, mut ended) = (this.running.is_some(), None);
        if let Some(stages) = this.stages.take() {
            let driver = || CallDriver::resume(stages, EnteredStages::new((*this.options).into()));
            let attempts = AttemptLoop::create_in(this.attempts, driver);
            match attempts.driver.open_and_try_enter() {
                Some(Ok(())) => is_admitted = true,
                Some(Err(rejection)) => {
                    ended = Some(attempts.driver.judge_refusal(rejection, this.callbacks))
                }
                None => {}
            }
        }
        let attempts = this.attempts.as_mut().filter(|it| !it.driver.is_over());
        let attempts = attempts.expect("a guarded call was polled after it had finished");
        // Most calls end here, so they are spared the whole loop.
        if is_admitted
            && let Some(value) = ready!(attempts.poll_attempt(
                this.running.as_mut(),
                this.callbacks,
                &mut ended,
                context
            ))
        {
            attempts.driver.succeed();
            return Poll::Ready(Some(value));
        }
        let result =
            ready!(attempts.poll_to_end(this.running, this.callbacks, ended.take(), context));
        Poll::Ready(result.map_err(|it| *error = Some(it)).ok())
    }
}
