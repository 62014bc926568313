//! A hedge among other stages.

use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, Policy, RateLimiter, Reason, Retry, Stage, StopReason,
    Timeout, Verdict,
};

use super::*;

/// Successes, failures and cancellations.
fn seen_by_breaker(scene: &Scene) -> [u64; 3] {
    let it = scene.pipeline.circuit_breaker().unwrap().metrics();
    [it.succeeded, it.failed, it.cancelled]
}

#[test]
fn stages_outside_see_one_call_and_those_inside_see_each_attempt() {
    let failures = [(100, DOWN), (10, DOWN)];
    for (place, seen) in [(0, [1, 1, 0]), (1, [1, 2, 1])] {
        let scene = Scene::new(hedged(10).insert(place, CircuitBreaker::builder()));
        scene.play(SLOW_THEN_QUICK).unwrap();
        scene.play(&failures).unwrap_err();
        assert_eq!(seen_by_breaker(&scene), seen);
    }
}

#[test]
fn a_refused_hedge_leaves_the_first_attempt_to_decide() {
    let refusers: [Stage; 3] = [
        Bulkhead::builder().max_concurrent_calls(1).into(),
        RateLimiter::builder().limit(1).into(),
        (CircuitBreaker::builder().probes(1))
            .initial_state(BreakerState::HalfOpen)
            .into(),
    ];
    for refuser in refusers {
        let scene = || Scene::new(hedged(10).stage(refuser.clone()));
        assert_eq!(scene().play(SLOW_THEN_QUICK).unwrap(), 1);
        let error = scene().play(&[(100, DOWN)]).unwrap_err();
        assert_eq!((error.inner(), error.attempts()), (Some(&Trouble::Down), 1));
    }
}

#[test]
fn a_refusal_of_the_first_attempt_ends_the_call_at_once() {
    let scene = Scene::new(hedged(10).stage(Bulkhead::builder().max_concurrent_calls(0)));
    let error = scene.play(&[]).unwrap_err();
    assert_eq!(error.to_string(), "bulkhead `p` is full");
    assert_eq!((scene.now(), scene.pipeline.metrics().rejected), (0, 1));
}

#[test]
fn a_real_failure_says_more_than_a_later_refusal() {
    let inner = Bulkhead::builder()
        .max_concurrent_calls(1)
        .max_wait(secs(1));
    let limiter = RateLimiter::builder().limit(1);
    let scene = Scene::new(hedged(10).stage(inner).stage(limiter));
    let error = scene.play(&[(100, DOWN)]).unwrap_err();
    assert_eq!(error.inner(), Some(&Trouble::Down));
    assert_eq!(scene.pipeline.rate_limiter().unwrap().metrics().rejected, 1);
}

#[test]
fn a_loser_that_is_still_queued_gives_up_its_place() {
    let inner = Bulkhead::builder()
        .max_concurrent_calls(1)
        .max_wait(secs(9));
    let scene = Scene::new(hedged(10).stage(inner));
    assert_eq!(scene.play(SLOW_THEN_QUICK).unwrap(), 1);
    let metrics = scene.pipeline.bulkhead().unwrap().metrics();
    assert_eq!((metrics.running, metrics.waiting), (0, 0));
    assert_eq!(scene.story(), "1 starts at 0");
}

#[test]
fn a_timeout_outside_covers_the_race_and_one_inside_each_attempt() {
    for (place, end, expiries) in [(0, 50, 1), (1, 60, 2)] {
        let settings = hedged(10).insert(place, Timeout::builder().duration(ms(50)));
        let scene = Scene::new(settings.insert(0, CircuitBreaker::builder()));
        let error = scene.clock.block_on(scene.pipeline.run(hang)).unwrap_err();
        assert_eq!((error.reason(), scene.now()), (Some(Reason::TimedOut), end));
        assert_eq!(
            scene.pipeline.timeout().unwrap().metrics().timed_out,
            expiries
        );
        assert_eq!(seen_by_breaker(&scene), [0, 1, 0]);
    }
}

#[test]
fn a_retry_outside_repeats_the_whole_race() {
    let scene = Scene::new(hedged(10).insert(0, Retry::builder().wait(ms(100))));
    let script = [(30, DOWN), (10, DOWN), (1000, Ok(3)), (5, Ok(4))];
    assert_eq!(scene.play(&script).unwrap(), 4);
    let story = "1 starts at 0, 2 starts at 10, 3 starts at 130, 4 starts at 140, 3 dropped at 145";
    assert_eq!((&*scene.story(), scene.totals()), (story, [2, 2, 1, 0]));
}

