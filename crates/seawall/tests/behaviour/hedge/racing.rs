//! Which attempts start, and which of them the caller hears from.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use seawall::{Bulkhead, Reason, Verdict};

use super::*;

#[test]
fn hedge_takes_the_first_success() {
    let scene = Scene::new(hedged(75));
    let log = Log::of(scene.pipeline.events());
    assert_eq!((scene.play(SLOW_THEN_QUICK).unwrap(), scene.now()), (2, 85));
    let story = "1 starts at 0, 2 starts at 75, 1 dropped at 85";
    assert_eq!(scene.story(), story);
    assert_eq!(scene.totals(), [1, 1, 1, 0]);
    assert_eq!(
        log.lines(),
        ["hedge `p` started attempt 2 beside a slow one"]
    );
    assert_eq!(scene.pipeline.metrics().succeeded, 1);
    assert_eq!(scene.clock.next_timer(), None);
}

#[test]
fn the_first_attempt_can_still_win() {
    let scene = Scene::new(hedged(75));
    assert_eq!(scene.play(&[(100, Ok(1)), (100, Ok(2))]).unwrap(), 1);
    let story = "1 starts at 0, 2 starts at 75, 2 dropped at 100";
    assert_eq!((&*scene.story(), scene.totals()), (story, [1, 1, 0, 0]));
}

#[test]
fn a_call_that_ends_within_the_delay_is_not_hedged_or_retried() {
    for script in [(0, Ok(1)), (75, Ok(1)), (10, DOWN)] {
        let scene = Scene::new(hedged(75));
        assert_eq!(scene.play(&[script]).ok(), script.1.ok());
        assert_eq!(
            (scene.now(), scene.totals()),
            (script.0.into(), [1, 0, 0, 0])
        );
        assert_eq!(scene.clock.next_timer(), None);
    }
}

#[test]
fn an_attempt_that_fails_leaves_the_other_running() {
    for (script, winner) in [
        ([(200, Ok(1)), (1, DOWN)], 1),
        ([(80, DOWN), (125, Ok(2))], 2),
    ] {
        let scene = Scene::new(hedged(75));
        assert_eq!((scene.play(&script).unwrap(), scene.now()), (winner, 200));
        assert_eq!(scene.story(), "1 starts at 0, 2 starts at 75");
    }
}

#[test]
fn if_all_fail_the_caller_gets_the_last_failure() {
    let scene = Scene::new(hedged(75));
    let script = [(200, Err(Trouble::Numbered(1))), (10, DOWN)];
    let error = scene.play(&script).unwrap_err();
    assert_eq!(error.inner(), Some(&Trouble::Numbered(1)));
    let message = "a call through pipeline `p` failed after 2 attempts";
    assert_eq!(error.to_string(), message);
    assert_eq!(scene.pipeline.metrics().failed, 1);
}

#[test]
fn further_attempts_start_a_delay_apart_up_to_the_maximum() {
    let scene = Scene::new(Pipeline::builder().stage(after(10).max_attempts(3)));
    let script = [(1000, Ok(1)), (5, DOWN), (100, Ok(3))];
    assert_eq!(scene.play(&script).unwrap(), 3);
    let story = "1 starts at 0, 2 starts at 10, 3 starts at 20, 1 dropped at 120";
    assert_eq!(scene.story(), story);
}

#[test]
fn the_delay_can_be_nothing_or_endless_and_one_attempt_means_no_hedging() {
    let endless = Hedge::builder().delay(Duration::MAX);
    for (settings, end) in [
        (after(0), 10),
        (endless, 1000),
        (after(1).max_attempts(1), 1000),
    ] {
        let scene = Scene::new(Pipeline::builder().stage(settings));
        scene.play(SLOW_THEN_QUICK).unwrap();
        assert_eq!(scene.now(), end);
    }
}

#[test]
fn the_classifier_says_what_a_success_is() {
    let classify = |answer: &Answer| match answer {
        Ok(503) => Some(Verdict::failure()),
        Ok(429) => Some(Verdict::try_again()),
        Err(Trouble::Invalid) => Some(Verdict::success()),
        _ => None,
    };
    for (first, second, expected, end) in [
        (Ok(200), Ok(503), Ok(200), 100),
        (Ok(200), Ok(429), Ok(200), 100),
        (Ok(503), DOWN, Ok(503), 100),
        (Ok(200), Err(Trouble::Invalid), Err(Trouble::Invalid), 20),
    ] {
        let (scene, script) = (Scene::new(hedged(10)), [(100, first), (10, second)]);
        let call = scene.pipeline.prepare(|it| scene.attempt(&script, it));
        let result = scene
            .clock
            .block_on(call.repeatable(true).classify(classify).run());
        let answer = result.map_err(|error| error.into_inner().unwrap());
        assert_eq!((answer, scene.now()), (expected, end));
    }
}

