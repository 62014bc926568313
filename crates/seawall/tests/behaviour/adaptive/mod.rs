mod admitting;
mod extremes;
mod searching;

use seawall::{AdaptiveLimit, AdaptiveLimitSettings, Clock};

fn build(settings: AdaptiveLimitSettings, clock: &Clock) -> AdaptiveLimit {
    settings.build_with_clock("search", clock).unwrap()
}
