//! The lanes of a hedged call. Each passes the stages inside the hedge on its own, in the caller's task.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::StageList;
use super::attempt_loop::AttemptLoop;
use super::callbacks::{Callbacks, Classifier, Operation, Waits};
use super::driver::CallDriver;
use super::settle::{Setback, Settled};
use crate::base::Nanos;
use crate::model::Ending;
use crate::policies::Hedge;
use crate::time::Timer;

pub struct Race<'a, G: StageList, F, E> {
    runners: Vec<Runner<'a, G, F, E>>,
    hedge: Hedge,
    began: Nanos,
    /// How many lanes there have been.
    started: u32,
    next_start: Nanos,
    timer: Timer,
    /// The end of the longest wait that the callee has asked of any lane.
    quiet_until: Nanos,
    /// What to report if the last lane is refused. A value is never kept, as it may hold a connection.
    failure: Option<Settled<(), E>>,
}

struct Runner<'a, G: StageList, F, E> {
    running: Pin<Box<Option<F>>>,
    lane: AttemptLoop<'a, G, F, E>,
    is_extra: bool,
}

impl<'a, G: StageList, F, T, E> Race<'a, G, F, E>
where
    F: Future<Output = Result<T, E>>,
{
    /// `trunk` has just entered the hedge.
    pub fn new(hedge: Hedge, trunk: &mut CallDriver<&'a G>) -> Box<Self> {
        let mut race = Box::new(Self {
            runners: Vec::with_capacity(2),
            hedge,
            began: trunk.entered.call.now(&trunk.guard.reporter().clock),
            started: 0,
            next_start: Nanos::NEVER,
            timer: Timer::default(),
            quiet_until: Nanos::ZERO,
            failure: None,
        });
        race.add_lane(trunk);
        race
    }

    fn add_lane(&mut self, trunk: &mut CallDriver<&'a G>) {
        self.runners.push(Runner {
            running: Box::pin(None),
            lane: AttemptLoop::new(trunk.fork()),
            is_extra: self.started > 0,
        });
        self.started += 1;
        self.next_start = self.hedge.next_start(self.started, &mut trunk.entered.call);
    }

    /// After a plain success, `trunk` holds the winner's stages.
    pub fn poll<O, C, W>(
        &mut self,
        trunk: &mut CallDriver<&'a G>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, Setback<T, E>>>
    where
        O: Operation<F>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
    {
        let mut index = 0;
        while index < self.runners.len() || self.starts_another(trunk, context) {
            let Runner { running, lane, .. } = &mut self.runners[index];
            // Attempts are numbered across all the lanes.
            lane.driver.entered.call.attempts = trunk.entered.call.attempts;
            let quiet_until = Some(&mut self.quiet_until);
            let polled = lane.poll(running.as_mut(), callbacks, None, quiet_until, context);
            trunk.entered.call.attempts = lane.driver.entered.call.attempts;
            trunk.entered.call.time_passed();
            match polled {
                Poll::Pending => index += 1,
                Poll::Ready(Ok(value)) => {
                    trunk.join(&mut self.crown(index).driver);
                    return Poll::Ready(Ok(value));
                }
                Poll::Ready(Err(settled)) => {
                    // The lane may have trusted a timer that the clock trails.
                    let clock = &trunk.guard.reporter().clock;
                    (trunk.entered.call).reached(clock, lane.driver.entered.call.now(clock));
                    if let Some(last) = self.end_lane(index, settled) {
                        return Poll::Ready(Err(Setback::Raced(Box::new(last))));
                    }
                }
            }
        }
        Poll::Pending
    }

    fn starts_another(&mut self, trunk: &mut CallDriver<&'a G>, context: &mut Context<'_>) -> bool {
        let (clock, call) = (&trunk.guard.reporter().clock, &mut trunk.entered.call);
        if self.next_start < self.quiet_until {
            self.next_start = self.quiet_until;
            self.timer.reset();
        }
        let is_due = call.now(clock) >= self.next_start;
        if !is_due
            && self
                .timer
                .poll_deadline(clock, self.next_start, context)
                .is_pending()
        {
            return false;
        }
        self.timer.reset();
        call.reached(clock, self.next_start);
        self.next_start = Nanos::NEVER;
        let is_allowed = trunk.in_call(|call| self.hedge.try_add_lane(self.started + 1, call));
        if is_allowed {
            self.add_lane(trunk);
        }
        is_allowed
    }

    /// Drops the losers.
    fn crown(&mut self, index: usize) -> AttemptLoop<'a, G, F, E> {
        let winner = self.runners.swap_remove(index);
        self.runners.clear();
        let duration = winner.lane.driver.clock().now() - self.began;
        self.hedge.record_win(duration, winner.is_extra);
        winner.lane
    }

    /// Returns the result of the race, if this ends it.
    fn end_lane(&mut self, index: usize, settled: Settled<T, E>) -> Option<Settled<T, E>> {
        let Settled { result, assessment } = settled;
        if assessment.verdict.is_success() && !assessment.verdict.is_retryable() {
            self.crown(index);
            return Some(Settled { result, assessment });
        }
        let now = self.runners.remove(index).lane.driver.clock().now();
        let is_refusal = matches!(assessment.ending, Ending::Refused(_));
        if !self.runners.is_empty() {
            if let (Err(error), false) = (result, is_refusal) {
                self.failure = Some(Settled {
                    result: Err(error),
                    assessment,
                });
            }
            return None;
        }
        self.hedge.record_failure(now - self.began);
        let mut last = match self.failure.take() {
            Some(Settled {
                result: Err(error),
                assessment,
            }) if is_refusal => Settled {
                result: Err(error),
                assessment,
            },
            _ => Settled { result, assessment },
        };
        let hint = &mut last.assessment.verdict.retry_after;
        *hint = (self.quiet_until - now).max(*hint);
        Some(last)
    }
}
