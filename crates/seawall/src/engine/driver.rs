//! One call's progress through the stages. It knows nothing of the operation's types.

use std::future::poll_fn;
use std::mem;
use std::ops::Deref;
use std::task::{Context, Poll, ready};

use super::stage::Tickets;
use super::{Checkpoint, Exit, Guard, Halt, Passage, Pause, Terms, Ticket, Walk};
use crate::base::{Nanos, block_on};
use crate::model::{Assessment, Ending, Outcome, Reason, Rejection, Tally, Verdict, View};
use crate::observe::Spans;
use crate::policies::Hedge;
use crate::time::{Clock, Timer};

/// `H` is a reference to the guard, or owns it.
#[expect(
    missing_debug_implementations,
    reason = "it cannot be named outside the crate"
)]
pub struct Course<H: Deref<Target: Guard>> {
    pub guard: H,
    pub passage: Passage<H::Target>,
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

impl<H: Deref<Target: Guard>> Course<H> {
    #[inline(never)]
    pub fn begin(guard: H, terms: Terms) -> Self {
        let mut course = Self::resume(guard, Passage::new(Walk::new(terms)));
        course.open();
        course
    }

    /// Fixes the list of stages and the deadline, and opens the span.
    pub fn open(&mut self) {
        self.passage.version = self.guard.version();
        self.passage.walk.begin(&self.guard.reporter().clock);
        self.guard.start_timing(&mut self.passage.walk);
        self.spans = Spans::open(self.guard.reporter());
    }

    /// Takes over a passage that has begun.
    #[inline(always)]
    pub fn resume(guard: H, passage: Passage<H::Target>) -> Self {
        Self {
            guard,
            passage,
            floor: 0,
            phase: Phase::Moving,
            timer: Timer::default(),
            spans: Spans::default(),
        }
    }

    /// Moves all that it holds to a course on `guard`, which is a clone of its own.
    pub fn hand_over<Owner>(&mut self, guard: Owner) -> Course<Owner>
    where
        Owner: Deref<
            Target: Guard<
                Version = <H::Target as Guard>::Version,
                Tickets = <H::Target as Guard>::Tickets,
            >,
        >,
    {
        let mut course = Course::resume(guard, self.passage.take());
        course.phase = mem::replace(&mut self.phase, Phase::Over);
        course.spans = mem::take(&mut self.spans);
        course
    }

    /// A lane that goes on from here, and comes back no further than here.
    pub fn fork(&self) -> Self
    where
        H: Clone,
    {
        let passage = Passage {
            version: self.passage.version.clone(),
            tickets: self.passage.tickets.clone(),
            walk: self.passage.walk.clone(),
        };
        let mut lane = Self::resume(self.guard.clone(), passage);
        lane.floor = self.passage.tickets.held().len();
        lane.spans = self.spans.fork();
        lane
    }

