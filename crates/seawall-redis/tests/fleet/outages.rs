//! What one node does without its store.

use std::thread::sleep;
use std::time::Duration;

use seawall::{Bulkhead, EventKind, RateLimiter};
use seawall_redis::{RedisStore, WhenUnreachable};

use crate::support::*;

/// The first call may be refused if the machine stalls for the whole timeout.
fn degraded_limiter(settings: seawall::RateLimiterSettings, store: &RedisStore) -> RateLimiter {
    let limiter = settings.shared(store).build("partner").unwrap();
    eventually(|| is_degraded(limiter.metrics().fleet));
    limiter
}

#[test]
fn a_node_without_its_store_takes_its_share_or_refuses_or_admits() {
    let (_listener, store) = silent_store();
    for (fallback, permits, slots) in [
        (WhenUnreachable::Share, 10, 2),
        (WhenUnreachable::Refuse, 0, 0),
        (WhenUnreachable::Admit, 50, 50),
    ] {
        let store = store.clone().expected_nodes(4).when_unreachable(fallback);
        let store = store.build().unwrap();
        assert_eq!(admitted(&degraded_limiter(quota(43), &store), 50), permits);
        assert_eq!(
            admitted(&degraded_limiter(quota(43).smooth_burst(40), &store), 50),
            permits
        );

        let bulkhead = Bulkhead::builder().max_concurrent_calls(9).shared(&store);
        let bulkhead = bulkhead.build("partner").unwrap();
        eventually(|| is_degraded(bulkhead.metrics().fleet));
        let held: Vec<_> = (0..50)
            .filter_map(|_| bulkhead.try_acquire().ok())
            .collect();
        assert_eq!(held.len(), slots);
    }
}

#[test]
fn a_call_that_is_waiting_for_a_silent_store_is_decided_without_it() {
    let (_listener, store) = silent_store();
    let store = store.timeout(secs(2)).expected_nodes(1).build().unwrap();
    let limiter = quota(1).shared(&store).build("partner").unwrap();
    assert_eq!(admitted(&limiter, 3), 1);
    let bulkhead = Bulkhead::builder().shared(&store).build("partner").unwrap();
    assert!(bulkhead.call(succeed).is_ok());
}

#[test]
fn a_share_is_promised_from_later_periods_like_the_whole() {
    let (_listener, store) = silent_store();
    let store = store.expected_nodes(2).build().unwrap();
    let limiter = degraded_limiter(quota(4).max_wait(AGES), &store);
    let is_immediate = |_| Some(limiter.reserve(1).ok()?.due_in() == Duration::ZERO);
    let rulings: Vec<_> = (0..5).map(is_immediate).collect();
    assert_eq!(
        rulings,
        [Some(true), Some(true), Some(false), Some(false), None]
    );
}

#[test]
#[ignore = "starts redis-server"]
fn an_outage_is_announced_and_what_was_spent_outlives_an_empty_store() {
    let mut server = Server::start();
    let limiter = quota(30).shared(&server.store()).build("partner").unwrap();
    let events = limiter.events().notable().buffer(100);
    assert_eq!(admitted(&limiter, 10), 10);

    server.kill();
    eventually(|| is_degraded(limiter.metrics().fleet));
    assert_eq!(admitted(&limiter, 5), 5);
    server.restart();
    let mut heard = Vec::new();
    eventually(|| {
        heard.extend(events.drain().iter().map(|event| event.kind().clone()));
        heard
            .iter()
            .any(|kind| matches!(kind, EventKind::Healed { .. }))
    });
    let address = format!("127.0.0.1:{}", server.port);
    assert!(matches!(&heard[0], EventKind::Degraded { error, .. } if error.contains(&address)));

    let other = quota(30).shared(&server.store()).build("partner").unwrap();
    assert_eq!(admitted(&other, 30), 15);
}

