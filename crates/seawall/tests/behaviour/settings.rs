//! Bad settings give an error that names the setting, the value and what is allowed.

use std::time::Duration;

use seawall::{
    Backoff, Bulkhead, CircuitBreaker, Jitter, Pipeline, PipelineSettings, PolicyKind, RateLimiter,
    Retry, RetryBudget, Stage, TestClock, Timeout, Window,
};

use crate::support::*;

const ZERO: Duration = Duration::ZERO;

/// Each of the settings fails to build, with this text after the name of the policy.
macro_rules! assert_refused {
    ($title:literal: $($settings:expr => $problem:literal,)*) => {$(
        assert_eq!($settings.build("p").unwrap_err().to_string(), concat!($title, " `p`: ", $problem));
    )*};
}

#[test]
fn a_breaker_refuses_values_out_of_range() {
    let breaker = CircuitBreaker::builder;
    assert_refused! { "circuit breaker":
        breaker().window(Window::Calls(0))
            => "`window` is Calls(0), but must be at least 1 call, or longer than zero",
        breaker().window(Window::Time(ZERO))
            => "`window` is Time(0ns), but must be at least 1 call, or longer than zero",
        breaker().minimum_calls(0) => "`minimum_calls` is 0, but must be at least 1",
        breaker().failure_rate(0.5)
            => "`failure_rate` is 0.5, but must be a percentage from 1 to 100",
        breaker().failure_rate(f64::NAN)
            => "`failure_rate` is NaN, but must be a percentage from 1 to 100",
        breaker().slow_call_rate(100.5)
            => "`slow_call_rate` is 100.5, but must be a percentage from 1 to 100",
        breaker().slow_call_duration(ZERO)
            => "`slow_call_duration` is 0ns, but must be longer than zero",
        breaker().open_wait(ZERO) => "`open_wait` is 0ns, but must be longer than zero",
        breaker().probes(0) => "`probes` is 0, but must be at least 1",
        breaker().ramp_up(ZERO) => "`ramp_up` is 0ns, but must be longer than zero",
        breaker().half_open_limit(ZERO) => "`half_open_limit` is 0ns, but must be longer than zero",
        breaker().failure_threshold(6, 5)
            => "`failure_threshold` is 6 out of 5, but must be at least 1, and no more than the calls",
        breaker().success_threshold(0, 5)
            => "`success_threshold` is 0 out of 5, but must be at least 1, and no more than the calls",
        breaker().open_backoff(Backoff::custom(|_, _| ZERO))
            => "`open_backoff` is custom, but must be one of the built-in backoffs",
    }
}

#[test]
fn a_retry_refuses_values_out_of_range() {
    let backoff = |backoff| Retry::builder().backoff(backoff);
    assert_refused! { "retry":
        Retry::builder().max_attempts(0) => "`max_attempts` is 0, but must be at least 1",
        Retry::builder().max_duration(ZERO) => "`max_duration` is 0ns, but must be longer than zero",
        backoff(Backoff::exponential(0.5))
            => "`backoff` is exponential(0.5), but must be exponential with a finite factor of at least 1",
        backoff(Backoff::exponential(f64::INFINITY))
            => "`backoff` is exponential(inf), but must be exponential with a finite factor of at least 1",
        backoff(Backoff::range(secs(2), secs(1)))
            => "`backoff` is range(2s, 1s), but must be a range with its shortest wait first",
        backoff(Backoff::cycle([]))
            => "`backoff` is cycle([]), but must be a cycle of at least one wait",
        backoff(Backoff::fixed().jitter(Jitter::Fraction(f64::NAN)))
            => "`jitter` is Fraction(NaN), but must be a fraction from 0 to 1",
    }
}

#[test]
fn the_other_policies_refuse_values_out_of_range() {
    assert_refused! { "retry budget":
        RetryBudget::builder().percent(-1.0)
            => "`percent` is -1.0, but must be a finite number from 0 up",
        Retry::builder().budget(RetryBudget::builder().window(ZERO))
            => "`window` is 0ns, but must be longer than zero",
    }
    assert_refused! { "rate limiter":
        RateLimiter::builder().limit(0) => "`limit` is 0, but must be at least 1",
        RateLimiter::builder().period(ZERO) => "`period` is 0ns, but must be longer than zero",
        RateLimiter::builder().smooth_burst(0) => "`smooth_burst` is 0, but must be a burst of at least 1",
        RateLimiter::builder().period(Duration::MAX).smooth_burst(2)
            => "`smooth_burst` is 2, but must be a burst that is saved up within a hundred years",
    }
    assert_refused! { "timeout":
        Timeout::builder().duration(ZERO) => "`duration` is 0ns, but must be longer than zero",
    }
}

#[test]
fn settings_that_contradict_each_other_are_both_named() {
    assert_refused! { "retry":
        Retry::builder().wait(secs(1)).backoff(Backoff::cycle([secs(2)]))
            => "`wait` is 1s, but must be left out, as `backoff` is cycle([2s]) and names its own waits",
    }
    let breaker = CircuitBreaker::builder;
    assert_refused! { "circuit breaker":
        breaker().open_backoff(Backoff::range(secs(1), secs(2))).open_wait(secs(9))
            => "`open_wait` is 9s, but must be left out, as `open_backoff` is range(1s, 2s) and names its own waits",
        breaker().count_hanging_calls(true)
            => "`count_hanging_calls` is true, but must be false unless `slow_call_duration` is set",
        breaker().failure_threshold(3, 5).window(Window::Calls(2))
            => "`failure_threshold` is 3 out of 5, but must be reachable in a `window` of 2 calls",
        breaker().success_threshold(3, 5).ramp_up(secs(1))
            => "`success_threshold` is 3 out of 5, but must be left out, as `ramp_up` admits no fixed number of probes",
    }
    assert_refused! { "bulkhead":
        Bulkhead::builder().max_wait(secs(1)).max_waiting(0)
            => "`max_waiting` is 0, but must be at least 1, as `max_wait` lets calls wait",
    }
}

