//! Settings and times at the ends of their types are refused, or work: none panics or hangs.

use std::future::{pending, ready};
use std::time::Duration;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use seawall::{
    Backoff, BreakerState, Bulkhead, BulkheadSettings, CircuitBreaker, CircuitBreakerSettings,
    HalfOpenExpiry, Jitter, Pipeline, PipelineSettings, RateLimiter, RateLimiterSettings, Retry,
    RetryBudget, RetrySettings, SettingsError, TestClock, Timeout, Verdict, Window,
};

use crate::support::{Task, nanos, seeded};

/// Values that most settings refuse are rare, so that most combinations get to run.
fn durations() -> impl Strategy<Value = Duration> {
    let finite = [1, 999_999, 1_000_000_000, u64::MAX / 8, u64::MAX - 1].map(nanos);
    prop_oneof![
        1 => Just(Duration::ZERO),
        20 => select(finite.to_vec()),
        8 => select(vec![Duration::MAX, Duration::from_secs(u64::MAX)]),
    ]
}

fn counts() -> impl Strategy<Value = u32> {
    prop_oneof![1 => Just(0), 30 => select(vec![1, 2, u32::MAX - 1, u32::MAX])]
}

fn numbers(usual: [f64; 3]) -> impl Strategy<Value = f64> {
    let odd = [
        f64::NAN,
        f64::INFINITY,
        f64::MIN,
        f64::MAX,
        f64::MIN_POSITIVE,
        -0.0,
    ];
    prop_oneof![1 => select(odd.to_vec()), 15 => select(usual.to_vec())]
}

fn percentages() -> impl Strategy<Value = f64> {
    numbers([1.0, 50.0, 100.0])
}

prop_compose! {
    /// With the wait that it starts from, if it takes one.
    fn backoffs()(
        (wait, mut backoff) in prop_oneof![
            (durations(), select(vec![Backoff::fixed(), Backoff::decorrelated()]))
                .prop_map(|(wait, backoff)| (Some(wait), backoff)),
            (durations(), numbers([1.0, 1.0 + f64::EPSILON, f64::MAX]))
                .prop_map(|(wait, factor)| (Some(wait), Backoff::exponential(factor))),
            (durations(), durations()).prop_map(|(low, high)| (None, Backoff::range(low, high))),
            vec(durations(), 0..4).prop_map(|waits| (None, Backoff::cycle(waits))),
        ],
        cap in option::of(durations()),
        jitter in option::of(prop_oneof![
            Just(Jitter::Full),
            numbers([0.0, 0.5, 1.0]).prop_map(Jitter::Fraction),
            durations().prop_map(Jitter::Spread),
        ]),
        is_whole in any::<bool>(),
    ) -> (Option<Duration>, Backoff) {
        backoff = cap.into_iter().fold(backoff, Backoff::max);
        backoff = jitter.into_iter().fold(backoff, Backoff::jitter);
        (wait, if is_whole { backoff.whole_milliseconds() } else { backoff })
    }
}

prop_compose! {
    fn breakers()(
        window in prop_oneof![counts().prop_map(Window::Calls), durations().prop_map(Window::Time)],
        (minimum, probes, rate) in (counts(), counts(), percentages()),
        thresholds in [(); 2].map(|()| option::weighted(0.2, (counts(), counts()))),
        (slow_after, counts_hanging) in (option::of(durations()), any::<bool>()),
        ((wait, backoff), is_automatic) in (backoffs(), prop::bool::weighted(0.2)),
        (ramp, limit) in (option::weighted(0.3, durations()), option::of(durations())),
        expiry in select(vec![HalfOpenExpiry::Reopen, HalfOpenExpiry::Close, HalfOpenExpiry::ByResults]),
        state in select(vec![BreakerState::Closed, BreakerState::Open, BreakerState::HalfOpen]),
    ) -> CircuitBreakerSettings {
        let mut settings = CircuitBreaker::builder()
            .window(window)
            .minimum_calls(minimum)
            .failure_rate(rate)
            .slow_call_rate(rate)
            .slow_call_duration(slow_after)
            .count_hanging_calls(counts_hanging && slow_after.is_some())
            .open_backoff(backoff)
            .automatic_half_open(is_automatic)
            .probes(probes)
            .ramp_up(ramp)
            .half_open_limit(limit)
            .half_open_expiry(expiry)
            .initial_state(state);
        if let Some((failures, calls)) = thresholds[0] {
            settings = settings.failure_threshold(failures, calls);
        }
        if let Some((successes, calls)) = thresholds[1] {
            settings = settings.success_threshold(successes, calls);
        }
        wait.into_iter().fold(settings, CircuitBreakerSettings::open_wait)
    }
}

prop_compose! {
    fn retries()(
        (attempts, (wait, backoff)) in (counts(), backoffs()),
        (max_duration, max_retry_after) in (option::of(durations()), durations()),
        budget in option::of((numbers([0.0, 20.0, f64::MAX]), counts(), durations())),
    ) -> RetrySettings {
        let mut settings = Retry::builder()
            .max_attempts(attempts)
            .backoff(backoff)
            .max_duration(max_duration)
            .max_retry_after(max_retry_after);
        if let Some((percent, minimum, window)) = budget {
            let budget = RetryBudget::builder().percent(percent).minimum(minimum).window(window);
            settings = settings.budget(budget);
        }
        wait.into_iter().fold(settings, RetrySettings::wait)
    }
}

