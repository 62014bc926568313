//! A shared rate limiter's calls, which its link decides.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::{RateLimiter, Shared};
use crate::base::Nanos;
use crate::engine::{Halt, Ticket, Walk};
use crate::model::Rejection;
use crate::observe::Identity;
use crate::policies::fleet::{Answer, Claim, Host, Joined, LimiterLink, Ruling};

/// A request for permits, which only the fleet can meet.
pub(super) struct Referral {
    pub link: Arc<Joined<dyn LimiterLink>>,
    pub claim: Claim,
}

impl Referral {
    fn ask(&self) -> Answer {
        match self.claim.permits {
            0 => Ruling::Granted.into(),
            _ => self.link.take(&self.claim),
        }
    }
}

impl Host for Shared {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl RateLimiter {
    /// Returns the wait before the permits may be used.
    pub(super) fn reserve_in_fleet(&self, referral: &Referral) -> Result<Duration, Rejection> {
        let wait = match referral.ask().block() {
            Ruling::Granted => Duration::ZERO,
            Ruling::Promised(wait) => wait,
            Ruling::Refused(wait) => return Err(self.refuse(wait.map(Nanos::from))),
        };
        self.count_admission(wait);
        Ok(wait)
    }

    pub(super) fn enter_fleet(&self, referral: &Referral, walk: &mut Walk) -> Result<Ticket, Halt> {
        let (guests, clock) = (&self.0.guests, &self.0.identity.clock);
        let decision = guests.receive(&referral.link, referral.ask(), clock, walk);
        let decision = decision.map_err(Halt::Paused)?;
        decision.map_err(|wait| Halt::Refused(self.refuse(wait)))?;
        self.count_admission(Duration::ZERO);
        Ok(Ticket::default())
    }

    pub(super) fn poll_fleet(
        &self,
        ticket: Ticket,
        walk: &mut Walk,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        let decision = ready!(self.0.guests.poll(ticket, context));
        self.0.guests.remove(ticket);
        decision.map_err(|wait| self.refuse(wait))?;
        self.count_admission((walk.now(&self.0.identity.clock) - ticket.since).duration());
        Poll::Ready(Ok(Ticket::default()))
    }
}
