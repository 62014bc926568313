//! One call's progress through the stages. It knows nothing of the operation's types.

use std::future::poll_fn;
use std::mem;
use std::ops::Deref;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::deadlines::NOT_ASKED;
use super::pauses::is_our_own_wait;
use super::quotas::Sent;
use super::stage_list::Tickets;
use super::{
    CallContext, CallOptions, Callbacks, EnteredStages, Exit, Flag, Halt, HedgeRules, StageHooks,
    StageList, Ticket,
};
use crate::base::{Nanos, block_on};
use crate::model::{Assessment, CallResultKind, Ending, Outcome, Reason, Rejection, View};
use crate::nesting::{AttemptLink, WriteClaim};
use crate::observe::Spans;
use crate::time::{Clock, Timer};

/// `H` is a reference to the list of stages, or owns it.
#[expect(
    missing_debug_implementations,
    reason = "it cannot be named outside the crate"
)]
pub struct CallDriver<H: Deref<Target: StageList>> {
    pub stages: H,
    pub entered: EnteredStages<H::Target>,
    /// In a hedge's lane, this many tickets are copies of those that the call itself holds.
    pub(super) floor: usize,
    /// What the calls around this one have been told of the attempt that is running.
    pub(super) claim: Option<WriteClaim>,
    /// Set once nested work has had something to report.
    pub(super) link: Option<AttemptLink>,
    pub(super) phase: Phase,
    pub(super) timer: Timer,
    /// When to ask if the running attempt is stuck.
    pub(super) suspects_at: Nanos,
    /// When this attempt first had to wait for one of the stages.
    pub(super) queued_since: Nanos,
    /// How many times the operation has been started again with no retry.
    pub(super) resends: u8,
    /// The answer has begun, and the call is held for the rest of it.
    pub(super) is_answered: bool,
    pub(super) sent: Sent,
    /// It has come out of a pause, and has yet to take again what it gave back for that.
    pub(super) has_waited: bool,
    pub(super) spans: Spans,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Moving,
    /// The ticket at `index` is that of a pause. It is the last, unless permits are being taken again.
    Paused {
        until: Nanos,
        index: u8,
    },
    Over,
}

/// Where entering ends: at the operation, at a hedge, or with a refusal.
type Entry = Result<Option<Arc<dyn HedgeRules>>, Rejection>;

impl<H: Deref<Target: StageList>> CallDriver<H> {
    #[inline(never)]
    pub fn begin(stages: H, options: CallOptions) -> Self {
        let mut driver = Self::resume(stages, EnteredStages::new(options));
        driver.open();
        driver
    }

    /// Fixes the list of stages and the deadline, and opens the span.
    fn open(&mut self) {
        self.entered.version = self.stages.version();
        self.entered.call.begin(&self.stages.owner().clock);
        self.stages.begin_call(&mut self.entered.call);
        self.spans = Spans::open(self.stages.owner());
    }

    /// Opens a new call, and enters every stage on the fast path if it can.
    #[inline(always)]
    pub fn open_and_try_enter(&mut self) -> Option<Result<(), Rejection>> {
        if self.entered.call.options.can_use_fast_path() {
            return self.stages.try_enter_all(&mut self.entered);
        }
        self.open();
        None
    }

    /// Takes over a call that may already have entered some stages.
    #[inline(always)]
    pub fn resume(stages: H, entered: EnteredStages<H::Target>) -> Self {
        let mut sent = Sent::default();
        if entered.call.attempts > 0 {
            sent.note_attempt(entered.tickets.held().len());
        }
        Self {
            stages,
            entered,
            floor: 0,
            claim: None,
            link: None,
            phase: Phase::Moving,
            timer: Timer::default(),
            suspects_at: NOT_ASKED,
            queued_since: Nanos::NEVER,
            resends: 0,
            is_answered: false,
            sent,
            has_waited: false,
            spans: Spans::default(),
        }
    }

    #[inline(always)]
    pub(super) fn take_extras<O, C, W, E>(&mut self, callbacks: &mut Callbacks<'_, O, C, W, E>) {
        if callbacks.extras.get().is_some() {
            mem::swap(&mut self.entered.call.extras, &mut callbacks.extras);
        }
    }

    /// Moves all that it holds to a driver on `stages`, which is a clone of its own.
    pub fn hand_over<Owner>(&mut self, stages: Owner) -> CallDriver<Owner>
    where
        Owner: Deref<
            Target: StageList<
                Version = <H::Target as StageList>::Version,
                Tickets = <H::Target as StageList>::Tickets,
            >,
        >,
    {
        let mut driver = CallDriver::resume(stages, self.entered.take());
        (driver.link, driver.sent) = (self.link.take(), self.sent);
        driver.phase = mem::replace(&mut self.phase, Phase::Over);
        driver.spans = mem::take(&mut self.spans);
        driver
    }

