mod choosing;
mod reporting;
mod stopping;
mod waiting;

use seawall::{Clock, Retry, RetrySettings, Verdict};

use crate::support::{Answer, secs};

/// This many attempts, a second apart.
fn attempts(count: u32) -> RetrySettings {
    Retry::builder().max_attempts(count).wait(secs(1))
}

fn build(settings: RetrySettings, clock: &Clock) -> Retry {
    settings.build_with_clock("feed", clock).unwrap()
}

fn unwanted(result: &Answer) -> Option<Verdict> {
    result.is_ok().then(Verdict::try_again)
}
