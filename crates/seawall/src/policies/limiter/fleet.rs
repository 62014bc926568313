//! A shared rate limiter's calls, which its link decides.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::{RateLimiter, Shared};
use crate::base::Nanos;
use crate::engine::{CallContext, Halt, Ticket};
use crate::model::Rejection;
use crate::observe::Identity;
use crate::policies::fleet::{ActiveLink, Answer, Claim, LimiterLink, Ruling, SharedPolicy};

/// A request for permits, which only the fleet can meet.
pub(super) struct RemoteRequest {
    pub link: Arc<ActiveLink<dyn LimiterLink>>,
    pub claim: Claim,
}

impl RemoteRequest {
    fn ask(&self) -> Answer {
        match self.claim.permits {
            0 => Ruling::Granted.into(),
            _ => self.link.take(&self.claim),
        }
    }
}

impl SharedPolicy for Shared {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl RateLimiter {
    /// Returns the wait before the permits may be used.
    pub(super) fn reserve_in_fleet(&self, request: &RemoteRequest) -> Result<Duration, Rejection> {
        let wait = match request.ask().block() {
            Ruling::Granted => Duration::ZERO,
            Ruling::Promised(wait) => wait,
            Ruling::Refused(wait) => return Err(self.refuse(wait.map(Nanos::from))),
        };
        self.count_admission(wait);
        Ok(wait)
    }

    pub(super) fn enter_fleet(
        &self,
        request: &RemoteRequest,
        call: &mut CallContext,
    ) -> Result<Ticket, Halt> {
        let (remote, clock) = (&self.0.remote, &self.0.identity.clock);
        let decision = remote.receive(&request.link, request.ask(), clock, call);
        let decision = decision.map_err(Halt::Paused)?;
        decision.map_err(|wait| Halt::Refused(self.refuse(wait)))?;
        self.count_admission(Duration::ZERO);
        Ok(Ticket::default())
    }

    pub(super) fn poll_fleet(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        let decision = ready!(self.0.remote.poll(ticket, context));
        self.0.remote.remove(ticket);
        decision.map_err(|wait| self.refuse(wait))?;
        self.count_admission((call.now(&self.0.identity.clock) - ticket.since).duration());
        Poll::Ready(Ok(Ticket::default()))
    }
}