#[test]
fn a_pipeline_refuses_stages_that_it_cannot_place() {
    let labelled = |label| Stage::labelled(label, Timeout::builder());
    assert_refused! { "pipeline":
        PipelineSettings::from_iter(vec![Timeout::builder(); 65])
            => "`stages` is 65, but must be at most 64",
        PipelineSettings::standard().stage(labelled("total"))
            => "`label` is \"total\", but must be used by one stage only",
        PipelineSettings::standard().replace(labelled("atempt"))
            => "`replace` is given the stage labelled \"atempt\", but must be a stage that the pipeline has",
        PipelineSettings::standard().insert_inside(PolicyKind::Hedge, Bulkhead::builder())
            => "`insert_inside` is given a hedge, but must be a stage that the pipeline has",
        PipelineSettings::standard().timeout(secs(30))
            => "`timeout` is 30s, but must be under the 10s of the timeout around it, which `replace` can change",
        PipelineSettings::standard().replace(Bulkhead::builder())
            => "`replace` is given a bulkhead, but must be a stage that the pipeline has",
    }
}

#[test]
fn parts_on_different_clocks_are_refused() {
    let clock = TestClock::manual();
    let on_test = Bulkhead::builder().build_with_clock("a", &clock).unwrap();
    let on_system = Bulkhead::builder().build("b").unwrap();
    assert_refused! { "pipeline":
        Pipeline::builder().stage(&on_test).stage(&on_system)
            => "`stage` is on the system clock, but must be built with the same clock as the pipeline",
    }
    let budget = RetryBudget::builder()
        .build_with_clock("c", &clock)
        .unwrap();
    assert_refused! { "retry":
        Retry::builder().budget(&budget)
            => "`budget` is on a test clock, but must be built with the same clock as the retry",
    }
    let pipeline = Pipeline::builder()
        .stage(Retry::builder().budget(&budget))
        .build("p")
        .unwrap();
    assert_eq!(pipeline.clock(), &*clock);
}

#[test]
fn every_problem_of_every_stage_is_reported_in_parts() {
    let error = Pipeline::builder()
        .stage(RateLimiter::builder().limit(0).period(ZERO))
        .stage(Stage::labelled("inner", Retry::builder().max_attempts(0)))
        .build("orders")
        .unwrap_err();
    let parts = error.problems().iter().map(|problem| {
        (
            problem.policy_kind(),
            problem.policy(),
            problem.setting(),
            problem.value(),
            problem.allowed(),
        )
    });
    assert_eq!(
        Vec::from_iter(parts),
        [
            (
                PolicyKind::RateLimiter,
                "orders",
                "limit",
                "0",
                "at least 1"
            ),
            (
                PolicyKind::RateLimiter,
                "orders",
                "period",
                "0ns",
                "longer than zero"
            ),
            (
                PolicyKind::Retry,
                "orders/inner",
                "max_attempts",
                "0",
                "at least 1"
            ),
        ]
    );
    let problems = Vec::from_iter(error.problems().iter().map(ToString::to_string));
    assert_eq!(error.to_string(), problems.join("; "));
}

#[test]
fn a_later_rule_replaces_an_earlier_one() {
    let thresholds = CircuitBreaker::builder()
        .failure_threshold(3, 5)
        .success_threshold(4, 6);
    assert_eq!(
        (thresholds.get_window(), thresholds.get_probes()),
        (Window::Calls(5), 6)
    );
    let rates = thresholds.failure_rate(20.0).probes(2);
    assert_eq!(
        (rates.get_failure_threshold(), rates.get_success_threshold()),
        (None, None)
    );
}

#[test]
fn a_replaced_stage_keeps_its_place_and_its_label() {
    let pipeline = PipelineSettings::standard()
        .replace(Timeout::builder().duration(secs(30)))
        .insert(usize::MAX, Bulkhead::builder())
        .build("orders")
        .unwrap();
    let total = pipeline.timeout().unwrap();
    assert_eq!(
        (total.name(), total.settings().get_duration()),
        ("orders/total", secs(30))
    );
    assert_eq!(pipeline.policies()[6].kind(), PolicyKind::Bulkhead);
}

#[test]
fn an_adaptive_limit_refuses_values_out_of_range() {
    let limit = seawall::AdaptiveLimit::builder;
    assert_refused! { "adaptive limit":
        limit().min_limit(0) => "`min_limit` is 0, but must be at least 1",
        limit().min_limit(5).max_limit(4)
            => "`max_limit` is 4, but must be at least `min_limit`, which is 5",
        limit().initial_limit(1001).max_limit(1000)
            => "`initial_limit` is 1001, but must be from `min_limit` to `max_limit`, which are 1 and 1000",
        limit().tolerance(f64::NAN) => "`tolerance` is NaN, but must be from 1.2 to 100",
    }
}

#[test]
fn a_throttle_and_an_injector_refuse_values_out_of_range() {
    let (throttle, injector) = (
        seawall::AdaptiveThrottle::builder,
        seawall::FaultInjector::builder,
    );
    assert_refused! { "adaptive throttle":
        throttle().window(ZERO) => "`window` is 0ns, but must be longer than zero",
        throttle().failure_rate(100.0)
            => "`failure_rate` is 100.0, but must be a percentage from 0 to 99",
    }
    assert_refused! { "fault injector":
        injector().latency_rate(-1.0)
            => "`latency_rate` is -1.0, but must be a percentage from 0 to 100",
    }
}
