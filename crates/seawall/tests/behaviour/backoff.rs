use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use seawall::{Backoff, Jitter, Retry, RetrySettings, TestClock};

use crate::support::*;

/// The first `count` waits of a call that keeps failing.
fn seeded_waits(settings: &RetrySettings, count: u32, seed: u64) -> Vec<Duration> {
    let clock = TestClock::sleepless().seeded(seed);
    let settings = settings.clone().max_attempts(count + 1);
    let retry = settings.build_with_clock("feed", &clock).unwrap();
    let log = Log::of(retry.events());
    retry.prepare(fail).call().unwrap_err();
    log.waits()
}

fn waits(settings: &RetrySettings, count: u32) -> Vec<Duration> {
    seeded_waits(settings, count, 0)
}

fn from(wait: Duration, backoff: Backoff) -> RetrySettings {
    Retry::builder().wait(wait).backoff(backoff)
}

/// The waits lie within `range`, fall in every fifth of it, and hardly ever repeat.
#[track_caller]
fn assert_spread(waits: &[Duration], range: RangeInclusive<Duration>) {
    assert!(waits.iter().all(|wait| range.contains(wait)), "{waits:?}");
    let width = *range.end() - *range.start();
    let fifth = |wait: &Duration| ((*wait - *range.start()).div_duration_f64(width) * 4.999) as u8;
    assert_eq!(
        waits.iter().map(fifth).collect::<BTreeSet<_>>().len(),
        5,
        "{waits:?}"
    );
    assert!(
        BTreeSet::from_iter(waits).len() > waits.len() * 9 / 10,
        "{waits:?}"
    );
}

#[test]
fn retry_delays_stay_in_range() {
    assert_eq!(waits(&Retry::builder().wait(ms(50)), 3), [ms(50); 3]);
    let cycle = Retry::builder().backoff(Backoff::cycle([1, 5, 2].map(ms)));
    assert_eq!(waits(&cycle, 7), [1, 5, 2, 1, 5, 2, 1].map(ms));

    let jittered = |jitter| from(ms(100), Backoff::fixed().jitter(jitter));
    let capped = Backoff::exponential(2.0)
        .max(secs(1))
        .jitter(Jitter::Fraction(0.5));
    for (settings, range) in [
        (jittered(Jitter::Spread(ms(25))), ms(75)..=ms(125)),
        (jittered(Jitter::Fraction(0.1)), ms(90)..=ms(110)),
        (jittered(Jitter::Full), ms(0)..=ms(100)),
        (
            Retry::builder().backoff(Backoff::range(ms(20), ms(80))),
            ms(20)..=ms(80),
        ),
        (from(ms(100), capped), ms(500)..=secs(1)),
        (
            from(ms(100), Backoff::decorrelated().max(secs(1))),
            ms(100)..=secs(1),
        ),
    ] {
        let drawn = seeded_waits(&settings, 300, 1);
        assert!(drawn.iter().all(|wait| wait <= range.end()));
        // The growing ones have reached their cap by then.
        assert_spread(&drawn[4..], range);
        assert_eq!(drawn, seeded_waits(&settings, 300, 1));
        assert_ne!(drawn, seeded_waits(&settings, 300, 2));
    }
}

#[test]
fn blocking_and_async_calls_draw_the_same_waits() {
    let expected = waits(&Retry::builder(), 20);
    both_ways(|way| {
        let retry = Retry::builder()
            .max_attempts(21)
            .build_with_clock("feed", &way.clock)
            .unwrap();
        let log = Log::of(retry.events());
        call!(way, retry, fail).unwrap_err();
        assert_eq!(log.waits(), expected);
    });
}

#[test]
fn by_default_waits_double_up_to_thirty_seconds_and_vary_by_half() {
    let calls: Vec<_> = (0..100)
        .map(|seed| seeded_waits(&Retry::builder(), 12, seed))
        .collect();
    for (index, range) in [
        (0, ms(50)..=ms(150)),
        (1, ms(100)..=ms(300)),
        (5, ms(1600)..=ms(4800)),
        (11, secs(15)..=secs(30)),
    ] {
        assert_spread(
            &Vec::from_iter(calls.iter().map(|waits| waits[index])),
            range,
        );
    }
}

#[test]
fn a_decorrelated_wait_is_at_most_three_times_the_one_before() {
    let drawn = waits(&from(ms(100), Backoff::decorrelated().max(secs(60))), 200);
    assert!(drawn[0] <= ms(300));
    assert!(drawn.windows(2).all(|pair| pair[1] <= pair[0] * 3 + ms(1)));
    assert!(drawn.iter().any(|wait| *wait > secs(10)));
}

#[test]
fn jitter_wider_than_the_wait_stops_at_zero() {
    let settings = from(ms(10), Backoff::fixed().jitter(Jitter::Spread(ms(90))));
    assert_spread(&waits(&settings, 200), ms(0)..=ms(100));
}

#[test]
fn the_cap_holds_for_every_shape() {
    for settings in [
        from(secs(9), Backoff::fixed().max(secs(2))),
        from(secs(9), Backoff::decorrelated().max(secs(2))),
        Retry::builder().backoff(Backoff::range(secs(5), secs(9)).max(secs(2))),
        Retry::builder().backoff(Backoff::cycle([secs(9)]).max(secs(2))),
        Retry::builder().backoff(Backoff::custom(|_, _| Duration::MAX).max(secs(2))),
    ] {
        assert_eq!(waits(&settings, 3), [secs(2); 3], "{settings:?}");
    }
}

#[test]
fn enormous_growth_saturates_at_the_cap() {
    for backoff in [
        Backoff::exponential(f64::MAX),
        Backoff::exponential(1e9).whole_milliseconds(),
    ] {
        let drawn = waits(&from(ms(1), backoff.clone().max(secs(60))), 2000);
        assert!(drawn[1..].iter().all(|wait| *wait == secs(60)));
        assert_eq!(
            waits(&from(Duration::MAX, backoff.clone().max(secs(60))), 2),
            [secs(60); 2]
        );
        assert_eq!(
            waits(&from(Duration::ZERO, backoff), 5),
            [Duration::ZERO; 5]
        );
    }
}

#[test]
fn steps_are_rounded_to_milliseconds_only_on_request() {
    let backoff = Backoff::exponential(1.5);
    let exact = [5000, 7500, 11_250, 16_875].map(Duration::from_micros);
    assert_eq!(waits(&from(ms(5), backoff.clone()), 4), exact);
    let rounded = backoff.whole_milliseconds();
    assert_eq!(
        waits(&from(ms(5), rounded.clone()), 4),
        [5, 7, 10, 15].map(ms)
    );
    assert_eq!(waits(&from(ms(1), rounded), 3), [ms(1); 3]);
}
