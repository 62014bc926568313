//! One call's progress through the stages. It knows nothing of the operation's types.

use std::future::poll_fn;
use std::mem;
use std::ops::Deref;
use std::task::{Context, Poll, ready};

use super::stage::Tickets;
use super::{
    CallContext, CallOptions, EnteredStages, Exit, Halt, Pause, StageHooks, StageList, Ticket,
};
use crate::base::{Nanos, block_on};
use crate::model::{Assessment, CallResultKind, Ending, Outcome, Reason, Rejection, Verdict, View};
use crate::observe::Spans;
use crate::policies::Hedge;
use crate::time::{Clock, Timer};

/// `H` is a reference to the guard, or owns it.
#[expect(
    missing_debug_implementations,
    reason = "it cannot be named outside the crate"
)]
pub struct CallDriver<H: Deref<Target: StageList>> {
    pub guard: H,
    pub entered: EnteredStages<H::Target>,
    /// In a hedge's lane, this many tickets are copies of those that the call itself holds.
    floor: usize,
    phase: Phase,
    timer: Timer,
    spans: Spans,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Moving,
    /// The last ticket is that of a pause.
    Paused {
        until: Nanos,
    },
    Over,
}

/// Where the way inwards ends.
#[derive(Debug)]
pub enum Reached {
    Operation,
    Hedge(Hedge),
}

impl<H: Deref<Target: StageList>> CallDriver<H> {
    #[inline(never)]
    pub fn begin(guard: H, options: CallOptions) -> Self {
        let mut driver = Self::resume(guard, EnteredStages::new(CallContext::new(options)));
        driver.open();
        driver
    }

    /// Fixes the list of stages and the deadline, and opens the span.
    pub fn open(&mut self) {
        self.entered.version = self.guard.version();
        self.entered.call.begin(&self.guard.reporter().clock);
        self.guard.start_timing(&mut self.entered.call);
        self.spans = Spans::open(self.guard.reporter());
    }

    /// Takes over a passage that has begun.
    #[inline(always)]
    pub fn resume(guard: H, entered: EnteredStages<H::Target>) -> Self {
        Self {
            guard,
            entered,
            floor: 0,
            phase: Phase::Moving,
            timer: Timer::default(),
            spans: Spans::default(),
        }
    }

    /// Moves all that it holds to a course on `guard`, which is a clone of its own.
    pub fn hand_over<Owner>(&mut self, guard: Owner) -> CallDriver<Owner>
    where
        Owner: Deref<
            Target: StageList<
                Version = <H::Target as StageList>::Version,
                Tickets = <H::Target as StageList>::Tickets,
            >,
        >,
    {
        let mut driver = CallDriver::resume(guard, self.entered.take());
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
        let mut lane = Self::resume(self.guard.clone(), entered);
        lane.floor = self.entered.tickets.held().len();
        lane.spans = self.spans.fork();
        lane
    }

    /// Takes over the stages that a lane is inside.
    pub fn join(&mut self, lane: &mut Self) {
        self.entered = lane.entered.take();
        self.spans = mem::take(&mut lane.spans);
        lane.phase = Phase::Over;
    }

