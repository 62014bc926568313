//! New settings and new stages behind live handles.

use seawall::BreakerState::{Closed, HalfOpen, Open};
use seawall::{
    Backoff, Bulkhead, CircuitBreaker, Clock, Jitter, Pipeline, PipelineSettings, Policy,
    PolicyKind, RateLimiter, Reason, Retry, RetryBudget, Stage, StopReason, TestClock, Timeout,
    Verdict, Window,
};

use crate::support::*;

fn build(stages: PipelineSettings, clock: &Clock) -> Pipeline {
    stages.build_with_clock("orders", clock).unwrap()
}

fn kinds(pipeline: &Pipeline) -> Vec<PolicyKind> {
    pipeline.policies().iter().map(Policy::kind).collect()
}

#[test]
fn a_longer_open_wait_applies_from_the_next_opening() {
    let clock = TestClock::manual();
    let settings = CircuitBreaker::builder().initial_state(Open).probes(1);
    let breaker = settings.build_with_clock("payments", &clock).unwrap();
    let (handle, log) = (breaker.clone(), Log::of(breaker.events()));
    breaker
        .reconfigure(breaker.settings().initial_state(Closed).open_wait(secs(60)))
        .unwrap();
    assert_eq!(log.phrases(), ["took new settings"]);
    assert_eq!(
        (handle.state(), handle.settings().get_open_wait()),
        (Open, secs(60))
    );

    clock.advance(secs(6));
    handle.try_acquire().unwrap().finish(Verdict::failure());
    assert_eq!(
        handle.try_acquire().unwrap_err().retry_after(),
        Some(secs(60) + TICK)
    );
}

#[test]
fn a_shorter_open_wait_applies_at_once() {
    for (waited, left) in [(2, 3), (600, 0)] {
        let clock = TestClock::manual();
        let settings = CircuitBreaker::builder()
            .initial_state(Open)
            .open_wait(secs(3600));
        let breaker = settings.build_with_clock("payments", &clock).unwrap();
        clock.advance(secs(waited));
        breaker
            .reconfigure(breaker.settings().open_wait(secs(5)))
            .unwrap();

        let wait = breaker.try_acquire().unwrap_err().retry_after();
        assert_eq!(wait, Some(secs(left) + TICK));
        clock.advance(secs(left) + TICK);
        assert!(breaker.try_acquire().is_ok());
    }
}

#[test]
fn a_shorter_open_wait_also_bounds_one_that_builds_on_the_last() {
    let settings = CircuitBreaker::builder()
        .initial_state(Open)
        .open_backoff(Backoff::decorrelated());
    let breaker = settings
        .open_wait(secs(3600))
        .build_with_clock("payments", &TestClock::manual())
        .unwrap();
    breaker
        .reconfigure(breaker.settings().open_wait(secs(1)))
        .unwrap();
    assert_eq!(
        breaker.try_acquire().unwrap_err().retry_after(),
        Some(secs(3) + TICK)
    );
}

#[test]
fn the_same_settings_leave_a_random_open_wait_alone() {
    let backoffs = [
        Backoff::decorrelated(),
        Backoff::fixed().jitter(Jitter::Full),
    ];
    for backoff in backoffs {
        let settings = CircuitBreaker::builder()
            .initial_state(Open)
            .open_backoff(backoff);
        let breaker = settings
            .build_with_clock("payments", &TestClock::manual())
            .unwrap();
        let wait = || breaker.try_acquire().unwrap_err().retry_after();
        let drawn = wait();
        for _ in 0..20 {
            breaker.reconfigure(breaker.settings()).unwrap();
        }
        assert_eq!(wait(), drawn);
    }
}

#[test]
fn a_breaker_keeps_what_fits_of_its_window() {
    let settings = CircuitBreaker::builder()
        .window(Window::Calls(10))
        .failure_rate(100.0);
    let breaker = settings
        .build_with_clock("payments", &TestClock::manual())
        .unwrap();
    for operation in [fail, fail, succeed, succeed, succeed, fail] {
        drop(breaker.prepare(operation).call());
    }
    for (window, expected) in [
        (Window::Calls(20), (6, 3)),
        (Window::Calls(4), (4, 1)),
        (Window::Time(secs(5)), (4, 1)),
        (Window::Time(secs(60)), (4, 1)),
        (Window::Calls(8), (4, 1)),
    ] {
        breaker
            .reconfigure(breaker.settings().window(window))
            .unwrap();
        let metrics = breaker.metrics();
        assert_eq!(
            (metrics.window_calls, metrics.window_failed),
            expected,
            "{window:?}"
        );
    }
}

