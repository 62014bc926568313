//! A shared bulkhead's calls, which its link decides.
//!
//! Each takes one of the bulkhead's own slots too, free or not. So those count every call that is
//! running, also when the bulkhead stops being shared.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::{Bulkhead, Shared};
use crate::base::{Nanos, contain};
use crate::engine::{CallContext, Halt, Ticket};
use crate::model::Rejection;
use crate::observe::Identity;
use crate::policies::fleet::{ActiveLink, BulkheadLink, Claim, SharedPolicy};

impl SharedPolicy for Shared {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl Bulkhead {
    pub(super) fn enter_fleet(
        &self,
        link: &Arc<ActiveLink<dyn BulkheadLink>>,
        patience: Nanos,
        call: &mut CallContext,
    ) -> Result<Ticket, Halt> {
        let (remote, clock) = (&self.0.remote, &self.0.identity.clock);
        let claim = Claim {
            amounts: smallvec::smallvec![1],
            patience,
            wants_promise: false,
        };
        let decision = remote.receive(link, link.take(&claim), clock, call);
        let decision = decision.map_err(Halt::Paused)?;
        decision.map_err(|_| Halt::Refused(self.refuse()))?;
        self.0.slots.take_regardless();
        self.admit(Duration::ZERO);
        Ok(remote.hold(link))
    }

    pub(super) fn poll_fleet(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        if ready!(self.0.remote.poll(ticket, context)).is_err() {
            self.0.remote.remove(ticket);
            return Poll::Ready(Err(self.refuse()));
        }
        self.0.slots.take_regardless();
        self.admit_waiter(ticket, call);
        Poll::Ready(Ok(ticket))
    }

    #[cold]
    pub(super) fn leave_fleet(&self, ticket: Ticket) {
        if let Some(link) = self.0.remote.remove(ticket) {
            contain(move || link.give_back());
        }
    }
}
