//! Timeouts, and the deadlines that they pass down.

use std::thread;
use std::time::Duration;

use seawall::{
    Attempt, Bulkhead, CircuitBreaker, Clock, Deadline, Pipeline, Reason, Retry, StopReason,
    TestClock, Timeout,
};

use crate::support::*;

fn timeout(name: &str, duration: Duration, clock: &Clock) -> Timeout {
    Timeout::builder()
        .duration(duration)
        .build_with_clock(name, clock)
        .unwrap()
}

fn time_left(attempt: Attempt) -> Result<Option<Duration>, Trouble> {
    assert_eq!(attempt.remaining(), Deadline::current().remaining());
    Ok(attempt.remaining())
}

#[test]
fn deadline_spans_retries_and_queues() {
    let build = |clock: &Clock| {
        Pipeline::builder()
            .timeout(ms(500))
            .stage(
                Bulkhead::builder()
                    .max_concurrent_calls(1)
                    .max_wait(secs(10)),
            )
            .stage(Retry::builder().max_attempts(6).wait(ms(100)))
            .build_with_clock("search", clock)
            .unwrap()
    };
    both_ways(|way| {
        let pipeline = build(&way.clock);
        let error = call!(way, pipeline, fail_with_number).unwrap_err();
        assert_eq!(
            (error.inner(), way.clock.elapsed()),
            (Some(&Trouble::Numbered(5)), ms(400))
        );

        let _held = pipeline.bulkhead().unwrap().try_acquire().unwrap();
        let error = call!(way, pipeline, unreachable).unwrap_err();
        assert_eq!(
            (error.reason(), way.clock.elapsed()),
            (Some(Reason::BulkheadFull), ms(900))
        );
    });

    // 250 ms in the queue, a failure, a wait, and an attempt that hangs.
    let clock = TestClock::manual();
    let pipeline = build(&clock);
    let bulkhead = pipeline.bulkhead().unwrap();
    let ahead = bulkhead.run(|| answer_after(&clock, ms(250)));
    let call = pipeline.prepare(async |attempt| match attempt.number() {
        1 => Err(Trouble::Down),
        _ => hang().await,
    });
    let error = clock
        .block_on(futures::future::join(ahead, call.run()))
        .1
        .unwrap_err();
    assert_eq!((error.inner(), error.attempts()), (Some(&Trouble::Down), 2));
    assert_eq!(
        (error.stop_reason(), clock.elapsed()),
        (Some(StopReason::Deadline), ms(500))
    );
}

#[test]
fn an_async_operation_is_dropped_at_the_deadline() {
    let clock = TestClock::manual();
    let timeout = timeout("search", secs(2), &clock);
    let call = Task::waiting(timeout.run(|| answer_after(&clock, secs(60))));
    clock.advance(secs(2) - TICK);
    assert!(!call.is_woken());
    clock.advance(TICK);
    let error = call.finish().unwrap_err();
    assert_eq!(
        (error.reason(), error.attempts()),
        (Some(Reason::TimedOut), 1)
    );
    assert_eq!(clock.next_timer(), None);
}

#[test]
fn a_call_that_ends_in_time_leaves_no_timer() {
    let clock = TestClock::manual();
    let timeout = timeout("search", secs(2), &clock);
    clock
        .block_on(timeout.run(|| answer_after(&clock, secs(1))))
        .unwrap();
    drop(Task::waiting(timeout.run(hang)));
    assert_eq!(clock.next_timer(), None);
}

#[test]
fn the_deadline_counts_from_the_first_poll() {
    let clock = TestClock::manual();
    let timeout = timeout("search", secs(2), &clock);
    let call = timeout
        .prepare(async |attempt| time_left(attempt))
        .within(secs(1))
        .run();
    clock.advance(secs(60));
    assert_eq!(clock.block_on(call).unwrap(), Some(secs(1)));
}