/// Takes a numbered error as a request to wait that many milliseconds.
fn play_with_hints(scene: &Scene, script: &[(u64, Answer)]) -> Guarded {
    let call = scene.pipeline.prepare(|it| scene.attempt(script, it));
    let call = call.repeatable(true).classify(|result| match result {
        Err(Trouble::Numbered(wait)) => {
            Some(Verdict::try_again().with_retry_after(ms((*wait).into())))
        }
        _ => None,
    });
    scene.clock.block_on(call.run())
}

#[test]
fn a_retry_outside_waits_as_long_as_any_attempt_was_asked_to() {
    let settings = hedged(10).insert(0, Retry::builder().wait(ms(1)));
    let scene = Scene::new(settings.clone());
    let script = [(20, Err(Trouble::Numbered(1000))), (910, DOWN), (0, Ok(3))];
    assert_eq!(play_with_hints(&scene, &script).unwrap(), 3);
    // What is left of the wait is 100 ms, and jitter adds up to a tenth of that.
    assert!((1020..=1030).contains(&scene.now()), "{}", scene.story());

    let script = [
        (20, Err(Trouble::Numbered(u32::MAX))),
        (20, DOWN),
        (0, Ok(3)),
    ];
    let error = play_with_hints(&Scene::new(settings), &script).unwrap_err();
    assert_eq!(error.stop_reason(), Some(StopReason::RetryAfterTooLong));
}

#[test]
fn no_extra_attempt_starts_while_the_callee_has_asked_for_a_wait() {
    let scene = Scene::new(Pipeline::builder().stage(after(10).max_attempts(3)));
    let script = [(1000, Ok(1)), (5, Err(Trouble::Numbered(100))), (1, Ok(3))];
    assert_eq!(play_with_hints(&scene, &script).unwrap(), 3);
    let story = "1 starts at 0, 2 starts at 10, 3 starts at 115, 1 dropped at 116";
    assert_eq!(scene.story(), story);
}

#[test]
fn a_wait_that_one_lanes_retry_sits_out_holds_back_the_other_lanes() {
    let settings = hedged(10).stage(Retry::builder().wait(ms(1)));
    let asked = Err(Trouble::Numbered(100));
    // The second lane has yet to start, or is running and then fails.
    for (script, early, end_of_wait) in [
        ([(5, asked), (900, Ok(2)), (900, Ok(3)), (0, DOWN)], 1, 105),
        (
            [(20, asked), (20, DOWN), (900, Ok(3)), (900, Ok(4))],
            2,
            120,
        ),
    ] {
        let scene = Scene::new(settings.clone());
        play_with_hints(&scene, &script).unwrap();
        let story = scene.story.take();
        let starts = story
            .iter()
            .filter_map(|line| line.split_once(" starts at "));
        let later: Vec<u32> = starts
            .skip(early)
            .map(|(_, at)| at.parse().unwrap())
            .collect();
        assert_eq!(later.len(), 2, "{story:?}");
        let is_on_time = |at| (end_of_wait..=end_of_wait + 10).contains(at);
        assert!(later.iter().all(is_on_time), "{story:?}");
    }
}

#[test]
fn a_wait_that_another_lane_was_asked_for_does_not_shorten_a_backoff() {
    let scene = Scene::new(hedged(10).stage(Retry::builder().wait(ms(500))));
    let script = [
        (20, Err(Trouble::Numbered(100))),
        (100, DOWN),
        (900, Ok(3)),
        (0, Ok(4)),
    ];
    assert_eq!(play_with_hints(&scene, &script).unwrap(), 4);
    assert_eq!(scene.now(), 610);
}

#[test]
fn a_wait_that_is_too_long_for_one_lanes_retry_stops_the_others_too() {
    let scene = Scene::new(hedged(10).stage(Retry::builder().wait(ms(1))));
    let script = [
        (20, Err(Trouble::Numbered(u32::MAX))),
        (20, DOWN),
        (0, Ok(3)),
    ];
    let error = play_with_hints(&scene, &script).unwrap_err();
    assert_eq!(error.stop_reason(), Some(StopReason::RetryAfterTooLong));
    assert_eq!((error.attempts(), scene.now()), (2, 30));
}

#[test]
fn a_retry_inside_repeats_each_lane_and_its_reason_reaches_the_caller() {
    let scene = Scene::new(hedged(10).stage(Retry::builder().max_attempts(2).wait(ms(100))));
    let error = scene.play(&[(1, DOWN); 4]).unwrap_err();
    let story = "1 starts at 0, 2 starts at 10, 3 starts at 101, 4 starts at 111";
    assert_eq!(scene.story(), story);
    assert_eq!(error.stop_reason(), Some(StopReason::MaxAttempts));
    assert_eq!(error.to_string(), "retry `p` gave up after 4 attempts");
}

