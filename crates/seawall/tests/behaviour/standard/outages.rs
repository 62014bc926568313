//! Its breaker opens when nothing succeeds, and at no other time.

use seawall::{CircuitBreakerSettings, Reason};

use super::*;

async fn down() -> Answer {
    Err(Trouble::Down)
}

#[test]
fn a_dependency_that_still_answers_some_calls_is_never_shut_out() {
    let (clock, count) = (TestClock::manual(), Cell::new(0));
    let pipeline = standard(&clock);
    let log = Log::of(pipeline.events().notable());
    let one_in_five = async || match count.replace(count.get() + 1) % 5 {
        0 => answer_after(&clock, ms(5)).await,
        _ => answer_after(&clock, ms(5)).await.and(Err(Trouble::Down)),
    };
    let traffic = send(&pipeline, &clock, 20, one_in_five);
    assert!(traffic.failed() < 800, "{}", traffic.failed());
    assert!(log.transitions().is_empty());
}

#[test]
fn an_outage_is_probed_four_times_a_second_and_its_end_is_noticed_at_once() {
    let clock = TestClock::manual();
    let pipeline = standard(&clock);
    send(&pipeline, &clock, 30, answer);
    send(&pipeline, &clock, 1, down);
    assert_eq!(state(&pipeline), BreakerState::Open);

    let log = Log::of(pipeline.events().notable());
    let outage = send(&pipeline, &clock, 10, down);
    assert!((36..=42).contains(&outage.requests), "{}", outage.requests);
    assert!(log.transitions().is_empty(), "it stays open between probes");

    assert!(send(&pipeline, &clock, 2, answer).failed() <= 13);
    assert_eq!(state(&pipeline), BreakerState::Closed);
}

#[test]
fn a_dependency_that_hangs_is_spared_and_is_used_again_while_its_probes_still_hang() {
    let clock = TestClock::manual();
    let (pipeline, hung) = (standard(&clock), Cell::new(0));
    let service = async || {
        if (secs(5)..secs(45)).contains(&clock.elapsed()) {
            hung.set(hung.get() + u32::from(clock.elapsed() > secs(17)));
            return hang().await;
        }
        answer_after(&clock, ms(50)).await
    };
    let traffic = send(&pipeline, &clock, 60, service);
    assert!(hung.get() < 100, "{}", hung.get());
    assert!(traffic.results[47 * 50..].iter().all(Result::is_ok));
}

#[test]
fn it_opens_for_a_quiet_caller() {
    for pause in [secs(2), secs(10), secs(600)] {
        let clock = TestClock::manual();
        let pipeline = standard(&clock);
        let calls = (1..=20).find(|_| {
            clock.advance(pause);
            clock.block_on(pipeline.run(down)).unwrap_err();
            state(&pipeline) == BreakerState::Open
        });
        assert_eq!(calls, Some(4), "{pause:?} apart");
    }
}

#[test]
fn a_process_that_stood_still_does_not_blame_the_dependency() {
    for stop in [secs(6), secs(60)] {
        let clock = TestClock::manual();
        let pipeline = standard(&clock);
        send(&pipeline, &clock, 2, || answer_after(&clock, ms(10)));
        let in_flight = Vec::from_iter((0..100).map(|_| Task::waiting(pipeline.run(hang))));
        clock.advance(stop);
        in_flight.into_iter().for_each(|mut call| drop(call.step()));

        assert_eq!(state(&pipeline), BreakerState::Closed);
        assert_eq!(
            send(&pipeline, &clock, 2, || answer_after(&clock, ms(10))).failed(),
            0
        );
    }
}

fn edited(
    clock: &Clock,
    edit: impl FnOnce(CircuitBreakerSettings) -> CircuitBreakerSettings,
) -> Pipeline {
    let pipeline = standard(clock);
    let breaker = pipeline.circuit_breaker().unwrap();
    breaker.reconfigure(edit(breaker.settings())).unwrap();
    pipeline
}

#[test]
fn a_rate_that_the_user_sets_makes_it_an_ordinary_breaker() {
    let clock = TestClock::manual();
    let pipeline = edited(&clock, |it| it.failure_rate(30.0));
    for answer in [Ok(7), Err(Trouble::Down)].repeat(5) {
        drop(pipeline.call_once(|| answer));
    }
    let refusal = pipeline.prepare(unreachable).call().unwrap_err();
    assert_eq!(refusal.reason(), Some(Reason::BreakerOpen));
    assert!(refusal.rejection().unwrap().retry_after().unwrap() >= secs(5));
}

#[test]
fn a_wait_that_the_user_sets_is_kept_to() {
    let clock = TestClock::manual();
    let pipeline = edited(&clock, |it| it.open_wait(secs(30)));
    send(&pipeline, &clock, 1, down);
    assert_eq!(send(&pipeline, &clock, 29, answer).requests, 0);
    send(&pipeline, &clock, 2, answer);
    assert_eq!(state(&pipeline), BreakerState::Closed);
}
