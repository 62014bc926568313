use std::thread;
use std::time::{Duration, Instant};

use seawall::{RateLimiter, RateLimiterSettings, Reason};

use crate::support::*;

fn node(server: &Server, settings: &RateLimiterSettings) -> RateLimiter {
    settings
        .clone()
        .shared(&server.store())
        .build("partner")
        .unwrap()
}

#[test]
#[ignore = "starts redis-server"]
fn racing_threads_on_three_nodes_get_exactly_the_limit() {
    let server = Server::start();
    let nodes = [(); 3].map(|()| node(&server, &quota(5000)));
    thread::scope(|scope| {
        for limiter in nodes.iter().chain(&nodes) {
            scope.spawn(|| admitted(limiter, 2000));
        }
    });
    let total = || nodes.iter().map(|it| it.metrics().admitted).sum::<u64>();
    // The other nodes give back what they had leased and did not use.
    eventually(|| admitted(&nodes[0], 100) == 0 && total() >= 5000);
    assert_eq!(total(), 5000);
}

#[test]
#[ignore = "starts redis-server"]
fn every_verb_counts_against_the_limit_from_the_first_call() {
    let server = Server::start();
    let limiter = node(&server, &quota(10));
    assert!(limiter.try_acquire().is_ok() && limiter.acquire_blocking().is_ok());
    assert!(pollster::block_on(limiter.run(|| async { succeed() })).is_ok());
    assert_eq!(limiter.reserve(2).unwrap().due_in(), Duration::ZERO);
    assert!(limiter.prepare(|_| succeed()).cost(6).call().is_err());
    assert!(limiter.prepare(|_| succeed()).cost(5).call().is_ok());

    let rejection = limiter.try_acquire().unwrap_err();
    assert_eq!(rejection.reason(), Reason::RateLimited);
    assert!(rejection.retry_after().is_some_and(|wait| wait <= AGES));
    assert_eq!(limiter.metrics().available, 0);
}

#[test]
#[ignore = "starts redis-server"]
fn a_restart_grants_no_fresh_quota_and_loses_none() {
    let server = Server::start();
    let runs = [(); 3].map(|()| {
        let store = server.store();
        let limiter = quota(50).shared(&store).build("partner").unwrap();
        let admitted = admitted(&limiter, 30);
        drop(limiter);
        store.wait_for_release();
        admitted
    });
    assert_eq!(runs, [30, 20, 0]);
}

#[test]
#[ignore = "starts redis-server"]
fn most_calls_make_no_round_trip_whether_admitted_or_refused() {
    let server = Server::start();
    let limiter = node(&server, &quota(50_000));
    assert_eq!(admitted(&limiter, 100_000), 50_000);
    assert!(server.scripts_run() <= 100_000 / 20);
}

#[test]
#[ignore = "starts redis-server"]
fn a_lease_dies_with_its_period() {
    let server = Server::start();
    let limiter = node(&server, &RateLimiter::builder().limit(1000).period(secs(1)));
    assert_eq!(admitted(&limiter, 100), 100);
    server.pause();
    thread::sleep(secs(1));
    let late = limiter.prepare(|_| succeed()).within(ms(100)).call();
    assert!(late.is_err());
}

#[test]
#[ignore = "starts redis-server"]
fn later_periods_are_promised_once_across_the_fleet() {
    let server = Server::start();
    let year = secs(365 * 24 * 60 * 60);
    let settings = RateLimiter::builder()
        .limit(2)
        .period(year)
        .max_wait(2 * year);
    let nodes = [(); 2].map(|()| node(&server, &settings));
    let periods_away = |turn: usize| {
        let reservation = nodes[turn % 2].reserve(1).ok()?;
        Some(reservation.due_in().div_duration_f64(year).ceil() as u32)
    };
    let promised: Vec<_> = (0..7).map(periods_away).collect();
    assert_eq!(
        promised,
        [Some(0), Some(0), Some(1), Some(1), Some(2), Some(2), None]
    );
}

