//! A write that is not repeatable, inside calls that would repeat their operations.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use seawall::{
    BreakerState, Deadline, Hedge, Pipeline, PipelineSettings, Reason, Retry, StopReason,
    TestClock, Verdict,
};

use crate::support::*;

struct Provider {
    pipeline: Pipeline,
    charges: AtomicU32,
}

impl Provider {
    fn new(clock: &TestClock) -> Self {
        Self {
            pipeline: standard("payments", clock),
            charges: AtomicU32::new(0),
        }
    }

    fn charge(&self) -> Guarded {
        let call = self
            .pipeline
            .prepare(|_| Ok(self.charges.fetch_add(1, SeqCst)));
        call.repeatable(false).call()
    }

    fn charges(&self) -> u32 {
        self.charges.load(SeqCst)
    }

    fn charge_and_fail(&self) -> Answer {
        drop(self.charge());
        Err(Trouble::Down)
    }
}

fn standard(name: &str, clock: &TestClock) -> Pipeline {
    PipelineSettings::standard()
        .build_with_clock(name, clock)
        .unwrap()
}

#[test]
fn a_retry_stops_once_its_operation_has_made_a_write() {
    both_ways(|way| {
        let provider = Provider::new(&way.clock);
        let retry = Retry::builder()
            .build_with_clock("checkout", &way.clock)
            .unwrap();
        let checkout = standard("checkout", &way.clock);
        for error in [
            call!(way, checkout, |_| provider.charge_and_fail()),
            call!(way, retry, |_| provider.charge_and_fail()),
        ] {
            let error = error.unwrap_err();
            assert_eq!(
                (error.attempts(), error.stop_reason()),
                (1, Some(StopReason::NotRepeatable))
            );
        }
        assert_eq!(provider.charges(), 2);
    });
}

#[test]
fn a_retry_goes_on_until_the_write_has_started() {
    let clock = TestClock::sleepless();
    let provider = Provider::new(&clock);
    let breaker = provider.pipeline.circuit_breaker().unwrap();
    breaker.transition_to(BreakerState::ForcedOpen);
    let checkout = standard("checkout", &clock);
    let call = checkout.prepare(|attempt| {
        if attempt.number() == 2 {
            breaker.reset();
        }
        provider.charge_and_fail()
    });
    assert_eq!(
        (call.call().unwrap_err().attempts(), provider.charges()),
        (2, 1)
    );
}

#[test]
fn a_write_stops_every_retry_around_it_and_no_later_call() {
    let clock = TestClock::sleepless();
    let (provider, outer) = (Provider::new(&clock), standard("outer", &clock));
    let middle = standard("middle", &clock);
    let swallowing = || {
        middle
            .call(|| provider.charge_and_fail())
            .map_err(|_| Trouble::Invalid)
    };
    assert_eq!(
        (
            outer.call(swallowing).unwrap_err().attempts(),
            provider.charges()
        ),
        (1, 1)
    );
    assert_eq!(outer.prepare(fail).call().unwrap_err().attempts(), 3);
}

#[test]
fn a_call_that_is_declared_repeatable_is_repeated_and_holds_nothing_back() {
    let clock = TestClock::sleepless();
    let provider = Provider::new(&clock);
    let twice = Retry::builder()
        .max_attempts(2)
        .build_with_clock("p", &clock)
        .unwrap();
    let declared = || {
        twice
            .prepare(|_| provider.charge_and_fail())
            .repeatable(true)
            .call()
    };
    assert_eq!(
        (
            twice.call(declared).unwrap_err().attempts(),
            provider.charges()
        ),
        (2, 4)
    );
}

#[test]
fn running_once_binds_only_the_call_itself() {
    let clock = TestClock::sleepless();
    let (inner, runs) = (standard("inner", &clock), Cell::new(0));
    let once = || {
        inner.call_once(|| {
            runs.set(runs.get() + 1);
            Answer::Err(Trouble::Down)
        })
    };
    assert_eq!(
        (
            standard("outer", &clock).call(once).unwrap_err().attempts(),
            runs.get()
        ),
        (3, 3)
    );
}

#[test]
fn a_nested_classifier_says_which_of_its_attempts_stop_the_retry() {
    let clock = TestClock::sleepless();
    let bare = Pipeline::builder()
        .build_with_clock("inner", &clock)
        .unwrap();
    for (verdict, attempts) in [
        (Verdict::failure(), 3),
        (Verdict::failure().without_effect(), 3),
        (Verdict::failure().not_repeatable(), 1),
        (Verdict::success().not_repeatable(), 1),
    ] {
        for is_declared_repeatable in [false, true] {
            let error = standard("outer", &clock).call(|| {
                let call = bare.prepare(succeed).classify(|_| Some(verdict));
                drop(
                    if is_declared_repeatable {
                        call.repeatable(true)
                    } else {
                        call
                    }
                    .call(),
                );
                Answer::Err(Trouble::Down)
            });
            assert_eq!(error.unwrap_err().attempts(), attempts, "{verdict:?}");
        }
    }
}

