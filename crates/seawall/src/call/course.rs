//! One call's progress through the stages. It knows nothing of the operation's types.

use std::future::poll_fn;
use std::ops::Deref;
use std::task::{Context, Poll, ready};

use super::checkpoint::Tickets;
use super::outcome::Assessment;
use super::{Checkpoint, Ending, Exit, Guard, Halt, Outcome, Pause, Tally, Walk};
use crate::clock::{Clock, Nanos, Timer};
use crate::error::{Reason, Rejection, View};
use crate::sync::block_on;
use crate::verdict::Verdict;

/// `H` is a reference to the guard, or owns it.
pub struct Course<H: Deref<Target: Guard>> {
    pub guard: H,
    version: <H::Target as Guard>::Version,
    tickets: <H::Target as Guard>::Tickets,
    pub walk: Walk,
    phase: Phase,
    timer: Timer,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Fresh,
    Moving,
    /// The last ticket is that of a pause.
    Paused {
        until: Nanos,
    },
    Over,
}

/// Why a course did not reach the operation.
pub enum Stop {
    Refused(Rejection),
    Paused,
}

impl<H: Deref<Target: Guard>> Course<H> {
    #[inline]
    pub fn new(guard: H, walk: Walk) -> Self {
        Self {
            guard,
            version: Default::default(),
            tickets: Default::default(),
            walk,
            phase: Phase::Fresh,
            timer: Timer::default(),
        }
    }

    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.guard.reporter().clock
    }

    #[inline]
    pub fn holds_nothing(&self) -> bool {
        self.tickets.held().is_empty()
    }

    /// Walks inwards, as far as it can without waiting.
    #[inline]
    pub fn enter(&mut self) -> Result<(), Stop> {
        let clock = &self.guard.reporter().clock;
        match self.phase {
            Phase::Fresh => {
                self.version = self.guard.version();
                self.walk.begin(clock);
                self.phase = Phase::Moving;
            }
            Phase::Moving => {}
            Phase::Paused { .. } => return Err(Stop::Paused),
            Phase::Over => panic!("a guarded call was polled after it had finished"),
        }
        if self.walk.is_late(clock) {
            return Err(Stop::Refused(self.expiry()));
        }
        for stage in &self.guard.stages(&self.version)[self.tickets.held().len()..] {
            match stage.enter(&mut self.walk) {
                Ok(ticket) => self.tickets.push(ticket),
                Err(Halt::Refused(rejection)) => return Err(Stop::Refused(rejection)),
                Err(Halt::Paused(pause)) => {
                    self.pause(pause);
                    return Err(Stop::Paused);
                }
            }
        }
        Ok(())
    }

    /// Walks all the way inwards.
    #[inline]
    pub fn poll_enter(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Rejection>> {
        loop {
            match self.enter() {
                Ok(()) => return Poll::Ready(Ok(())),
                Err(Stop::Refused(rejection)) => return Poll::Ready(Err(rejection)),
                Err(Stop::Paused) => ready!(self.poll_pause(false, context))?,
            }
        }
    }

    #[inline]
    pub fn enter_blocking(&mut self) -> Result<(), Rejection> {
        loop {
            match self.enter() {
                Ok(()) => return Ok(()),
                Err(Stop::Refused(rejection)) => return Err(rejection),
                Err(Stop::Paused) => self.block_through_pause()?,
            }
        }
    }

    #[cold]
    fn block_through_pause(&mut self) -> Result<(), Rejection> {
        block_on(poll_fn(|context| self.poll_pause(true, context)))
    }

    fn pause(&mut self, Pause { ticket, until }: Pause) {
        self.tickets.push(ticket);
        self.phase = Phase::Paused { until };
    }

    #[cold]
    pub fn poll_pause(
        &mut self,
        is_blocking: bool,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Rejection>> {
        let (Phase::Paused { until }, [outer @ .., ticket]) = (self.phase, self.tickets.held())
        else {
            return Poll::Ready(Ok(()));
        };
        let clock = &self.guard.reporter().clock;
        let stage = &self.guard.stages(&self.version)[outer.len()];
        self.walk.time_passed();
        let admission = match stage.poll_pause(*ticket, &mut self.walk, context) {
            Poll::Ready(admission) => admission,
            Poll::Pending => {
                ready!(self.timer.poll_wait(clock, until, is_blocking, context));
                self.walk.reached(clock, until);
                stage.end_pause(*ticket, &mut self.walk)
            }
        };
        self.tickets.pop();
        self.phase = Phase::Moving;
        let admission = admission.map(|ticket| self.tickets.push(ticket));
        self.timer.reset();
        Poll::Ready(admission)
    }

    /// Counts an attempt that is about to start.
    #[inline]
    pub fn start_attempt(&mut self) {
        self.walk.attempts = self.walk.attempts.saturating_add(1);
        self.walk.time_passed();
    }

    /// Runs the operation, or polls it, with what nested calls inherit.
    #[inline]
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        self.walk.ambient.scope(self.clock(), work)
    }

    /// Watches the deadline while the operation is pending.
    #[inline]
    pub fn poll_deadline(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let (clock, deadline) = (&self.guard.reporter().clock, self.walk.deadline());
        ready!(self.timer.poll_deadline(clock, deadline, context));
        self.walk.reached(clock, deadline);
        Poll::Ready(())
    }

    #[inline]
    pub fn stop_timer(&mut self) {
        self.timer.reset();
    }

    /// The rejection that names whoever set the deadline.
    #[cold]
    pub fn expiry(&self) -> Rejection {
        let stages = self.guard.stages(&self.version).iter();
        let mut held = stages.zip(self.tickets.held());
        match held.rfind(|(stage, ticket)| stage.has_set(**ticket, self.walk.deadline())) {
            Some((timeout, _)) => timeout.identity().rejection(Reason::TimedOut, None),
            None => (self.guard.reporter()).rejection(Reason::DeadlineExceeded, None),
        }
    }

    /// Assesses what the operation returned.
    pub fn assess(&mut self, fault: Option<View<'_>>, verdict: Option<Verdict>) -> Assessment {
        let Some(fault) = fault else {
            return Assessment::of(Ending::Returned).classified(verdict);
        };
        let failure = Assessment::of_error(fault).classified(verdict);
        // An operation that watches the time left fails by itself when there is none.
        if failure.verdict.is_success() || !self.walk.is_late(&self.guard.reporter().clock) {
            failure
        } else if self.expiry().reason() == Reason::TimedOut {
            Assessment::of(Ending::TimedOut).classified(verdict)
        } else {
            Assessment::of(Ending::Expired)
        }
    }

    /// Walks all the way out with a success that leaves nothing to decide.
    #[inline]
    pub fn succeed(&mut self) {
        let stages = self.guard.stages(&self.version);
        while let Some(ticket) = self.tickets.pop() {
            stages[self.tickets.held().len()].succeed(ticket, &mut self.walk);
        }
        self.finish(Tally::Succeeded);
    }

    /// Walks outwards. Returns `false` if a retry stopped that, and wants another attempt.
    pub fn leave(&mut self, exit: &mut Exit<'_>) -> bool {
        while let Some(ticket) = self.tickets.pop() {
            let stage = &self.guard.stages(&self.version)[self.tickets.held().len()];
            if let Some(pause) = stage.leave(ticket, &mut self.walk, exit) {
                self.pause(pause);
                return false;
            }
        }
        true
    }

    #[inline]
    pub fn finish(&mut self, tally: Tally) {
        self.phase = Phase::Over;
        self.guard.tally(tally);
    }

    /// Walks all the way out without a result.
    #[cold]
    pub fn cancel(&mut self, ending: Ending) {
        self.walk.time_passed();
        if let Phase::Paused { .. } = self.phase
            && let Some(ticket) = self.tickets.pop()
        {
            let stage = &self.guard.stages(&self.version)[self.tickets.held().len()];
            stage.abandon_pause(ticket, &mut self.walk);
        }
        self.leave(&mut Exit::new(Outcome {
            assessment: Assessment::of(ending),
            fault: None,
            attempts: self.walk.attempts,
        }));
        self.finish(Tally::Cancelled);
    }
}

impl<H: Deref<Target: Guard>> Drop for Course<H> {
    #[inline]
    fn drop(&mut self) {
        if let Phase::Moving | Phase::Paused { .. } = self.phase {
            self.cancel(Ending::Dropped);
        }
    }
}