prop_compose! {
    fn limiters()(
        (limit, period) in (counts(), durations()),
        (burst, max_wait) in (option::of(counts()), durations()),
    ) -> RateLimiterSettings {
        RateLimiter::builder().limit(limit).period(period).smooth_burst(burst).max_wait(max_wait)
    }
}

prop_compose! {
    fn bulkheads()(
        (size, max_waiting, max_wait) in (counts(), counts(), durations()),
    ) -> BulkheadSettings {
        Bulkhead::builder().max_concurrent_calls(size).max_waiting(max_waiting).max_wait(max_wait)
    }
}

#[derive(Clone, Debug)]
enum Step<Settings> {
    Call {
        /// How many attempts fail before one succeeds. With `None`, the first never ends.
        failures: Option<u32>,
        cost: u32,
        within: Duration,
        hint: Option<Duration>,
    },
    DropOldestCall,
    Advance(Duration),
    Change(Settings),
}

fn histories<S>(settings: fn() -> S) -> impl Strategy<Value = (S::Value, Vec<Step<S::Value>>)>
where
    S: Strategy<Value: Clone + 'static> + 'static,
{
    let within = prop_oneof![Just(Duration::MAX), durations()];
    let hint = option::weighted(0.2, durations());
    let call = (option::weighted(0.8, 0..4u32), counts(), within, hint);
    let step = prop_oneof![
        8 => call.prop_map(|(failures, cost, within, hint)| Step::Call {
            failures,
            cost,
            within,
            hint,
        }),
        2 => Just(Step::DropOldestCall),
        3 => durations().prop_map(Step::Advance),
        1 => settings().prop_map(Step::Change),
    ];
    (settings(), vec(step, 0..25))
}

fn assert_explained(error: &SettingsError) {
    assert!(!error.problems().is_empty());
    for problem in error.problems() {
        let parts = [problem.setting(), problem.value(), problem.allowed()];
        assert!(parts.iter().all(|part| !part.is_empty()), "{problem:?}");
    }
}

/// Every call has to be accounted for in the end, and every event has to print.
fn survive<S>((first, steps): (S, Vec<Step<S>>), stage: fn(S) -> PipelineSettings) {
    let clock = TestClock::manual();
    let pipeline = match stage(first).build_with_clock("it", &clock) {
        Ok(pipeline) => pipeline,
        Err(error) => return assert_explained(&error),
    };
    let events = pipeline.events().buffer(100);
    let (mut calls, mut started) = (Vec::new(), 0);
    for step in steps {
        match step {
            Step::Call {
                failures,
                cost,
                within,
                hint,
            } => {
                let call = pipeline.prepare(move |attempt| async move {
                    match failures {
                        Some(failures) => ready(failures.checked_sub(attempt.number())).await,
                        None => pending().await,
                    }
                    .map_or(Ok(()), Err)
                });
                let call = call.classify(move |result| {
                    let hint = hint.filter(|_| result.is_err())?;
                    Some(Verdict::failure().with_retry_after(hint))
                });
                calls.push(Task::new(call.cost(cost).within(within).run()));
                started += 1;
            }
            Step::DropOldestCall => drop(calls.drain(..calls.len().min(1))),
            Step::Advance(span) => clock.advance(span),
            Step::Change(settings) => {
                if let Err(error) = pipeline.reconfigure(stage(settings)) {
                    assert_explained(&error);
                }
            }
        }
        calls.retain_mut(|call| call.poll().is_pending());
    }
    drop(calls);

    let it = pipeline.metrics();
    assert_eq!(
        it.succeeded + it.failed + it.rejected + it.cancelled,
        started
    );
    for event in events.drain() {
        assert!(event.to_string().contains("`it`"), "{event}");
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_breaker_takes_any_settings(history in histories(breakers)) {
        survive(history, |breaker| Pipeline::builder().stage(breaker));
    }

    #[test]
    fn a_retry_takes_any_settings(history in histories(retries)) {
        survive(history, |retry| Pipeline::builder().stage(retry));
    }

    #[test]
    fn a_limiter_takes_any_settings(history in histories(limiters)) {
        survive(history, |limiter| Pipeline::builder().stage(limiter));
    }

    #[test]
    fn stages_take_any_settings_together(
        history in histories(|| (durations(), retries(), limiters(), bulkheads())),
    ) {
        survive(history, |(timeout, retry, limiter, bulkhead)| {
            let timeout = Timeout::builder().duration(timeout);
            Pipeline::builder().stage(retry).stage(timeout).stage(limiter).stage(bulkhead)
        });
    }

    #[test]
    fn a_reservation_keeps_to_the_longest_wait_however_large(
        settings in limiters(),
        requests in vec((counts(), durations(), 0..8u8), 0..25),
    ) {
        let (clock, max_wait) = (TestClock::manual(), settings.get_max_wait());
        let capacity = settings.get_smooth_burst().unwrap_or(settings.get_limit());
        let limiter = settings.build_with_clock("it", &clock);
        prop_assume!(limiter.is_ok());
        let limiter = limiter?;
        for (permits, span, next) in requests {
            let reservation = limiter.reserve(permits).ok();
            prop_assert!(reservation.iter().all(|taken| taken.due_in() <= max_wait));
            match (next, reservation) {
                (0, _) => limiter.drain(),
                (1, _) => clock.advance(span),
                (2..5, Some(reservation)) => reservation.cancel(),
                _ => {}
            }
            prop_assert!(limiter.metrics().available <= capacity.into());
        }
    }
}
