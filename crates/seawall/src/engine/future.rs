//! A call that waits without blocking. Written by hand, it is a third of the cost of an `async fn`.

use std::hint::cold_path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::attempt_loop::Lane;
use super::callbacks::{Classifier, Job, Operation, Waits};
use super::driver::Course;
use super::settle::{Setback, is_plain};
use super::{Guard, Passage, Terms, Walk};
use crate::model::Error;

pin_project! {
    pub struct Run<'a, G: Guard, O, C, W, F, E> {
        // First, so that a cancelled operation is gone before its permits are handed on.
        #[pin]
        running: Option<F>,
        // Only a call that has to wait, or meets trouble, gets one.
        lane: Option<Lane<'a, G, F, E>>,
        // Taken by the first poll.
        guard: Option<&'a G>,
        terms: Terms,
        job: Job<'a, O, C, W, E>,
    }
}

impl<'a, G: Guard, O, C, W, F, E> Run<'a, G, O, C, W, F, E> {
    #[inline(always)]
    pub fn new(guard: &'a G, terms: Terms, job: Job<'a, O, C, W, E>) -> Self {
        Self {
            running: None,
            lane: None,
            guard: Some(guard),
            terms,
            job,
        }
    }
}

impl<G, O, C, W, F, T, E> Future for Run<'_, G, O, C, W, F, E>
where
    G: Guard,
    O: Operation<F>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
    F: Future<Output = Result<T, E>>,
{
    type Output = Result<T, Error<E>>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.as_mut().project();
        let (mut running, job) = (this.running, this.job);
        let setback = if let Some(guard) = *this.guard
            && G::IS_ONE_STAGE
            && !O::MAY_BE_REFUSED
            && this.terms.may_hurry()
        {
            *this.guard = None;
            let mut passage = Passage::new(Walk::new(*this.terms));
            let setback = match guard.try_pass_in(&mut passage) {
                Some(Ok(())) => {
                    let mut verdict = None;
                    let polled = passage.attempt(guard, |walk| {
                        running.set(Some(job.operation.start(walk, &guard.reporter().clock)));
                        let result = ready!(poll_running(running.as_mut(), context));
                        running.set(None);
                        verdict = job.classifier.classify(&result);
                        Poll::Ready(result)
                    });
                    match polled {
                        Poll::Ready(Ok(value)) if is_plain(verdict) => {
                            guard.pass_out(&mut passage);
                            return Poll::Ready(Ok(value));
                        }
                        Poll::Ready(result) => Some(Setback::Returned(result, verdict)),
                        Poll::Pending => None,
                    }
                }
                Some(Err(rejection)) if passage.holds_nothing() => {
                    return Poll::Ready(Err(job.turn_away(guard, rejection)));
                }
                Some(Err(rejection)) => Some(Setback::Refused(rejection)),
                None => None,
            };
            let lane =
                (this.lane).get_or_insert_with(|| Lane::new(Course::resume(guard, passage.take())));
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

impl<G, O, C, W, F, T, E> Run<'_, G, O, C, W, F, E>
where
    G: Guard,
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
            let course = || Course::resume(guard, Passage::new(Walk::new(*this.terms)));
            let lane = this.lane.get_or_insert_with(|| Lane::new(course()));
            match lane.open() {
                Ok(is_inside) => is_admitted = is_inside,
                Err(rejection) => setback = Some(Setback::Refused(rejection)),
            }
        }
        let lane = this.lane.as_mut().filter(|lane| !lane.course.is_over());
        let lane = lane.expect("a guarded call was polled after it had finished");
        if is_admitted {
            // Most calls that have had to wait end here.
            match ready!(lane.poll_attempt(this.running.as_mut(), this.job, context)) {
                Ok(value) => {
                    lane.course.succeed();
                    return Poll::Ready(Ok(value));
                }
                Err(trouble) => setback = Some(trouble),
            }
        }
        Poll::Ready(
            match ready!(lane.poll(this.running, this.job, setback, None, context)) {
                Ok(value) => {
                    lane.course.succeed();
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
