//! Makes a stage out of a user's own policy.

mod contract;
mod describe;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use slab::Slab;

pub use contract::{Admission, Gate, GateRelease, GateRequest};

use crate::base::{Counters, Mutex, Nanos, contain};
use crate::engine::{CallContext, Exit, Halt, Pause, StageHooks, Ticket};
use crate::model::{Outcome, PolicyKind, Reason, Rejection};
use crate::observe::{EventKind, Events, Identity, Level};
use crate::time::Clock;
use contract::{Answer, Waiting};

/// A [`Gate`] with a name, events and metrics, which works alone or in several pipelines.
///
/// [`PipelineSettings::gate`](crate::PipelineSettings::gate) makes one for you.
#[derive(Clone)]
pub struct CustomGate(Arc<Shared>);

struct Shared {
    identity: Identity,
    gate: Arc<dyn Gate>,
    counters: Counters<2>,
    /// An answer is taken out while it is polled, because it is the user's code.
    waiting: Mutex<Slab<Option<Waiting>>>,
}

const ADMITTED: usize = 0;
const REJECTED: usize = 1;

/// A snapshot of a [`CustomGate`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CustomGateMetrics {
    /// The calls whose admission is pending.
    pub waiting: u32,
    /// All the calls that it ever admitted.
    pub admitted: u64,
    /// All the calls that it ever refused.
    pub rejected: u64,
}

impl CustomGate {
    /// Names `gate`, on the system clock.
    pub fn new(name: &str, gate: impl Gate) -> Self {
        Self::with_clock(name, gate, &Clock::system())
    }

    /// Like [`new`](Self::new), with time from `clock`.
    pub fn with_clock(name: &str, gate: impl Gate, clock: &Clock) -> Self {
        Self::create(name, clock, Arc::new(gate))
    }

    /// The name that its errors, events and metrics carry.
    pub fn name(&self) -> &str {
        &self.0.identity.name
    }

    /// Its events.
    pub fn events(&self) -> Events<'_> {
        self.0.identity.events()
    }

    /// Its waiting calls and its totals.
    pub fn metrics(&self) -> CustomGateMetrics {
        CustomGateMetrics {
            waiting: self.0.waiting.lock().len() as u32,
            admitted: self.0.counters.get(ADMITTED),
            rejected: self.0.counters.get(REJECTED),
        }
    }

    pub(crate) fn create(name: &str, clock: &Clock, gate: Arc<dyn Gate>) -> Self {
        Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::Gate, name, clock),
            gate,
            counters: Counters::default(),
            waiting: Mutex::default(),
        }))
    }

    pub(crate) fn gate(&self) -> &Arc<dyn Gate> {
        &self.0.gate
    }

    fn admit(&self, token: u64, asked_at: Option<Nanos>, call: &mut CallContext) -> Ticket {
        let since = call.now(&self.0.identity.clock);
        let wait = (since - asked_at.unwrap_or(since)).duration();
        self.0.counters.add(ADMITTED);
        (self.0.identity).emit(Level::Routine, || EventKind::Admitted { wait });
        Ticket { since, word: token }
    }

    fn refuse(&self, wait: Option<Duration>) -> Rejection {
        self.0.counters.add(REJECTED);
        self.0
            .identity
            .refuse(Reason::Refused, wait.map(Nanos::from))
    }

    fn release(&self, ticket: Ticket, call: &mut CallContext, outcome: Outcome<'_>) {
        let release = GateRelease {
            token: ticket.word,
            duration: (call.now(&self.0.identity.clock) - ticket.since).duration(),
            outcome,
        };
        contain(|| self.0.gate.release(&release));
    }

    fn stop_waiting(&self, ticket: Ticket) {
        let answer = self.0.waiting.lock().remove(ticket.word as usize);
        contain(|| drop(answer));
    }
}

/// A ticket holds the gate's token, and that of a pause holds the key of the pending answer.
impl StageHooks for CustomGate {
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let (clock, until) = (&self.0.identity.clock, call.deadline());
        let admission = self.0.gate.admit(&GateRequest {
            cost: call.options.cost,
            priority: call.options.priority,
            remaining: until.finite().map(|at| (at - call.now(clock)).duration()),
            may_wait: call.options.may_wait,
        });
        call.time_passed();
        match admission.0 {
            Answer::Granted(token) => Ok(self.admit(token, None, call)),
            Answer::Refused(wait) => Err(Halt::Refused(self.refuse(wait))),
            Answer::Pending(_) if !call.options.may_wait => Err(Halt::Refused(self.refuse(None))),
            Answer::Pending(answer) => {
                let word = self.0.waiting.lock().insert(Some(answer)) as u64;
                let since = call.now(clock);
                let ticket = Ticket { since, word };
                Err(Halt::Paused(Pause { ticket, until }))
            }
        }
    }

    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        self.release(ticket, call, Outcome::of_success(call.attempts));
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        self.release(ticket, call, exit.outcome);
        None
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        let key = ticket.word as usize;
        let answer = self.0.waiting.lock()[key].take();
        let mut answer = answer.expect("only the waiting call takes its answer out");
        let admission = loop {
            match answer.as_mut().poll(context).map(|admission| admission.0) {
                Poll::Ready(Answer::Granted(token)) => break Ok(token),
                Poll::Ready(Answer::Refused(wait)) => break Err(wait),
                Poll::Ready(Answer::Pending(next)) => answer = next,
                Poll::Pending => {
                    self.0.waiting.lock()[key] = Some(answer);
                    return Poll::Pending;
                }
            }
        };
        contain(|| drop(answer));
        self.stop_waiting(ticket);
        let admission = admission.map(|token| self.admit(token, Some(ticket.since), call));
        Poll::Ready(admission.map_err(|wait| self.refuse(wait)))
    }

    fn end_pause(&self, ticket: Ticket, _: &mut CallContext) -> Result<Ticket, Rejection> {
        self.stop_waiting(ticket);
        Err(self.refuse(None))
    }

    fn abandon_pause(&self, ticket: Ticket, _: &mut CallContext) {
        self.stop_waiting(ticket);
    }
}

impl fmt::Debug for CustomGate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CustomGate").field(&self.name()).finish()
    }
}
