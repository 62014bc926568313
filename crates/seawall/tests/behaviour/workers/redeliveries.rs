use std::cell::Cell;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use seawall::{
    Attempt, BreakerState, Pipeline, PipelineSettings, Reason, Redeliveries, Stop, TestClock,
    Verdict,
};

use crate::support::*;

const RECOVERED: u32 = 0;

fn recover() -> anyhow::Result<u32> {
    Ok(RECOVERED)
}

struct Consumer(Redeliveries, Pipeline, TestClock);

impl Consumer {
    fn new() -> Self {
        let clock = TestClock::sleepless();
        let pipeline = PipelineSettings::standard()
            .build_with_clock("orders", &clock)
            .unwrap();
        Self(
            Redeliveries::builder().build("orders").unwrap(),
            pipeline,
            clock,
        )
    }

    fn deliver(&self, key: &str, handle: fn(Attempt) -> Answer) -> Option<u32> {
        self.0
            .call(key, || self.1.prepare(handle).once().call(), recover)
            .ok()
    }
}

#[test]
fn a_poison_message_is_set_aside() {
    let consumer = Consumer::new();
    for _ in 0..3 {
        assert_eq!(consumer.deliver("poison", fail), None);
        assert_eq!(consumer.deliver("good", succeed), Some(7));
    }
    assert_eq!(consumer.deliver("poison", unreachable), Some(RECOVERED));
    assert_eq!(
        (consumer.0.metrics().keys, consumer.0.metrics().recovered),
        (0, 1)
    );
    assert_eq!(
        consumer.deliver("poison", succeed),
        Some(7),
        "it can be replayed"
    );
}

#[test]
fn a_million_keys_take_bounded_memory_and_a_key_in_use_is_remembered() {
    let redeliveries = Redeliveries::builder()
        .max_deliveries(2000)
        .max_keys(1000)
        .build("orders")
        .unwrap();
    let error = Pipeline::standard("orders")
        .call_once(|| Answer::Err(Trouble::Down))
        .unwrap_err();
    let deliver = |key: u32| redeliveries.call(&key, || Err(error.clone()), recover).ok();
    for key in 1..=1_000_000 {
        assert_eq!(deliver(key), None);
        if key % 500 == 0 {
            assert_eq!(deliver(0), None);
        }
    }
    assert!(redeliveries.metrics().keys <= 2000);
    assert_eq!(deliver(0), Some(RECOVERED));
}

#[test]
fn a_delivery_that_panics_or_is_dropped_counts_and_a_failed_recovery_is_tried_again() {
    let Consumer(redeliveries, pipeline, clock) = &Consumer::new();
    for _ in 0..2 {
        assert_panics(|| {
            redeliveries.call("poison", || pipeline.prepare(unreachable).call(), recover)
        });
    }
    drop(Task::waiting(redeliveries.run(
        "poison",
        || pipeline.run(hang),
        async || recover(),
    )));

    let recover = |answer: Answer| {
        clock.block_on(redeliveries.run(
            "poison",
            || pipeline.run(hang),
            async || anyhow::Ok(answer?),
        ))
    };
    let error = recover(Err(Trouble::Invalid)).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&Trouble::Invalid));
    assert_eq!(recover(Ok(RECOVERED)).unwrap(), RECOVERED);
}

#[test]
fn an_outage_or_a_stop_is_not_held_against_a_message() {
    let consumer = Consumer::new();
    let Consumer(redeliveries, pipeline, clock) = &consumer;
    while pipeline.circuit_breaker().unwrap().state() != BreakerState::Open {
        pipeline.prepare(fail).call().unwrap_err();
    }
    let stop = Stop::when(async {});
    for _ in 0..100 {
        assert_eq!(consumer.deliver("good", fail), None);
        let stopped = redeliveries.call(
            "good",
            || pipeline.prepare(unreachable).until(&stop).call(),
            recover,
        );
        assert_eq!(
            stopped.unwrap_err().root_cause().downcast_ref(),
            Some(&Reason::Stopped)
        );
        clock.advance(ms(100));
    }
    clock.advance(secs(1));
    assert_eq!(consumer.deliver("good", succeed), Some(7));
}

#[test]
fn an_outage_that_is_too_short_to_open_the_breaker_is_not_held_against_a_message() {
    let no_connection = Verdict::failure().with_kind("io").without_effect();
    for (verdict, runs) in [
        (no_connection, 5),
        (Verdict::fatal().unavailable(), 5),
        (Verdict::failure(), 3),
        (Verdict::failure().without_effect(), 3),
    ] {
        let Consumer(redeliveries, pipeline, _) = Consumer::new();
        // The handler keeps nothing of the call's error.
        let handle = || {
            pipeline
                .prepare(fail)
                .classify(|_| Some(verdict))
                .once()
                .call()
                .map_err(|_| anyhow::anyhow!("no"))
        };
        let failed = (0..5).take_while(|_| redeliveries.call("message", handle, recover).is_err());
        assert_eq!(failed.count(), runs, "{verdict:?}");
    }
}

