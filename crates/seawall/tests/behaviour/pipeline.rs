//! Stages together, in one pipeline and in nested ones.

use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, Clock, Pipeline, PipelineSettings, Policy, PolicyKind,
    RateLimiter, Reason, Retry, Stage, StopReason, TestClock, Timeout, Verdict,
};

use crate::support::*;

fn five_stages() -> [Stage; 5] {
    [
        Bulkhead::builder().into(),
        RateLimiter::builder().into(),
        CircuitBreaker::builder().into(),
        Retry::builder().into(),
        Timeout::builder().into(),
    ]
}

fn build(stages: impl IntoIterator<Item = Stage>, clock: &Clock) -> Pipeline {
    PipelineSettings::from_iter(stages)
        .build_with_clock("orders", clock)
        .unwrap()
}

/// The slots and permits that were taken, and the calls that the breaker recorded.
fn usage(pipeline: &Pipeline) -> [u64; 3] {
    [
        pipeline.bulkhead().unwrap().metrics().admitted,
        pipeline.rate_limiter().unwrap().metrics().admitted,
        pipeline.circuit_breaker().unwrap().metrics().window_calls,
    ]
}

fn every_order(stages: &[Stage]) -> Vec<Vec<Stage>> {
    let Some((first, rest)) = stages.split_first() else {
        return vec![Vec::new()];
    };
    let place_first = |order: Vec<Stage>| {
        (0..stages.len())
            .map(move |at| [&order[..at], std::slice::from_ref(first), &order[at..]].concat())
    };
    every_order(rest)
        .into_iter()
        .flat_map(place_first)
        .collect()
}

#[test]
fn stages_nest_in_the_order_given() {
    both_ways(|way| {
        let pipeline = build(five_stages(), &way.clock);
        assert_eq!(call!(way, pipeline, succeed_at(3)).unwrap(), 3);
        assert_eq!(usage(&pipeline), [1, 1, 1]);

        let reversed = build(five_stages().into_iter().rev(), &way.clock);
        assert_eq!(call!(way, reversed, succeed_at(3)).unwrap(), 3);
        assert_eq!(usage(&reversed), [3, 3, 3]);
    });
}

#[test]
fn every_order_gives_the_same_answers_and_frees_everything() {
    both_ways(|way| {
        for order in every_order(&five_stages()) {
            let pipeline = build(order, &way.clock);
            assert_eq!(
                call!(way, pipeline, succeed_at(2)).unwrap(),
                2,
                "{pipeline:?}"
            );
            let error = call!(way, pipeline, fail_with_number).unwrap_err();
            assert_eq!(error.inner(), Some(&Trouble::Numbered(3)), "{pipeline:?}");
            drop(Task::waiting(pipeline.run(hang)));

            assert_eq!(
                pipeline.bulkhead().unwrap().metrics().running,
                0,
                "{pipeline:?}"
            );
            assert_eq!(
                pipeline.circuit_breaker().unwrap().metrics().cancelled,
                1,
                "{pipeline:?}"
            );
            assert_eq!(way.clock.next_timer(), None, "{pipeline:?}");
        }
    });
}

#[test]
fn a_call_enters_from_the_outside_and_leaves_from_the_inside() {
    both_ways(|way| {
        let pipeline = build(five_stages(), &way.clock);
        let log = Log::of(pipeline.events());
        call!(way, pipeline, succeed).unwrap();
        assert_eq!(
            log.lines(),
            [
                "bulkhead `orders` admitted a call",
                "rate limiter `orders` admitted a call",
                "retry `orders` started a call",
                "timeout `orders` saw a success",
                "retry `orders` succeeded after 1 attempt",
                "circuit breaker `orders` saw a success",
                "bulkhead `orders` saw a call finish",
            ]
        );
    });
}

