use seawall::fleet::{Answer, Ruling};
use seawall::{Bulkhead, Pipeline, RateLimiter, Reason, TestClock};

use super::scripted;
use crate::support::*;

#[test]
fn a_shared_limiter_leaves_every_decision_to_its_link() {
    both_ways(|way| {
        let (script, store) = scripted();
        let settings = RateLimiter::builder()
            .limit(3)
            .max_wait(secs(9))
            .shared(&store);
        let limiter = settings.build_with_clock("sms", &way.clock).unwrap();

        assert!(call!(way, limiter, succeed, cost(3)).is_ok());
        assert!(call!(way, limiter, succeed, cost(0)).is_ok());
        script.will_rule(Ruling::Refused(Some(secs(4))));
        let error = call!(way, limiter, unreachable, within(secs(2))).unwrap_err();
        assert_eq!(error.reason(), Some(Reason::RateLimited));
        assert_eq!(error.rejection().unwrap().retry_after(), Some(secs(4)));
        assert_eq!(script.heard(), ["take 3 within 9s", "take 1 within 2s"]);

        script.will_rule(Ruling::Promised(secs(7)));
        assert!(call!(way, limiter, succeed).is_ok());
        assert_eq!(way.clock.elapsed(), secs(7));
        let metrics = limiter.metrics();
        assert_eq!((metrics.admitted, metrics.rejected), (3, 1));
        assert_eq!((metrics.available, metrics.waiting), (2, 0));
    });
}

#[test]
fn a_shared_limiter_refuses_a_cost_above_its_burst_by_itself() {
    let (script, store) = scripted();
    let limiter = RateLimiter::builder()
        .smooth_burst(2)
        .shared(&store)
        .build("sms")
        .unwrap();
    assert_eq!(
        limiter.reserve(3).unwrap_err().reason(),
        Reason::CostTooHigh
    );
    limiter.drain();
    assert_eq!(script.heard(), ["drain"]);
}

#[test]
fn verbs_that_do_not_wait_for_room_still_hear_the_store() {
    let (script, store) = scripted();
    let settings = RateLimiter::builder().max_wait(secs(9)).shared(&store);
    let limiter = settings.build("sms").unwrap();
    for ruling in [Ruling::Granted, Ruling::Promised(secs(3))] {
        let answer = Answer::pending(async move {
            yield_now().await;
            ruling
        });
        script.lines().answers.push_back(answer);
    }
    assert!(limiter.try_acquire().is_ok());
    assert_eq!(limiter.reserve(2).unwrap().due_in(), secs(3));
    assert_eq!(script.heard(), ["take 1 within 0ns", "take 2 within 9s"]);
}

#[test]
fn a_call_waits_for_the_store_until_it_is_answered_dropped_or_late() {
    let (clock, (script, store)) = (TestClock::manual(), scripted());
    let limiter = Pipeline::builder().stage(RateLimiter::builder().shared(&store));
    let bulkhead = Pipeline::builder().stage(Bulkhead::builder().shared(&store));
    for (settings, refusal) in [
        (limiter, Reason::RateLimited),
        (bulkhead, Reason::BulkheadFull),
    ] {
        let pipeline = settings.build_with_clock("partner", &clock).unwrap();
        let waiting = || match pipeline.rate_limiter() {
            Some(limiter) => limiter.metrics().waiting,
            None => pipeline.bulkhead().unwrap().metrics().waiting,
        };
        let call = || Task::waiting(pipeline.prepare(|_| answer()).within(secs(1)).run());
        let [granted, refused, left, late] = [(); 4].map(|()| (script.will_ponder(), call()));
        assert_eq!(waiting(), 4);

        granted.0.send(Ruling::Granted).unwrap();
        assert!(granted.1.finish().is_ok());
        refused.0.send(Ruling::Refused(None)).unwrap();
        assert_eq!(reason(refused.1.finish()), Some(refusal));
        drop(left.1);
        clock.advance(secs(1));
        assert_eq!(reason(late.1.finish()), Some(refusal));
        assert!(left.0.is_canceled() && late.0.is_canceled());
        assert_eq!(waiting(), 0);
    }
}

#[test]
fn a_limiter_can_join_a_fleet_and_leave_with_what_is_left() {
    for burst in [None, Some(5)] {
        let (script, store) = scripted();
        let alone = RateLimiter::builder().limit(5).smooth_burst(burst);
        let limiter = (alone.clone())
            .build_with_clock("sms", &TestClock::manual())
            .unwrap();
        let admitted = || (0..10).filter(|_| limiter.try_acquire().is_ok()).count();

        limiter.reconfigure(alone.clone().shared(&store)).unwrap();
        assert_eq!((admitted(), script.heard().len()), (10, 10));
        limiter.reconfigure(alone).unwrap();
        assert_eq!((admitted(), script.heard()), (2, vec!["dropped".into()]));
    }
}

#[test]
fn a_shared_bulkhead_gives_back_each_slot_once_however_its_call_ends() {
    both_ways(|way| {
        let (script, store) = scripted();
        let bulkhead = Bulkhead::builder().shared(&store);
        let pipeline = Pipeline::builder().stage(bulkhead);
        let pipeline = pipeline.build_with_clock("reports", &way.clock).unwrap();
        assert!(call!(way, pipeline, succeed).is_ok());
        assert!(call!(way, pipeline, fail).is_err());
        assert_panics(|| call!(way, pipeline, unreachable));
        drop(pipeline.try_acquire().unwrap());
        assert_eq!(script.heard(), ["take within 0ns", "give back"].repeat(4));

        script.will_rule(Ruling::Refused(None));
        assert_eq!(
            reason(call!(way, pipeline, unreachable)),
            Some(Reason::BulkheadFull)
        );
        assert_eq!(script.heard(), ["take within 0ns"]);
        let metrics = pipeline.bulkhead().unwrap().metrics();
        assert_eq!(
            (metrics.admitted, metrics.rejected, metrics.running),
            (4, 1, 0)
        );
    });
}

#[test]
fn a_slot_goes_back_to_where_it_came_from() {
    let [(first, first_store), (second, second_store)] = [scripted(), scripted()];
    let alone = Bulkhead::builder().max_concurrent_calls(3);
    let bulkhead = alone.clone().build("reports").unwrap();
    let permits = [None, Some(&first_store), Some(&second_store)].map(|store| {
        bulkhead.reconfigure(alone.clone().shared(store)).unwrap();
        bulkhead.try_acquire().unwrap()
    });

    bulkhead.reconfigure(alone).unwrap();
    assert!(bulkhead.try_acquire().is_err());
    drop(permits);
    for script in [first, second] {
        assert_eq!(script.heard(), ["take within 0ns", "give back", "dropped"]);
    }
    assert_eq!(bulkhead.metrics().available, 3);
}

#[test]
fn those_in_the_queue_are_still_served_when_a_bulkhead_joins_a_fleet() {
    let (_, store) = scripted();
    let alone = Bulkhead::builder()
        .max_concurrent_calls(1)
        .max_wait(secs(9));
    let bulkhead = (alone.clone())
        .build_with_clock("reports", &TestClock::manual())
        .unwrap();
    let first = bulkhead.try_acquire().unwrap();
    let second = Task::waiting(bulkhead.acquire());

    bulkhead.reconfigure(alone.shared(&store)).unwrap();
    drop(first);
    assert!(second.finish().is_ok());
}
