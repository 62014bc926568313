//! A stage in words: how it is set, and what it has done.

use std::time::Duration;

use seawall::{
    Backoff, BackoffShape, Cache, CircuitBreakerSettings, ErrorKind, Policy, RetryBudget,
    RetrySettings, Window,
};

use super::report::Stage;
use crate::inventory::Named;

/// The settings that are in force, by their names in words.
#[derive(Default)]
struct Settings(Vec<(String, String)>);

impl Settings {
    fn add(self, name: &str, value: impl ToString) -> Self {
        self.maybe(name, Some(value))
    }

    fn maybe(mut self, name: &str, value: Option<impl ToString>) -> Self {
        self.0
            .extend(value.map(|value| (name.to_owned(), value.to_string())));
        self
    }

    fn time(self, name: &str, time: impl Into<Option<Duration>>) -> Self {
        self.maybe(
            name,
            time.into().map(|time| match time.is_zero() {
                true => "none".to_owned(),
                false => format!("{time:?}"),
            }),
        )
    }

    fn percent(self, name: &str, percent: f64) -> Self {
        self.add(name, format!("{percent}%"))
    }

    fn kinds(self, name: &str, kinds: &[ErrorKind]) -> Self {
        let names: Vec<_> = kinds.iter().map(ErrorKind::name).collect();
        self.maybe(name, (!names.is_empty()).then(|| names.join(", ")))
    }

    fn backoff(self, backoff: &Backoff) -> Self {
        let shape = match backoff.get_shape() {
            BackoffShape::Fixed => None,
            BackoffShape::Exponential(factor) => Some(format!("exponential, × {factor}")),
            other => Some(format!("{other:?}").to_lowercase()),
        };
        let jitter = backoff.get_jitter().map(|jitter| match jitter {
            seawall::Jitter::Fraction(fraction) => format!("± {:.0}%", fraction * 100.0),
            other => format!("{other:?}").to_lowercase(),
        });
        (self.maybe("backoff", shape))
            .time("longest wait", backoff.get_max())
            .maybe("jitter", jitter)
    }

    fn budget(self, budget: Option<RetryBudget>) -> Self {
        let words = budget.map(|budget| {
            let it = budget.settings();
            format!(
                "{} + {}% of calls in {:?}",
                it.get_minimum(),
                it.get_percent(),
                it.get_window()
            )
        });
        self.maybe("budget", words)
    }

    fn breaker(self, it: &CircuitBreakerSettings) -> Self {
        let of = |(some, calls)| format!("{some} of {calls}");
        let opening = match (it.get_failure_threshold(), it.get_window()) {
            (Some(threshold), _) => self.add("failure threshold", of(threshold)),
            (None, window) => match window {
                Window::Time(span) => self.time("window", span),
                Window::Calls(calls) => self.add("window", format!("{calls} calls")),
                _ => self,
            }
            .add("minimum calls", it.get_minimum_calls())
            .percent("failure rate", it.get_failure_rate()),
        };
        let slow = (it.get_slow_call_duration())
            .map(|slow| format!("{}% over {slow:?}", it.get_slow_call_rate()));
        opening
            .maybe("slow calls", slow)
            .time("open wait", it.get_open_wait())
            .backoff(&it.get_open_backoff())
            .add("probes", it.get_probes())
            .maybe("success threshold", it.get_success_threshold().map(of))
            .time("ramp-up", it.get_ramp_up())
            .time("half-open limit", it.get_half_open_limit())
            .kinds("record on", &it.get_record_on())
            .kinds("ignore", &it.get_ignore())
    }

    fn retry(self, it: &RetrySettings) -> Self {
        let attempts = it.get_max_attempts().map(|attempts| attempts.to_string());
        self.add("max attempts", attempts.as_deref().unwrap_or("unlimited"))
            .time("max duration", it.get_max_duration())
            .time("wait", it.get_wait())
            .backoff(&it.get_backoff())
            .kinds("retry on", &it.get_retry_on())
            .kinds("ignore", &it.get_ignore())
    }
}

pub fn describe(stage: &Named<Policy>) -> Stage {
    let fleet = stage.item.fleet().map(|fleet| match fleet.is_degraded {
        true => format!("degraded, last with {} nodes", fleet.nodes),
        false => format!("by {} nodes", fleet.nodes),
    });
    Stage {
        kind: stage.item.kind().to_string(),
        name: stage.name.to_string(),
        now: activity(&stage.item),
        settings: settings(&stage.item).maybe("shared", fleet).0,
    }
}

