use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, Event, EventKind, Pipeline, PipelineSettings,
    PolicyKind, RateLimiter, Registry, Retry, TestClock,
};

use crate::support::*;

/// A listener, and the number of events that it has heard.
fn counter() -> (impl Fn(&Event) + Send + Sync + 'static, Arc<AtomicU32>) {
    let heard = Arc::new(AtomicU32::new(0));
    let count = Arc::clone(&heard);
    (move |_: &Event| _ = count.fetch_add(1, SeqCst), heard)
}

fn limiter() -> RateLimiter {
    RateLimiter::builder()
        .build_with_clock("sms", &TestClock::manual())
        .unwrap()
}

#[test]
fn an_event_says_who_what_and_when() {
    both_ways(|way| {
        let settings = RateLimiter::builder().limit(1).max_wait(secs(9));
        let limiter = settings.build_with_clock("sms", &way.clock).unwrap();
        limiter.drain();
        way.clock.advance(ms(250));
        let events = limiter.events().buffer(9);
        call!(way, limiter, succeed).unwrap();

        let event = events.try_next().unwrap();
        assert_eq!(
            (event.policy_kind(), event.policy(), event.at()),
            (PolicyKind::RateLimiter, "sms", secs(1))
        );
        assert!(matches!(event.kind(), EventKind::Admitted { wait, .. } if *wait == ms(750)));
        assert_eq!(
            event.to_string(),
            "rate limiter `sms` admitted a call after 750.0ms"
        );
    });
}

#[test]
fn an_event_stays_on_one_line_whatever_the_name_and_the_error() {
    let breaker = CircuitBreaker::builder().build("pay\nments").unwrap();
    let log = Log::of(breaker.events());
    breaker
        .call(|| Err::<(), _>("größer\r\n\u{1b}[2J\u{2028}"))
        .unwrap_err();
    assert_eq!(
        log.lines(),
        [r"circuit breaker `pay\nments` saw a failure: größer\r\n\u{1b}[2J\u{2028}"]
    );
}

#[test]
fn an_event_shows_the_sources_of_an_error() {
    let breaker = CircuitBreaker::builder().build("payments").unwrap();
    let log = Log::of(breaker.events());
    breaker
        .call(|| Err::<(), _>(anyhow::Error::new(Trouble::Down).context("no receipt")))
        .unwrap_err();
    assert_eq!(
        log.phrases(),
        ["saw a failure: no receipt: service is down"]
    );
}

#[test]
fn notable_events_leave_out_calls_that_go_well() {
    both_ways(|way| {
        let stages = PipelineSettings::standard()
            .stage(Bulkhead::builder())
            .stage(RateLimiter::builder());
        let pipeline = stages.build_with_clock("orders", &way.clock).unwrap();
        let (notable, all) = (
            Log::of(pipeline.events().notable()),
            Log::of(pipeline.events()),
        );
        call!(way, pipeline, succeed).unwrap();
        assert_eq!((notable.lines().len(), all.lines().len()), (0, 10));
        call!(way, pipeline, succeed_at(2)).unwrap();
        assert_eq!(
            notable.lines().last().unwrap(),
            "retry `orders` succeeded after 2 attempts"
        );
    });
}

#[test]
fn no_event_is_built_while_nobody_listens() {
    #[derive(Debug, thiserror::Error)]
    struct Counted(Arc<AtomicU32>);
    impl fmt::Display for Counted {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.fetch_add(1, SeqCst);
            Ok(())
        }
    }

    let pipeline = PipelineSettings::standard()
        .build_with_clock("orders", &TestClock::sleepless())
        .unwrap();
    let printed = Arc::new(AtomicU32::new(0));
    let call = || {
        pipeline
            .prepare(|_| Err(Counted(Arc::clone(&printed))))
            .call_or(())
    };
    drop(pipeline.events().subscribe(|_| {}));
    call();
    assert_eq!(printed.load(SeqCst), 0);
    let _listening = pipeline.events().subscribe(|_| {});
    call();
    assert!(printed.load(SeqCst) > 0);
}

#[test]
fn a_dropped_subscription_takes_its_listener_with_it() {
    let registry = Registry::standard();
    let pipeline = registry.pipeline("orders").unwrap();
    let (listener, heard) = counter();
    let subscription = registry.events().notable().subscribe(listener);
    pipeline.circuit_breaker().unwrap().reset();
    drop(subscription);
    pipeline.circuit_breaker().unwrap().reset();
    assert_eq!((heard.load(SeqCst), Arc::strong_count(&heard)), (1, 1));
}

#[test]
fn a_detached_listener_lives_as_long_as_what_it_listens_to() {
    let (limiter, (listener, heard)) = (limiter(), counter());
    let pipeline = Pipeline::builder().stage(&limiter).build("orders").unwrap();
    pipeline.events().subscribe(listener).detach();
    limiter.drain();
    drop(pipeline);
    limiter.drain();
    assert_eq!((heard.load(SeqCst), Arc::strong_count(&heard)), (1, 1));
}

