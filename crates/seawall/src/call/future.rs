//! A call that waits without blocking. Written by hand, it is a third of the cost of an `async fn`.

use std::hint::cold_path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::course::Course;
use super::job::{Classifier, Job, Operation, Waits};
use super::lane::Lane;
use super::settle::Setback;
use super::{Guard, Passage, Terms, Walk};
use crate::error::Error;

pin_project! {
    pub struct Run<'a, G: Guard, O, C, W, F, E> {
        // First, so that a cancelled operation is gone before its permits are handed on.
        #[pin]
        running: Option<F>,
        // Only a call that has to wait, or meets trouble, gets one.
        lane: Option<Lane<'a, G, F, E>>,
        unbegun: Option<(&'a G, Terms)>,
        job: Job<O, C, W, E>,
    }
}

impl<'a, G: Guard, O, C, W, F, E> Run<'a, G, O, C, W, F, E> {
    #[inline(always)]
    pub fn new(guard: &'a G, terms: Terms, job: Job<O, C, W, E>) -> Self {
        Self {
            running: None,
            lane: None,
            unbegun: Some((guard, terms)),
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
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (mut running, job) = (this.running, this.job);
        let (lane, setback) = match this.unbegun.take() {
            Some((guard, terms)) if terms.may_hurry() && !O::MAY_BE_REFUSED => {
                let mut passage = Passage::new(Walk::new(terms));
                let mut setback = None;
                match guard.try_pass_in(&mut passage) {
                    Some(Ok(())) => {
                        let polled = passage.attempt(guard, |walk| {
                            running.set(Some(job.operation.start(walk, &guard.reporter().clock)));
                            let result = ready!(poll_running(running.as_mut(), context));
                            running.set(None);
                            Poll::Ready(job.judge(result))
                        });
                        match polled {
                            Poll::Ready(Ok(value)) => {
                                guard.pass_out(&mut passage);
                                return Poll::Ready(Ok(value));
                            }
                            Poll::Ready(Err(trouble)) => setback = Some(trouble),
                            Poll::Pending => {}
                        }
                    }
                    Some(Err(rejection)) if passage.holds_nothing() => {
                        return Poll::Ready(Err(job.turn_away(guard, rejection)));
                    }
                    Some(Err(rejection)) => setback = Some(Setback::Refused(rejection)),
                    None => {}
                }
                let lane = this
                    .lane
                    .get_or_insert_with(|| Lane::new(Course::resume(guard, passage.take())));
                if running.is_some() {
                    setback = Some(ready!(lane.poll_deadline(running.as_mut(), context)));
                }
                (lane, setback)
            }
            Some((guard, terms)) => (
                this.lane.insert(Lane::new(Course::begin(guard, terms))),
                None,
            ),
            None => {
                let lane = this.lane.as_mut().filter(|lane| !lane.course.is_over());
                let lane = lane.expect("a guarded call was polled after it had finished");
                let mut setback = None;
                if running.is_some() {
                    match ready!(lane.poll_attempt(running.as_mut(), job, context)) {
                        Ok(value) => {
                            lane.course.succeed();
                            return Poll::Ready(Ok(value));
                        }
                        Err(trouble) => setback = Some(trouble),
                    }
                }
                (lane, setback)
            }
        };
        cold_path();
        // Taken apart, or a quick success would be written to memory and copied out of it too.
        let value = ready!(lane.poll_to_end(running, job, setback, context))?;
        Poll::Ready(Ok(value))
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