pub fn describe_cache(cache: &Named<Cache>) -> Stage {
    let (now, it) = (cache.item.metrics(), cache.item.settings());
    let settings = (Settings::default().add("max entries", it.get_max_entries()))
        .time("time to live", it.get_time_to_live())
        .time("max stale", it.get_max_stale());
    Stage {
        kind: "cache".to_owned(),
        name: cache.name.to_string(),
        now: format!(
            "{} entries, {} of {} loads failed",
            now.entries, now.failed_loads, now.loads
        ),
        settings: settings.0,
    }
}

fn settings(policy: &Policy) -> Settings {
    let list = Settings::default();
    match policy {
        Policy::CircuitBreaker(breaker) => list.breaker(&breaker.settings()),
        Policy::Retry(retry) => list.retry(&retry.settings()).budget(retry.budget()),
        Policy::Timeout(timeout) => list.time("duration", timeout.settings().get_duration()),
        Policy::RateLimiter(limiter) => {
            let it = limiter.settings();
            (list
                .add("limit", it.get_limit())
                .time("period", it.get_period()))
            .maybe("burst", it.get_smooth_burst())
            .time("max wait", it.get_max_wait())
        }
        Policy::Bulkhead(bulkhead) => {
            let it = bulkhead.settings();
            (list.add("max concurrent calls", it.get_max_concurrent_calls()))
                .time("max wait", it.get_max_wait())
        }
        Policy::ThreadPool(pool) => {
            let it = pool.settings();
            (list.add("core threads", it.get_core_threads()))
                .add("max threads", it.get_max_threads())
                .add("queue capacity", it.get_queue_capacity())
                .time("keep alive", it.get_keep_alive())
        }
        Policy::Hedge(hedge) => {
            let it = hedge.settings();
            (list
                .time("delay", it.get_delay())
                .maybe("percentile", it.get_percentile()))
            .add("max attempts", it.get_max_attempts())
            .budget(Some(hedge.budget()))
        }
        Policy::AdaptiveLimit(limit) => {
            let it = limit.settings();
            (list
                .add("min limit", it.get_min_limit())
                .add("max limit", it.get_max_limit()))
            .add("tolerance", it.get_tolerance())
            .time("max wait", it.get_max_wait())
        }
        Policy::AdaptiveThrottle(throttle) => {
            let it = throttle.settings();
            (list
                .time("window", it.get_window())
                .percent("failure rate", it.get_failure_rate()))
            .percent("max rejection rate", it.get_max_rejection_rate())
        }
        Policy::FaultInjector(injector) => {
            let it = injector.settings();
            (list
                .add("active", it.get_active())
                .percent("failure rate", it.get_failure_rate()))
            .time("latency", it.get_latency())
            .percent("latency rate", it.get_latency_rate())
        }
        _ => list,
    }
}

fn activity(policy: &Policy) -> String {
    macro_rules! say {
        ($policy:ident, $words:literal, $($figure:ident),*) => {{
            let now = $policy.metrics();
            format!($words, $(now.$figure),*)
        }};
    }
    match policy {
        Policy::CircuitBreaker(it) => say!(
            it,
            "{}, {} of {} failed, {} rejected",
            state,
            window_failed,
            window_calls,
            rejected
        ),
        Policy::Retry(it) => say!(
            it,
            "{} retries saved {} calls",
            retries,
            succeeded_with_retry
        ),
        Policy::Timeout(it) => say!(it, "{} timed out", timed_out),
        Policy::RateLimiter(it) => say!(it, "{} permits left, {} rejected", available, rejected),
        Policy::Bulkhead(it) => say!(it, "{} running, {} rejected", running, rejected),
        Policy::ThreadPool(it) => say!(
            it,
            "{} running, {} queued, {} rejected",
            running,
            waiting,
            rejected
        ),
        Policy::Hedge(it) => say!(it, "waits {:.1?}, {} of {} won", delay, won, hedges),
        Policy::AdaptiveLimit(it) => {
            say!(
                it,
                "{} of {} running, {} rejected",
                running,
                limit,
                rejected
            )
        }
        Policy::AdaptiveThrottle(it) => {
            say!(
                it,
                "rejecting {:.0}%, {} rejected",
                rejection_rate,
                rejected
            )
        }
        Policy::FaultInjector(it) => say!(it, "{} failed, {} held up", failures, delays),
        Policy::Gate(it) => say!(it, "{} admitted, {} rejected", admitted, rejected),
        _ => String::new(),
    }
}