#[test]
fn a_trial_whose_probes_are_cut_still_ends() {
    let settings = CircuitBreaker::builder().probes(5).initial_state(HalfOpen);
    let breaker = settings
        .build_with_clock("payments", &TestClock::manual())
        .unwrap();
    (0..3).for_each(|_| breaker.try_acquire().unwrap().finish(Verdict::success()));
    breaker.reconfigure(breaker.settings().probes(2)).unwrap();
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn spent_permits_stay_spent_in_every_mode() {
    let clock = TestClock::manual();
    let limiter = RateLimiter::builder()
        .limit(2)
        .build_with_clock("sms", &clock)
        .unwrap();
    drop(limiter.reserve(2).unwrap());
    for burst in [None, Some(5), Some(3), None] {
        limiter
            .reconfigure(limiter.settings().limit(10).smooth_burst(burst))
            .unwrap();
        assert!(limiter.try_acquire().is_err(), "{burst:?}");
    }
    clock.advance(secs(1));
    assert_eq!(limiter.metrics().available, 10);
}

#[test]
fn a_new_period_applies_from_the_next_one() {
    let clock = TestClock::manual();
    let limiter = RateLimiter::builder()
        .limit(1)
        .build_with_clock("sms", &clock)
        .unwrap();
    limiter
        .reconfigure(limiter.settings().period(secs(60)))
        .unwrap();
    for wait in [1, 60] {
        drop(limiter.try_acquire().unwrap());
        assert_eq!(
            limiter.try_acquire().unwrap_err().retry_after(),
            Some(secs(wait))
        );
        clock.advance(secs(wait));
    }
}

#[test]
fn a_period_that_was_too_long_can_be_put_right() {
    for burst in [None, Some(1)] {
        let clock = TestClock::manual();
        let settings = RateLimiter::builder().limit(1).smooth_burst(burst);
        let limiter = settings
            .period(secs(3600))
            .build_with_clock("sms", &clock)
            .unwrap();
        drop(limiter.try_acquire().unwrap());
        limiter
            .reconfigure(limiter.settings().period(secs(1)))
            .unwrap();

        assert_eq!(
            limiter.try_acquire().unwrap_err().retry_after(),
            Some(secs(1))
        );
        clock.advance(secs(1));
        assert!(limiter.try_acquire().is_ok() && limiter.try_acquire().is_err());
    }
}

#[test]
fn a_shorter_period_does_not_overtake_a_promise() {
    let settings = RateLimiter::builder()
        .limit(1)
        .period(secs(10))
        .max_wait(secs(60));
    let limiter = settings
        .build_with_clock("sms", &TestClock::manual())
        .unwrap();
    let due = || limiter.reserve(1).unwrap().due_in();
    assert_eq!([due(), due()], [secs(0), secs(10)]);
    limiter
        .reconfigure(limiter.settings().period(secs(1)))
        .unwrap();
    assert_eq!(due(), secs(11));
}

#[test]
fn a_bulkhead_that_shrinks_starts_nothing_until_there_is_room() {
    let settings = Bulkhead::builder()
        .max_concurrent_calls(3)
        .max_wait(secs(9));
    let bulkhead = settings
        .build_with_clock("reports", &TestClock::manual())
        .unwrap();
    let running = [(); 3].map(|()| bulkhead.try_acquire().unwrap());
    bulkhead
        .reconfigure(bulkhead.settings().max_concurrent_calls(1))
        .unwrap();
    assert_eq!(
        (bulkhead.metrics().running, bulkhead.metrics().available),
        (3, 0)
    );

    let waiter = Task::waiting(bulkhead.run(answer));
    for permit in running {
        assert!(!waiter.is_woken());
        permit.finish(Verdict::success());
    }
    waiter.finish().unwrap();
    assert_eq!(bulkhead.metrics().available, 1);
}

#[test]
fn a_bulkhead_that_grows_admits_its_waiters() {
    let settings = Bulkhead::builder()
        .max_concurrent_calls(0)
        .max_wait(secs(9));
    let bulkhead = settings
        .build_with_clock("reports", &TestClock::manual())
        .unwrap();
    let waiters = [(); 3].map(|()| Task::waiting(bulkhead.acquire()));
    bulkhead
        .reconfigure(bulkhead.settings().max_concurrent_calls(2))
        .unwrap();
    assert_eq!(waiters.each_ref().map(Task::is_woken), [true, true, false]);
}

#[test]
fn a_new_timeout_applies_to_later_calls() {
    let clock = TestClock::manual();
    let timeout = Timeout::builder()
        .duration(secs(5))
        .build_with_clock("search", &clock)
        .unwrap();
    let earlier = Task::waiting(timeout.run(hang));
    timeout
        .reconfigure(Timeout::builder().duration(secs(1)))
        .unwrap();
    clock.block_on(timeout.run(hang)).unwrap_err();
    assert_eq!((clock.elapsed(), earlier.is_woken()), (secs(1), false));
    clock.advance(secs(4));
    assert_eq!(reason(earlier.finish()), Some(Reason::TimedOut));
}

#[test]
fn a_retry_keeps_its_counters_and_what_was_spent_of_its_budget() {
    both_ways(|way| {
        let budget = |minimum| RetryBudget::builder().percent(0.0).minimum(minimum);
        let retry = Retry::builder()
            .budget(budget(2))
            .build_with_clock("feed", &way.clock)
            .unwrap();
        assert_eq!(call!(way, retry, fail).unwrap_err().attempts(), 3);

        retry
            .reconfigure(Retry::builder().max_attempts(9).budget(budget(3)))
            .unwrap();
        let error = call!(way, retry, fail).unwrap_err();
        assert_eq!(
            (error.attempts(), error.stop_reason()),
            (2, Some(StopReason::BudgetSpent))
        );

        retry.reconfigure(Retry::builder().max_attempts(4)).unwrap();
        assert_eq!(call!(way, retry, fail).unwrap_err().attempts(), 4);
        assert_eq!(retry.metrics().failed_with_retry, 3);
    });
}

#[test]
fn invalid_settings_change_nothing_and_the_next_valid_ones_work() {
    let pipeline = build(PipelineSettings::standard(), &TestClock::manual());
    let (log, before) = (Log::of(pipeline.events()), pipeline.policies());
    let attempts = || pipeline.retry().unwrap().settings().get_max_attempts();
    let valid = pipeline
        .settings()
        .replace(Retry::builder().max_attempts(9));

    pipeline
        .reconfigure(valid.clone().stage(RateLimiter::builder().limit(0)))
        .unwrap_err();
    pipeline
        .retry()
        .unwrap()
        .reconfigure(Retry::builder().max_attempts(0))
        .unwrap_err();
    assert_eq!(
        (pipeline.policies(), attempts(), log.lines().len()),
        (before, Some(3), 0)
    );

    pipeline.reconfigure(valid).unwrap();
    assert_eq!(attempts(), Some(9));
    assert_eq!(
        log.lines().last().unwrap(),
        "pipeline `orders` took new settings"
    );
}

#[test]
fn stages_can_be_added_and_removed_behind_a_handle() {
    both_ways(|way| {
        let pipeline = build(Pipeline::builder(), &way.clock);
        let (handle, log) = (pipeline.clone(), Log::of(pipeline.events()));
        pipeline
            .reconfigure(pipeline.settings().stage(Retry::builder()))
            .unwrap();
        assert_eq!(call!(way, handle, fail).unwrap_err().attempts(), 3);
        assert_eq!(log.waits().len(), 2);

        let removed = pipeline.retry().unwrap();
        pipeline
            .reconfigure(pipeline.settings().without(PolicyKind::Retry))
            .unwrap();
        assert_eq!(call!(way, handle, fail).unwrap_err().attempts(), 1);
        assert_eq!(call!(way, removed, fail).unwrap_err().attempts(), 3);
        assert!(
            log.waits().is_empty(),
            "a removed stage still reports to the pipeline"
        );
    });
}

#[test]
fn reordered_stages_keep_their_state_and_their_listeners() {
    both_ways(|way| {
        let stages = Pipeline::builder()
            .stage(Bulkhead::builder())
            .stage(Retry::builder());
        let pipeline = build(stages, &way.clock);
        let log = Log::of(pipeline.retry().unwrap().events());
        call!(way, pipeline, fail).unwrap_err();

        let reversed = pipeline
            .settings()
            .get_stages()
            .iter()
            .rev()
            .cloned()
            .collect();
        pipeline.reconfigure(reversed).unwrap();
        assert_eq!(kinds(&pipeline), [PolicyKind::Retry, PolicyKind::Bulkhead]);
        call!(way, pipeline, fail).unwrap_err();
        assert_eq!(pipeline.bulkhead().unwrap().metrics().admitted, 1 + 3);
        assert_eq!(log.waits().len(), 4);
    });
}

#[test]
fn state_follows_a_label() {
    let limiter = |label| Stage::labelled(label, RateLimiter::builder());
    let stages = PipelineSettings::from_iter(["second", "day"].map(limiter));
    let pipeline = build(stages, &TestClock::manual());
    let before = pipeline.policies();
    pipeline
        .reconfigure(PipelineSettings::from_iter(["day", "hour"].map(limiter)))
        .unwrap();
    let after = pipeline.policies();
    assert_eq!(after[0], before[1]);
    assert!(!before.contains(&after[1]));
}

#[test]
fn a_shared_policy_keeps_its_own_settings() {
    let shared = Bulkhead::builder()
        .max_concurrent_calls(3)
        .build("database")
        .unwrap();
    let pipeline = Pipeline::builder().stage(&shared).build("orders").unwrap();
    pipeline.reconfigure(pipeline.settings()).unwrap();
    assert_eq!(pipeline.policies(), [Policy::from(&shared)]);

    pipeline
        .reconfigure(Pipeline::builder().stage(Bulkhead::builder()))
        .unwrap();
    assert_eq!(
        pipeline.bulkhead().unwrap().metrics().max_concurrent_calls,
        25
    );
    assert_eq!(shared.metrics().max_concurrent_calls, 3);
}

#[test]
fn calls_in_flight_finish_on_the_old_list() {
    let clock = TestClock::manual();
    let pipeline = build(Pipeline::builder(), &clock);
    // The list that a pipeline was built with may be kept differently from later ones.
    let old_list = Pipeline::builder()
        .stage(Bulkhead::builder())
        .stage(Retry::builder().wait(secs(1)));
    pipeline.reconfigure(old_list.clone()).unwrap();
    for pipeline in [pipeline, build(old_list, &clock)] {
        let old = pipeline.bulkhead().unwrap();
        let mut call = Task::waiting(
            pipeline
                .prepare(async |attempt| succeed_at(3)(attempt))
                .run(),
        );
        let permit = pipeline.try_acquire().unwrap();

        let open = CircuitBreaker::builder().initial_state(Open);
        pipeline
            .reconfigure(Pipeline::builder().stage(open))
            .unwrap();
        assert_eq!(
            reason(pipeline.prepare(unreachable).call()),
            Some(Reason::BreakerOpen)
        );

        clock.advance(secs(1));
        assert!(call.step().is_none());
        clock.advance(secs(1));
        assert_eq!(call.finish().unwrap(), 3);
        permit.finish(Verdict::success());
        assert_eq!(old.metrics().running, 0);
    }
}

#[test]
fn an_operation_can_reconfigure_the_pipeline_that_it_runs_in() {
    both_ways(|way| {
        let pipeline = build(PipelineSettings::standard(), &way.clock);
        let operation = |attempt| {
            pipeline.reconfigure(Pipeline::builder()).unwrap();
            fail(attempt)
        };
        assert_eq!(call!(way, pipeline, operation).unwrap_err().attempts(), 3);
        assert_eq!(kinds(&pipeline), []);
    });
}
