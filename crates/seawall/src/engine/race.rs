//! The lanes of a hedged call. Each passes the stages inside the hedge on its own, in the caller's task.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::Guard;
use super::attempt_loop::Lane;
use super::callbacks::{Classifier, Job, Operation, Waits};
use super::driver::Course;
use super::settle::{Setback, Settled};
use crate::base::Nanos;
use crate::model::Ending;
use crate::policies::Hedge;
use crate::time::Timer;

pub struct Race<'a, G: Guard, F, E> {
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

struct Runner<'a, G: Guard, F, E> {
    running: Pin<Box<Option<F>>>,
    lane: Lane<'a, G, F, E>,
    is_extra: bool,
}

impl<'a, G: Guard, F, T, E> Race<'a, G, F, E>
where
    F: Future<Output = Result<T, E>>,
{
    /// `trunk` has just entered the hedge.
    pub fn new(hedge: Hedge, trunk: &mut Course<&'a G>) -> Box<Self> {
        let mut race = Box::new(Self {
            runners: Vec::with_capacity(2),
            hedge,
            began: trunk.passage.walk.now(&trunk.guard.reporter().clock),
            started: 0,
            next_start: Nanos::NEVER,
            timer: Timer::default(),
            quiet_until: Nanos::ZERO,
            failure: None,
        });
        race.add_lane(trunk);
        race
    }

    fn add_lane(&mut self, trunk: &mut Course<&'a G>) {
        self.runners.push(Runner {
            running: Box::pin(None),
            lane: Lane::new(trunk.fork()),
            is_extra: self.started > 0,
        });
        self.started += 1;
        self.next_start = self.hedge.next_start(self.started, &mut trunk.passage.walk);
    }

    /// After a plain success, `trunk` holds the winner's stages.
    pub fn poll<O, C, W>(
        &mut self,
        trunk: &mut Course<&'a G>,
        job: &mut Job<'_, O, C, W, E>,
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
            lane.course.passage.walk.attempts = trunk.passage.walk.attempts;
            let quiet_until = Some(&mut self.quiet_until);
            let polled = lane.poll(running.as_mut(), job, None, quiet_until, context);
            trunk.passage.walk.attempts = lane.course.passage.walk.attempts;
            trunk.passage.walk.time_passed();
            match polled {
                Poll::Pending => index += 1,
                Poll::Ready(Ok(value)) => {
                    trunk.join(&mut self.crown(index).course);
                    return Poll::Ready(Ok(value));
                }
                Poll::Ready(Err(settled)) => {
                    // The lane may have trusted a timer that the clock trails.
                    let clock = &trunk.guard.reporter().clock;
                    (trunk.passage.walk).reached(clock, lane.course.passage.walk.now(clock));
                    if let Some(last) = self.end_lane(index, settled) {
                        return Poll::Ready(Err(Setback::Raced(Box::new(last))));
                    }
                }
            }
        }
        Poll::Pending
    }

    fn starts_another(&mut self, trunk: &mut Course<&'a G>, context: &mut Context<'_>) -> bool {
        let (clock, walk) = (&trunk.guard.reporter().clock, &mut trunk.passage.walk);
        if self.next_start < self.quiet_until {
            self.next_start = self.quiet_until;
            self.timer.reset();
        }
        let is_due = walk.now(clock) >= self.next_start;
        if !is_due
            && self
                .timer
                .poll_deadline(clock, self.next_start, context)
                .is_pending()
        {
            return false;
        }
        self.timer.reset();
        walk.reached(clock, self.next_start);
        self.next_start = Nanos::NEVER;
        let is_allowed = trunk.in_call(|walk| self.hedge.try_add_lane(self.started + 1, walk));
        if is_allowed {
            self.add_lane(trunk);
        }
        is_allowed
    }

    /// Drops the losers.
    fn crown(&mut self, index: usize) -> Lane<'a, G, F, E> {
        let winner = self.runners.swap_remove(index);
        self.runners.clear();
        let duration = winner.lane.course.clock().now() - self.began;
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
        let now = self.runners.remove(index).lane.course.clock().now();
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
