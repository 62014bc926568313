//! A primary that Sentinel names, and what `ping` says of a store that cannot be used.

use seawall::EventKind;
use seawall_redis::RedisStore;

use crate::support::*;

fn replica_of(primary: &Server) -> Server {
    primary.ask::<()>("CONFIG SET repl-diskless-sync-delay 0");
    let replica = Server::with(|| format!("--replicaof 127.0.0.1 {}", primary.port));
    eventually(|| {
        replica
            .ask::<String>("INFO replication")
            .contains("master_link_status:up")
    });
    replica
}

fn sentinel_of(primary: &Server) -> Server {
    let sentinel = Server::with(|| "--sentinel".to_owned());
    sentinel.ask::<()>(&format!(
        "SENTINEL MONITOR shop 127.0.0.1 {} 1",
        primary.port
    ));
    sentinel.ask::<()>("SENTINEL SET shop down-after-milliseconds 1000 failover-timeout 5000");
    sentinel
}

fn why_not(store: seawall_redis::RedisStoreSettings) -> String {
    store
        .build()
        .unwrap()
        .ping_blocking(PATIENCE)
        .unwrap_err()
        .to_string()
}

#[test]
#[ignore = "starts redis-server"]
fn a_fleet_follows_a_failover_and_keeps_its_count() {
    let mut primary = Server::start();
    let replica = replica_of(&primary);
    let sentinel = sentinel_of(&primary);
    eventually(|| {
        format!(
            "{:?}",
            sentinel.ask::<redis::Value>("SENTINEL REPLICAS shop")
        )
        .contains("\"ok\"")
    });
    // The first Sentinel is down, and the database is the primary's.
    let settings = RedisStore::builder(&format!("redis://127.0.0.1:{}/3", free_port()))
        .seed(&format!("{}/3", sentinel.url()));
    let node = || {
        let store = settings
            .clone()
            .sentinel_primary("shop")
            .timeout(secs(5))
            .build()
            .unwrap();
        quota(30).shared(&store).build("partner").unwrap()
    };
    let first = node();
    assert_eq!(admitted(&first, 10), 10);

    primary.kill();
    eventually(|| {
        first
            .metrics()
            .fleet
            .is_some_and(|it| it.outages > 0 && !it.is_degraded)
    });
    assert!(
        replica
            .ask::<String>("INFO replication")
            .contains("role:master")
    );
    assert!(replica.ask::<String>("INFO keyspace").contains("db3:"));
    assert_eq!(admitted(&node(), 30), 20);
}

#[test]
#[ignore = "starts redis-server"]
fn ping_gives_the_cause() {
    let primary = Server::start();
    let replica = replica_of(&primary);
    assert!(why_not(replica.settings()).contains("READONLY"));
    let sentinel = sentinel_of(&primary);
    assert!(why_not(sentinel.settings()).contains("`sentinel_primary`"));
    assert!(why_not(sentinel.settings().sentinel_primary("other")).contains("knows no primary"));
    assert!(primary.store().ping_blocking(PATIENCE).is_ok() && primary.keys().is_empty());

    let locked = Server::with(|| "--requirepass right".to_owned());
    assert!(why_not(locked.settings()).contains("NOAUTH"));
    assert!(why_not(locked.settings().password("wrong")).contains("WRONGPASS"));
}

#[test]
#[ignore = "starts redis-server"]
fn a_proxy_that_lacks_hello_will_do() {
    let refusing = Server::with(|| "--rename-command HELLO gone".to_owned());
    let behind = Server::start();
    for url in [
        refusing.url(),
        closing_at(&behind, &["HELLO", "INFO", "CLIENT"]),
    ] {
        let store = RedisStore::builder(&url).timeout(PATIENCE).build().unwrap();
        let limiter = quota(5).shared(&store).build("partner").unwrap();
        assert!(admitted(&limiter, 9) == 5 && is_whole(limiter.metrics().fleet, 1));
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_store_that_may_evict_our_keys_is_reported() {
    for (options, may_evict) in [
        ("--maxmemory 50mb --maxmemory-policy volatile-lru", true),
        ("--maxmemory 50mb", false),
        ("--maxmemory-policy allkeys-lru", false),
    ] {
        let server = Server::with(|| options.to_owned());
        let limiter = quota(5).build("partner").unwrap();
        let events = limiter.events().notable().buffer(9);
        limiter
            .reconfigure(quota(5).shared(&server.restrict().build().unwrap()))
            .unwrap();
        assert_eq!(admitted(&limiter, 1), 1);
        eventually(|| limiter.metrics().fleet.unwrap().may_evict == may_evict);
        if may_evict {
            eventually(|| {
                events
                    .drain()
                    .iter()
                    .any(|it| matches!(it.kind(), EventKind::StoreMayEvict { .. }))
            });
        }
    }
}
