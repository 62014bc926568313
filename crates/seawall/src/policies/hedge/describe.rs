//! What it tells the tools that show and check pipelines.

use std::time::Duration;

use super::{Hedge, HedgeSettings};
use crate::policies::SettingList;
use crate::policies::describe::{
    Bound, Describe, Explain, Figure, PolicyStatus, least, plus, text,
};

impl Describe for Hedge {
    type Settings = HedgeSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings
            .listed()
            .with("delay", settings.get_delay())
            .with("percentile", settings.get_percentile())
    }

    fn max_attempts(settings: &Self::Settings) -> Option<u32> {
        Some(settings.max_attempts)
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        // An extra attempt starts only while another runs, and a percentile can come that late.
        let delay = match (settings.get_percentile(), settings.get_delay()) {
            (Some(_), first) => least(inside, settings.max_delay.map(|cap| cap.max(first))),
            (None, delay) if inside.is_some_and(|inside| delay >= inside) => Some(Duration::ZERO),
            (None, delay) => Some(delay),
        };
        let last_start =
            delay.and_then(|it| it.checked_mul(settings.max_attempts.saturating_sub(1)));
        let total = plus(last_start, inside);
        let (start, inside) = (text(last_start), text(inside));
        explain(format_args!(
            "a last attempt that starts at {start} + {inside} = {}",
            text(total)
        ));
        total
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        PolicyStatus {
            summary: format!("waits {:.1?}, {} of {} won", now.delay, now.won, now.hedges),
            figures: vec![
                Figure::counter(
                    "hedges",
                    now.hedges,
                    "Attempts that were started beside a slow one.",
                ),
                Figure::counter(
                    "hedges.won",
                    now.won,
                    "Those of them whose result was used.",
                ),
                Figure::counter(
                    "hedges.rejected",
                    now.rejected,
                    "Extra attempts that were wanted and not allowed.",
                ),
                Figure::gauge(
                    "hedge.delay.seconds",
                    now.delay.as_secs_f64(),
                    "How long it now waits before an extra attempt.",
                ),
            ],
            ..PolicyStatus::default()
        }
    }
}