#[test]
fn a_pipeline_with_no_stages_just_calls() {
    both_ways(|way| {
        let pipeline = build([], &way.clock);
        assert_eq!(call!(way, pipeline, succeed).unwrap(), 7);
        assert_eq!(call!(way, pipeline, fail).unwrap_err().attempts(), 1);
    });
}

#[test]
fn the_longest_pipeline_enters_and_leaves_every_stage() {
    both_ways(|way| {
        let shared = Bulkhead::builder().max_concurrent_calls(63);
        let shared = shared.build_with_clock("shared", &way.clock).unwrap();
        let mut stages = vec![Stage::from(&shared); 63];
        stages.insert(20, Retry::builder().into());
        let pipeline = build(stages, &way.clock);
        assert_eq!(call!(way, pipeline, succeed_at(2)).unwrap(), 2);
        assert_eq!(
            (shared.metrics().admitted, shared.metrics().running),
            (63 + 43, 0)
        );
    });
}

#[test]
fn a_slot_inside_a_retry_is_free_during_the_wait() {
    for (bulkhead_at, running) in [(0, 1), (1, 0)] {
        let stages = Pipeline::builder()
            .stage(Retry::builder())
            .insert(bulkhead_at, Bulkhead::builder());
        let pipeline = stages
            .build_with_clock("orders", &TestClock::manual())
            .unwrap();
        let _waiting = Task::waiting(pipeline.prepare(async |attempt| fail(attempt)).run());
        assert_eq!(pipeline.bulkhead().unwrap().metrics().running, running);
    }
}

#[test]
fn a_refusal_frees_the_stages_outside_and_never_reaches_those_inside() {
    both_ways(|way| {
        let [bulkhead, limiter, ..] = five_stages();
        let open = CircuitBreaker::builder().initial_state(BreakerState::Open);
        let pipeline = build([bulkhead, open.into(), limiter], &way.clock);
        assert_eq!(
            reason(call!(way, pipeline, unreachable)),
            Some(Reason::BreakerOpen)
        );
        assert_eq!(usage(&pipeline), [1, 0, 0]);
        assert_eq!(pipeline.bulkhead().unwrap().metrics().running, 0);
    });
}

#[test]
fn a_breaker_outside_a_retry_counts_the_failure_and_not_the_refusal_after_it() {
    both_ways(|way| {
        let [.., breaker, retry, _] = five_stages();
        let pipeline = build(
            [breaker, retry, RateLimiter::builder().limit(1).into()],
            &way.clock,
        );
        let error = call!(way, pipeline, fail).unwrap_err();
        assert_eq!(
            error.stop_reason(),
            Some(StopReason::Refused(Reason::RateLimited))
        );
        assert_eq!(pipeline.circuit_breaker().unwrap().metrics().failed, 1);
    });
}

#[test]
fn stacked_retries_each_count_their_own_attempts() {
    both_ways(|way| {
        let retry = |attempts| Retry::builder().max_attempts(attempts).into();
        let pipeline = build([retry(2), retry(3)], &way.clock);
        let error = call!(way, pipeline, fail_with_number).unwrap_err();
        assert_eq!(
            (error.attempts(), error.inner()),
            (6, Some(&Trouble::Numbered(6)))
        );
    });
}

#[test]
fn each_call_is_in_one_of_its_counters() {
    both_ways(|way| {
        let pipeline = build(five_stages(), &way.clock);
        call!(way, pipeline, succeed_at(2)).unwrap();
        call!(way, pipeline, fail).unwrap_err();
        call!(way, pipeline, succeed, classify(|_| Some(Verdict::fatal()))).unwrap();
        call!(way, pipeline, unreachable, cost(1000)).unwrap_err();
        call!(way, pipeline, unreachable, within(secs(0))).unwrap_err();
        assert_panics(|| call!(way, pipeline, unreachable));
        drop(pipeline.run(hang));

        let metrics = pipeline.metrics();
        assert_eq!(
            [
                metrics.succeeded,
                metrics.failed,
                metrics.rejected,
                metrics.cancelled
            ],
            [1, 2, 2, 1]
        );
    });
}