    /// A lane that goes on from here, and comes back no further than here.
    pub fn fork(&self) -> Self
    where
        H: Clone,
    {
        let entered = EnteredStages {
            version: self.entered.version.clone(),
            tickets: self.entered.tickets.clone(),
            call: self.entered.call.clone(),
        };
        let mut lane = Self::resume(self.stages.clone(), entered);
        (lane.link, lane.sent) = (self.link.clone(), Sent::default());
        lane.floor = self.entered.tickets.held().len();
        lane.spans = self.spans.fork();
        lane
    }

    /// Takes over the stages that a lane is inside.
    pub fn join(&mut self, lane: &mut Self) {
        (self.entered, self.sent) = (lane.entered.take(), lane.sent);
        self.spans = mem::take(&mut lane.spans);
        lane.phase = Phase::Over;
    }

    #[inline(always)]
    pub fn clock(&self) -> &Clock {
        &self.stages.owner().clock
    }

    #[inline(always)]
    pub fn call(&mut self) -> &mut CallContext {
        &mut self.entered.call
    }

    pub fn now(&mut self) -> Nanos {
        self.entered.call.now(&self.stages.owner().clock)
    }

    pub fn is_late(&mut self) -> bool {
        self.entered.call.is_late(&self.stages.owner().clock)
    }