#[test]
fn a_win_ends_the_backoff_of_another_lane() {
    let scene = Scene::new(hedged(10).stage(Retry::builder().wait(ms(100))));
    assert_eq!(scene.play(&[(1, DOWN), (5, Ok(2))]).unwrap(), 2);
    let retry = scene.pipeline.retry().unwrap().metrics();
    assert_eq!((retry.cancelled, retry.succeeded_without_retry), (1, 1));
    assert_eq!((scene.now(), scene.clock.next_timer()), (15, None));
}

#[test]
fn a_call_that_is_not_hedged_is_still_retried_unless_it_is_not_repeatable() {
    let scene = Scene::new(hedged(10).stage(Retry::builder()));
    let call = || (scene.pipeline).prepare(|it| scene.attempt(&[(50, DOWN); 3], it));
    let attempts = |result: Guarded| result.unwrap_err().attempts();
    assert_eq!(
        attempts(scene.clock.block_on(call().hedged(false).run())),
        3
    );
    assert_eq!(
        attempts(scene.clock.block_on(call().repeatable(false).run())),
        1
    );
    assert_eq!(scene.totals(), [0; 4]);
}

#[test]
fn hedges_can_be_nested() {
    let scene = Scene::new(hedged(100).stage(after(10)).stage(Bulkhead::builder()));
    let script = [(1000, Ok(1)), (1000, Ok(2)), (1000, Ok(3)), (5, Ok(4))];
    assert_eq!((scene.play(&script).unwrap(), scene.now()), (4, 115));
    assert_eq!(scene.story().matches("dropped at 115").count(), 3);
    assert_eq!(scene.pipeline.bulkhead().unwrap().metrics().running, 0);
    assert_eq!(scene.pipeline.metrics().succeeded, 1);
}

#[test]
fn a_race_goes_on_with_the_stages_that_it_started_with() {
    let scene = Scene::new(hedged(10).stage(Bulkhead::builder()));
    let bulkhead = scene.pipeline.bulkhead().unwrap();
    let mut call = Task::waiting(scene.start(SLOW_THEN_QUICK));
    scene.pipeline.reconfigure(Pipeline::builder()).unwrap();
    scene.clock.advance(ms(10));
    assert!(call.step().is_none());
    scene.clock.advance(ms(10));
    assert_eq!(call.finish().unwrap(), 2);
    assert_eq!(
        (bulkhead.metrics().admitted, bulkhead.metrics().running),
        (2, 0)
    );
}

fn orders(stages: &[Stage]) -> Vec<Vec<Stage>> {
    let Some((last, rest)) = stages.split_last() else {
        return vec![Vec::new()];
    };
    let insertions = |order: Vec<Stage>| {
        (0..stages.len()).map(move |place| {
            let (before, after) = order.split_at(place);
            [before, std::slice::from_ref(last), after].concat()
        })
    };
    orders(rest).into_iter().flat_map(insertions).collect()
}

#[test]
fn in_every_order_each_call_counts_once_and_leaves_nothing_behind() {
    let stages = [
        after(10).into(),
        Retry::builder().wait(ms(15)).into(),
        CircuitBreaker::builder().minimum_calls(1000).into(),
        Bulkhead::builder().into(),
        Timeout::builder().duration(ms(500)).into(),
    ];
    for order in orders(&stages) {
        let scene = Scene::new(order.into_iter().collect());
        let kinds: Vec<_> = scene.pipeline.policies().iter().map(Policy::kind).collect();
        println!("{kinds:?}");
        assert_eq!((scene.play(SLOW_THEN_QUICK).unwrap(), scene.now()), (2, 20));
        let error = scene.play(&[(30, DOWN); 6]).unwrap_err();
        assert_eq!((error.inner(), error.attempts()), (Some(&Trouble::Down), 6));
        let hung = scene.clock.block_on(scene.pipeline.run(hang));
        assert_eq!(reason(hung), Some(Reason::TimedOut));
        let mut dropped = Task::waiting(scene.pipeline.run(hang));
        scene.clock.advance(ms(10));
        assert!(dropped.step().is_none());
        drop(dropped);

        let it = scene.pipeline.metrics();
        assert_eq!([it.succeeded, it.failed, it.cancelled], [1, 2, 1]);
        assert_eq!(scene.pipeline.bulkhead().unwrap().metrics().running, 0);
        assert_eq!(scene.clock.next_timer(), None);
    }
}
