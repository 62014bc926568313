//! What servers do to their data: they replicate it, run out of room for it and evict it.

use seawall::Cache;

use crate::support::*;

fn prices(server: &Server) -> Cache<u32, u32> {
    let settings = Cache::builder().time_to_live(AGES).store_timeout(PATIENCE);
    let settings = settings.store(server.store().cache("prices"));
    settings.build("prices").unwrap()
}

fn read(cache: &Cache<u32, u32>, key: u32, loaded: u32) -> u32 {
    *cache.call(&key, || Ok::<_, ()>(loaded)).unwrap()
}

#[test]
#[ignore = "starts redis-server"]
fn a_replica_counts_as_gone_until_it_is_promoted_and_then_has_what_was_spent() {
    let mut primary = Server::with(|| "--repl-diskless-sync-delay 0".into());
    let replica = Server::with(|| format!("--replicaof 127.0.0.1 {}", primary.port));
    eventually(|| (replica.ask::<String>("INFO replication")).contains("master_link_status:up"));
    let first = quota(10).shared(&primary.store()).build("partner").unwrap();
    let _spent = first.reserve(7).unwrap();
    eventually(|| {
        replica.ask::<Option<u32>>("HGET seawall:v1:{limiter:partner}:period used") == Some(7)
    });
    primary.kill();

    let second = quota(10).shared(&replica.store()).build("partner").unwrap();
    eventually(|| is_degraded(second.metrics().fleet));
    replica.ask::<()>("REPLICAOF NO ONE");
    eventually(|| !is_degraded(second.metrics().fleet));
    let third = quota(10).shared(&replica.store()).build("partner").unwrap();
    assert_eq!(admitted(&third, 10), 3);
}

#[test]
#[ignore = "starts redis-server"]
fn a_full_server_degrades_a_limit_and_still_serves_and_invalidates_cached_values() {
    let server = Server::start();
    let (limiter, cache) = (quota(5).shared(&server.store()), prices(&server));
    let limiter = limiter.build("partner").unwrap();
    assert_eq!((admitted(&limiter, 5), read(&cache, 1, 1)), (5, 1));

    server.ask::<()>("CONFIG SET maxmemory 1");
    eventually(|| is_degraded(limiter.metrics().fleet));
    assert_eq!((admitted(&limiter, 5), read(&cache, 1, 2)), (0, 1));
    cache.invalidate_blocking(&1).unwrap();
    assert_eq!(read(&cache, 1, 3), 3);
    assert!(cache.clear_blocking().is_err());

    server.ask::<()>("CONFIG SET maxmemory 0");
    eventually(|| is_whole(limiter.metrics().fleet, 1));
    assert_eq!(admitted(&limiter, 5), 0);
}

#[test]
#[ignore = "starts redis-server"]
fn writes_that_a_full_server_refuses_do_not_stop_reads() {
    let server = Server::start();
    let cache = prices(&server);
    assert_eq!(read(&cache, 0, 1), 1);
    server.ask::<()>("CONFIG SET maxmemory 1");
    // Some of so many keys share the first one's bucket.
    for key in 1..500 {
        assert_eq!((read(&cache, key, 2), read(&cache, 0, 2)), (2, 1));
    }
    assert!(cache.clear_blocking().is_err());
    assert_eq!(read(&cache, 0, 2), 1);
}

#[test]
#[ignore = "starts redis-server"]
fn an_eviction_brings_back_nothing_that_was_cleared() {
    let server = Server::start();
    let cache = prices(&server);
    // There are more keys than buckets, so some are read after another's write has made theirs anew.
    (0..100).for_each(|key| assert_eq!(read(&cache, key, 1), 1));
    cache.clear_blocking().unwrap();
    for bucket in server.keys().iter().filter(|key| key.ends_with('}')) {
        server.ask::<()>(&format!("DEL {bucket}"));
    }
    (0..100).for_each(|key| assert_eq!((read(&cache, key, 2), read(&cache, key, 3)), (2, 2)));
}

/// Redis 7.2.0 to 7.2.4 hand a command such a number as `1e+8`.
#[test]
#[ignore = "starts redis-server"]
fn a_round_time_to_live_is_set() {
    let server = Server::start();
    let cache = prices(&server);
    (cache.reconfigure(cache.settings().time_to_live(ms(100_000_000)))).unwrap();
    read(&cache, 1, 1);
    let lives = server
        .keys()
        .into_iter()
        .map(|key| server.ask::<i64>(&format!("TTL {key}")) > 99_000);
    assert_eq!(Vec::from_iter(lives), [true, true]);
}
