mod counting;
mod opening;
mod operating;
mod recovering;
mod stretching;

use seawall::{CircuitBreaker, CircuitBreakerSettings, Clock, Verdict, Window};

use crate::support::secs;

/// Opens when half of at least two calls have failed, for a second, and then admits two probes.
fn touchy() -> CircuitBreakerSettings {
    CircuitBreaker::builder()
        .window(Window::Calls(10))
        .minimum_calls(2)
        .open_wait(secs(1))
        .probes(2)
}

fn build(settings: CircuitBreakerSettings, clock: &Clock) -> CircuitBreaker {
    settings.build_with_clock("payments", clock).unwrap()
}

/// Makes a call for each letter: `s` succeeds and `f` fails.
#[track_caller]
fn record(breaker: &CircuitBreaker, results: &str) {
    for result in results.chars() {
        breaker.try_acquire().unwrap().finish(match result {
            's' => Verdict::success(),
            _ => Verdict::failure(),
        });
    }
}

/// The calls in its window, and how many of them failed and were slow.
fn window(breaker: &CircuitBreaker) -> [u64; 3] {
    let metrics = breaker.metrics();
    [
        metrics.window_calls,
        metrics.window_failed,
        metrics.window_slow,
    ]
}
