//! One line of async attempts. A call has one, and a hedge adds more.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::Guard;
use super::callbacks::{Classifier, Job, Operation, Waits};
use super::driver::{Course, Reached};
use super::future::poll_running;
use super::race::Race;
use super::settle::{Kept, Setback, Settled};
use crate::base::Nanos;
use crate::model::Rejection;

/// Its owner pins the operation's future, and passes it in as `running`.
pub struct Lane<'a, G: Guard, F, E> {
    // First, so that the stages inside a hedge are left before those outside it.
    race: Option<Box<Race<'a, G, F, E>>>,
    pub course: Course<&'a G>,
    kept: Option<Box<Kept<E>>>,
}

impl<'a, G: Guard, F, T, E> Lane<'a, G, F, E>
where
    F: Future<Output = Result<T, E>>,
{
    #[inline(always)]
    pub fn new(course: Course<&'a G>) -> Self {
        Self {
            race: None,
            course,
            kept: None,
        }
    }

    /// Begins the call. Says whether every stage had a quick answer, so that an attempt can start.
    #[inline(always)]
    pub fn open(&mut self) -> Result<bool, Rejection> {
        let course = &mut self.course;
        if !course.passage.walk.terms.may_hurry() {
            course.open();
            return Ok(false);
        }
        let admission = course.guard.try_pass_in(&mut course.passage).transpose()?;
        Ok(admission.is_some())
    }

    /// Watches the deadline of an attempt that is pending.
    #[inline(always)]
    pub fn poll_deadline(
        &mut self,
        mut running: Pin<&mut Option<F>>,
        context: &mut Context<'_>,
    ) -> Poll<Setback<T, E>> {
        ready!(self.course.poll_deadline(context));
        running.set(None);
        self.course.stop_timer();
        Poll::Ready(Setback::OutOfTime)
    }

    /// Polls the attempt that is running, or else starts one.
    #[inline(always)]
    pub fn poll_attempt<O: Operation<F>, C: Classifier<T, E>, W>(
        &mut self,
        mut running: Pin<&mut Option<F>>,
        job: &mut Job<'_, O, C, W, E>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, Setback<T, E>>> {
        let is_new = running.is_none();
        if is_new {
            self.course.start_attempt();
        }
        let polled = self.course.scope(|walk, clock| {
            if is_new {
                running.set(Some(job.operation.start(walk, clock)));
                if let Some(rejection) = Option::as_ref(&running).and_then(O::refusal) {
                    return Poll::Ready(Err(rejection));
                }
            }
            poll_running(running.as_mut(), context).map(Ok)
        });
        let Poll::Ready(ended) = polled else {
            return self.poll_deadline(running, context).map(Err);
        };
        running.set(None);
        self.course.stop_timer();
        Poll::Ready(match ended {
            Ok(result) => job.judge(result),
            Err(rejection) => {
                self.course.passage.walk.attempts -= 1;
                Err(Setback::Refused(rejection))
            }
        })
    }

    /// After a plain success, the course is still inside its stages. The lanes of a hedge share
    /// `quiet_until`.
    #[inline(never)]
    pub fn poll<O, C, W>(
        &mut self,
        running: Pin<&mut Option<F>>,
        job: &mut Job<'_, O, C, W, E>,
        setback: Option<Setback<T, E>>,
        quiet_until: Option<&mut Nanos>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, Settled<T, E>>>
    where
        O: Operation<F>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
    {
        let setback = match setback {
            Some(setback) => setback,
            None => match ready!(self.poll_inwards(running, job, context)) {
                Ok(value) => return Poll::Ready(Ok(value)),
                Err(setback) => setback,
            },
        };
        if let Some(settled) = job.settle(&mut self.course, &mut self.kept, setback, quiet_until) {
            return Poll::Ready(Err(settled));
        }
        // Even a backoff of zero yields, or endless retries would starve the executor.
        if self.course.poll_pause(false, context).is_ready() {
            self.course.passage.walk.time_passed();
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn poll_inwards<O, C, W>(
        &mut self,
        running: Pin<&mut Option<F>>,
        job: &mut Job<'_, O, C, W, E>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, Setback<T, E>>>
    where
        O: Operation<F>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
    {
        if running.is_none()
            && self.race.is_none()
            && let Reached::Hedge(hedge) =
                ready!(self.course.poll_enter(context)).map_err(Setback::Refused)?
        {
            self.race = Some(Race::new(hedge, &mut self.course));
        }
        let Some(race) = &mut self.race else {
            return self.poll_attempt(running, job, context);
        };
        let result = ready!(race.poll(&mut self.course, job, context));
        self.race = None;
        Poll::Ready(result)
    }
}
