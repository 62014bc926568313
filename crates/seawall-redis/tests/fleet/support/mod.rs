//! Servers, nodes and ways to wait that all the topics share.

mod node;
mod relay;
mod server;

use std::thread::sleep;
use std::time::{Duration, Instant};

use seawall::fleet::FleetMetrics;
use seawall::{
    BreakerState, CircuitBreaker, CircuitBreakerSettings, RateLimiter, RateLimiterSettings,
};

pub use node::{Node, Usage, serve_if_asked};
pub use relay::{closing_at, delay_replies};
pub use server::{Cluster, Server, free_port, silent_store};

/// How long a test waits for something that should happen at once.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// A period or a wait that no test sees the end of.
pub const AGES: Duration = Duration::from_secs(10_000 * 24 * 60 * 60);

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "waited in vain");
        sleep(ms(10));
    }
}

pub fn succeed() -> Result<(), &'static str> {
    Ok(())
}

pub fn fail() -> Result<(), &'static str> {
    Err("down")
}

pub fn is_whole(fleet: Option<FleetMetrics>, nodes: usize) -> bool {
    fleet.is_some_and(|fleet| fleet.nodes as usize == nodes && !fleet.is_degraded)
}

pub fn is_degraded(fleet: Option<FleetMetrics>) -> bool {
    fleet.expect("the policy is shared").is_degraded
}

/// A limit that is never refilled.
pub fn quota(limit: u32) -> RateLimiterSettings {
    RateLimiter::builder().limit(limit).period(AGES)
}

pub fn admitted(limiter: &RateLimiter, calls: usize) -> usize {
    (0..calls).filter(|_| limiter.call(succeed).is_ok()).count()
}

/// Opens at one failure, and closes at one success.
pub fn touchy(wait: Duration) -> CircuitBreakerSettings {
    let settings = CircuitBreaker::builder().failure_threshold(1, 1).probes(1);
    settings.open_wait(wait).half_open_limit(None)
}

pub fn all_are(breakers: &[CircuitBreaker], state: BreakerState) -> bool {
    breakers.iter().all(|breaker| breaker.state() == state)
}
