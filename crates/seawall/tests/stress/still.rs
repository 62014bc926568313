//! Crowds on a clock that stands still, where there is one right number of admissions.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use seawall::{CircuitBreaker, RateLimiter, TestClock, Window};

use crate::support::{Count, OnDrop, crowd_size, in_a_crowd, while_meddling, without_hanging};

fn succeed() -> Result<(), &'static str> {
    Ok(())
}

#[test]
fn a_quota_is_spent_exactly_once_while_its_pace_and_mode_change() {
    const QUOTA: u32 = 60_000;
    without_hanging(|| {
        let mut random = Rng::with_seed(1);
        let mut settings = || {
            RateLimiter::builder()
                .limit(QUOTA)
                .period(Duration::from_secs(random.u64(1..=1000)))
                .smooth_burst((random.u8(..4) > 0).then_some(QUOTA))
        };
        let built = settings().build_with_clock("quota", &TestClock::manual());
        let (limiter, admitted) = (built.unwrap(), Count::default());
        let calls_each = 2 * u64::from(QUOTA) / crowd_size();

        let spend =
            |_| (0..calls_each).for_each(|_| _ = limiter.call(succeed).map(|()| admitted.add()));
        while_meddling(
            || limiter.reconfigure(settings()).unwrap(),
            || in_a_crowd(spend),
        );

        let totals = limiter.metrics();
        assert_eq!((admitted.get(), totals.available), (QUOTA.into(), 0));
        assert_eq!(totals.admitted, admitted.get());
        assert_eq!(totals.admitted + totals.rejected, calls_each * crowd_size());
    });
}

type LastCall = Box<OnDrop<Box<dyn FnMut()>>>;

thread_local! {
    static LAST_CALL: Cell<Option<LastCall>> = const { Cell::new(None) };
}

/// Half of the threads set up their last call before they have a stripe, and half after, so that it
/// comes on either side of giving the stripe back.
#[test]
fn a_window_holds_every_call_of_threads_that_call_even_as_they_exit() {
    const CROWDS: u64 = 10;
    const CALLS: u64 = 500;
    without_hanging(|| {
        let settings = CircuitBreaker::builder().window(Window::Calls(10_000_000));
        let built = settings.build_with_clock("window", &TestClock::manual());
        let breaker = built.unwrap();

        let work = |thread: u64| {
            for call in 0..CALLS {
                if call == thread % 2 * (CALLS - 1) {
                    let breaker = breaker.clone();
                    let last = move || breaker.call(succeed).unwrap();
                    LAST_CALL.set(Some(Box::new(OnDrop(Box::new(last)))));
                }
                _ = breaker.call(|| {
                    if call % 100 == 99 {
                        Err("down")
                    } else {
                        Ok(())
                    }
                });
            }
        };
        let collect = || {
            breaker.metrics();
            thread::yield_now();
        };
        while_meddling(collect, || (0..CROWDS).for_each(|_| in_a_crowd(work)));

        let (totals, threads) = (breaker.metrics(), CROWDS * crowd_size());
        assert_eq!(totals.window_calls, threads * (CALLS + 1));
        assert_eq!(totals.window_failed, threads * CALLS / 100);
        assert_eq!(totals.succeeded + totals.failed, totals.window_calls);
    });
}