    /// A timer for `moment` has fired.
    pub fn reached(&mut self, moment: Nanos) {
        self.entered
            .call
            .reached(&self.stages.owner().clock, moment);
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    /// Enters the stages that it is not inside yet. Returns `None` if it has to wait.
    fn enter(&mut self) -> Option<Entry> {
        if self.phase != Phase::Moving {
            return None;
        }
        if self.is_late() {
            return Some(Err(self.expiry()));
        }
        if self.entered.call.is_stopped() {
            return Some(Err(self.stages.owner().refuse(Reason::Stopped, None)));
        }
        if let Err(rejection) = self.check_earlier_attempts() {
            return Some(Err(rejection));
        }
        if self.has_waited
            && let Err((index, halt)) = self.take_again()
        {
            return self.halt(index, halt);
        }
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        for (index, stage) in self
            .stages
            .at(version)
            .iter()
            .enumerate()
            .skip(tickets.held().len())
        {
            let quick = stage.try_enter(call).map(|it| it.map_err(Halt::Refused));
            match quick.unwrap_or_else(|| self.spans.in_call(|| stage.enter(call))) {
                Ok(ticket) => tickets.push(ticket),
                Err(halt) => return self.halt(index, halt),
            }
        }
        // A user's gate may have taken its time.
        Some(if self.is_late() {
            Err(self.expiry())
        } else {
            Ok(None)
        })
    }

    fn halt(&mut self, index: usize, halt: Halt) -> Option<Entry> {
        match halt {
            Halt::Refused(rejection) => Some(Err(rejection)),
            Halt::Hedged(hedge) => {
                self.entered.tickets.push(Ticket::default());
                Some(Ok(Some(hedge)))
            }
            Halt::Paused(pause) => {
                if is_our_own_wait(&self.stages.at(&self.entered.version)[index]) {
                    self.queued_since = self.queued_since.min(self.now());
                }
                self.give_back_unsent(true);
                self.pause(index, pause);
                None
            }
        }
    }

    pub fn poll_enter(&mut self, context: &mut Context<'_>) -> Poll<Entry> {
        loop {
            match self.enter() {
                Some(entry) => return Poll::Ready(entry),
                None => ready!(self.poll_pause(false, context))?,
            }
        }
    }

    /// A blocking call's attempts cannot overlap, so no hedge stops it.
    pub fn enter_blocking(&mut self) -> Result<(), Rejection> {
        loop {
            match self.enter() {
                Some(entry) => return entry.map(drop),
                None => block_on(poll_fn(|context| self.poll_pause(true, context)))?,
            }
        }
    }

    #[inline(always)]
    pub fn start_attempt(&mut self) -> Result<(), Rejection> {
        let call = &self.entered.call;
        if call.options.is(Flag::NeedsEndpoint) && call.endpoint.get().is_none() {
            return Err(self.stages.owner().refuse(Reason::NoEndpoint, None));
        }
        if call.options.restricts_enclosing_calls() {
            self.report_to_enclosing_calls()?;
        }
        self.sent.note_attempt(self.entered.tickets.held().len());
        let call = &mut self.entered.call;
        call.start_attempt();
        self.suspects_at = NOT_ASKED;
        if let Some(link) = &mut self.link {
            link.attempt = call.attempts;
        }
        self.spans
            .start_attempt(call.attempts, &self.stages.owner().clock);
        Ok(())
    }

    /// Runs the operation, or polls it, with the span and all else that nested calls inherit.
    #[inline(always)]
    pub fn scope<R>(&mut self, user_code: impl FnOnce(&CallContext, &Clock) -> R) -> R {
        let _scope = self.entered.call.inherited.enter(self.clock());
        let _frame = self.entered.enter_frame(&mut self.link);
        let (call, clock) = (&self.entered.call, &self.stages.owner().clock);
        self.spans.in_attempt(|| user_code(call, clock))
    }

    /// Runs a stage's work in the call's span.
    pub fn in_call_span<R>(&mut self, work: impl FnOnce(&mut CallContext) -> R) -> R {
        self.spans.in_call(|| work(&mut self.entered.call))
    }

    /// Ends the attempt's span. A refusal gets one of its own.
    pub fn end_attempt(&mut self, outcome: &Outcome<'_>) {
        self.spans.end_attempt(outcome, &self.stages.owner().clock);
    }

    /// Leaves every stage after a success that leaves nothing to decide.
    #[inline(always)]
    pub fn succeed(&mut self) {
        self.hold_slots_for_abandoned_jobs();
        self.note_nested_delay();
        self.finish();
        self.spans
            .in_call(|| self.stages.succeed_all(&mut self.entered));
        self.spans
            .succeed(self.entered.call.attempts, &self.stages.owner().clock);
    }

    #[inline(always)]
    fn finish(&mut self) {
        self.phase = Phase::Over;
        if self.is_answered {
            self.stages.count_stream(true);
        }
    }

    /// For a call that has its result. If it has not been unwound, that is a plain success.
    pub fn succeed_unless_over(&mut self) {
        if !self.is_over() {
            self.succeed();
        }
    }

    /// Hands the tickets back from the inside out, and ends the call or the lane. Every outcome but
    /// a plain success comes through here. Returns `false` if a retry stopped it, for another attempt.
    pub fn unwind(&mut self, exit: &mut Exit<'_>) -> bool {
        self.hold_slots_for_abandoned_jobs();
        self.note_nested_work();
        self.note_nested_delay();
        if exit.outcome.assessment.is_unanswered() && !self.is_answered && self.was_held_up() {
            exit.outcome.assessment.excuse();
        }
        self.queued_since = Nanos::NEVER;
        if exit.outcome.assessment.was_never_sent() {
            self.note_unsent();
        }
        self.give_back_unsent(false);
        let EnteredStages {
            version,
            tickets,
            call,
            ..
        } = &mut self.entered;
        let stages = &self.stages.at(version)[self.floor..tickets.held().len()];
        let pause = self.spans.in_call(|| {
            let mut outwards = stages.iter().rev();
            outwards.find_map(|stage| stage.leave(tickets.pop()?, call, exit))
        });
        if let Some(pause) = pause {
            let index = tickets.held().len();
            self.sent.tickets = self.sent.tickets.min(index as u8);
            self.pause(index, pause);
            return false;
        }
        self.finish();
        if self.floor == 0 {
            let (kind, outcome) = exit.summary();
            if let CallResultKind::Succeeded | CallResultKind::Failed = kind {
                self.stages.stop_timing(&mut self.entered.call);
            }
            self.stages.count_call(kind);
            self.spans.end_call(kind, &outcome);
            self.report_setbacks(exit);
        }
        true
    }

    /// Ends a call that no retry will take further: a cancelled one, or one that holds a permit.
    pub fn end(&mut self, assessment: Assessment, fault: Option<View<'_>>) {
        let outcome = Outcome::new(assessment, fault, self.entered.call.attempts);
        self.end_attempt(&outcome);
        self.unwind(&mut Exit::new(outcome));
    }

    /// Ends the call without a result.
    #[cold]
    #[inline(never)]
    pub fn cancel(&mut self, ending: Ending) {
        self.abandon_pause();
        self.end(Assessment::of(ending), None);
    }
}

impl<H: Deref<Target: StageList>> Drop for CallDriver<H> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.is_over() {
            self.entered.call.time_passed();
            self.cancel(Ending::Dropped);
        }
    }
}
