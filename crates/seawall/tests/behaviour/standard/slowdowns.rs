//! A dependency that slows down by degrees looks overloaded, and yet sending it less helps nobody.

use std::pin::pin;

use futures::future::{Either, select};
use seawall::AdaptiveLimit;

use super::*;

const RATE: u32 = 20;

/// It takes 10 ms, but slows down through the fifth second, and then takes `worst` for five more.
async fn slowing(clock: &TestClock, worst: Duration) -> Answer {
    let latency = match clock.elapsed().as_millis() as usize {
        now @ 4000..5000 => ms([30, 60, 100, 150, 200][(now - 4000) / 200]),
        5000..10_000 => worst,
        _ => ms(10),
    };
    answer_after(clock, latency).await
}

/// It takes 10 ms, but from the fifth second on it can serve only half of the calls, in turn.
async fn overloaded(clock: &TestClock, free_at: &Cell<Duration>) -> Answer {
    let work = if clock.elapsed() < secs(4) {
        ms(10)
    } else {
        secs(2) / RATE
    };
    free_at.set(free_at.get().max(clock.elapsed()) + work);
    answer_after(clock, free_at.get() - clock.elapsed()).await
}

/// The caller drops the call after `patience`, of which the pipeline is not told.
async fn is_served<T, E>(
    clock: &TestClock,
    patience: Duration,
    call: impl Future<Output = Result<T, E>>,
) -> bool {
    let (call, leaving) = (pin!(call), pin!(clock.sleep(patience)));
    matches!(select(call, leaving).await, Either::Left((Ok(_), _)))
}

fn server(clock: &TestClock) -> Pipeline {
    let stages = Pipeline::builder().stage(AdaptiveLimit::builder());
    stages.build_with_clock("inbound", clock).unwrap()
}

fn count(served: Vec<bool>) -> u32 {
    served.into_iter().map(u32::from).sum()
}

#[test]
fn a_limit_that_has_not_helped_stops_delaying_callers_who_leave() {
    let clock = TestClock::manual();
    let payments = standard(&clock);
    let pay = || payments.run(|| slowing(&clock, ms(300)));
    let served = play(&clock, RATE, 20, async |_| {
        is_served(&clock, ms(500), pay()).await
    });
    // Only those are lost who were in the queue when the first one left.
    assert!(count(served) >= 20 * RATE - RATE * 3 / 5);
}

#[test]
fn impatient_callers_do_not_take_the_limit_from_the_others() {
    let (clock, free_at) = (TestClock::manual(), Cell::default());
    let payments = standard(&clock);
    let pay = || payments.run(|| overloaded(&clock, &free_at));
    let patience = |number| if number % 4 == 0 { ms(150) } else { secs(60) };
    let longest_queue = Cell::new(Duration::ZERO);
    play(&clock, RATE, 20, async |number| {
        longest_queue.set(
            longest_queue
                .get()
                .max(free_at.get().saturating_sub(clock.elapsed())),
        );
        is_served(&clock, patience(number), pay()).await
    });
    assert!(longest_queue.get() < secs(2), "{longest_queue:?}");
}

#[test]
fn a_servers_limit_leaves_a_slow_dependency_to_that_ones_own() {
    for (worst, is_joined) in [(ms(300), false), (secs(2), false), (ms(300), true)] {
        let clock = TestClock::manual();
        let (inbound, payments, stock) = (server(&clock), standard(&clock), standard(&clock));
        let log = Log::of(inbound.events().notable());
        let pay = |_| slowing(&clock, worst);
        let pay = || payments.prepare(pay).repeatable(false).run();
        let count_stock = async || match is_joined {
            true => stock.run(|| slowing(&clock, worst)).await,
            false => Ok(0),
        };
        let handler = || futures::future::try_join(pay(), count_stock());
        let served = play(&clock, RATE, 20, async |_| {
            inbound.run(handler).await.is_ok()
        });
        assert_eq!((count(served), log.lines()), (20 * RATE, vec![]));
    }
}

#[test]
fn a_servers_limit_still_answers_to_the_servers_own_load() {
    let served = |has_limit: bool, has_dependency: bool| {
        let (clock, free_at) = (TestClock::manual(), Cell::default());
        let (inbound, payments) = (server(&clock), standard(&clock));
        let handler = async || {
            overloaded(&clock, &free_at).await?;
            if has_dependency {
                payments.run(|| slowing(&clock, ms(300))).await?;
            }
            anyhow::Ok(())
        };
        count(play(&clock, RATE, 60, async |_| match has_limit {
            true => is_served(&clock, secs(2), inbound.run(handler)).await,
            false => is_served(&clock, secs(2), handler()).await,
        }))
    };
    let (bare, alone, nested) = (served(false, true), served(true, false), served(true, true));
    assert!(
        nested > bare * 3 && nested > alone * 9 / 10,
        "{bare}, {alone} and {nested}"
    );
}

#[test]
fn an_attempt_that_gets_stuck_after_a_slow_nested_call_is_still_retried() {
    let clock = TestClock::manual();
    let (outer, inner) = (standard(&clock), standard(&clock));
    let call = |is_stuck: bool| {
        let steps = async |attempt: seawall::Attempt| {
            let is_stuck = is_stuck && attempt.number() == 1;
            let latency = ms(if is_stuck { 50 } else { 10 });
            inner.run(|| answer_after(&clock, latency)).await.unwrap();
            if is_stuck { hang().await } else { Ok(7) }
        };
        clock.block_on(outer.prepare(steps).run())
    };
    assert!((0..100).all(|_| call(false).is_ok()));
    assert_eq!(call(true).unwrap(), 7);
}
