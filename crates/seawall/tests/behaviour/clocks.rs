use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use seawall::{
    Backoff, BreakerState, CircuitBreaker, Clock, Deadline, Jitter, Reason, Retry, TestClock,
    Timeout,
};

use crate::support::*;

fn one_second(clock: &Clock) -> Timeout {
    Timeout::builder()
        .duration(secs(1))
        .build_with_clock("search", clock)
        .unwrap()
}

#[test]
fn sleepless_clock_skips_waits() {
    for is_async in [false, true] {
        let clock = TestClock::sleepless();
        let settings = Retry::builder().max_attempts(6).wait(secs(60));
        let retry = settings.build_with_clock("reports", &clock).unwrap();
        let started = std::time::Instant::now();
        let result = match is_async {
            true => block_on(retry.prepare(async |attempt| fail(attempt)).run()),
            false => retry.prepare(fail).call(),
        };
        assert_eq!(
            (result.unwrap_err().attempts(), clock.elapsed()),
            (6, secs(300))
        );
        assert!(started.elapsed() < secs(60), "a wait was real");
    }
}

#[test]
fn on_a_sleepless_clock_an_async_operation_that_sleeps_too_long_times_out() {
    let clock = TestClock::sleepless();
    let timeout = one_second(&clock);
    assert_eq!(
        block_on(timeout.run(|| answer_after(&clock, ms(400)))).unwrap(),
        7
    );
    let slow = block_on(timeout.run(|| answer_after(&clock, secs(60))));
    assert_eq!(
        (reason(slow), clock.elapsed()),
        (Some(Reason::TimedOut), ms(1400))
    );

    let twice = block_on(timeout.run(async || {
        clock.sleep(secs(1)).await;
        answer_after(&clock, secs(1)).await
    }));
    assert_eq!(
        (reason(twice), clock.elapsed()),
        (Some(Reason::TimedOut), ms(2400))
    );
}

#[test]
fn on_a_sleepless_clock_a_sleep_that_nothing_interrupts_runs_its_length() {
    let clock = TestClock::sleepless();
    let timeout = one_second(&clock);
    let deadline = timeout
        .call(|| Ok::<_, Trouble>(Deadline::current()))
        .unwrap();
    block_on(deadline.wrap(clock.sleep(secs(10))));
    timeout
        .call(|| block_on(answer_after(&clock, secs(10))))
        .unwrap();
    timeout
        .call(|| {
            clock.sleep_blocking(secs(10));
            Answer::Ok(7)
        })
        .unwrap();
    assert_eq!(clock.elapsed(), secs(30));
}

#[test]
fn a_manual_clock_wakes_only_the_waits_that_are_over() {
    let clock = TestClock::manual();
    let unpolled = clock.sleep(secs(1));
    let waits = [1, 3].map(|length| Task::waiting(clock.sleep(secs(length))));
    clock.clone().advance(secs(2));
    assert_eq!(
        (waits.each_ref().map(Task::is_woken), clock.next_timer()),
        ([true, false], Some(secs(1)))
    );
    drop(waits);
    clock.block_on(unpolled);
    assert_eq!((clock.elapsed(), clock.next_timer()), (secs(3), None));
}

#[test]
fn a_blocking_call_on_a_manual_clock_waits_for_another_thread() {
    let clock = TestClock::manual();
    let retry = Retry::builder()
        .wait(secs(60))
        .build_with_clock("feed", &clock)
        .unwrap();
    thread::scope(|scope| {
        let call = scope.spawn(|| retry.prepare(succeed_at(2)).call());
        wait_until(|| clock.next_timer().is_some());
        clock.advance(secs(60));
        assert_eq!(call.join().unwrap().unwrap(), 2);
    });
}

#[test]
fn running_a_future_waits_for_another_thread_when_there_is_no_timer() {
    let clock = TestClock::manual();
    let (sender, receiver) = futures::channel::oneshot::channel();
    let received = clock.block_on(async {
        thread::spawn(|| sender.send(7));
        receiver.await
    });
    assert_eq!((received, clock.elapsed()), (Ok(7), Duration::ZERO));
}

#[test]
fn test_clocks_are_independent() {
    let (one, other) = (TestClock::manual(), TestClock::manual());
    one.advance(secs(1));
    assert_eq!(other.elapsed(), Duration::ZERO);
    assert_eq!(*one, *one.clone());
    assert_ne!(*one, *other);
    assert_eq!(Clock::default(), Clock::system());
}

#[test]
fn the_seed_decides_the_jitter_of_a_breaker_too() {
    let open_time = |seed| {
        let backoff = Backoff::fixed().jitter(Jitter::Fraction(0.5));
        let settings = CircuitBreaker::builder()
            .open_backoff(backoff)
            .initial_state(BreakerState::Open);
        let breaker = settings
            .build_with_clock("payments", &TestClock::manual().seeded(seed))
            .unwrap();
        breaker.try_acquire().unwrap_err().retry_after()
    };
    assert_eq!(open_time(1), open_time(1));
    assert_ne!(open_time(1), open_time(2));
}

#[test]
fn the_system_clock_never_ends_a_sleep_early() {
    let clock = Clock::system();
    for length in [0, 1, 300, 2500].map(Duration::from_micros) {
        let started = clock.elapsed();
        clock.sleep_blocking(length);
        block_on(clock.sleep(length));
        assert!(clock.elapsed() - started >= length * 2);
    }
}

#[test]
fn a_short_timer_is_not_held_up_by_a_longer_one() {
    let clock = Clock::system();
    let long = Task::waiting(clock.sleep(secs(86_400)));
    clock.sleep_blocking(ms(20));
    assert!(!long.is_woken());
}

#[test]
fn a_timeout_wakes_the_task_that_polled_it_last() {
    let timeout = Timeout::builder().duration(ms(20)).build("search").unwrap();
    let mut call = Box::pin(timeout.run(hang));
    assert!(futures::FutureExt::now_or_never(&mut call).is_none());
    let result = thread::scope(|scope| scope.spawn(|| block_on(call)).join().unwrap());
    assert_eq!(reason(result), Some(Reason::TimedOut));
}

#[test]
fn a_deadline_can_be_awaited_and_does_not_move_a_sleepless_clock() {
    let clock = TestClock::sleepless();
    let deadline = seawall::Deadline::after(secs(5), &clock);
    let mut passed = std::pin::pin!(deadline.clone().passed());
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    assert!(passed.as_mut().poll(&mut context).is_pending());
    assert_eq!(deadline.remaining(), Some(secs(5)));

    clock.advance(secs(5));
    assert!(passed.poll(&mut context).is_ready());
}
