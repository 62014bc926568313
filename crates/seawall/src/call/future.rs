//! A call that waits without blocking. Written by hand, it is a third of the cost of an `async fn`.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::course::Course;
use super::settle::{Classifier, Job, Kept, Setback, Waits};
use super::{Attempt, Guard, Walk};
use crate::error::Error;

pin_project! {
    pub struct Run<'a, G: Guard, O, C, W, F, E> {
        // First, so that a cancelled operation is gone before its permits are handed on.
        #[pin]
        running: Option<F>,
        course: Course<&'a G>,
        job: Job<O, C, W, E>,
        kept: Option<Kept<E>>,
    }
}

impl<'a, G: Guard, O, C, W, F, E> Run<'a, G, O, C, W, F, E> {
    #[inline]
    pub fn new(guard: &'a G, walk: Walk, job: Job<O, C, W, E>) -> Self {
        Self {
            running: None,
            course: Course::new(guard, walk),
            job,
            kept: None,
        }
    }
}

impl<G, O, C, W, F, T, E> Future for Run<'_, G, O, C, W, F, E>
where
    G: Guard,
    O: FnMut(Attempt) -> F,
    C: Classifier<T, E>,
    W: Waits<T, E>,
    F: Future<Output = Result<T, E>>,
{
    type Output = Result<T, Error<E>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let (course, job) = (this.course, this.job);
        let setback = 'attempt: {
            if this.running.is_none() {
                match ready!(course.poll_enter(context)) {
                    Ok(()) => this.running.set(Some(job.start(course))),
                    Err(rejection) if course.holds_nothing() => {
                        return Poll::Ready(Err(job.turn_away(course, rejection)));
                    }
                    Err(rejection) => break 'attempt Setback::Refused(rejection),
                }
            }
            let running = this.running.as_mut().as_pin_mut();
            let running = running.expect("an attempt has just been started");
            let polled = course.scope(|| running.poll(context));
            if polled.is_pending() {
                ready!(course.poll_deadline(context));
            }
            this.running.set(None);
            course.stop_timer();
            match polled.map(|result| job.judge(result)) {
                Poll::Ready(Ok(value)) => {
                    course.succeed();
                    return Poll::Ready(Ok(value));
                }
                Poll::Ready(Err(setback)) => setback,
                Poll::Pending => Setback::OutOfTime,
            }
        };
        if let Some(result) = job.settle(course, this.kept, setback) {
            return Poll::Ready(result);
        }
        // Even a backoff of zero yields, or endless retries would starve the executor.
        if course.poll_pause(false, context).is_ready() {
            course.walk.time_passed();
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }
}
