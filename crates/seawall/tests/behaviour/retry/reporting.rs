//! A retry's events and counters.

use seawall::Attempt;

use super::{attempts, build};
use crate::support::*;

#[test]
fn retry_listeners_see_the_whole_call() {
    both_ways(|way| {
        let retry = build(attempts(3), &way.clock);
        let log = Log::of(retry.events());
        assert_eq!(call!(way, retry, succeed_at(2)).unwrap(), 2);
        let load = |attempt: Attempt| Err::<Vec<u8>, _>(format!("reset {}", attempt.number()));
        call!(way, retry, load).unwrap_err();
        assert_eq!(
            log.phrases(),
            [
                "started a call",
                "waits 1.0s after attempt 1 failed: service is down",
                "succeeded after 2 attempts",
                "started a call",
                "waits 1.0s after attempt 1 failed: reset 1",
                "waits 1.0s after attempt 2 failed: reset 2",
                "gave up after 3 attempts, as no attempts were left: reset 3",
            ]
        );
    });
}

#[test]
fn each_call_is_in_one_counter() {
    both_ways(|way| {
        let retry = build(attempts(3).ignore(Trouble::Invalid.kind()), &way.clock);
        let counters = || {
            let metrics = retry.metrics();
            [
                metrics.succeeded_without_retry,
                metrics.succeeded_with_retry,
                metrics.failed_without_retry,
                metrics.failed_with_retry,
                metrics.cancelled,
            ]
        };
        call!(way, retry, succeed).unwrap();
        assert_eq!(counters(), [1, 0, 0, 0, 0]);
        call!(way, retry, succeed_at(2)).unwrap();
        assert_eq!(counters(), [1, 1, 0, 0, 0]);
        call!(way, retry, |_| Answer::Err(Trouble::Invalid)).unwrap_err();
        assert_eq!(counters(), [1, 1, 1, 0, 0]);
        call!(way, retry, fail).unwrap_err();
        assert_eq!(counters(), [1, 1, 1, 1, 0]);
        assert_panics(|| call!(way, retry, unreachable));
        assert_eq!(counters(), [1, 1, 1, 1, 1]);
        call!(way, retry, fail, within(ms(1))).unwrap_err();
        assert_eq!(counters(), [1, 1, 2, 1, 1]);
        assert_eq!(retry.metrics().retries, 3);
    });
}
