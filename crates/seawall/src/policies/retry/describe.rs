//! What it tells the tools that show and check pipelines.

use super::{Retry, RetrySettings};
use crate::policies::SettingList;
use crate::policies::describe::{
    Bound, Describe, Explain, Figure, PolicyStatus, least, plus, text,
};

impl Describe for Retry {
    type Settings = RetrySettings;

    fn list(settings: &Self::Settings) -> SettingList {
        let list = settings
            .listed()
            .with("reset_after", settings.get_reset_after())
            .with("wait", settings.get_wait())
            .with("backoff", settings.get_backoff());
        match settings.get_max_attempts() {
            Some(_) => list,
            None => list.with("max_attempts", "unlimited"),
        }
    }

    fn max_attempts(settings: &Self::Settings) -> Option<u32> {
        settings.get_max_attempts()
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        if let Some(healthy) = settings.get_reset_after()
            && (settings.get_max_attempts().is_some() || settings.get_max_duration().is_some())
            && inside.is_none_or(|longest| longest > healthy)
        {
            explain(format_args!(
                "it starts afresh after each attempt of {healthy:?}, without end"
            ));
            return None;
        }
        let attempts = settings.get_max_attempts();
        let waits = attempts.and_then(|it| settings.longest_waits(it.saturating_sub(1)));
        let by_count = plus(
            inside
                .zip(attempts)
                .and_then(|(time, attempts)| time.checked_mul(attempts)),
            waits,
        );
        let total = least(by_count, plus(settings.get_max_duration(), inside));
        let (each, sum) = (text(inside), text(total));
        match (attempts, settings.get_max_duration()) {
            (_, Some(limit)) if total != by_count => explain(format_args!(
                "a last attempt that starts at {limit:?} + {each} = {sum}"
            )),
            (Some(attempts), _) => explain(format_args!(
                "{attempts} × {each} + waits of {} = {sum}",
                text(waits)
            )),
            (None, _) => explain(format_args!("unlimited attempts × {each} = {sum}")),
        }
        total
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        PolicyStatus {
            summary: format!(
                "{} retries saved {} calls",
                now.retries, now.succeeded_with_retry
            ),
            figures: vec![Figure::counter(
                "retries",
                now.retries,
                "Attempts after a failed one.",
            )],
            ..PolicyStatus::default()
        }
    }
}