#[test]
fn an_unwanted_value_is_let_go_while_the_race_goes_on() {
    let (scene, connection) = (Scene::new(hedged(10)), Rc::new(()));
    let call = scene
        .pipeline
        .prepare(async |attempt| match attempt.number() {
            1 => std::future::pending().await,
            _ => Ok::<_, Trouble>(Rc::clone(&connection)),
        });
    let mut call = Task::waiting(
        call.repeatable(true)
            .classify(|_| Some(Verdict::failure()))
            .run(),
    );
    scene.clock.advance(ms(10));
    assert!(call.step().is_none());
    assert_eq!((scene.totals()[1], Rc::strong_count(&connection)), (1, 1));
}

#[test]
fn what_cannot_overlap_passes_through_unhedged() {
    let scene = Scene::new(hedged(1));
    let attempt = |it| scene.attempt(SLOW_THEN_QUICK, it);
    for call in [
        scene.pipeline.prepare(attempt).hedged(false).hedged(true),
        scene.pipeline.prepare(attempt).repeatable(false),
    ] {
        assert_eq!(scene.clock.block_on(call.run()).unwrap(), 1);
    }
    let once = scene.pipeline.prepare_once(attempt).repeatable(true);
    assert_eq!(scene.clock.block_on(once.run()).unwrap(), 1);
    assert_eq!(scene.pipeline.call(|| Ok::<_, Trouble>(1)).unwrap(), 1);
    assert_eq!(
        scene.pipeline.prepare(succeed).within(secs(1)).call_or(0),
        7
    );
    scene
        .clock
        .block_on(scene.pipeline.acquire())
        .unwrap()
        .cancel();
    scene.pipeline.try_acquire().unwrap().cancel();
    assert_eq!(scene.totals(), [0; 4]);
}

#[test]
fn dropping_the_call_drops_every_attempt_and_counts_once() {
    let scene = Scene::new(hedged(10).stage(Bulkhead::builder()));
    let mut call = Task::waiting(scene.start(&[(1000, Ok(1)), (1000, Ok(2))]));
    scene.clock.advance(ms(10));
    assert!(call.step().is_none());
    let bulkhead = scene.pipeline.bulkhead().unwrap();
    assert_eq!(bulkhead.metrics().running, 2);
    drop(call);
    assert!(scene.story().ends_with("1 dropped at 10, 2 dropped at 10"));
    assert_eq!(
        (bulkhead.metrics().running, scene.clock.next_timer()),
        (0, None)
    );
    assert_eq!(scene.pipeline.metrics().cancelled, 1);
}

#[test]
fn a_panic_in_one_attempt_frees_the_permits_of_all() {
    let settings = hedged(10).stage(Bulkhead::builder());
    let scene = Scene::new(settings.insert(0, Bulkhead::builder().max_concurrent_calls(1)));
    assert_panics(|| scene.play(&[(1000, Ok(1))]));
    assert_eq!(scene.story(), "1 starts at 0, 1 dropped at 10");
    assert_eq!(scene.pipeline.metrics().cancelled, 1);
    assert_eq!(scene.play(SLOW_THEN_QUICK).unwrap(), 2);
}

#[test]
fn the_callers_deadline_ends_every_attempt_and_none_starts_at_it() {
    for (limit, attempts) in [(50, 2), (10, 1)] {
        let scene = Scene::new(hedged(10));
        let call = scene.pipeline.prepare(|_| hang()).within(ms(limit));
        let error = scene.clock.block_on(call.run()).unwrap_err();
        assert_eq!(error.reason(), Some(Reason::DeadlineExceeded));
        assert_eq!((error.attempts(), scene.now()), (attempts, limit.into()));
    }
}

#[test]
fn a_call_that_is_polled_too_late_starts_no_hedge() {
    let scene = Scene::new(hedged(10).timeout(ms(50)));
    let call = Task::waiting(scene.pipeline.prepare(|_| hang()).within(ms(20)).run());
    scene.clock.advance(ms(30));
    assert_eq!(call.finish().unwrap_err().attempts(), 1);
}

#[tokio::test]
async fn a_hedged_call_is_send_if_its_parts_are_and_they_need_not_be() {
    let hedge = after(1).build("h").unwrap();
    let started = Rc::new(Cell::new(0));
    let local = hedge.run(async || match started.replace(1) {
        0 => hang().await,
        _ => Ok(2),
    });
    assert_eq!(local.await.unwrap(), 2);

    let spawned = tokio::spawn(async move {
        let borrowed = String::from("seven");
        let call = hedge.prepare(async |attempt| match attempt.number() {
            1 => hang().await,
            _ => Ok(borrowed.len() as u32),
        });
        call.run().await
    });
    assert_eq!(spawned.await.unwrap().unwrap(), 5);
}