#[test]
fn a_late_blocking_success_is_returned_and_a_late_error_counts_as_a_timeout() {
    let clock = TestClock::sleepless();
    let timeout = timeout("search", secs(1), &clock);
    let late = |result: Answer| {
        timeout.call(|| {
            clock.advance(secs(5));
            assert_eq!(Deadline::current().remaining(), Some(Duration::ZERO));
            result
        })
    };
    assert_eq!(late(Ok(7)).unwrap(), 7);
    assert_eq!(
        late(Err(Trouble::Down)).unwrap_err().inner(),
        Some(&Trouble::Down)
    );
    assert_eq!(
        (timeout.metrics().succeeded, timeout.metrics().timed_out),
        (1, 1)
    );
}

#[test]
fn each_call_is_in_one_of_its_counters() {
    both_ways(|way| {
        let timeout = timeout("search", secs(2), &way.clock);
        let log = Log::of(timeout.events());
        call!(way, timeout, way.taking(secs(1), Ok(7))).unwrap();
        call!(way, timeout, way.taking(secs(1), Err(Trouble::Down))).unwrap_err();
        call!(way, timeout, way.taking(secs(3), Err(Trouble::Down))).unwrap_err();
        assert_panics(|| call!(way, timeout, unreachable));

        let metrics = timeout.metrics();
        assert_eq!(
            [
                metrics.succeeded,
                metrics.failed,
                metrics.timed_out,
                metrics.cancelled
            ],
            [1; 4]
        );
        assert_eq!(
            log.phrases(),
            [
                "saw a success after 1.0s",
                "saw a failure after 1.0s: service is down",
                "expired after 2.0s"
            ]
        );
    });
}

#[test]
fn the_earliest_deadline_wins_and_is_named() {
    for (outer, inner, caller, message) in [
        (1, 2, 3, "timeout `outer` expired"),
        (3, 1, 2, "timeout `inner` expired"),
        (2, 3, 1, "pipeline `p` ran past its caller's deadline"),
    ] {
        let clock = TestClock::manual();
        let stages = [
            timeout("outer", secs(outer), &clock),
            timeout("inner", secs(inner), &clock),
        ];
        let pipeline = Pipeline::builder()
            .stage(&stages[0])
            .stage(&stages[1])
            .build("p")
            .unwrap();
        let error = clock.block_on(pipeline.prepare(|_| hang()).within(secs(caller)).run());
        assert_eq!(
            (error.unwrap_err().to_string().as_str(), clock.elapsed()),
            (message, secs(1))
        );
        let expired = stages.map(|stage| stage.metrics().timed_out);
        assert_eq!(expired, [u64::from(outer == 1), u64::from(inner == 1)]);
    }
}

#[test]
fn each_attempt_gets_its_own_time_within_the_total() {
    both_ways(|way| {
        let retry = Retry::builder().unlimited_attempts().wait(secs(1));
        let stages = Pipeline::builder()
            .timeout(secs(10))
            .stage(retry)
            .timeout(secs(3));
        let pipeline = stages.build_with_clock("p", &way.clock).unwrap();
        let mut allowed = Vec::new();
        let operation = |attempt: Attempt| {
            allowed.push(attempt.remaining().unwrap());
            way.spend(attempt.remaining().unwrap());
            fail(attempt)
        };
        let error = call!(way, pipeline, operation).unwrap_err();
        assert_eq!(allowed, [3, 3, 2].map(secs));
        assert_eq!(
            (error.stop_reason(), way.clock.elapsed()),
            (Some(StopReason::Deadline), secs(10))
        );
    });
}

#[test]
fn time_in_a_queue_counts_against_a_timeout_outside_it_only() {
    both_ways(|way| {
        let limiter = seawall::RateLimiter::builder()
            .limit(1)
            .period(secs(2))
            .max_wait(secs(9));
        let outside = Pipeline::builder().timeout(secs(5)).stage(limiter.clone());
        let inside = Pipeline::builder().stage(limiter).timeout(secs(5));
        for (stages, left) in [(outside, 3), (inside, 5)] {
            let pipeline = stages.build_with_clock("p", &way.clock).unwrap();
            pipeline.rate_limiter().unwrap().drain();
            assert_eq!(call!(way, pipeline, time_left).unwrap(), Some(secs(left)));
        }
    });
}

