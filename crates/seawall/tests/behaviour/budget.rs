use std::time::Duration;

use seawall::{
    Clock, Deadline, Pipeline, PipelineSettings, Retry, RetryBudget, RetrySettings, StopReason,
    TestClock,
};

use crate::support::*;

fn budget(percent: f64, minimum: u32, clock: &Clock) -> RetryBudget {
    let settings = RetryBudget::builder().percent(percent).minimum(minimum);
    settings.build_with_clock("database", clock).unwrap()
}

fn eager(budget: &RetryBudget) -> RetrySettings {
    Retry::builder().wait(Duration::ZERO).budget(budget)
}

fn build(settings: RetrySettings, clock: &Clock) -> Retry {
    settings.build_with_clock("reads", clock).unwrap()
}

#[test]
fn in_an_outage_retries_sharing_it_add_only_its_share() {
    both_ways(|way| {
        let budget = budget(20.0, 10, &way.clock);
        let retries = [(); 2].map(|()| build(eager(&budget), &way.clock));
        let attempts = |number: usize| {
            call!(way, retries[number % 2], fail)
                .unwrap_err()
                .attempts()
        };
        assert_eq!((0..1000).map(attempts).sum::<u32>(), 1000 + 200 + 10);
        let metrics = budget.metrics();
        assert_eq!((metrics.window_calls, metrics.window_retries), (1000, 210));
        assert_eq!((metrics.granted, metrics.available), (210, 0));
    });
}

#[test]
fn when_few_calls_fail_all_are_retried() {
    both_ways(|way| {
        let budget = budget(20.0, 0, &way.clock);
        let retry = build(eager(&budget), &way.clock);
        for number in 1..=500 {
            call!(way, retry, succeed_at(if number % 10 == 0 { 2 } else { 1 })).unwrap();
        }
        assert_eq!(
            (budget.metrics().granted, budget.metrics().available),
            (50, 50)
        );
    });
}

#[test]
fn an_empty_budget_returns_the_last_real_failure_without_waiting() {
    both_ways(|way| {
        let budget = budget(0.0, 1, &way.clock);
        let retry = build(eager(&budget).wait(secs(1)), &way.clock);
        let log = Log::of(retry.events().notable());
        let error = call!(way, retry, fail_with_number).unwrap_err();
        assert_eq!(error.inner(), Some(&Trouble::Numbered(2)));
        assert_eq!(error.stop_reason(), Some(StopReason::BudgetSpent));
        assert_eq!(
            (way.clock.elapsed(), budget.metrics().rejected),
            (secs(1), 1)
        );
        assert_eq!(
            log.lines()[1..],
            [
                "retry budget `database` had nothing left for another attempt",
                "retry `reads` gave up after 2 attempts, as its budget was spent: error 2",
            ]
        );
    });
}

#[test]
fn a_retry_is_drawn_before_its_wait_and_stays_spent() {
    let clock = TestClock::manual();
    let budget = budget(0.0, 1, &clock);
    let retry = build(eager(&budget).wait(secs(1)), &clock);
    let sleeping = Task::waiting(retry.prepare(async |attempt| fail(attempt)).run());
    assert_eq!(retry.prepare(fail).call().unwrap_err().attempts(), 1);
    drop(sleeping);
    assert_eq!(budget.metrics().available, 0);
}

#[test]
fn a_retry_that_is_not_made_costs_nothing() {
    both_ways(|way| {
        let budget = budget(0.0, 5, &way.clock);
        let hurried = build(eager(&budget).wait(secs(9)), &way.clock);
        let single = build(eager(&budget).max_attempts(1), &way.clock);
        call!(way, hurried, fail, within(secs(1))).unwrap_err();
        call!(way, single, fail).unwrap_err();
        assert_eq!(budget.metrics().available, 5);
    });
}

