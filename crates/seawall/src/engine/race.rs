//! The lanes of a hedged call. Each passes the stages inside the hedge on its own, in the caller's task.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::quotas::Sent;
use super::settle::{AttemptResult, Failure};
use super::stage_list::Tickets;
use super::{
    AttemptLoop, CallContext, CallDriver, Callbacks, Classifier, Operation, StageHooks, StageList,
    Waits,
};
use crate::base::Nanos;
use crate::model::{Assessment, Effect, PolicyKind};
use crate::nesting::AttemptLink;
use crate::time::Timer;

/// What a race asks of its hedge, and what it reports back.
pub trait HedgeRules: Send + Sync {
    /// When to start another lane, now that `lanes` have been started.
    fn next_start(&self, lanes: u32, call: &mut CallContext) -> Nanos;

    /// Whether the lane with this number may start now.
    fn try_add_lane(&self, number: u32, call: &mut CallContext) -> bool;

    /// A race has been won after `duration`, by the first lane or by an extra one.
    fn record_win(&self, duration: Nanos, is_extra: bool);

    /// Every lane of a race has failed, the last after `duration`.
    fn record_failure(&self, duration: Nanos);
}

pub struct Race<'a, G: StageList, F, E> {
    lanes: Vec<Lane<'a, G, F, E>>,
    hedge: Arc<dyn HedgeRules>,
    began: Nanos,
    /// How many attempts the call had made before the race, and under which tickets.
    before: (u32, Sent),
    /// How many lanes there have been.
    started: u32,
    next_start: Nanos,
    timer: Timer,
    /// The end of the longest wait that the callee has asked of any lane.
    quiet_until: Nanos,
    /// What to report if the last lane is refused.
    failure: Option<Failure<E>>,
}

struct Lane<'a, G: StageList, F, E> {
    running: Pin<Box<Option<F>>>,
    attempts: AttemptLoop<'a, G, F, E>,
    is_extra: bool,
}

