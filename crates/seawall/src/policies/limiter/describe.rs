//! What it tells the tools that show and check pipelines.

use super::{Limit, LimitMetrics, RateLimiter, RateLimiterSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, Figure, PolicyStatus, after_waiting};

impl Describe for RateLimiter {
    type Settings = RateLimiterSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        let is_plain = settings.has_one_plain_limit();
        let (first, limits) = (
            is_plain.then(|| &settings.limits[0]),
            settings.limits.iter().map(Limit::to_string),
        );
        SettingList::default()
            .with("limit", first.map(|it| it.permits))
            .with("period", first.map(|it| it.period))
            .with("smooth_burst", first.and_then(|it| it.smooth_burst))
            .with(
                "limits",
                (!is_plain)
                    .then(|| Vec::from_iter(limits).join(", "))
                    .as_deref(),
            )
            .with("borrowing", settings.borrowing.then_some(true))
            .with("max_wait", settings.max_wait)
            .with("drain_on", settings.get_drain_on())
            .with("shared", settings.get_shared())
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        after_waiting(settings.max_wait, settings.shared.as_ref(), inside, explain)
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        let left = |it: &LimitMetrics| {
            format!(
                "{} {}",
                it.available,
                it.limit.get_unit().unwrap_or("permits")
            )
        };
        let left = Vec::from_iter(now.limits.iter().map(left)).join(", ");
        let occupancy = |it: &LimitMetrics| {
            (
                f64::from(it.limit.capacity()) - it.available as f64,
                it.limit.capacity(),
            )
        };
        let share = |(used, all): &(f64, u32)| used / f64::from(*all);
        let help = "The permits that can be taken now from each limit.";
        let figure = |it: &LimitMetrics| {
            Figure::gauge("rate.limit.available.permits", it.available as f64, help)
                .labelled("limit", it.limit.to_string())
        };
        PolicyStatus {
            summary: format!("{left} left, {} rejected", now.rejected),
            rejected: Some(now.rejected),
            waiting: Some(now.waiting),
            occupancy: now
                .limits
                .iter()
                .map(occupancy)
                .max_by(|a, b| share(a).total_cmp(&share(b))),
            figures: now.limits.iter().map(figure).collect(),
            fleet: now.fleet,
            ..PolicyStatus::default()
        }
    }
}
