//! A shared rate limiter's calls, which its link decides.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::admission::Decision;
use super::quota::ForLink;
use super::stage::IS_FROM_FLEET;
use super::{RateLimiter, Shared};
use crate::base::{Nanos, contain};
use crate::engine::{CallContext, Halt, Pause, Ticket};
use crate::model::{Reason, Rejection};
use crate::observe::Identity;
use crate::policies::fleet::{ActiveLink, Answer, Claim, LimiterLink, Ruling, SharedPolicy};

/// A request for permits, which only the fleet can meet.
pub(super) struct RemoteRequest {
    pub link: Arc<ActiveLink<dyn LimiterLink>>,
    pub claim: Claim,
}

impl RemoteRequest {
    fn ask(&self) -> Answer {
        self.link.take(&self.claim)
    }
}

impl ForLink {
    pub fn send(self) {
        if let Self(Some(link), corrections) = self {
            contain(move || corrections.iter().for_each(|it| link.correct(it)));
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
        match request.ask().block() {
            Ruling::Granted => Ok(Duration::ZERO),
            Ruling::Promised(wait) => Ok(wait),
            Ruling::Refused(wait) => Err(self.refuse(Reason::RateLimited, wait.map(Nanos::from))),
        }
    }

    pub(super) fn enter_fleet(
        &self,
        request: &RemoteRequest,
        mut arrival: Ticket,
        call: &mut CallContext,
    ) -> Result<Ticket, Halt> {
        let (remote, clock) = (&self.0.remote, &self.0.identity.clock);
        arrival.word |= IS_FROM_FLEET;
        match remote.receive(&request.link, request.ask(), clock, call) {
            Ok(ruled) => self.obey(ruled, arrival, call).map_err(Halt::Refused),
            Err(Pause { ticket, until }) => {
                let ticket = Ticket {
                    word: arrival.word | ticket.word,
                    ..arrival
                };
                Err(Halt::Paused(Pause { ticket, until }))
            }
        }
    }

    pub(super) fn poll_fleet(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        let ruled = ready!(self.0.remote.poll(ticket, context));
        self.0.remote.remove(ticket);
        Poll::Ready(self.obey(ruled, ticket, call))
    }

    fn obey(
        &self,
        ruled: Result<(), Option<Nanos>>,
        arrival: Ticket,
        call: &mut CallContext,
    ) -> Result<Ticket, Rejection> {
        let decision = match ruled {
            Ok(()) => Decision::Taken(call.now(&self.0.identity.clock)),
            Err(wait) => Decision::Refused(wait.unwrap_or(Nanos::NEVER)),
        };
        self.conclude(decision, arrival, call)
    }
}