#[test]
#[ignore = "starts redis-server"]
fn calls_that_may_wait_are_all_served_and_no_faster_than_the_limit() {
    let server = Server::start();
    let period = ms(200);
    // Thirty calls reach into the third period at least, or wait for 29 permits to be earned.
    for (burst, least) in [(None, period), (Some(1), period * 28 / 10)] {
        let settings = RateLimiter::builder()
            .limit(10)
            .period(period)
            .smooth_burst(burst);
        let nodes = [(); 3].map(|()| node(&server, &settings.clone().max_wait(PATIENCE)));
        let started = Instant::now();
        thread::scope(|scope| {
            for limiter in &nodes {
                scope.spawn(|| assert_eq!(admitted(limiter, 10), 10));
            }
        });
        assert!(started.elapsed() >= least);
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_smooth_limit_has_one_burst_for_the_fleet() {
    let server = Server::start();
    let settings = RateLimiter::builder()
        .limit(1)
        .period(secs(86_400))
        .smooth_burst(3);
    let (first, second) = (node(&server, &settings), node(&server, &settings));
    assert_eq!(
        (
            admitted(&first, 1),
            admitted(&second, 5),
            admitted(&first, 5)
        ),
        (1, 2, 0)
    );
}

#[test]
#[ignore = "starts redis-server"]
fn a_period_shorter_than_a_round_trip_still_admits() {
    let server = Server::start();
    let limiter = node(
        &server,
        &RateLimiter::builder().period(Duration::from_nanos(500)),
    );
    assert_eq!(admitted(&limiter, 20), 20);
}

#[test]
#[ignore = "starts redis-server"]
fn a_drain_reaches_every_node() {
    let server = Server::start();
    for settings in [quota(100), quota(100).smooth_burst(50)] {
        let (store, second) = (server.store(), node(&server, &settings));
        let first = settings.shared(&store).build("partner").unwrap();
        assert_eq!(admitted(&first, 5), 5);
        first.drain();
        assert_eq!(admitted(&first, 5), 0);
        drop(first);
        store.wait_for_release();
        assert_eq!(admitted(&second, 5), 0);
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_new_limit_counts_what_has_been_spent() {
    let server = Server::start();
    let limiter = node(&server, &quota(5));
    assert_eq!(admitted(&limiter, 10), 5);
    limiter.reconfigure(limiter.settings().limit(8)).unwrap();
    assert_eq!(admitted(&limiter, 10), 3);
}

#[test]
#[ignore = "starts redis-server"]
fn extreme_settings_overflow_nothing() {
    let server = Server::start();
    let settings = quota(u32::MAX)
        .period(Duration::MAX)
        .max_wait(Duration::MAX);
    let limiter = node(&server, &settings);
    assert_eq!(limiter.reserve(u32::MAX).unwrap().due_in(), Duration::ZERO);
    assert!(limiter.reserve(u32::MAX).unwrap().due_in() > AGES);
    assert!(limiter.try_acquire().is_err());
    assert!(is_whole(limiter.metrics().fleet, 1));
}

#[test]
#[ignore = "starts redis-server"]
fn a_lower_limit_ends_the_lease_and_loses_none_of_it() {
    let server = Server::start();
    let limiter = node(&server, &quota(1_000_000));
    assert_eq!(admitted(&limiter, 5000), 5000);
    limiter.reconfigure(limiter.settings().limit(5003)).unwrap();
    assert_eq!(admitted(&limiter, 5000), 3);
}

#[test]
#[ignore = "starts redis-server"]
fn a_limit_for_a_long_period_is_not_granted_within_a_short_one() {
    let server = Server::start();
    let short = node(&server, &quota(10).period(AGES / 10));
    assert_eq!(admitted(&short, 1), 1);
    assert_eq!(admitted(&node(&server, &quota(100)), 100), 9);
}

#[test]
#[ignore = "starts redis-server"]
fn a_node_whose_clock_runs_ahead_gets_no_fresh_quota() {
    let (server, clock) = (Server::start(), seawall::TestClock::manual());
    let settings = quota(5).shared(&server.store());
    let limiter = settings.build_with_clock("partner", &clock).unwrap();
    assert_eq!(admitted(&limiter, 9), 5);
    clock.advance(2 * AGES);
    assert_eq!(admitted(&limiter, 9), 0);
}