#[test]
fn a_call_with_no_time_left_never_starts() {
    both_ways(|way| {
        let timeout = timeout("search", secs(1), &way.clock);
        let error = call!(
            way,
            timeout,
            unreachable,
            within(secs(9)),
            within(secs(0)),
            within(secs(9))
        );
        let error = error.unwrap_err();
        assert_eq!(
            (error.reason(), error.attempts()),
            (Some(Reason::DeadlineExceeded), 0)
        );
    });
}

#[test]
fn the_longest_duration_is_no_limit() {
    both_ways(|way| {
        way.clock.advance(secs(1));
        let timeout = timeout("search", Duration::MAX, &way.clock);
        assert_eq!(
            call!(way, timeout, time_left, within(Duration::MAX)).unwrap(),
            None
        );
    });
}

#[test]
fn nested_calls_inherit_the_deadline_unless_their_own_is_earlier() {
    let clock = TestClock::manual();
    let outer = timeout("outer", secs(5), &clock);
    for (own, expected) in [(60, 4), (2, 2)] {
        let inner = timeout("inner", secs(own), &clock);
        let blocking = outer.call(|| {
            clock.advance(secs(1));
            inner.prepare(time_left).call()
        });
        let asynchronous = clock.block_on(outer.run(async || {
            clock.sleep(secs(1)).await;
            inner
                .prepare(async |attempt| time_left(attempt))
                .run()
                .await
        }));
        assert_eq!(
            [blocking.unwrap(), asynchronous.unwrap()],
            [Some(secs(expected)); 2]
        );
    }
}

#[test]
fn an_inherited_deadline_is_a_cancellation_inside_and_a_timeout_outside() {
    let clock = TestClock::manual();
    let breaker = || {
        CircuitBreaker::builder()
            .build_with_clock("b", &clock)
            .unwrap()
    };
    let (outer, inner) = (breaker(), breaker());
    let pipeline = Pipeline::builder()
        .stage(&outer)
        .timeout(secs(1))
        .build("p")
        .unwrap();
    clock
        .block_on(pipeline.run(|| inner.run(hang)))
        .unwrap_err();
    assert_eq!((inner.metrics().cancelled, inner.metrics().failed), (1, 0));
    assert_eq!(outer.metrics().failed, 1);
}

#[test]
fn a_deadline_carries_over_to_another_clock() {
    let (one, other) = (TestClock::manual(), TestClock::manual());
    other.advance(secs(1000));
    let (outer, inner) = (
        timeout("outer", secs(5), &one),
        timeout("inner", secs(60), &other),
    );
    let left = outer.call(|| {
        let inside = inner.prepare(time_left).call();
        assert_eq!(Deadline::current().remaining(), Some(secs(5)));
        inside
    });
    assert_eq!(left.unwrap(), Some(secs(5)));
}

#[test]
fn a_deadline_does_not_leak_out_of_its_operation() {
    let clock = TestClock::manual();
    let timeout = timeout("search", secs(1), &clock);
    let _pending = Task::waiting(timeout.run(hang));
    assert_panics(|| timeout.prepare(unreachable).call());
    assert_eq!(Deadline::current().remaining(), None);
}

#[test]
fn a_deadline_can_be_taken_to_another_thread_or_task() {
    let clock = TestClock::manual();
    let capture = || Ok::<_, Trouble>(Deadline::current());
    let deadline = timeout("outer", secs(5), &clock).call(capture).unwrap();
    let inner = timeout("inner", secs(60), &clock);

    let there = || deadline.enter(|| inner.prepare(time_left).call());
    let left = thread::scope(|scope| scope.spawn(there).join().unwrap());
    assert_eq!(left.unwrap(), Some(secs(5)));

    let sooner = timeout("sooner", secs(1), &clock).call(there);
    assert_eq!(sooner.unwrap(), Some(secs(1)));

    let wrapped = clock.block_on(deadline.wrap(inner.run(hang)));
    assert_eq!(
        (reason(wrapped), clock.elapsed()),
        (Some(Reason::DeadlineExceeded), secs(5))
    );
}
