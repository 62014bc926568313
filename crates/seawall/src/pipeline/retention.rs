//! Whether a pipeline could be replaced by a new one without anyone noticing.

use std::sync::atomic::{Ordering::Acquire, fence};
use std::sync::{Arc, Weak};

use super::{Pipeline, Shared};
use crate::base::Nanos;
use crate::model::Name;
use crate::policies::{RateLimiter, Spent};

/// A handle that does not count as one.
pub(crate) struct Watched {
    pub name: Name,
    shared: Weak<Shared>,
}

/// What a pipeline's own rate limiters have spent, which is far smaller than the pipeline.
#[derive(Clone, Debug)]
pub(crate) struct Spending {
    limiters: Vec<Vec<Spent>>,
    /// The largest part of any limit that is gone, in thousandths.
    pub share: u32,
    /// When it will all have been earned back.
    pub until: Nanos,
}

impl Spending {
    fn of(limiters: &[RateLimiter], until: Nanos) -> Self {
        let limits = limiters.iter().flat_map(|limiter| limiter.metrics().limits);
        let shares = limits.map(|it| {
            (1000.0 * (1.0 - it.available as f64 / f64::from(it.limit.capacity()))) as u32
        });
        Self {
            share: shares.max().unwrap_or(0),
            limiters: limiters.iter().map(RateLimiter::spent).collect(),
            until,
        }
    }
}

impl Pipeline {
    pub(crate) fn spending(&self, now: Nanos) -> Spending {
        let layout = self.0.layout.lock();
        Spending::of(&layout.limiters(), layout.kept_until(now))
    }

    /// The longest that any of its own limits takes to earn back all that it holds.
    pub(crate) fn longest_refill(&self) -> Option<Nanos> {
        let limits = self
            .0
            .layout
            .lock()
            .limiters()
            .into_iter()
            .flat_map(|it| it.settings().get_limits());
        limits
            .map(|it| {
                Nanos::from(it.get_period())
                    .scale(f64::from(it.capacity()) / f64::from(it.get_permits()))
            })
            .max()
    }

    /// What it has spent, if nothing else about it is worth keeping.
    pub(crate) fn only_spending_kept(&self, now: Nanos) -> Option<Spending> {
        let until = self.kept_until(now).finite()?;
        Some(Spending::of(
            &self.0.layout.lock().only_limiters_kept(now)?,
            until,
        ))
    }

    /// Makes a new pipeline go on from what another with the same stages had spent.
    pub(crate) fn resume(&self, spending: &Spending) {
        for (limiter, spent) in self
            .0
            .layout
            .lock()
            .limiters()
            .iter()
            .zip(&spending.limiters)
        {
            limiter.resume(spent);
        }
    }

    /// Until when it has state worth keeping, which is for good while it has another handle.
    pub(crate) fn kept_until(&self, now: Nanos) -> Nanos {
        if Arc::strong_count(&self.0) > 1 {
            return Nanos::NEVER;
        }
        // Shows what the holder of the last other handle did to the stages.
        fence(Acquire);
        self.0.layout.lock().kept_until(now)
    }

    pub(crate) fn watch(&self) -> Watched {
        Watched {
            name: self.0.identity.name.clone(),
            shared: Arc::downgrade(&self.0),
        }
    }
}

impl Watched {
    pub fn pipeline(&self) -> Option<Pipeline> {
        self.shared.upgrade().map(Pipeline)
    }
}