#[test]
#[ignore = "starts redis-server"]
fn a_store_that_refuses_writes_counts_as_gone() {
    let server = Server::start();
    let limiter = quota(30).shared(&server.store()).build("partner").unwrap();
    let (primary, _) = silent_store();
    let port = primary.local_addr().unwrap().port();
    server.ask::<()>(&format!("REPLICAOF 127.0.0.1 {port}"));
    eventually(|| is_degraded(limiter.metrics().fleet));
    server.ask::<()>("REPLICAOF NO ONE");
    server.ask::<()>("SCRIPT FLUSH");
    eventually(|| is_whole(limiter.metrics().fleet, 1));
}

#[test]
#[ignore = "starts redis-server"]
fn a_listener_that_blocks_holds_up_no_call() {
    let mut server = Server::start();
    let limiter = quota(30).shared(&server.store()).build("partner").unwrap();
    let (_keep_blocked, blocked) = std::sync::mpsc::channel::<()>();
    let blocked = std::sync::Mutex::new(blocked);
    let _listener = limiter.events().notable().subscribe(move |event| {
        if matches!(event.kind(), EventKind::Degraded { .. }) {
            let _released = blocked.lock().unwrap().recv();
        }
    });
    server.kill();
    eventually(|| is_degraded(limiter.metrics().fleet));
    server.restart();
    eventually(|| !server.keys().is_empty());
    assert_eq!(admitted(&limiter, 40), 30);
}

#[test]
#[ignore = "starts redis-server"]
fn the_connection_closes_when_the_store_and_its_policies_have_gone() {
    let server = Server::start();
    let clients = || server.ask::<String>("CLIENT LIST").lines().count();
    let limiter = quota(30).shared(&server.store()).build("partner").unwrap();
    assert_eq!(admitted(&limiter, 1), 1);
    eventually(|| clients() == 2);
    drop(limiter);
    eventually(|| clients() == 1);
}

#[test]
fn a_lower_limit_lowers_the_share_at_once() {
    let (_listener, store) = silent_store();
    let limiter = degraded_limiter(quota(100), &store.expected_nodes(2).build().unwrap());
    assert_eq!(admitted(&limiter, 3), 3);
    limiter.reconfigure(limiter.settings().limit(10)).unwrap();
    assert_eq!(admitted(&limiter, 50), 2);
}

#[test]
#[ignore = "starts redis-server"]
fn a_failure_to_connect_long_ago_is_not_taken_for_an_outage() {
    let mut server = Server::start();
    let (store, limit) = (server.store(), quota(5));
    server.kill();
    assert!(store.ping_blocking(PATIENCE).is_err());
    // The attempts to connect that this set off come to an end.
    sleep(secs(2));
    server.restart();
    let other = limit.clone().shared(&server.store()).build("partner");
    assert_eq!(admitted(&other.unwrap(), 5), 5);
    sleep(secs(1));
    let limiter = limit.shared(&store).build("partner").unwrap();
    assert_eq!(admitted(&limiter, 5), 0);
}

#[test]
#[ignore = "starts redis-server"]
fn a_connection_that_the_server_closed_is_not_taken_for_an_outage() {
    let server = Server::start();
    let other = quota(5).shared(&server.store()).build("partner").unwrap();
    assert_eq!(admitted(&other, 5), 5);
    let store = server.store();
    store.ping_blocking(PATIENCE).unwrap();
    server.ask::<()>("CLIENT KILL TYPE normal");
    let limiter = quota(5).shared(&store).build("partner").unwrap();
    assert_eq!(admitted(&limiter, 5), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn the_threads_end_when_the_store_and_its_policies_have_gone() {
    let threads = || {
        std::fs::read_dir("/proc/self/task")
            .unwrap()
            .map(|it| it.unwrap().path())
    };
    let earlier: Vec<_> = threads().collect();
    let (_listener, store) = silent_store();
    let limiter = degraded_limiter(quota(1), &store.build().unwrap());
    // Those of other tests may be among them, and end too.
    let ours = threads()
        .filter(|thread| !earlier.contains(thread))
        .filter(|thread| {
            let name = std::fs::read_to_string(thread.join("comm")).unwrap_or_default();
            matches!(name.trim(), "seawall-redis" | "seawall-fleet")
        });
    let ours: Vec<_> = ours.collect();
    assert!(!ours.is_empty());
    drop(limiter);
    eventually(|| !ours.iter().any(|thread| thread.exists()));
}
