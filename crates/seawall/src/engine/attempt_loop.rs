//! One line of async attempts. A call has one, and a hedge adds more.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::StageList;
use super::callbacks::{Callbacks, Classifier, Operation, Waits};
use super::driver::{CallDriver, Reached};
use super::future::poll_running;
use super::race::Race;
use super::settle::{Kept, Setback, Settled};
use crate::base::Nanos;
use crate::model::Rejection;

/// Its owner pins the operation's future, and passes it in as `running`.
pub struct AttemptLoop<'a, G: StageList, F, E> {
    // First, so that the stages inside a hedge are left before those outside it.
    race: Option<Box<Race<'a, G, F, E>>>,
    pub driver: CallDriver<&'a G>,
    kept: Option<Box<Kept<E>>>,
}

impl<'a, G: StageList, F, T, E> AttemptLoop<'a, G, F, E>
where
    F: Future<Output = Result<T, E>>,
{
    #[inline(always)]
    pub fn new(driver: CallDriver<&'a G>) -> Self {
        Self {
            race: None,
            driver,
            kept: None,
        }
    }

    /// Begins the call. Says whether every stage had a quick answer, so that an attempt can start.
    #[inline(always)]
    pub fn open(&mut self) -> Result<bool, Rejection> {
        let driver = &mut self.driver;
        if !driver.entered.call.options.can_use_fast_path() {
            driver.open();
            return Ok(false);
        }
        let admission = driver
            .guard
            .try_enter_all(&mut driver.entered)
            .transpose()?;
        Ok(admission.is_some())
    }

    /// Watches the deadline of an attempt that is pending.
    #[inline(always)]
    pub fn poll_deadline(
        &mut self,
        mut running: Pin<&mut Option<F>>,
        context: &mut Context<'_>,
    ) -> Poll<Setback<T, E>> {
        ready!(self.driver.poll_deadline(context));
        running.set(None);
        self.driver.stop_timer();
        Poll::Ready(Setback::OutOfTime)
    }

    /// Polls the attempt that is running, or else starts one.
    #[inline(always)]
    pub fn poll_attempt<O: Operation<F>, C: Classifier<T, E>, W>(
        &mut self,
        mut running: Pin<&mut Option<F>>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, Setback<T, E>>> {
        let is_new = running.is_none();
        if is_new {
            self.driver.start_attempt();
        }
        let polled = self.driver.scope(|call, clock| {
            if is_new {
                running.set(Some(callbacks.operation.start(call, clock)));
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
        self.driver.stop_timer();
        Poll::Ready(match ended {
            Ok(result) => callbacks.judge(result),
            Err(rejection) => {
                self.driver.entered.call.attempts -= 1;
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
        callbacks: &mut Callbacks<'_, O, C, W, E>,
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
            None => match ready!(self.poll_inwards(running, callbacks, context)) {
                Ok(value) => return Poll::Ready(Ok(value)),
                Err(setback) => setback,
            },
        };
        if let Some(settled) =
            callbacks.settle(&mut self.driver, &mut self.kept, setback, quiet_until)
        {
            return Poll::Ready(Err(settled));
        }
        // Even a backoff of zero yields, or endless retries would starve the executor.
        if self.driver.poll_pause(false, context).is_ready() {
            self.driver.entered.call.time_passed();
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn poll_inwards<O, C, W>(
        &mut self,
        running: Pin<&mut Option<F>>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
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
                ready!(self.driver.poll_enter(context)).map_err(Setback::Refused)?
        {
            self.race = Some(Race::new(hedge, &mut self.driver));
        }
        let Some(race) = &mut self.race else {
            return self.poll_attempt(running, callbacks, context);
        };
        let result = ready!(race.poll(&mut self.driver, callbacks, context));
        self.race = None;
        Poll::Ready(result)
    }
}