    #[inline(always)]
    pub fn clock(&self) -> &Clock {
        &self.guard.reporter().clock
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    /// Walks inwards. Returns `None` if it has to wait.
    fn enter(&mut self) -> Option<Result<Reached, Rejection>> {
        if self.phase != Phase::Moving {
            return None;
        }
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        if call.is_late(&self.guard.reporter().clock) {
            return Some(Err(self.expiry()));
        }
        for stage in &self.guard.stages(version)[tickets.held().len()..] {
            let quick = stage.try_enter(call).map(|it| it.map_err(Halt::Refused));
            match quick.unwrap_or_else(|| self.spans.in_call(|| stage.enter(call))) {
                Ok(ticket) => tickets.push(ticket),
                Err(Halt::Refused(rejection)) => return Some(Err(rejection)),
                Err(Halt::Hedged(hedge)) => {
                    tickets.push(Ticket::default());
                    return Some(Ok(Reached::Hedge(hedge)));
                }
                Err(Halt::Paused(pause)) => {
                    self.pause(pause);
                    return None;
                }
            }
        }
        // A user's gate may have taken its time.
        let is_late = call.is_late(&self.guard.reporter().clock);
        Some(if is_late {
            Err(self.expiry())
        } else {
            Ok(Reached::Operation)
        })
    }

    /// Walks all the way inwards.
    pub fn poll_enter(&mut self, context: &mut Context<'_>) -> Poll<Result<Reached, Rejection>> {
        loop {
            match self.enter() {
                Some(entered) => return Poll::Ready(entered),
                None => ready!(self.poll_pause(false, context))?,
            }
        }
    }

    /// For a call whose attempts cannot overlap, which no hedge stops.
    pub fn enter_blocking(&mut self) -> Result<(), Rejection> {
        loop {
            match self.enter() {
                Some(entered) => return entered.map(drop),
                None => block_on(poll_fn(|context| self.poll_pause(true, context)))?,
            }
        }
    }

    fn pause(&mut self, Pause { ticket, until }: Pause) {
        self.entered.tickets.push(ticket);
        self.phase = Phase::Paused { until };
    }

    pub fn poll_pause(
        &mut self,
        is_blocking: bool,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Rejection>> {
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        let (Phase::Paused { until }, [outer @ .., ticket]) = (self.phase, tickets.held()) else {
            return Poll::Ready(Ok(()));
        };
        let clock = &self.guard.reporter().clock;
        let stage = &self.guard.stages(version)[outer.len()];
        call.time_passed();
        let admission = match stage.poll_pause(*ticket, call, context) {
            Poll::Ready(admission) => admission,
            Poll::Pending => {
                ready!(self.timer.poll_wait(clock, until, is_blocking, context));
                call.reached(clock, until);
                stage.end_pause(*ticket, call)
            }
        };
        tickets.pop();
        self.phase = Phase::Moving;
        self.timer.reset();
        Poll::Ready(admission.map(|ticket| tickets.push(ticket)))
    }

    #[inline(always)]
    pub fn start_attempt(&mut self) {
        self.entered.call.start_attempt();
        let clock = &self.guard.reporter().clock;
        self.spans.start_attempt(self.entered.call.attempts, clock);
    }

    /// Runs the operation, or polls it, with the span and the deadline that nested calls inherit.
    #[inline(always)]
    pub fn scope<R>(&self, user_code: impl FnOnce(&CallContext, &Clock) -> R) -> R {
        let _scope = self.entered.call.inherited.enter(self.clock());
        self.spans
            .in_attempt(|| user_code(&self.entered.call, self.clock()))
    }

    /// Runs a stage's work in the call's span.
    pub fn in_call<R>(&mut self, work: impl FnOnce(&mut CallContext) -> R) -> R {
        self.spans.in_call(|| work(&mut self.entered.call))
    }

    /// Watches the deadline while the operation is pending.
    #[inline(always)]
    pub fn poll_deadline(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.poll_until(self.entered.call.deadline(), context)
    }

    #[inline(always)]
    pub fn poll_until(&mut self, moment: Nanos, context: &mut Context<'_>) -> Poll<()> {
        let clock = &self.guard.reporter().clock;
        ready!(self.timer.poll_deadline(clock, moment, context));
        self.entered.call.reached(clock, moment);
        Poll::Ready(())
    }

    #[inline(always)]
    pub fn stop_timer(&mut self) {
        self.timer.reset();
    }

    /// The rejection that names whoever set the deadline.
    #[cold]
    pub fn expiry(&self) -> Rejection {
        let EnteredStages {
            version,
            tickets,
            call,
        } = &self.entered;
        let mut held = self.guard.stages(version).iter().zip(tickets.held());
        match held.rfind(|(stage, ticket)| stage.has_set(**ticket, call.deadline())) {
            Some((timeout, _)) => timeout.identity().rejection(Reason::TimedOut, None),
            None => (self.guard.reporter()).rejection(Reason::DeadlineExceeded, None),
        }
    }

    /// Assesses a stage's refusal. An injected fault that lasted until the deadline is a timeout.
    pub fn assess_refusal(&mut self, rejection: Rejection) -> (Rejection, Assessment) {
        let is_injected = rejection.reason() == Reason::InjectedFault;
        if is_injected && self.entered.call.is_late(&self.guard.reporter().clock) {
            let expiry = self.expiry();
            let assessment = Assessment::of_expiry(&expiry);
            return (expiry, assessment);
        }
        let assessment = Assessment::of_refusal(&rejection);
        (rejection, assessment)
    }

    /// Assesses what the operation returned.
    pub fn assess(&mut self, fault: Option<View<'_>>, verdict: Option<Verdict>) -> Assessment {
        let Some(fault) = fault else {
            return Assessment::of(Ending::Returned).classified(verdict);
        };
        let failure = Assessment::of_error(fault).classified(verdict);
        // An operation that watches the time left fails by itself when there is none.
        if failure.verdict.is_success() || !self.entered.call.is_late(&self.guard.reporter().clock)
        {
            failure
        } else if self.expiry().reason() == Reason::TimedOut {
            Assessment::of(Ending::TimedOut).classified(verdict)
        } else {
            Assessment::of(Ending::Expired)
        }
    }

    /// Walks all the way out with a success that leaves nothing to decide.
    #[inline(always)]
    pub fn succeed(&mut self) {
        self.phase = Phase::Over;
        self.spans
            .in_call(|| self.guard.succeed_all(&mut self.entered));
        self.spans
            .succeed(self.entered.call.attempts, &self.guard.reporter().clock);
    }

    /// Ends the attempt's span. A refusal gets one of its own.
    pub fn end_attempt(&mut self, outcome: &Outcome<'_>) {
        self.spans
            .end_attempt(outcome, &self.guard.reporter().clock);
    }

    /// Walks outwards. Returns `false` if a retry stopped that, and wants another attempt.
    pub fn leave(&mut self, exit: &mut Exit<'_>) -> bool {
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        let stages = &self.guard.stages(version)[self.floor..tickets.held().len()];
        let pause = self.spans.in_call(|| {
            let mut outwards = stages.iter().rev();
            outwards.find_map(|stage| stage.leave(tickets.pop()?, call, exit))
        });
        pause.map(|pause| self.pause(pause)).is_none()
    }

    /// The call, or the lane, has left its stages.
    pub fn finish(&mut self, count_call: CallResultKind, outcome: &Outcome<'_>) {
        self.phase = Phase::Over;
        if self.floor == 0 {
            if let CallResultKind::Succeeded | CallResultKind::Failed = count_call {
                self.guard.stop_timing(&mut self.entered.call);
            }
            self.guard.count_call(count_call);
            self.spans.end_call(count_call, outcome);
        }
    }

    /// Walks all the way out without a result.
    #[cold]
    #[inline(never)]
    pub fn cancel(&mut self, ending: Ending) {
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        if let Phase::Paused { .. } = self.phase
            && let Some(ticket) = tickets.pop()
        {
            self.guard.stages(version)[tickets.held().len()].abandon_pause(ticket, call);
        }
        let outcome = Outcome::new(Assessment::of(ending), None, call.attempts);
        self.end_attempt(&outcome);
        self.leave(&mut Exit::new(outcome));
        self.finish(CallResultKind::Cancelled, &outcome);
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
