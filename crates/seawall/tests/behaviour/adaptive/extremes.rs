use std::time::Duration;

use seawall::{AdaptiveLimit, AdaptiveThrottle, FaultInjector, Pipeline, Priority, TestClock};

use crate::support::*;

#[test]
fn the_limit_the_throttle_and_the_injector_take_the_smallest_and_largest_settings() {
    let stages = |count, time| {
        let limit = AdaptiveLimit::builder().min_limit(count).max_limit(count);
        let throttle = AdaptiveThrottle::builder().window(time).failure_rate(0.0);
        Pipeline::builder()
            .stage(limit.max_wait(time).max_waiting(count))
            .stage(throttle.minimum_calls(count).max_rejection_rate(100.0))
            .stage(FaultInjector::builder().latency(time).latency_rate(50.0))
    };
    let clock = TestClock::sleepless();
    let pipeline = stages(1, TICK).build_with_clock("edge", &clock).unwrap();
    for count in [1, u32::MAX] {
        for time in [TICK, Duration::MAX] {
            pipeline.reconfigure(stages(count, time)).unwrap();
            for priority in [Priority::Critical, Priority::High, Priority::Low].repeat(30) {
                for operation in [succeed, fail] {
                    let call = pipeline.prepare(operation).priority(priority);
                    _ = call.within(secs(1_000_000)).call();
                }
            }
            let limit = pipeline.adaptive_limit().unwrap().metrics();
            assert_eq!((limit.limit, limit.running, limit.rejected), (count, 0, 0));
            let throttle = pipeline.adaptive_throttle().unwrap().metrics();
            assert!((0.0..=100.0).contains(&throttle.rejection_rate));
        }
    }
}