#[test]
fn a_refused_connection_needs_no_classifier_and_a_cost_that_never_fits_is_the_messages_fault() {
    let Consumer(redeliveries, ..) = Consumer::new();
    let refused = || Err(std::io::Error::from(std::io::ErrorKind::ConnectionRefused));
    assert!((0..10).all(|_| redeliveries.call("good", refused, recover).is_err()));

    let limiter = seawall::RateLimiter::builder()
        .limit(1)
        .build("quota")
        .unwrap();
    let too_dear = || limiter.prepare(succeed).cost(2).call();
    assert_eq!(
        (0..10).position(|_| redeliveries.call("dear", too_dear, recover).is_ok()),
        Some(3)
    );
}

#[test]
fn a_delivery_that_has_written_is_the_last_however_it_ends() {
    let refused =
        || anyhow::Error::from(std::io::Error::from(std::io::ErrorKind::ConnectionRefused));
    for (is_repeatable, charges) in [(false, 1), (true, 3)] {
        for ending in ["fails", "meets an outage", "panics", "is dropped"] {
            let redeliveries = Redeliveries::builder().repeatable(is_repeatable);
            let redeliveries = redeliveries.build("orders").unwrap();
            let (payments, charged) = (Pipeline::standard("payments"), Cell::new(0));
            let handle = async || {
                let charge = |_| anyhow::Ok(charged.replace(charged.get() + 1));
                payments.prepare(charge).repeatable(false).call()?;
                match ending {
                    "fails" => Err(anyhow::anyhow!("no receipt")),
                    "meets an outage" => Err(refused()),
                    "panics" => panic!("no receipt"),
                    _ => std::future::pending().await,
                }
            };
            let deliver = || {
                let delivery = redeliveries.run("order", handle, async || recover());
                matches!(
                    AssertUnwindSafe(delivery).catch_unwind().now_or_never(),
                    Some(Ok(Ok(_)))
                )
            };
            let is_set_aside = (0..4).any(|_| deliver());
            let is_excused = is_repeatable && ending == "meets an outage";
            let expected = if is_excused {
                (4, false)
            } else {
                (charges, true)
            };
            assert_eq!((charged.get(), is_set_aside), expected, "{ending}");
        }
    }
}

#[test]
fn a_write_that_changed_nothing_or_ended_well_is_not_held_against_a_message() {
    let Consumer(redeliveries, pipeline, _) = Consumer::new();
    let never_sent = Verdict::failure().with_kind("io").without_effect();
    let deliver = |write: fn(Attempt) -> Answer| {
        let call = pipeline.prepare(write).repeatable(false).once();
        let call = call.classify(|result| result.is_err().then_some(never_sent));
        redeliveries.call("order", || call.call(), recover).ok()
    };
    assert_eq!([fail, fail, succeed].map(deliver), [None, None, Some(7)]);
    assert_eq!(redeliveries.metrics().keys, 0);
}

#[test]
fn a_dependency_that_fails_for_several_messages_and_serves_none_is_down() {
    let Consumer(redeliveries, _, clock) = &Consumer::new();
    let warehouse = Pipeline::builder().timeout(secs(1));
    let warehouse = warehouse.build_with_clock("warehouse", clock).unwrap();
    let deliver = |key: &str, fault: &str| {
        let ship = async |_| match fault {
            "hangs" => answer_after(clock, secs(2)).await,
            "fails" => Err(Trouble::Down),
            _ => Ok(7),
        };
        let call = warehouse.prepare(ship).repeatable(true);
        let call = call.classify(|result| result.is_err().then(Verdict::failure));
        clock
            .block_on(redeliveries.run(key, || call.run(), async || recover()))
            .ok()
    };
    for fault in ["fails", "hangs"] {
        for key in ["first", "second"].repeat(20) {
            assert_eq!(deliver(key, fault), None);
        }
        assert_eq!(
            ["first", "second"].map(|key| deliver(key, "")),
            [Some(7); 2]
        );

        // Another message has failed, and has then gone elsewhere.
        assert_eq!(deliver("gone", fault), None);
        // Messages that fail alone, or between others that succeed, are themselves to blame.
        for key in ["first", "second"] {
            assert_eq!(
                [fault; 4].map(|it| deliver(key, it)),
                [None, None, None, Some(RECOVERED)]
            );
        }
        for expected in [None, None, None, Some(RECOVERED)] {
            let round = ["first", "second", "third"].map(|key| deliver(key, fault));
            assert_eq!((round, deliver("good", "")), ([expected; 3], Some(7)));
        }
    }
}

#[test]
fn work_that_a_failed_delivery_has_left_behind_cannot_write() {
    let Consumer(redeliveries, payments, _) = Consumer::new();
    for (ending, expected) in [
        (Err(Trouble::Down), Some(Reason::NotRepeatable)),
        (Ok(7), None),
    ] {
        let mut left_behind = None;
        let handle = || {
            left_behind = Some(seawall::Deadline::current());
            ending
        };
        _ = redeliveries.call("order", handle, recover);
        let charge = || payments.prepare(succeed).repeatable(false).call();
        assert_eq!(reason(left_behind.unwrap().enter(charge)), expected);
    }
}
