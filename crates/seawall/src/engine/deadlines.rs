//! The driver's timer: when an attempt's time is up, and whose fault that is.

use std::ops::Deref;
use std::task::{Context, Poll, ready};

use super::stage_list::Tickets;
use super::{CallDriver, EnteredStages, StageHooks, StageList, Ticket, TimeoutRules};
use crate::base::Nanos;
use crate::model::{Assessment, Outcome, Reason, Rejection, View};
use crate::nesting::AttemptLink;

/// A timer that is noticed this late shows that our own process or executor stood still.
const STALL: Nanos = Nanos(250 * Nanos::MILLISECOND.0);

/// The moment of suspicion of an attempt that has not been pending yet.
pub(super) const NOT_ASKED: Nanos = Nanos::ZERO;

impl<H: Deref<Target: StageList>> CallDriver<H> {
    /// Watches the deadline while the operation is pending.
    #[inline(always)]
    pub fn poll_deadline(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if !self.entered.call.may_seem_stuck {
            self.suspects_at = Nanos::NEVER;
        } else if self.suspects_at == NOT_ASKED {
            let call = &self.entered.call;
            let moments =
                (self.timeouts()).map(|(_, rules, ticket)| rules.suspects_at(ticket, call));
            self.suspects_at = moments.min().unwrap_or(Nanos::NEVER);
        }
        loop {
            let due = self.suspects_at.min(self.entered.call.deadline());
            ready!(self.poll_until(due, context));
            self.stop_timer();
            if self.is_time_up() {
                return Poll::Ready(());
            }
        }
    }

    #[inline(always)]
    pub fn poll_until(&mut self, moment: Nanos, context: &mut Context<'_>) -> Poll<()> {
        let clock = &self.stages.owner().clock;
        ready!(self.timer.poll_deadline(clock, moment, context));
        self.reached(moment);
        Poll::Ready(())
    }

    #[inline(always)]
    pub fn stop_timer(&mut self) {
        self.timer.reset();
    }

    #[cold]
    fn is_time_up(&mut self) -> bool {
        self.suspects_at = Nanos::NEVER;
        if !self.is_late() && self.gives_up_stuck_attempt() {
            self.entered.call.inherited.answer_by = self.now();
        }
        self.allow_for_input();
        self.is_late()
    }

    /// Giving up on an answer that may still come is only worth it if a retry follows. Nested work
    /// that has had anything to report may rule that out, so then the attempt is left alone.
    fn gives_up_stuck_attempt(&mut self) -> bool {
        let mut call = self.entered.call.clone();
        if self.link.as_ref().is_some_and(|it| !it.is_quiet()) || !call.options.may_repeat_blindly()
        {
            return false;
        }
        let rejection = self.stages.owner().rejection(Reason::TimedOut, None);
        let (assessment, fault) = (Assessment::of_expiry(&rejection), View::Error(&rejection));
        let outcome = Outcome::new(assessment, Some(fault), call.attempts);
        let mut is_retried = false;
        self.held().any(|(stage, ticket)| {
            is_retried |= stage.would_retry(ticket, &mut call, &outcome);
            is_retried && (stage.as_timeout()).is_some_and(|it| it.gives_up(ticket, &call))
        })
    }

    /// While an upload flows, the dependency cannot be expected to have answered.
    pub(super) fn allow_for_input(&mut self) {
        let Some(last) = self.link.as_ref().map(AttemptLink::last_input) else {
            return;
        };
        let last = last.min(self.now());
        if last > self.entered.call.resumed_at {
            let renewed = (last + self.idle_timeout()).finite().unwrap_or_default();
            let call = &mut self.entered.call;
            call.resumed_at = last;
            call.inherited.answer_by = call.inherited.answer_by.max(renewed);
        }
    }

    /// Tells the stages that the answer has begun. Returns the limit on each wait for more of it.
    pub fn hear_answer(&mut self) -> Nanos {
        self.is_answered = true;
        self.stages.count_stream(false);
        self.call().time_passed();
        self.note_nested_delay();
        self.allow_for_input();
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        for (stage, ticket) in self.stages.at(version).iter().zip(tickets.held_mut()).rev() {
            stage.hear_answer(ticket, call);
        }
        call.inherited.answer_by = Nanos::NEVER;
        self.idle_timeout()
    }

    fn idle_timeout(&self) -> Nanos {
        let limits = (self.timeouts()).map(|(_, rules, ticket)| rules.idle_timeout(ticket));
        limits.min().unwrap_or(Nanos::NEVER)
    }

    /// The rejection that names whoever set the deadline.
    #[cold]
    pub fn expiry(&self) -> Rejection {
        let call = &self.entered.call;
        match (self.timeouts()).rfind(|(_, rules, ticket)| rules.has_set(*ticket, call)) {
            Some((timeout, ..)) => timeout.identity().rejection(Reason::TimedOut, None),
            None => (self.stages.owner()).rejection(Reason::DeadlineExceeded, None),
        }
    }

    /// Whether the deadline was noticed so late that the answer may have been waiting for us. A
    /// test's clock moves in leaps, which say nothing of the kind.
    pub(super) fn has_stalled(&mut self) -> bool {
        self.clock().is_system() && self.now() > self.entered.call.deadline() + STALL
    }

    /// Whether the attempt was waiting for its input, or spent most of its time in our own queues.
    pub(super) fn was_held_up(&mut self) -> bool {
        let resumed_at = self.entered.call.resumed_at;
        let queued = resumed_at - self.queued_since;
        self.link
            .as_ref()
            .is_some_and(AttemptLink::is_waiting_for_input)
            || (queued > Nanos::ZERO && queued > self.now() - resumed_at)
    }

    /// The stages that the call is inside, outermost first.
    #[inline(always)]
    pub(super) fn held(&self) -> impl DoubleEndedIterator<Item = (&StageOf<H>, Ticket)> {
        let stages = self.stages.at(&self.entered.version).iter();
        stages.zip(self.entered.tickets.held().iter().copied())
    }

    #[inline(always)]
    fn timeouts(
        &self,
    ) -> impl DoubleEndedIterator<Item = (&StageOf<H>, &dyn TimeoutRules, Ticket)> {
        (self.held()).filter_map(|(stage, ticket)| Some((stage, stage.as_timeout()?, ticket)))
    }
}

type StageOf<H> = <<H as Deref>::Target as StageList>::Stage;
