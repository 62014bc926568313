//! A setting that was mistyped can be put right, and that gives nobody a fresh quota.

use std::thread::sleep;

use seawall::BreakerState::Open;
use seawall::{CircuitBreaker, RateLimiter, RateLimiterSettings};
use seawall_redis::RedisStore;

use crate::support::*;

const PERIOD: &str = "seawall:v1:{limiter:partner}:period";

fn store(server: &Server) -> RedisStore {
    server.settings().lease(secs(2)).build().unwrap()
}

fn node(server: &Server, settings: RateLimiterSettings) -> RateLimiter {
    settings.shared(&store(server)).build("partner").unwrap()
}

fn shorten(limiter: &RateLimiter) {
    let corrected = limiter.settings().period(ms(200));
    limiter.reconfigure(corrected).unwrap();
}

/// Watches for longer than a lease and two periods.
fn never(mut is_so: impl FnMut() -> bool) {
    for _ in 0..35 {
        assert!(!is_so());
        sleep(ms(100));
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_long_period_ends_once_every_node_has_a_shorter_one() {
    let server = Server::start();
    let nodes = [(); 2].map(|()| node(&server, quota(5)));
    assert_eq!(admitted(&nodes[0], 9), 5);
    shorten(&nodes[0]);
    never(|| nodes.iter().any(|node| admitted(node, 1) > 0));
    shorten(&nodes[1]);
    for node in &nodes {
        eventually(|| admitted(node, 1) == 1);
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_node_that_returns_with_the_long_period_gets_only_what_was_left_of_it() {
    let server = Server::start();
    let first = node(&server, quota(10));
    assert!(first.reserve(7).is_ok());
    eventually(|| server.ask::<u32>(&format!("HGET {PERIOD} used")) == 7);
    drop(first);

    let short = node(&server, quota(1).period(ms(200)));
    eventually(|| admitted(&short, 1) == 1);
    drop(short);
    eventually(|| !server.ask::<bool>(&format!("EXISTS {PERIOD}")));
    assert_eq!(admitted(&node(&server, quota(10)), 10), 3);
}

#[test]
#[ignore = "starts redis-server"]
fn a_period_with_promises_runs_to_its_end() {
    let server = Server::start();
    let limiter = node(&server, quota(5).max_wait(AGES));
    let _reserved = [5, 1].map(|permits| limiter.reserve(permits).unwrap());
    shorten(&limiter);
    never(|| limiter.try_acquire().is_ok());
}

#[test]
#[ignore = "starts redis-server"]
fn a_shorter_period_applies_to_a_smooth_limit_and_in_an_outage() {
    for (burst, is_down) in [(Some(5), false), (Some(5), true), (None, true)] {
        let mut server = Server::start();
        let limiter = node(&server, quota(5).smooth_burst(burst));
        if is_down {
            server.kill();
            eventually(|| is_degraded(limiter.metrics().fleet));
        }
        assert_eq!(admitted(&limiter, 9), 5);
        shorten(&limiter);
        eventually(|| admitted(&limiter, 1) == 1);
    }
}

#[test]
#[ignore = "starts redis-server"]
fn the_debt_of_a_larger_burst_lasts_as_long_as_its_own_pace_would_take() {
    let small = RateLimiter::builder().limit(10).smooth_burst(10);
    for (period, is_forgiven) in [(secs(2), true), (AGES, false)] {
        let server = Server::start();
        let settings = quota(1_000_000).period(period).smooth_burst(1_000_000);
        let (large, small) = (node(&server, settings), node(&server, small.clone()));
        assert!(large.reserve(1_000_000).is_ok());
        drop(large);
        match is_forgiven {
            true => eventually(|| admitted(&small, 1) == 1),
            false => never(|| admitted(&small, 1) == 1),
        }
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_long_open_wait_ends_once_every_node_has_a_shorter_one() {
    let server = Server::start();
    let nodes = [(); 2].map(|()| touchy(AGES).shared(&store(&server)).build("pay").unwrap());
    eventually(|| nodes.iter().all(|node| is_whole(node.metrics().fleet, 2)));
    nodes[0].transition_to(Open);
    eventually(|| all_are(&nodes, Open));
    let shorten = |node: &CircuitBreaker| {
        let corrected = node.settings().open_wait(ms(100));
        node.reconfigure(corrected).unwrap();
    };
    shorten(&nodes[1]);
    never(|| nodes[1].try_acquire().is_ok());
    shorten(&nodes[0]);
    for node in &nodes {
        eventually(|| node.call(succeed).is_ok());
    }
}
