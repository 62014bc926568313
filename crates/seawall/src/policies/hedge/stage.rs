//! A hedge as a stage of a call, and what it tells the race between the call's attempts.

use std::sync::atomic::Ordering::Relaxed;

use super::latencies::Latency;
use super::{Count, Hedge, Plan, Shared};
use crate::base::Nanos;
use crate::engine::{CallContext, Exit, Halt, HedgeRules, Pause, StageHooks, Ticket};
use crate::model::Rejection;
use crate::observe::{EventKind, Identity};

impl StageHooks for Hedge {
    const WATCHES_NESTED_WORK: bool = true;
    const IS_HEDGE: bool = true;

    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        (!call.options.may_hedge()).then_some(Ok(Ticket::default()))
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let since = call.now(&self.0.identity.clock);
        call.inherited.budgets = self.budget().deposit(since, call.inherited.budgets);
        self.0.count(Count::Calls);
        Err(Halt::Hedged(self.0.clone()))
    }

    #[inline(always)]
    fn succeed(&self, _: Ticket, _: &mut CallContext) {}

    fn kept_until(&self, now: Nanos) -> Nanos {
        (self.0.plan).read(|plan| plan.source.kept_until(&plan.budget, now))
    }

    fn leave(&self, _: Ticket, _: &mut CallContext, _: &mut Exit<'_>) -> Option<Pause> {
        None
    }
}

impl HedgeRules for Shared {
    fn next_start(&self, lanes: u32, call: &mut CallContext) -> Nanos {
        let start = call.now(&self.identity.clock) + self.delay.load(Relaxed);
        let has_more = self.plan.read(|plan| lanes < plan.settings.max_attempts);
        if has_more && start < call.deadline() {
            start
        } else {
            Nanos::NEVER
        }
    }

    fn try_add_lane(&self, attempt: u32, call: &mut CallContext) -> bool {
        let clock = &self.identity.clock;
        if call.is_late(clock) {
            return false;
        }
        let is_granted = self.plan.read(Plan::budget).try_withdraw(call.now(clock));
        if is_granted {
            self.count(Count::Hedges);
            self.identity.report(|| EventKind::Hedged { attempt });
        } else {
            self.count(Count::Rejected);
        }
        is_granted
    }

    fn record_win(&self, duration: Nanos, is_extra: bool) {
        if is_extra {
            self.count(Count::Won);
        }
        self.record(duration, is_extra);
    }

    /// A quick failure says nothing about how long an answer takes. A slow one is a lower bound.
    fn record_failure(&self, duration: Nanos) {
        if duration > self.delay.load(Relaxed) {
            self.record(duration, true);
        }
    }
}

impl Shared {
    fn record(&self, duration: Nanos, is_lower_bound: bool) {
        if self
            .plan
            .read(|plan| plan.settings.get_percentile().is_none())
        {
            return;
        }
        let mut latencies = self.latencies.lock();
        if latencies.record(Latency {
            duration,
            is_lower_bound,
        }) {
            let delay = self.plan.read(|plan| plan.delay(&latencies));
            self.delay.store(delay, Relaxed);
        }
    }

    fn count(&self, count: Count) {
        self.counters.add(count as usize);
    }
}
