//! The calls that are waiting for a link's ruling, or hold what it granted.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use slab::Slab;

use super::limits::{AnswerState, Pending};
use super::{ActiveLink, Answer, Ruling};
use crate::base::{Mutex, Nanos, contain};
use crate::engine::{CallContext, Pause, Ticket};
use crate::time::Clock;

/// Sets the ticket of a remote admission apart from those that the policy gives out by itself.
const MARK: u64 = 1 << 63;

/// Each call remembers its link, so that it gives its slot back to the store that granted it even
/// if the policy has moved to another since.
pub(crate) struct RemoteAdmissions<L: ?Sized>(OnceLock<Box<Mutex<Slab<Admission<L>>>>>);

struct Admission<L: ?Sized> {
    link: Arc<ActiveLink<L>>,
    is_waiting: bool,
    /// The call, and any job of its that outlasts it.
    holders: u32,
    /// Taken out while it is polled.
    ruling: Option<Pending>,
}

/// A refusal says when to come back, if that is known.
pub(crate) type Decision = Result<(), Option<Nanos>>;

impl<L: ?Sized> Default for RemoteAdmissions<L> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl Ticket {
    #[inline(always)]
    pub(crate) fn is_remote(self) -> bool {
        self.word & MARK != 0
    }

    /// The policy may keep flags of its own in the bits above.
    fn key(self) -> usize {
        self.word as u32 as usize
    }
}

impl<L: ?Sized> RemoteAdmissions<L> {
    /// Returns the decision if there is one already, and else a pause for `poll`.
    ///
    /// A call that may not wait for room still has to hear whether there is any. It blocks for that.
    pub fn receive(
        &self,
        link: &Arc<ActiveLink<L>>,
        answer: Answer,
        clock: &Clock,
        call: &mut CallContext,
    ) -> Result<Decision, Pause> {
        let ruling: Pending = match answer.0 {
            AnswerState::Ready(Ruling::Granted) => return Ok(Ok(())),
            AnswerState::Ready(Ruling::Refused(wait)) => return Ok(refusal(wait)),
            AnswerState::Ready(promise) => Box::pin(std::future::ready(promise)),
            AnswerState::Pending(ruling) if call.options.may_wait => ruling,
            pending => {
                let ruling = Answer(pending).block();
                call.time_passed();
                return self.receive(link, ruling.into(), clock, call);
            }
        };
        let ruling = Box::pin(await_promise(ruling, clock.clone()));
        let ticket = Ticket {
            since: call.now(clock),
            ..self.insert(link, Some(ruling))
        };
        let until = call.deadline();
        Err(Pause { ticket, until })
    }

    /// Remembers a call that was admitted without a pause.
    pub fn hold(&self, link: &Arc<ActiveLink<L>>) -> Ticket {
        self.insert(link, None)
    }

    fn insert(&self, link: &Arc<ActiveLink<L>>, ruling: Option<Pending>) -> Ticket {
        let admission = Admission {
            link: Arc::clone(link),
            is_waiting: ruling.is_some(),
            holders: 1,
            ruling,
        };
        let word = self.all().lock().insert(admission) as u64 | MARK;
        let since = Nanos::ZERO;
        Ticket { since, word }
    }

    /// The call stays in the table, whatever the decision.
    pub fn poll(&self, ticket: Ticket, context: &mut Context<'_>) -> Poll<Decision> {
        let ruling = self.all().lock()[ticket.key()].ruling.take();
        let mut ruling = ruling.expect("only the waiting call takes its ruling out");
        let progress = ruling.as_mut().poll(context);
        let (kept, _spent) = match progress {
            Poll::Pending => (Some(ruling), None),
            Poll::Ready(_) => (None, Some(ruling)),
        };
        let admission = &mut self.all().lock()[ticket.key()];
        (admission.is_waiting, admission.ruling) = (kept.is_some(), kept);
        progress.map(|ruling| match ruling {
            Ruling::Refused(wait) => refusal(wait),
            _ => Ok(()),
        })
    }

    pub fn add_holder(&self, ticket: Ticket) {
        self.all().lock()[ticket.key()].holders += 1;
    }

    /// Returns the link if this was the last holder.
    pub fn remove(&self, ticket: Ticket) -> Option<Arc<ActiveLink<L>>> {
        let mut all = self.all().lock();
        all[ticket.key()].holders -= 1;
        let removed = (all[ticket.key()].holders == 0).then(|| all.remove(ticket.key()));
        drop(all);
        let Admission { link, ruling, .. } = removed?;
        contain(|| drop(ruling));
        Some(link)
    }

    pub fn waiting(&self) -> u32 {
        self.0.get().map_or(0, |all| {
            let all = all.lock();
            all.iter()
                .filter(|(_, admission)| admission.is_waiting)
                .count() as u32
        })
    }

    fn all(&self) -> &Mutex<Slab<Admission<L>>> {
        self.0.get_or_init(Box::default)
    }
}

fn refusal(wait: Option<Duration>) -> Decision {
    Err(wait.map(Nanos::from))
}

async fn await_promise(ruling: Pending, clock: Clock) -> Ruling {
    let ruling = ruling.await;
    if let Ruling::Promised(wait) = ruling {
        clock.sleep(wait).await;
    }
    ruling
}