#[test]
fn a_nested_call_that_is_cut_short_before_its_classifier_has_seen_it_is_not_repeated() {
    let clock = TestClock::manual();
    let inner = Pipeline::builder()
        .build_with_clock("inner", &clock)
        .unwrap();
    let outer = Pipeline::builder().stage(Retry::builder()).timeout(secs(1));
    let outer = outer.build_with_clock("outer", &clock).unwrap();
    let call = outer.run(async || {
        let insert = inner.prepare(|_| hang()).classify(|_| None);
        insert.run().await.map_err(|_| Trouble::Down)
    });
    assert_eq!(clock.block_on(call).unwrap_err().attempts(), 1);
}

#[test]
fn the_first_lane_to_reach_a_write_goes_on_alone() {
    let clock = TestClock::manual();
    let (provider, started) = (Provider::new(&clock), RefCell::new(Vec::new()));
    let hedge = Hedge::builder().delay(ms(10)).max_attempts(5);
    let hedge = hedge.build_with_clock("checkout", &clock).unwrap();
    let call = hedge.prepare(async |attempt| {
        started.borrow_mut().push(attempt.number());
        clock
            .sleep(ms(if attempt.number() == 2 { 15 } else { 30 }))
            .await;
        provider.charge().unwrap();
        clock.sleep(secs(1)).await;
        Answer::Ok(attempt.number())
    });
    assert_eq!(
        (clock.block_on(call.run()).unwrap(), provider.charges()),
        (2, 1)
    );
    assert_eq!(started.take(), [1, 2, 3]);
}

#[test]
fn a_nested_call_that_must_not_be_hedged_is_still_retried_from_outside() {
    let clock = TestClock::manual();
    let inner = Pipeline::builder()
        .build_with_clock("inner", &clock)
        .unwrap();
    let outer = Pipeline::builder()
        .stage(Retry::builder())
        .stage(Hedge::builder().delay(ms(10)));
    let outer = outer.build_with_clock("outer", &clock).unwrap();
    let slow_failure = async |_| {
        answer_after(&clock, secs(1))
            .await
            .and(Answer::Err(Trouble::Down))
    };
    let call = outer.run(|| inner.prepare(slow_failure).hedged(false).run());
    assert_eq!(clock.block_on(call).unwrap_err().attempts(), 3);
    assert_eq!(outer.hedge().unwrap().metrics().hedges, 0);
}

#[test]
fn a_write_on_another_thread_is_known_if_the_deadline_went_with_it() {
    let clock = TestClock::sleepless();
    let (provider, checkout) = (
        Arc::new(Provider::new(&clock)),
        standard("checkout", &clock),
    );
    let error = checkout.call(|| {
        let deadline = Deadline::current();
        thread::scope(|scope| {
            scope
                .spawn(|| deadline.enter(|| provider.charge_and_fail()))
                .join()
                .unwrap()
        })
    });
    assert_eq!((error.unwrap_err().attempts(), provider.charges()), (1, 1));

    let shared = Arc::clone(&provider);
    let error = checkout.offload(move |_| shared.charge_and_fail()).call();
    assert_eq!((error.unwrap_err().attempts(), provider.charges()), (1, 2));
}

#[test]
fn work_that_an_earlier_attempt_left_behind_cannot_write_as_well() {
    let clock = TestClock::sleepless();
    let (provider, mut left_behind) = (Provider::new(&clock), None);
    let charged = standard("checkout", &clock).call(|| match left_behind {
        None => {
            left_behind = Some(Deadline::current());
            Err(Trouble::Down)
        }
        Some(_) => provider.charge().map_err(|_| Trouble::Invalid),
    });
    let late = left_behind.unwrap().enter(|| provider.charge());
    assert_eq!((charged.is_ok(), provider.charges()), (true, 1));
    assert_eq!(reason(late), Some(Reason::NotRepeatable));
}

#[test]
fn a_panic_leaves_no_attempt_behind_on_its_thread() {
    let clock = TestClock::sleepless();
    let (provider, checkout) = (Provider::new(&clock), standard("checkout", &clock));
    assert_panics(|| {
        checkout
            .prepare(|it| provider.charge_and_fail().or_else(|_| unreachable(it)))
            .repeatable(true)
            .call()
    });
    assert_eq!(
        checkout
            .call(|| provider.charge_and_fail())
            .unwrap_err()
            .attempts(),
        1
    );
}
