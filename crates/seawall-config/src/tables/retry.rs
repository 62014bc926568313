//! The keys of a retry.

use seawall::{Backoff, BudgetSource, RetryBudgetSettings, RetrySettings};

use super::backoff::{self, HasBackoff};
use super::budget::{self, HasBudget};
use super::table::{Table, kinds, property, shown};
use crate::keys::Convert;
use crate::keys::Type::{Count, Duration, Flag};
use crate::tables::monitoring::buffer_key;

type Key = super::table::Key<RetrySettings>;

pub(super) static TABLE: Table<RetrySettings> = Table {
    keys: &[
        &[
            Key::new("max-attempts", Count)
                .doc("How many attempts a call gets, the first included.")
                .none_word("unlimited")
                .setter("max_attempts")
                .read(|retry, attempts, _| match u32::from_value(attempts) {
                    Some(attempts) => retry.max_attempts(attempts),
                    None => retry.unlimited_attempts(),
                })
                .show(|retry| shown(retry.get_max_attempts())),
            property!("max-duration", Duration, max_duration, get_max_duration)
                .doc("No attempt starts later than this after the first.")
                .none_word("none"),
            Key::new("reset-after", Duration)
                .doc(
                    "An attempt that lasts this long starts the waits and the limits afresh. \
                     With unlimited attempts and no maximum duration, the default is a minute.",
                )
                .setter("reset_after")
                .read(|retry, run, _| match Convert::from_value(run) {
                    Some(run) => retry.reset_after(run),
                    None => retry,
                })
                .show(|retry| retry.get_reset_after().and_then(shown)),
            property!("wait-duration", Duration, wait, get_wait)
                .doc(
                    "The first wait. Setting it turns off the default backoff, cap and jitter, \
                     so on its own it is every wait.",
                )
                .aliases(&["wait"])
                .show(|retry| backoff::first_wait(retry, retry.get_wait())),
        ],
        &backoff::keys(),
        &[
            property!(
                "max-retry-after",
                Duration,
                max_retry_after,
                get_max_retry_after
            )
            .doc("The longest hint from the callee, such as `Retry-After`, that it waits out."),
            kinds!("retry-exceptions", retry_on, get_retry_on)
                .doc("The only errors to retry. If it is empty, all but rejections are retried.")
                .aliases(&["retry-on"]),
            kinds!("ignore-exceptions", ignore, get_ignore)
                .doc("Errors that are never retried.")
                .aliases(&["ignore"]),
            property!(
                "fail-after-max-attempts",
                Flag,
                fail_on_unwanted_value,
                get_fail_on_unwanted_value
            )
            .doc("Returns an error, and not the last value, when every value was unwanted.")
            .aliases(&["fail-on-unwanted-value"]),
            buffer_key(),
        ],
        &budget::keys(),
    ],
    combine: |retry, block, diagnostics| {
        let backoff = backoff::combine(&retry, block, diagnostics);
        budget::combine(retry.backoff(backoff), block)
    },
};

impl HasBackoff for RetrySettings {
    const WAIT: &'static str = "wait-duration";
    const CAP: &'static str = "exponential-max-wait-duration";
    const SETTER: &'static str = "backoff";

    fn waits(&self) -> Backoff {
        self.get_backoff()
    }
}

impl HasBudget for RetrySettings {
    fn source(&self) -> Option<BudgetSource> {
        self.get_budget()
    }

    fn with_budget(self, budget: Option<RetryBudgetSettings>) -> Self {
        match budget {
            Some(budget) => self.budget(budget),
            None => self.without_budget(),
        }
    }
}
