use seawall::{
    Attempt, BreakerState, Pipeline, PipelineSettings, Reason, Redeliveries, Stop, TestClock,
};

use crate::support::*;

const RECOVERED: u32 = 0;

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
            .call(
                key,
                || self.1.prepare(handle).once().call(),
                || Ok(RECOVERED),
            )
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
        .max_attempts(2000)
        .max_keys(1000)
        .build("orders")
        .unwrap();
    let error = Pipeline::standard("orders")
        .call_once(|| Answer::Err(Trouble::Down))
        .unwrap_err();
    let deliver = |key: u32| {
        redeliveries
            .call(&key, || Err(error.clone()), || Ok(RECOVERED))
            .ok()
    };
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
            redeliveries.call(
                "poison",
                || pipeline.prepare(unreachable).call(),
                || Ok(RECOVERED),
            )
        });
    }
    drop(Task::waiting(redeliveries.run(
        "poison",
        || pipeline.run(hang),
        answer,
    )));

    let recover = |answer: Answer| {
        clock.block_on(redeliveries.run("poison", || pipeline.run(hang), || async move { answer }))
    };
    let error = recover(Err(Trouble::Invalid)).unwrap_err();
    assert_eq!(
        (error.reason(), error.fallback_error()),
        (Some(Reason::Poisoned), Some(&Trouble::Invalid))
    );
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
            || Ok(RECOVERED),
        );
        assert_eq!(reason(stopped), Some(Reason::Stopped));
        clock.advance(ms(100));
    }
    clock.advance(secs(1));
    assert_eq!(consumer.deliver("good", succeed), Some(7));
}
