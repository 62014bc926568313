//! It cuts a stream only if that falls silent, and learns from a stream as soon as it begins.

use futures::{TryStreamExt, stream};
use seawall::{CircuitBreaker, Deadline, Error, Reason, Stage, Timeout};

use futures::StreamExt;

use super::*;

/// Reads a stream that has so many items, with a `gap` before each but the first.
async fn read(pipeline: &Pipeline, items: u32, gap: Duration) -> Result<Vec<u32>, Error<Trouble>> {
    let clock = pipeline.clock();
    let open = async |_| {
        Ok(stream::iter(0..items).then(async |item| {
            clock.sleep(gap * item.min(1)).await;
            Ok(item)
        }))
    };
    pipeline
        .prepare(open)
        .run_stream()
        .await?
        .try_collect()
        .await
}

#[test]
fn a_stream_may_flow_for_ever_but_not_fall_silent() {
    let clock = TestClock::manual();
    let pipeline = standard(&clock);
    assert_eq!(
        clock.block_on(read(&pipeline, 100, secs(9))).unwrap().len(),
        100
    );

    let start = clock.elapsed();
    assert_eq!(
        reason(clock.block_on(read(&pipeline, 2, secs(11)))),
        Some(Reason::TimedOut)
    );
    assert_eq!(clock.elapsed() - start, secs(10));
}

#[test]
fn a_limit_that_the_user_sets_covers_the_whole_stream() {
    let clock = TestClock::manual();
    let is_cut_at_20_seconds =
        |result: Result<_, _>, start| result.is_err() && clock.elapsed() - start == secs(20);
    let total = standard(&clock).settings().get_stages()[0].source().clone();
    let seawall::StageSource::Timeout(total) = total else {
        panic!("the first stage is a timeout");
    };
    for (label, timeout) in [("total", total), ("attempt", Timeout::builder())] {
        let stages = PipelineSettings::standard()
            .replace(Stage::labelled(label, timeout.duration(secs(20))));
        let (pipeline, start) = (
            stages.build_with_clock("orders", &clock).unwrap(),
            clock.elapsed(),
        );
        assert!(
            is_cut_at_20_seconds(clock.block_on(read(&pipeline, 100, ms(700))), start),
            "{label}"
        );
    }
    let (pipeline, start) = (standard(&clock), clock.elapsed());
    let inherited = Deadline::after(secs(20), &clock).wrap(read(&pipeline, 100, ms(700)));
    assert!(is_cut_at_20_seconds(clock.block_on(inherited), start));
}

#[test]
fn a_stream_that_is_opened_inside_another_preset_outlasts_that_too() {
    let clock = TestClock::manual();
    let (server, client) = (standard(&clock), standard(&clock));
    let items =
        async |_| Ok::<_, Trouble>(stream::iter(0..30).then(|_| answer_after(&clock, secs(1))));
    let opened = clock
        .block_on(server.run(|| client.prepare(items).run_stream()))
        .unwrap();
    assert_eq!(
        clock
            .block_on(opened.try_collect::<Vec<_>>())
            .unwrap()
            .len(),
        30
    );
}

#[test]
fn an_upload_that_flows_puts_off_the_deadline() {
    let clock = TestClock::manual();
    let upload = async |parts: u32, then: Duration| {
        for _ in 0..parts {
            clock.sleep(secs(5)).await;
            Deadline::current().note_input();
        }
        answer_after(&clock, then).await
    };
    assert!(
        clock
            .block_on(standard(&clock).run_once(|| upload(10, secs(9))))
            .is_ok()
    );

    let start = clock.elapsed();
    let unanswered = clock.block_on(standard(&clock).run_once(|| upload(10, secs(11))));
    assert_eq!(
        (reason(unanswered), clock.elapsed() - start),
        (Some(Reason::TimedOut), secs(60))
    );
}

#[test]
fn streams_that_never_end_close_the_breaker_and_leave_room_for_short_calls() {
    let clock = TestClock::manual();
    let ordinary = Pipeline::builder().stage(CircuitBreaker::builder());
    for pipeline in [
        standard(&clock),
        ordinary.build_with_clock("feed", &clock).unwrap(),
    ] {
        send(&pipeline, &clock, 2, async || Err(Trouble::Down));
        assert_eq!(state(&pipeline), BreakerState::Open);
        clock.advance(secs(6));

        let open = || {
            clock
                .block_on(pipeline.prepare(|_| answer()).run_held())
                .unwrap()
        };
        let _streams = [(); 200].map(|()| open());
        assert_eq!(state(&pipeline), BreakerState::Closed);
        assert_eq!(
            send(&pipeline, &clock, 5, || answer_after(&clock, ms(10))).failed(),
            0
        );
    }
}

#[test]
fn calls_that_are_longer_or_rarer_than_a_trial_still_close_a_breaker() {
    let clock = TestClock::manual();
    let opened = || {
        let settings = CircuitBreaker::builder().initial_state(BreakerState::Open);
        let breaker = settings.build_with_clock("batch", &clock).unwrap();
        clock.advance(secs(6));
        breaker
    };
    let breaker = opened();
    play(&clock, 1, 100, async |_| {
        breaker.run(|| answer_after(&clock, secs(90))).await
    });
    assert_eq!(breaker.state(), BreakerState::Closed);

    let breaker = opened();
    for _ in 0..3 {
        clock.advance(secs(3600));
        breaker.prepare(succeed).call().unwrap();
    }
    assert_eq!(breaker.state(), BreakerState::Closed);
}
