//! A delay that follows the latencies that it sees.

use std::time::Duration;

use super::*;

fn following(settings: HedgeSettings) -> Scene {
    Scene::new(Pipeline::builder().stage(settings))
}

impl Scene {
    fn see(&self, calls: u32, latency: u64, answer: Answer) {
        for _ in 0..calls {
            _ = self.play(&[(latency, answer); 2]);
        }
    }

    fn delay(&self) -> Duration {
        self.hedge().metrics().delay
    }
}

#[test]
fn hedge_follows_the_95th_percentile() {
    let scene = following(Hedge::builder());
    let mut random = fastrand::Rng::with_seed(7);
    // One attempt in ten is in a long tail, where most hedges win.
    let mut latency = || match random.u32(0..10) {
        0 => random.u64(50..850),
        _ => random.u64(10..50),
    };
    let mut hedges_in = |calls| {
        let before = scene.totals()[1];
        for _ in 0..calls {
            scene
                .play(&[(latency(), Ok(1)), (latency(), Ok(2))])
                .unwrap();
        }
        scene.totals()[1] - before
    };
    hedges_in(1000);
    let hedges = hedges_in(4000);
    assert!((180..=220).contains(&hedges), "{hedges} of 4000");
    // The true percentile is 450 ms, and that of 1000 samples has a standard error of 55.
    assert!(
        (ms(285)..ms(615)).contains(&scene.delay()),
        "{:?}",
        scene.delay()
    );
}

#[test]
fn it_waits_a_second_or_as_told_until_it_has_seen_enough() {
    for (settings, first) in [(Hedge::builder(), 1000), (after(300).percentile(95.0), 300)] {
        let scene = following(settings);
        scene.see(19, 40, Ok(1));
        assert_eq!(scene.delay(), ms(first));
        scene.see(1, 40, Ok(1));
        assert_eq!(scene.delay(), ms(40));
    }
}

#[test]
fn the_highest_percentile_needs_a_full_window_and_the_lowest_does_not() {
    for (percent, calls) in [(99.9, 1000), (1.0, 20)] {
        let scene = following(Hedge::builder().percentile(percent));
        scene.see(calls - 1, 40, Ok(1));
        assert_eq!(scene.delay(), secs(1));
        scene.see(1, 40, Ok(1));
        assert_eq!(scene.delay(), ms(40));
    }
}

#[test]
fn instant_answers_never_bring_the_delay_below_its_minimum() {
    for (settings, least) in [
        (Hedge::builder(), 1),
        (Hedge::builder().min_delay(ms(8)), 8),
    ] {
        let scene = following(settings);
        scene.see(20, 0, Ok(1));
        assert_eq!(scene.delay(), ms(least));
    }
}

#[test]
fn attempts_that_hang_never_take_the_delay_above_its_maximum() {
    let scene = following(Hedge::builder().max_delay(ms(100)));
    for _ in 0..100 {
        scene.see(9, 10, Ok(1));
        assert_eq!(scene.play(&[(u64::MAX, Ok(1)), (10, Ok(2))]).unwrap(), 2);
    }
    assert_eq!(scene.delay(), ms(100));
}

#[test]
fn it_follows_a_service_that_gets_slower_and_then_quicker() {
    let scene = following(Hedge::builder());
    for (calls, latency) in [(1000, 10), (60, 200), (1000, 5)] {
        scene.see(calls, latency, Ok(1));
        assert_eq!(scene.delay(), ms(latency));
    }
}

#[test]
fn quick_failures_do_not_shorten_the_delay_and_slow_ones_lengthen_it() {
    let scene = following(Hedge::builder());
    scene.see(20, 40, Ok(1));
    scene.see(1000, 1, DOWN);
    assert_eq!(scene.delay(), ms(40));
    scene.see(20, 500, DOWN);
    assert!(scene.delay() >= ms(500));
}

#[test]
fn a_fixed_delay_stays_and_new_settings_keep_what_it_has_seen() {
    let scene = following(Hedge::builder());
    scene.see(10, 10, Ok(1));
    scene.see(10, 90, Ok(1));
    let hedge = scene.hedge();
    hedge.reconfigure(after(300)).unwrap();
    scene.see(40, 1, Ok(1));
    assert_eq!(scene.delay(), ms(300));
    hedge
        .reconfigure(Hedge::builder().percentile(50.0))
        .unwrap();
    assert_eq!(scene.delay(), ms(10));
}

#[test]
fn settings_have_their_defaults_and_their_ranges() {
    let settings = Hedge::builder();
    assert_eq!(
        (settings.get_percentile(), after(5).get_percentile()),
        (Some(95.0), None)
    );
    assert_eq!(settings.get_max_attempts(), 2);
    for (settings, named) in [
        (Hedge::builder().percentile(100.0), "percentile"),
        (Hedge::builder().percentile(0.95), "percentile"),
        (Hedge::builder().percentile(f64::NAN), "percentile"),
        (after(0).percentile(95.0), "delay"),
        (Hedge::builder().min_delay(ms(0)), "min_delay"),
        (Hedge::builder().max_delay(ms(0)), "max_delay"),
        (Hedge::builder().max_attempts(0), "max_attempts"),
        (Hedge::builder().max_attempts(101), "max_attempts"),
    ] {
        assert_eq!(
            settings.build("h").unwrap_err().problems()[0].setting(),
            named
        );
    }
}
