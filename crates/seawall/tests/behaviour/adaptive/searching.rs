//! Where the limit goes, in front of a service with a fixed number of workers.

use std::collections::VecDeque;
use std::time::Duration;

use seawall::{AdaptiveLimit, AdaptiveLimitSettings, Permit, TestClock, Verdict};

use super::build;
use crate::support::*;

/// Workers that take requests from one queue in order, and a limit in front of them.
struct Service {
    clock: TestClock,
    limit: AdaptiveLimit,
    /// When each worker is next free, the earliest first.
    free_at: VecDeque<Duration>,
    work: Duration,
    verdict: Verdict,
    /// With when each began and will end.
    running: VecDeque<(Duration, Duration, Permit)>,
}

#[derive(Debug, Default)]
struct Tally {
    finished: u64,
    refused: u64,
    slowest: Duration,
}

impl Service {
    /// At 10 ms a request, each worker finishes 100 a second.
    fn with_workers(workers: usize) -> Self {
        Self::behind(AdaptiveLimit::builder(), workers)
    }

    fn behind(settings: AdaptiveLimitSettings, workers: usize) -> Self {
        let clock = TestClock::manual();
        Self {
            limit: build(settings, &clock),
            clock,
            free_at: vec![Duration::ZERO; workers].into(),
            work: ms(10),
            verdict: Verdict::success(),
            running: VecDeque::new(),
        }
    }

    fn send(&mut self, rate: u32, seconds: u32) -> Tally {
        let mut tally = Tally::default();
        for _ in 0..rate * seconds {
            let now = self.clock.elapsed() + secs(1) / rate;
            while let Some((began, ends, permit)) = self.running.pop_front_if(|it| it.1 <= now) {
                self.clock
                    .advance(ends.saturating_sub(self.clock.elapsed()));
                permit.finish(self.verdict);
                tally.finished += 1;
                tally.slowest = tally.slowest.max(ends - began);
            }
            self.clock.advance(now - self.clock.elapsed());
            let Ok(permit) = self.limit.try_acquire() else {
                tally.refused += 1;
                continue;
            };
            let ends = self.free_at.pop_front().unwrap().max(now) + self.work;
            self.free_at.push_back(ends);
            self.running.push_back((now, ends, permit));
        }
        tally
    }

    fn baseline_ms(&self) -> u128 {
        self.limit
            .metrics()
            .baseline
            .unwrap()
            .as_micros()
            .div_ceil(500)
            / 2
    }
}

#[test]
fn it_finds_a_capacity_below_or_above_its_initial_limit() {
    for workers in [2, 20, 100] {
        let (mut service, capacity) = (Service::with_workers(workers), workers as u32 * 100);
        service.send(capacity * 2, 3);
        let tally = service.send(capacity * 2, 2);
        assert!(
            tally.finished * 100 >= u64::from(capacity) * 2 * 95,
            "{workers}: {tally:?}"
        );
        assert!(tally.slowest <= ms(30), "{workers}: {tally:?}");
    }
}

#[test]
fn its_baseline_does_not_creep_under_lasting_overload() {
    let mut service = Service::with_workers(4);
    service.send(800, 5);
    for _ in 0..10 {
        let tally = service.send(800, 30);
        assert!((10..=13).contains(&service.baseline_ms()));
        assert!(
            tally.finished >= 11_400 && tally.slowest <= ms(30),
            "{tally:?}"
        );
    }
}

#[test]
fn light_traffic_is_never_limited() {
    let mut service = Service::with_workers(20);
    assert_eq!(service.send(300, 30).refused, 0);
    assert_eq!(service.limit.metrics().limit, u32::MAX);
}

#[test]
fn a_limit_that_was_asked_for_grows_under_load_and_comes_back() {
    let mut service = Service::behind(AdaptiveLimit::builder().initial_limit(5), 100);
    service.send(3000, 1);
    assert_eq!(service.send(3000, 1).refused, 0);
    service.send(100, 20);
    assert_eq!(service.limit.metrics().limit, 5);
}

#[test]
fn the_limit_goes_away_once_the_overload_is_over() {
    let mut service = Service::with_workers(4);
    let log = Log::of(service.limit.events().notable());
    service.send(800, 1);
    assert!(log.phrases()[0].starts_with("limited the calls at once to"));

    service.send(200, 8);
    assert_eq!(service.limit.metrics().limit, u32::MAX);
    assert_eq!(log.phrases().last().unwrap(), "lifted its limit");
}

#[test]
fn it_follows_a_service_that_loses_workers_and_gets_them_back() {
    let mut service = Service::with_workers(20);
    service.send(1500, 3);

    service.free_at.truncate(5);
    service.send(1500, 2);
    let tally = service.send(1500, 5);
    assert!(
        tally.finished >= 2375 && tally.slowest <= ms(30),
        "{tally:?}"
    );

    (0..15).for_each(|_| service.free_at.push_front(Duration::ZERO));
    service.send(1500, 1);
    assert_eq!(service.send(1500, 3).refused, 0);
}

#[test]
fn it_accepts_a_service_that_has_become_slower_for_good() {
    let mut service = Service::with_workers(200);
    service.send(500, 3);

    service.work = ms(100);
    service.send(500, 10);
    assert_eq!(service.send(500, 10).refused, 0);
    assert_eq!(service.baseline_ms(), 100);
}

#[test]
fn it_expects_more_of_a_service_that_has_become_quicker() {
    let mut service = Service::with_workers(4);
    service.work = ms(100);
    service.send(80, 10);

    service.work = ms(10);
    service.send(800, 20);
    assert!((10..=13).contains(&service.baseline_ms()));
    assert!(service.send(800, 5).slowest <= ms(30));
}

#[test]
fn quick_failures_do_not_pass_for_a_quick_service() {
    let mut service = Service::with_workers(20);
    service.send(1000, 2);

    (service.work, service.verdict) = (ms(1), Verdict::failure());
    service.send(1000, 5);
    assert_eq!(service.baseline_ms(), 10);
}

#[test]
fn slow_failures_bring_it_down_and_leave_the_baseline_alone() {
    let mut service = Service::with_workers(200);
    service.send(500, 2);

    (service.work, service.verdict) = (ms(200), Verdict::failure());
    service.send(500, 15);
    assert_eq!(
        (service.limit.metrics().limit, service.baseline_ms()),
        (1, 10)
    );

    (service.work, service.verdict) = (ms(10), Verdict::success());
    service.send(500, 2);
    assert_eq!(service.send(500, 2).refused, 0);
}

#[test]
fn it_stays_between_its_bounds() {
    let bounded = || AdaptiveLimit::builder().min_limit(10).max_limit(30);
    let mut roomy = Service::behind(bounded(), 100);
    roomy.send(5000, 1);
    assert_eq!(roomy.limit.metrics().limit, 30);

    (roomy.work, roomy.verdict) = (ms(200), Verdict::failure());
    roomy.send(500, 10);
    assert_eq!(roomy.limit.metrics().limit, 10);
}

#[test]
fn new_settings_keep_what_it_has_learned() {
    let mut service = Service::with_workers(2);
    service.send(400, 5);
    let before = service.limit.metrics();

    let settings = service.limit.settings().max_wait(secs(1));
    service.limit.reconfigure(settings).unwrap();
    assert_eq!(service.limit.metrics(), before);
    assert!(before.limit < 10);
}