/// In these methods `parent` is the driver of the whole call, which holds the hedge's ticket and
/// those outside it.
impl<'a, G: StageList, F, T, E> Race<'a, G, F, E>
where
    F: Future<Output = Result<T, E>>,
{
    pub fn new(hedge: Arc<dyn HedgeRules>, parent: &mut CallDriver<&'a G>) -> Box<Self> {
        let mut race = Box::new(Self {
            lanes: Vec::with_capacity(2),
            hedge,
            began: parent.now(),
            before: (parent.call().attempts, parent.sent),
            started: 0,
            next_start: Nanos::NEVER,
            timer: Timer::default(),
            quiet_until: Nanos::ZERO,
            failure: None,
        });
        // The lanes have to share a ledger, so it cannot wait until one of them needs it.
        parent.link.get_or_insert_default();
        // Nor can the list of the endpoints that they have tried.
        let stages = parent.stages.at(&parent.entered.version);
        if stages
            .iter()
            .any(|it| it.identity().kind == PolicyKind::Balancer)
        {
            parent.call().extras.get_or_create();
        }
        race.add_lane(parent);
        race
    }

    fn add_lane(&mut self, parent: &mut CallDriver<&'a G>) {
        self.lanes.push(Lane {
            running: Box::pin(None),
            attempts: AttemptLoop::new(parent.fork()),
            is_extra: self.started > 0,
        });
        self.started += 1;
        self.next_start = self.hedge.next_start(self.started, parent.call());
    }

    /// After a plain success, `parent` holds the winner's tickets too.
    pub fn poll<O: Operation<F>, C: Classifier<T, E>, W: Waits<T, E>>(
        &mut self,
        parent: &mut CallDriver<&'a G>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
        context: &mut Context<'_>,
    ) -> Poll<Result<T, AttemptResult<T, E>>> {
        let mut index = 0;
        loop {
            self.keep_only_the_writer(parent, &mut index);
            if index >= self.lanes.len() && !self.starts_another(parent, context) {
                return Poll::Pending;
            }
            let Lane {
                running, attempts, ..
            } = &mut self.lanes[index];
            // Attempts are numbered across all the lanes.
            attempts.driver.call().copy_attempts_from(parent.call());
            // This is undone below if no lane has started, and stands if the operation panics.
            parent.sent = self.before.1;
            parent
                .sent
                .note_attempt(parent.entered.tickets.held().len());
            let quiet_until = Some(&mut self.quiet_until);
            let polled = attempts.poll(running.as_mut(), callbacks, None, quiet_until, context);
            parent.call().copy_attempts_from(attempts.driver.call());
            parent.call().time_passed();
            if parent.call().attempts == self.before.0 {
                parent.sent.undo_attempt();
            }
            match polled {
                Poll::Pending => index += 1,
                Poll::Ready(Ok(value)) => {
                    parent.join(&mut self.finish_with_winner(index).attempts.driver);
                    return Poll::Ready(Ok(value));
                }
                Poll::Ready(Err(ended)) => {
                    // The lane's timer may have fired a little ahead of the clock.
                    parent.reached(attempts.driver.now());
                    if let Some(last) = self.end_lane(index, ended) {
                        return Poll::Ready(Err(last));
                    }
                }
            }
        }
    }

    pub fn runs(&self, attempt: u32) -> bool {
        self.lanes.iter().any(|lane| lane.attempts.runs(attempt))
    }

    /// Once one attempt has reached work that must not be done twice, it goes on alone. The lanes
    /// before `index` have been polled.
    fn keep_only_the_writer(&mut self, parent: &CallDriver<&'a G>, index: &mut usize) {
        let Some(attempt) = (parent.link.as_ref()).and_then(AttemptLink::sole_attempt) else {
            return;
        };
        self.next_start = Nanos::NEVER;
        self.timer.reset();
        if let Some(writer) = self
            .lanes
            .iter()
            .position(|lane| lane.attempts.runs(attempt))
        {
            self.lanes.swap(0, writer);
            self.lanes.truncate(1);
            *index = usize::from(writer < *index);
        }
    }

    fn starts_another(
        &mut self,
        parent: &mut CallDriver<&'a G>,
        context: &mut Context<'_>,
    ) -> bool {
        if self.next_start < self.quiet_until {
            self.next_start = self.quiet_until;
            self.timer.reset();
        }
        if parent.now() < self.next_start
            && (self
                .timer
                .poll_deadline(parent.clock(), self.next_start, context))
            .is_pending()
        {
            return false;
        }
        self.timer.reset();
        parent.reached(self.next_start);
        self.next_start = Nanos::NEVER;
        let is_allowed = parent.call().may_start()
            && parent.in_call_span(|call| self.hedge.try_add_lane(self.started + 1, call));
        if is_allowed {
            self.add_lane(parent);
        }
        is_allowed
    }

    /// Drops the losers.
    fn finish_with_winner(&mut self, index: usize) -> Lane<'a, G, F, E> {
        let winner = self.lanes.swap_remove(index);
        self.lanes.clear();
        let duration = winner.attempts.driver.clock().now() - self.began;
        self.hedge.record_win(duration, winner.is_extra);
        winner
    }

    /// Returns the result of the race, if this ends it.
    fn end_lane(
        &mut self,
        index: usize,
        ended: AttemptResult<T, E>,
    ) -> Option<AttemptResult<T, E>> {
        let (verdict, is_refusal) = (ended.assessment.verdict, ended.assessment.is_refusal());
        if verdict.is_success() && !verdict.is_retryable() {
            self.finish_with_winner(index);
            return Some(ended);
        }
        let now = self.lanes.remove(index).attempts.driver.clock().now();
        if !self.lanes.is_empty() {
            let failure = ended.into_failure().filter(|_| !is_refusal);
            self.failure = failure.or(self.failure.take());
            return None;
        }
        self.hedge.record_failure(now - self.began);
        let earlier = self.failure.take().filter(|_| is_refusal);
        let mut last = earlier.and_then(Failure::into_failure).unwrap_or(ended);
        // The lanes have had their chance to resend.
        last.assessment.verdict.is_resent = false;
        // What is true of this lane says nothing of what the others have sent.
        if self.started > 1 && last.assessment.was_never_sent() {
            last.assessment.verdict.effect = Effect::Possible;
        }
        let hint = &mut last.assessment.verdict.retry_after;
        *hint = (self.quiet_until - now).max(*hint);
        Some(last)
    }
}

/// A wait that the callee asks of one lane is asked of them all.
pub fn share_hint(assessment: &mut Assessment, quiet_until: &mut Nanos, now: Nanos) {
    let hint = assessment.verdict.retry_after;
    if hint != Nanos::ZERO && !assessment.is_refusal() {
        *quiet_until = (now + hint).max(*quiet_until);
    }
    assessment.has_borrowed_hint |= hint == Nanos::ZERO && now < *quiet_until;
    assessment.verdict.retry_after = (*quiet_until - now).max(hint);
}