#[test]
fn calls_and_retries_are_forgotten_after_the_window() {
    let clock = TestClock::manual();
    let budget = budget(100.0, 2, &clock);
    let retry = build(eager(&budget).unlimited_attempts(), &clock);
    assert_eq!(retry.prepare(fail).call().unwrap_err().attempts(), 4);
    clock.advance(secs(10) - TICK);
    assert_eq!(budget.metrics().available, 0);
    clock.advance(TICK);
    assert_eq!(budget.metrics().available, 2);

    (0..500).for_each(|_| drop(retry.prepare(succeed).call()));
    clock.advance(secs(100 * 365 * 86_400));
    assert_eq!(
        (budget.metrics().available, budget.metrics().granted),
        (2, 3)
    );
}

#[test]
fn nested_retries_count_a_call_once_and_cannot_multiply() {
    let clock = TestClock::manual();
    let budget = budget(20.0, 0, &clock);
    let [outer, inner] = [(); 2].map(|()| build(eager(&budget), &clock));
    let stacked = Pipeline::builder()
        .stage(&outer)
        .stage(&inner)
        .build("p")
        .unwrap();
    let requests = std::cell::Cell::new(0);
    let request = || {
        requests.set(requests.get() + 1);
        Answer::Err(Trouble::Down)
    };
    for _ in 0..100 {
        outer.call(|| inner.call(request)).unwrap_err();
        clock
            .block_on(outer.run(|| inner.run(async || request())))
            .unwrap_err();
        stacked.call(request).unwrap_err();
    }
    assert_eq!((budget.metrics().window_calls, requests.get()), (300, 360));
}

#[test]
fn other_budgets_between_nested_retries_do_not_count_the_call_again() {
    for order in [&[0, 1, 0][..], &[0, 1, 1, 0, 1], &[0, 1, 2, 0, 2, 1]] {
        let clock = TestClock::manual();
        let budgets = [(); 3].map(|()| budget(20.0, 0, &clock));
        let retries: Vec<_> =
            (order.iter().map(|&it| build(eager(&budgets[it]), &clock))).collect();
        let stacked: PipelineSettings = retries.iter().collect();
        stacked.build("p").unwrap().prepare(succeed).call().unwrap();
        call_nested(&retries);
        for &used in order {
            assert_eq!(budgets[used].metrics().window_calls, 2, "{order:?}");
        }
    }
}

fn call_nested(retries: &[Retry]) {
    if let [outer, inner @ ..] = retries {
        let operation = |attempt| {
            call_nested(inner);
            succeed(attempt)
        };
        outer.prepare(operation).call().unwrap();
    }
}

#[test]
fn a_deadline_between_nested_retries_does_not_count_the_call_again() {
    let clock = TestClock::manual();
    let budget = budget(20.0, 10, &clock);
    let [outer, inner] = [(); 2].map(|()| build(eager(&budget), &clock));
    let nested = || Deadline::after(secs(1), &clock).enter(|| inner.prepare(fail).call());
    outer.call(nested).unwrap_err();
    assert_eq!(budget.metrics().window_calls, 1);
}

#[test]
fn settings_for_a_budget_give_each_retry_its_own() {
    let clock = TestClock::sleepless();
    let settings = Retry::builder().budget(RetryBudget::builder().minimum(1));
    for retry in [(); 2].map(|()| build(settings.clone(), &clock)) {
        assert_eq!(retry.prepare(fail).call().unwrap_err().attempts(), 2);
        assert_eq!(retry.budget().unwrap().name(), "reads");
    }
}

#[test]
fn new_settings_keep_its_counts() {
    let clock = TestClock::manual();
    let budget = budget(0.0, 1, &clock);
    build(eager(&budget), &clock)
        .prepare(fail)
        .call()
        .unwrap_err();
    budget
        .reconfigure(budget.settings().minimum(3).window(secs(60)))
        .unwrap();
    clock.advance(secs(30));
    assert_eq!(budget.metrics().available, 2);
}
