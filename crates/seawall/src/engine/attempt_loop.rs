//! Async attempts, one after the other. A call has one such loop, and each lane of a race another.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::race::Race;
use super::settle::{AttemptResult, Failure};
use super::{CallDriver, Callbacks, Classifier, Operation, StageList, Waits};
use crate::base::Nanos;
use crate::model::{Error, Reason};

/// Its owner pins the operation's future, and passes it to each method as `running`.
pub struct AttemptLoop<'a, G: StageList, F, E> {
    // First, so that the stages inside a hedge are left before those outside it.
    race: Option<Box<Race<'a, G, F, E>>>,
    pub driver: CallDriver<&'a G>,
    /// The failure that the last backoff followed.
    earlier: Option<Box<Failure<E>>>,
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
            earlier: None,
        }
    }

    /// Builds it where it is to stay, which saves moving the driver.
    #[inline(always)]
    pub fn create_in(
        place: &mut Option<Self>,
        driver: impl FnOnce() -> CallDriver<&'a G>,
    ) -> &mut Self {
        place.get_or_insert_with(|| Self::new(driver()))
    }

    /// Makes attempts until the call has its result, starting from one that has `ended`. After a
    /// plain success, the driver is still inside its stages.
    pub fn poll_call<O: Operation<F>, C: Classifier<T, E>, W: Waits<T, E>>(
        &mut self,
        running: Pin<&mut Option<F>>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
        ended: Option<AttemptResult<T, E>>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, Error<E>>> {
        let result = ready!(self.poll(running, callbacks, ended, None, context));
        Poll::Ready(result.or_else(|last| self.driver.conclude(last, callbacks)))
    }

    /// Like `poll_call`, and leaves the stages in any case.
    #[inline(never)]
    pub(super) fn poll_to_end<O: Operation<F>, C: Classifier<T, E>, W: Waits<T, E>>(
        &mut self,
        running: Pin<&mut Option<F>>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
        ended: Option<AttemptResult<T, E>>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, Error<E>>> {
        let result = ready!(self.poll_call(running, callbacks, ended, context));
        self.driver.succeed_unless_over();
        Poll::Ready(result)
    }

    /// Like `poll_call`, for a lane too. The lanes of a race share `quiet_until`.
    pub(super) fn poll<O: Operation<F>, C: Classifier<T, E>, W: Waits<T, E>>(
        &mut self,
        running: Pin<&mut Option<F>>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
        ended: Option<AttemptResult<T, E>>,
        quiet_until: Option<&mut Nanos>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, AttemptResult<T, E>>> {
        let mut ended = match ended {
            Some(ended) => ended,
            None => match ready!(self.poll_inwards(running, callbacks, context)) {
                Ok(value) => return Poll::Ready(Ok(value)),
                Err(ended) => ended,
            },
        };
        // A balancer decides whether one endpoint's wait holds for the others.
        if let (Some(quiet_until), None) = (quiet_until, self.driver.call().endpoint.get()) {
            super::race::share_hint(&mut ended.assessment, quiet_until, self.driver.now());
        }
        if let Some(last) = self.driver.settle(ended, &mut self.earlier, callbacks) {
            return Poll::Ready(Err(last));
        }
        // Even a backoff of zero yields, or endless retries would starve the executor.
        if self.driver.poll_pause(false, context).is_ready() {
            self.driver.call().time_passed();
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Whether the attempt with this number is its latest, or that of one of its lanes.
    pub(super) fn runs(&self, attempt: u32) -> bool {
        match &self.race {
            Some(race) => race.runs(attempt),
            None => (self.driver.link.as_ref()).is_some_and(|it| it.attempt == attempt),
        }
    }

    /// Enters the stages, and then polls the attempt or the race that lies inside them.
    fn poll_inwards<O: Operation<F>, C: Classifier<T, E>, W: Waits<T, E>>(
        &mut self,
        running: Pin<&mut Option<F>>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, AttemptResult<T, E>>> {
        if running.is_none() && self.race.is_none() {
            self.driver.take_extras(callbacks);
            let entered = ready!(self.driver.poll_enter(context));
            let hedge =
                entered.map_err(|rejection| self.driver.judge_refusal(rejection, callbacks))?;
            self.race = hedge.map(|hedge| Race::new(hedge, &mut self.driver));
        }
        let Some(race) = &mut self.race else {
            let mut ended = None;
            let value = ready!(self.poll_attempt(running, callbacks, &mut ended, context));
            return Poll::Ready(value.ok_or_else(|| ended.take().expect("it has no value")));
        };
        let result = ready!(race.poll(&mut self.driver, callbacks, context));
        self.race = None;
        Poll::Ready(result)
    }

    /// Polls the attempt that is running, or else starts one. Anything but a plain success is put in
    /// `ended`, as it is large, and would be copied about on the way of a success too.
    #[inline(always)]
    pub(super) fn poll_attempt<O: Operation<F>, C: Classifier<T, E>, W>(
        &mut self,
        mut running: Pin<&mut Option<F>>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
        ended: &mut Option<AttemptResult<T, E>>,
        context: &mut Context<'_>,
    ) -> Poll<Option<T>> {
        let is_new = running.is_none();
        if is_new && let Err(rejection) = self.driver.start_attempt() {
            *ended = Some(self.driver.judge_refusal(rejection, callbacks));
            return Poll::Ready(None);
        }
        let mut refusal = None;
        let polled = self.driver.scope(|call, clock| {
            if is_new {
                running.set(Some(callbacks.operation.start(call, clock)));
                refusal = Option::as_ref(&running).and_then(O::refusal);
            }
            match refusal {
                None => poll_running(running.as_mut(), context),
                Some(_) => Poll::Pending,
            }
        });
        if O::MAY_BE_REFUSED
            && polled.is_pending()
            && self.driver.call().listen_for_stop(context.waker())
            && running.as_mut().as_pin_mut().is_some_and(O::withdraw)
        {
            refusal = Some(self.driver.stages.owner().refuse(Reason::Stopped, None));
        }
        if let Some(rejection) = refusal {
            running.set(None);
            self.driver.stop_timer();
            self.driver.call().attempts -= 1;
            self.driver.note_unsent();
            self.driver.withdraw_key();
            *ended = Some(self.driver.judge_refusal(rejection, callbacks));
            return Poll::Ready(None);
        }
        let Poll::Ready(result) = polled else {
            ready!(self.poll_deadline(running, context));
            *ended = Some(self.driver.judge_expiry(callbacks));
            return Poll::Ready(None);
        };
        running.set(None);
        self.driver.stop_timer();
        Poll::Ready(self.driver.classify(result, callbacks, ended))
    }

    /// Watches the deadline of an attempt that is pending, and drops the attempt when it comes.
    #[inline(always)]
    pub(super) fn poll_deadline(
        &mut self,
        mut running: Pin<&mut Option<F>>,
        context: &mut Context<'_>,
    ) -> Poll<()> {
        ready!(self.driver.poll_deadline(context));
        running.set(None);
        Poll::Ready(())
    }
}

#[inline(always)]
pub(super) fn poll_running<F: Future>(
    running: Pin<&mut Option<F>>,
    context: &mut Context<'_>,
) -> Poll<F::Output> {
    let running = running.as_pin_mut();
    running.expect("an attempt has been started").poll(context)
}