    /// Takes over the stages that a lane is inside.
    pub fn join(&mut self, lane: &mut Self) {
        self.passage = lane.passage.take();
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
        let Passage {
            version,
            tickets,
            walk,
        } = &mut self.passage;
        if walk.is_late(&self.guard.reporter().clock) {
            return Some(Err(self.expiry()));
        }
        for stage in &self.guard.stages(version)[tickets.held().len()..] {
            let quick = stage.try_enter(walk).map(|it| it.map_err(Halt::Refused));
            match quick.unwrap_or_else(|| self.spans.in_call(|| stage.enter(walk))) {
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
        let is_late = walk.is_late(&self.guard.reporter().clock);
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
        self.passage.tickets.push(ticket);
        self.phase = Phase::Paused { until };
    }

    pub fn poll_pause(
        &mut self,
        is_blocking: bool,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Rejection>> {
        let Passage {
            version,
            tickets,
            walk,
        } = &mut self.passage;
        let (Phase::Paused { until }, [outer @ .., ticket]) = (self.phase, tickets.held()) else {
            return Poll::Ready(Ok(()));
        };
        let clock = &self.guard.reporter().clock;
        let stage = &self.guard.stages(version)[outer.len()];
        walk.time_passed();
        let admission = match stage.poll_pause(*ticket, walk, context) {
            Poll::Ready(admission) => admission,
            Poll::Pending => {
                ready!(self.timer.poll_wait(clock, until, is_blocking, context));
                walk.reached(clock, until);
                stage.end_pause(*ticket, walk)
            }
        };
        tickets.pop();
        self.phase = Phase::Moving;
        self.timer.reset();
        Poll::Ready(admission.map(|ticket| tickets.push(ticket)))
    }

    #[inline(always)]
    pub fn start_attempt(&mut self) {
        self.passage.walk.start_attempt();
        let clock = &self.guard.reporter().clock;
        self.spans.start_attempt(self.passage.walk.attempts, clock);
    }

    /// Runs the operation, or polls it, with the span and the deadline that nested calls inherit.
    #[inline(always)]
    pub fn scope<R>(&self, user_code: impl FnOnce(&Walk, &Clock) -> R) -> R {
        let _scope = self.passage.walk.ambient.enter(self.clock());
        self.spans
            .in_attempt(|| user_code(&self.passage.walk, self.clock()))
    }

    /// Runs a stage's work in the call's span.
    pub fn in_call<R>(&mut self, work: impl FnOnce(&mut Walk) -> R) -> R {
        self.spans.in_call(|| work(&mut self.passage.walk))
    }

    /// Watches the deadline while the operation is pending.
    #[inline(always)]
    pub fn poll_deadline(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.poll_until(self.passage.walk.deadline(), context)
    }

    #[inline(always)]
    pub fn poll_until(&mut self, moment: Nanos, context: &mut Context<'_>) -> Poll<()> {
        let clock = &self.guard.reporter().clock;
        ready!(self.timer.poll_deadline(clock, moment, context));
        self.passage.walk.reached(clock, moment);
        Poll::Ready(())
    }

    #[inline(always)]
    pub fn stop_timer(&mut self) {
        self.timer.reset();
    }

    /// The rejection that names whoever set the deadline.
    #[cold]
    pub fn expiry(&self) -> Rejection {
        let Passage {
            version,
            tickets,
            walk,
        } = &self.passage;
        let mut held = self.guard.stages(version).iter().zip(tickets.held());
        match held.rfind(|(stage, ticket)| stage.has_set(**ticket, walk.deadline())) {
            Some((timeout, _)) => timeout.identity().rejection(Reason::TimedOut, None),
            None => (self.guard.reporter()).rejection(Reason::DeadlineExceeded, None),
        }
    }

    /// Assesses a stage's refusal. An injected fault that lasted until the deadline is a timeout.
    pub fn assess_refusal(&mut self, rejection: Rejection) -> (Rejection, Assessment) {
        let is_injected = rejection.reason() == Reason::InjectedFault;
        if is_injected && self.passage.walk.is_late(&self.guard.reporter().clock) {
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
        if failure.verdict.is_success() || !self.passage.walk.is_late(&self.guard.reporter().clock)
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
            .in_call(|| self.guard.pass_out(&mut self.passage));
        self.spans
            .succeed(self.passage.walk.attempts, &self.guard.reporter().clock);
    }

    /// Ends the attempt's span. A refusal gets one of its own.
    pub fn end_attempt(&mut self, outcome: &Outcome<'_>) {
        self.spans
            .end_attempt(outcome, &self.guard.reporter().clock);
    }

    /// Walks outwards. Returns `false` if a retry stopped that, and wants another attempt.
    pub fn leave(&mut self, exit: &mut Exit<'_>) -> bool {
        let Passage {
            version,
            tickets,
            walk,
        } = &mut self.passage;
        let stages = &self.guard.stages(version)[self.floor..tickets.held().len()];
        let pause = self.spans.in_call(|| {
            let mut outwards = stages.iter().rev();
            outwards.find_map(|stage| stage.leave(tickets.pop()?, walk, exit))
        });
        pause.map(|pause| self.pause(pause)).is_none()
    }

    /// The call, or the lane, has left its stages.
    pub fn finish(&mut self, tally: Tally, outcome: &Outcome<'_>) {
        self.phase = Phase::Over;
        if self.floor == 0 {
            if let Tally::Succeeded | Tally::Failed = tally {
                self.guard.stop_timing(&mut self.passage.walk);
            }
            self.guard.tally(tally);
            self.spans.end_call(tally, outcome);
        }
    }

    /// Walks all the way out without a result.
    #[cold]
    #[inline(never)]
    pub fn cancel(&mut self, ending: Ending) {
        let Passage {
            version,
            tickets,
            walk,
        } = &mut self.passage;
        if let Phase::Paused { .. } = self.phase
            && let Some(ticket) = tickets.pop()
        {
            self.guard.stages(version)[tickets.held().len()].abandon_pause(ticket, walk);
        }
        let outcome = Outcome::new(Assessment::of(ending), None, walk.attempts);
        self.end_attempt(&outcome);
        self.leave(&mut Exit::new(outcome));
        self.finish(Tally::Cancelled, &outcome);
    }
}

impl<H: Deref<Target: Guard>> Drop for Course<H> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.is_over() {
            self.passage.walk.time_passed();
            self.cancel(Ending::Dropped);
        }
    }
}