#[test]
fn its_policies_can_be_fetched_and_used_alone() {
    let clock = TestClock::manual();
    let pipeline = PipelineSettings::standard()
        .build_with_clock("orders", &clock)
        .unwrap();
    let policies = pipeline.policies();
    assert_eq!(
        Vec::from_iter(policies.iter().map(|policy| (policy.kind(), policy.name()))),
        [
            (PolicyKind::Timeout, "orders/total"),
            (PolicyKind::Retry, "orders"),
            (PolicyKind::CircuitBreaker, "orders"),
            (PolicyKind::Pacer, "orders"),
            (PolicyKind::AdaptiveLimit, "orders"),
            (PolicyKind::Timeout, "orders/attempt"),
        ]
    );
    assert_eq!(pipeline.timeout().unwrap().name(), "orders/total");
    assert!(pipeline.bulkhead().is_none() && pipeline.policy("other").is_none());

    let Some(Policy::Timeout(attempt)) = pipeline.policy("attempt") else {
        panic!("the stage labelled `attempt` is a timeout");
    };
    attempt
        .reconfigure(attempt.settings().duration(secs(3)))
        .unwrap();
    clock.block_on(attempt.run(hang)).unwrap_err();
    assert_eq!(clock.elapsed(), secs(3));

    let breaker = pipeline.circuit_breaker().unwrap();
    for _ in 0..20 {
        clock.advance(ms(50));
        drop(breaker.prepare(fail).call());
    }
    assert_eq!(
        reason(pipeline.prepare(unreachable).call()),
        Some(Reason::BreakerOpen)
    );
}

#[test]
fn pipelines_share_a_policy_but_not_one_built_from_the_same_settings() {
    let clock = TestClock::manual();
    let settings = RateLimiter::builder().limit(1);
    let limiter = settings.clone().build_with_clock("quota", &clock).unwrap();
    for (stage, expected) in [
        (Stage::from(&limiter), [true, false]),
        (settings.into(), [true, true]),
    ] {
        let pipelines = [(); 2].map(|()| build([stage.clone()], &clock));
        assert_eq!(
            pipelines.map(|each| each.prepare(succeed).call().is_ok()),
            expected
        );
    }
}

#[test]
fn a_rejection_from_a_nested_pipeline_is_neither_retried_nor_counted() {
    let clock = TestClock::sleepless();
    let outer = build(five_stages(), &clock);
    let inner = build([Bulkhead::builder().max_concurrent_calls(0).into()], &clock);
    let wrapped = || {
        inner
            .prepare(unreachable)
            .call()
            .map_err(anyhow::Error::from)
    };

    assert_eq!(outer.call(wrapped).unwrap_err().attempts(), 1);
    assert_eq!(
        clock
            .block_on(outer.run(|| inner.run(answer)))
            .unwrap_err()
            .attempts(),
        1
    );
    assert_eq!(outer.circuit_breaker().unwrap().metrics().ignored, 2);
}

#[test]
fn a_timeout_of_a_nested_pipeline_is_retried_and_counted() {
    let clock = TestClock::manual();
    let outer = build(five_stages(), &clock);
    let inner = build([Timeout::builder().duration(secs(1)).into()], &clock);
    assert_eq!(
        clock
            .block_on(outer.run(|| inner.run(hang)))
            .unwrap_err()
            .attempts(),
        3
    );
    assert_eq!(outer.circuit_breaker().unwrap().metrics().failed, 1);
}

#[test]
fn a_pipeline_can_be_called_from_inside_itself() {
    let pipeline = build(five_stages(), &TestClock::manual());
    let running = || Ok::<_, Trouble>(pipeline.bulkhead().unwrap().metrics().running);
    assert_eq!(pipeline.call(|| pipeline.call(running)).unwrap(), 2);
    assert_eq!((running(), pipeline.metrics().succeeded), (Ok(0), 2));
}
