//! All of a limiter's limits, which a call takes from together.

use std::mem;

use super::line::Need;
use super::meter::Meter;
use super::{Limit, RateLimiterSettings};
use crate::base::Nanos;

/// Which meter counts each limit. The limiter has one that calls can reach without its lock, which
/// stands as `None` here.
#[derive(Debug, Default)]
pub(super) struct Meters(Vec<Option<Box<Meter>>>);

/// The limits with their meters, at one moment.
#[derive(Clone, Copy)]
pub(super) struct Limits<'a> {
    pub limits: &'a [Limit],
    pub meters: &'a Meters,
    pub own: &'a Meter,
    pub now: Nanos,
}

impl Meters {
    pub fn has_only_own(&self) -> bool {
        matches!(self.0[..], [None])
    }

    /// Each new limit takes over from an old one of its unit, and from the one with its period if it
    /// can. There are no meters while the limiter is shared.
    pub fn rearrange(
        &mut self,
        own: &Meter,
        before: &[Limit],
        after: &RateLimiterSettings,
        now: Nanos,
    ) {
        let mut unclaimed = Vec::from_iter(before.iter().zip(mem::take(&mut self.0)));
        let limits = if after.shared.is_some() {
            &[][..]
        } else {
            &after.limits
        };
        let mut claim = |limit: &Limit, by_period: bool| {
            let continues = |(old, _): &(&Limit, _)| {
                old.unit == limit.unit && (!by_period || old.period == limit.period)
            };
            Some(unclaimed.remove(unclaimed.iter().position(continues)?))
        };
        let exact = Vec::from_iter(limits.iter().map(|limit| claim(limit, true)));
        let claimed = Vec::from_iter(
            exact
                .into_iter()
                .zip(limits)
                .map(|(it, limit)| it.or_else(|| claim(limit, false))),
        );
        if let Some((old, _)) = unclaimed.iter().find(|(_, meter)| meter.is_none()) {
            own.stop(old, now);
        }
        let mut is_own_free = !claimed.iter().any(|it| matches!(it, Some((_, None))));
        for (limit, claimed) in limits.iter().zip(claimed) {
            self.0.push(match claimed {
                Some((old, meter)) => {
                    meter
                        .as_deref()
                        .unwrap_or(own)
                        .change(old, limit, now, after.borrowing);
                    meter
                }
                None => {
                    let meter = (!mem::take(&mut is_own_free)).then(Box::default);
                    meter.as_deref().unwrap_or(own).start(limit, now, i64::MAX);
                    meter
                }
            });
        }
    }
}

impl<'a> Limits<'a> {
    pub fn each(self) -> impl Iterator<Item = (&'a Limit, &'a Meter)> {
        let meters = self
            .meters
            .0
            .iter()
            .map(move |meter| meter.as_deref().unwrap_or(self.own));
        self.limits.iter().zip(meters)
    }

    /// The least time until a call can have `amounts`, after those `ahead` of it have had theirs.
    pub fn wait_for(self, amounts: &[u32], ahead: impl Fn(usize) -> Need) -> Nanos {
        let waits =
            self.each()
                .zip(amounts)
                .enumerate()
                .map(|(index, ((limit, meter), permits))| {
                    let need = ahead(index).with(*permits);
                    meter.wait_for(limit, self.now, need.permits, need.grain)
                });
        waits.max().unwrap_or_default()
    }

    /// Takes from all or from none, as if at `moment`.
    pub fn try_take(self, amounts: &[u32], moment: Nanos) -> bool {
        let all = || self.each().zip(amounts);
        let at = |limit: &Limit| {
            if limit.smooth_burst.is_some() {
                moment
            } else {
                self.now
            }
        };
        let has_room = all().all(|((limit, meter), permits)| {
            meter.wait_for(limit, at(limit), (*permits).into(), 1) == Nanos::ZERO
        });
        // Only a single limit can be taken from without the lock, so no take fails after another has passed.
        has_room && all().all(|((limit, meter), permits)| meter.try_take(at(limit), *permits))
    }
}