#[test]
fn a_policy_that_is_shared_reports_each_event_once() {
    let limiter = RateLimiter::builder().build("quota").unwrap();
    let twice = Pipeline::builder().stage(&limiter).stage(&limiter);
    let registry = Registry::builder()
        .pipeline("sms", twice.clone())
        .pipeline("email", twice)
        .build()
        .unwrap();
    let log = Log::of(registry.events());
    for (leaving, expected) in [("nobody", 1), ("sms", 1), ("email", 0)] {
        registry.remove(leaving);
        log.lines();
        limiter.drain();
        assert_eq!(log.lines().len(), expected, "without {leaving}");
    }
}

#[test]
fn a_listener_that_panics_harms_neither_the_call_nor_other_listeners() {
    both_ways(|way| {
        let stages = PipelineSettings::standard().insert(0, Bulkhead::builder());
        let pipeline = stages.build_with_clock("orders", &way.clock).unwrap();
        let before = Log::of(pipeline.events());
        let _clumsy = pipeline.events().subscribe(|_| panic!("in a listener"));
        let after = Log::of(pipeline.events());

        assert_eq!(call!(way, pipeline, succeed_at(2)).unwrap(), 2);
        assert_panics(|| call!(way, pipeline, unreachable));
        assert_eq!(pipeline.bulkhead().unwrap().metrics().running, 0);
        assert_eq!(after.lines(), before.lines());
    });
}

#[test]
fn a_listener_may_call_back_in() {
    let clock = TestClock::sleepless();
    let pipeline = Pipeline::builder()
        .stage(Retry::builder().budget(seawall::RetryBudget::builder().minimum(1)))
        .stage(
            CircuitBreaker::builder()
                .failure_threshold(2, 2)
                .automatic_half_open(true),
        )
        .stage(RateLimiter::builder())
        .stage(Bulkhead::builder())
        .build_with_clock("orders", &clock)
        .unwrap();
    let (inside, is_busy) = (pipeline.clone(), Mutex::new(()));
    let (count, survived) = counter();
    let _listening = pipeline.events().subscribe(move |event| {
        if let Ok(_busy) = is_busy.try_lock() {
            inside.reconfigure(inside.settings()).unwrap();
            drop((inside.try_acquire(), inside.events().buffer(1)));
        }
        count(event);
    });
    let (count, heard) = counter();
    let _counting = pipeline.events().subscribe(count);

    pipeline.prepare(fail).call().unwrap_err();
    clock.advance(secs(5));
    pipeline.reconfigure(pipeline.settings()).unwrap();
    assert_eq!(
        pipeline.circuit_breaker().unwrap().state(),
        BreakerState::HalfOpen
    );
    assert_eq!(survived.load(SeqCst), heard.load(SeqCst));
}

#[test]
fn a_listener_may_unsubscribe_itself() {
    let (limiter, (count, heard)) = (limiter(), counter());
    let slot = Arc::new(Mutex::new(None));
    let own = Arc::clone(&slot);
    *slot.lock().unwrap() = Some(limiter.events().subscribe(move |event| {
        drop(own.lock().unwrap().take());
        count(event);
    }));
    limiter.drain();
    limiter.drain();
    assert_eq!(heard.load(SeqCst), 1);
}

#[test]
fn a_stuck_listener_of_a_timed_transition_holds_up_no_timeout() {
    let settings = CircuitBreaker::builder()
        .open_wait(ms(1))
        .automatic_half_open(true);
    let breaker = settings.build("payments").unwrap();
    let (meeting, caller) = (Arc::new(Barrier::new(2)), thread::current().id());
    let inside = Arc::clone(&meeting);
    let _listening = breaker.events().subscribe(move |_| {
        if thread::current().id() != caller {
            inside.wait();
            inside.wait();
        }
    });
    breaker.transition_to(BreakerState::Open);

    meeting.wait();
    let timeout = seawall::Timeout::builder()
        .duration(ms(1))
        .build("search")
        .unwrap();
    let result = futures::executor::block_on(timeout.run(hang));
    meeting.wait();
    assert_eq!(reason(result), Some(seawall::Reason::TimedOut));
}

#[test]
fn a_full_buffer_drops_new_events_and_counts_them() {
    let limiter = limiter();
    let (events, none) = (limiter.events().buffer(2), limiter.events().buffer(0));
    limiter.drain();
    (0..4).for_each(|_| drop(limiter.try_acquire()));
    assert_eq!(
        (events.dropped(), none.dropped(), none.try_next()),
        (3, 5, None)
    );

    assert!(matches!(
        events.try_next().unwrap().kind(),
        EventKind::Drained { .. }
    ));
    limiter.drain();
    assert_eq!(
        (events.drain().len(), events.dropped(), events.try_next()),
        (2, 3, None)
    );
}

#[test]
fn a_reader_waits_for_an_event_or_for_the_end_of_its_source() {
    let limiter = limiter();
    let events = limiter.events().buffer(9);
    assert_eq!(events.next_within(ms(1)), None);
    thread::scope(|scope| {
        let reader =
            scope.spawn(|| std::iter::from_fn(|| events.next_within(Duration::MAX)).count());
        limiter.drain();
        limiter.drain();
        drop(limiter);
        assert_eq!(reader.join().unwrap(), 2);
    });
}
