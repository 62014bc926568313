//! Stored data keeps opening: `tests/fixtures` has a folder with the keys of each version.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::task::{Context, Waker};
use std::thread::sleep;
use std::time::{Duration, Instant};

use seawall::BreakerState::{Closed, Disabled, ForcedOpen, MetricsOnly, Open};
use seawall::{
    BreakerState, Bulkhead, Cache, CircuitBreaker, Limit, Pacer, RateLimiter, Scope, Usage, Verdict,
};
use seawall_redis::RedisStore;

use crate::support::*;

const ORDERS: [(&str, BreakerState); 5] = [
    ("told-closed", Closed),
    ("told-open", Open),
    ("forced-open", ForcedOpen),
    ("disabled", Disabled),
    ("metrics-only", MetricsOnly),
];

type Price = (String, u32);

struct Key {
    kind: String,
    name: String,
    /// In seconds, or -1 if it never expires.
    life: i64,
    /// A hash's fields and values, or a sorted set's members and scores. A string has only a first.
    pairs: Vec<(String, String)>,
}

/// Each version's file, the oldest first.
fn fixtures() -> Vec<PathBuf> {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap();
    let mut folders: Vec<_> = folders.map(|folder| folder.unwrap().path()).collect();
    folders.sort_by_key(|folder| {
        let version = folder.file_name().unwrap().to_str().unwrap().split('.');
        Vec::from_iter(version.map(|part| part.parse::<u32>().unwrap()))
    });
    assert!(!folders.is_empty());
    folders
        .iter()
        .map(|folder| folder.join("keys.txt"))
        .collect()
}

fn stores_time(server: &Server) -> i64 {
    let (seconds, micros): (i64, i64) = server.ask("TIME");
    seconds * 1_000_000 + micros
}

fn parse(fixture: &Path, now: i64) -> Vec<Key> {
    let resolve = |value: &str| match value
        .strip_prefix("now")
        .and_then(|it| it.strip_suffix('s'))
    {
        Some(seconds) => (now + seconds.parse::<i64>().unwrap() * 1_000_000).to_string(),
        None => value.to_owned(),
    };
    let (text, mut keys) = (fs::read_to_string(fixture).unwrap(), Vec::<Key>::new());
    for line in text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let mut words = line.split_whitespace();
        let mut word = || words.next().unwrap_or_default().to_owned();
        if line.starts_with(' ') {
            keys.last_mut()
                .unwrap()
                .pairs
                .push((word(), resolve(&word())));
        } else {
            keys.push(Key {
                kind: word(),
                name: word(),
                life: word().parse().unwrap(),
                pairs: Vec::new(),
            });
        }
    }
    keys
}

fn load(server: &Server, fixture: &Path) {
    for Key {
        kind,
        name,
        life,
        pairs,
    } in parse(fixture, stores_time(server))
    {
        for (field, value) in pairs {
            server.ask::<()>(&match &*kind {
                "hash" => format!("HSET {name} {field} {value}"),
                "zset" => format!("ZADD {name} {value} {field}"),
                _ => format!("SET {name} {field}"),
            });
        }
        server.ask::<()>(&format!("EXPIRE {name} {life}"));
    }
}

fn dump(server: &Server) -> Vec<Key> {
    let read = |name: String| {
        let kind: String = server.ask(&format!("TYPE {name}"));
        let pairs = match &*kind {
            "hash" => server.ask(&format!("HGETALL {name}")),
            "zset" => server.ask(&format!("ZRANGE {name} 0 -1 WITHSCORES")),
            _ => Vec::from_iter(
                server
                    .ask::<Option<_>>(&format!("GET {name}"))
                    .zip(Some(String::new())),
            ),
        };
        let life = server.ask(&format!("TTL {name}"));
        Key {
            kind,
            name,
            life,
            pairs,
        }
    };
    server.keys().into_iter().map(read).collect()
}

/// A line for each field, less what differs from one run to the next.
fn layout(keys: &[Key], now: i64) -> BTreeSet<String> {
    let plain = |text: &str| match text.parse::<f64>() {
        Ok(time) if (1e15..1e16).contains(&time) && time > now as f64 => "<future>".to_owned(),
        Ok(time) if (1e15..1e16).contains(&time) => "<past>".to_owned(),
        Ok(number) => number.round().to_string(),
        Err(_) => text.to_owned(),
    };
    // A node's id can look like a time, so it is known by where it stands.
    let node = |text: &str| match text.len() == 16 && u64::from_str_radix(text, 16).is_ok() {
        true => "<node>".to_owned(),
        false => text.to_owned(),
    };
    let mut lines = BTreeSet::new();
    for Key {
        kind,
        name,
        life,
        pairs,
    } in keys
    {
        for (field, value) in pairs {
            let is_serial = name.ends_with(":serials") && value.parse::<u32>().is_ok();
            let value = match &**field {
                _ if is_serial => "<number>".to_owned(),
                "prober" | "failed_by" => node(value),
                _ => plain(value),
            };
            lines.insert(format!(
                "{name} {kind} expires={} {} {value}",
                *life != -1,
                node(field)
            ));
        }
    }
    lines
}

fn bulkhead(store: &RedisStore, name: &str, slots: u32, wait: Duration) -> Bulkhead {
    let settings = Bulkhead::builder()
        .max_concurrent_calls(slots)
        .max_wait(wait);
    settings.shared(store).build(name).unwrap()
}

fn breaker(store: &RedisStore, name: &str, wait: Duration) -> CircuitBreaker {
    touchy(wait).shared(store).build(name).unwrap()
}

fn llm(store: &RedisStore) -> RateLimiter {
    let limits = [Limit::new(10, AGES), Limit::new(10, AGES).unit("tokens")];
    RateLimiter::builder()
        .limits(limits)
        .shared(store)
        .build("llm")
        .unwrap()
}

fn cache(store: &RedisStore, name: &str) -> Cache<String, Price> {
    let settings = Cache::builder()
        .time_to_live(secs(3600))
        .store_timeout(PATIENCE);
    settings.store(store.cache(name)).build(name).unwrap()
}

fn price(cache: &Cache<String, Price>, key: &str, loaded: u32) -> u32 {
    cache
        .call(key, || Ok::<_, ()>(("green".to_owned(), loaded)))
        .unwrap()
        .1
}

fn assert_honoured(server: &Server) {
    let store = server.store();
    let limiter =
        |settings: seawall::RateLimiterSettings, name| settings.shared(&store).build(name).unwrap();
    assert_eq!(admitted(&limiter(quota(10), "spent/eu"), 10), 3);
    assert_eq!(admitted(&limiter(quota(10), "drained"), 10), 0);
    assert_eq!(admitted(&limiter(quota(10), "cut"), 10), 0);
    assert_eq!(
        admitted(&limiter(quota(10).smooth_burst(10), "smooth"), 10),
        3
    );
    let promised = limiter(quota(10).max_wait(AGES), "promised");
    assert!(promised.reserve(8).is_err());
    assert!(promised.reserve(7).unwrap().due_in() > secs(3000));

    // These two are not in the first version.
    if server.ask("EXISTS seawall:v1:{pacer:paused}:pauses") {
        let (llm, pacer) = (
            llm(&store),
            Pacer::builder().shared(&store).build("paused").unwrap(),
        );
        let takes = |tokens| {
            llm.prepare(|_| succeed())
                .usage(&Usage::estimate("tokens", tokens))
                .call()
                .is_ok()
        };
        assert_eq!([takes(4), takes(3)], [false, true]);
        eventually(|| {
            pacer
                .prepare(|_| succeed())
                .scope(Scope::new("key"))
                .call()
                .is_err()
        });
    }

    for (name, slots, free) in [("held", 3, 1), ("full", 1, 0)] {
        let bulkhead = bulkhead(&store, name, slots, Duration::ZERO);
        let taken: Vec<_> = (0..slots)
            .filter_map(|_| bulkhead.try_acquire().ok())
            .collect();
        assert_eq!(taken.len(), free, "{name}");
    }

    for (name, state) in ORDERS.into_iter().chain([("closed", Closed)]) {
        let breaker = breaker(&store, name, AGES);
        eventually(|| is_whole(breaker.metrics().fleet, 2) && breaker.state() == state);
    }
    // Their own waits end at once, so only the store keeps them from probing.
    let waiting = ["open", "probing"].map(|name| breaker(&store, name, ms(1)));
    eventually(|| waiting.iter().all(|breaker| breaker.state() != Closed));
    for _ in 0..50 {
        sleep(ms(20));
        assert!(waiting.iter().all(|breaker| breaker.try_acquire().is_err()));
    }

    let prices = cache(&store, "prices");
    assert_eq!(
        (price(&prices, "tea", 1), price(&prices, "milk", 1)),
        (250, 1)
    );
    assert_eq!(price(&cache(&store, "cleared"), "tea", 1), 1);
}

#[test]
#[ignore = "starts redis-server"]
fn the_keys_of_every_version_are_honoured() {
    for fixture in fixtures() {
        println!("{}", fixture.display());
        let server = Server::start();
        load(&server, &fixture);
        assert_honoured(&server);
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_field_that_a_later_version_adds_is_passed_over_and_kept() {
    let server = Server::start();
    load(&server, &fixtures().pop().unwrap());
    let parts = [":period", ":smooth", ":state", ":order", "}", "%22"];
    let mut records = server.keys();
    records.retain(|key| parts.iter().any(|part| key.ends_with(part)));
    for key in &records {
        server.ask::<()>(&format!("HSET {key} later 1"));
    }
    assert_honoured(&server);
    for key in &records {
        assert!(server.ask::<bool>(&format!("HEXISTS {key} later")), "{key}");
    }
}

#[test]
#[ignore = "starts redis-server"]
fn this_version_writes_the_layout_of_the_latest_fixture() {
    let server = Server::start();
    let store = server.settings().lease(secs(3600)).build().unwrap();
    let limiter =
        |settings: seawall::RateLimiterSettings, name| settings.shared(&store).build(name).unwrap();
    let limiters = [
        limiter(quota(10), "spent/eu"),
        limiter(quota(10).max_wait(AGES).borrowing(true), "promised"),
        limiter(quota(10).smooth_burst(10), "smooth"),
        limiter(quota(10), "drained"),
    ];
    let _reserved: Vec<_> = (limiters.iter().zip([7, 13, 7]))
        .map(|(it, permits)| it.reserve(permits).unwrap())
        .collect();
    limiters[3].drain();
    let (llm, pacer) = (
        llm(&store),
        Pacer::builder().shared(&store).build("paused").unwrap(),
    );
    llm.prepare(|_| succeed())
        .usage(&Usage::estimate("tokens", 7))
        .call()
        .unwrap();
    let told_to_wait = Verdict::try_again().with_retry_after(secs(3600));
    pacer
        .prepare(|_| succeed())
        .scope(Scope::new("key"))
        .classify(|_| Some(told_to_wait))
        .call()
        .unwrap();
    let cut = limiter(quota(10), "cut");
    let _spent = cut.reserve(10).unwrap();
    cut.reconfigure(cut.settings().period(secs(86_400)))
        .unwrap();
    // This stands in for the hour that the lease would take to lapse.
    eventually(|| {
        server.ask::<()>("HSET seawall:v1:{limiter:cut}:period kept_until 0");
        cut.try_acquire().is_err() && server.ask("EXISTS seawall:v1:{limiter:cut}:cuts")
    });

    let [held, full, queued] = [("held", 3), ("full", 1), ("full", 1)]
        .map(|(name, slots)| bulkhead(&store, name, slots, AGES));
    let _slots = [&held, &held, &full].map(|bulkhead| bulkhead.try_acquire().unwrap());
    let mut waiter = std::pin::pin!(queued.acquire());
    assert!(
        waiter
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
    );

    let _closed = breaker(&store, "closed", AGES);
    let _told = ORDERS.map(|(name, state)| {
        let breaker = breaker(&store, name, AGES);
        breaker.transition_to(state);
        breaker
    });
    let [_open, probing] = [("open", AGES), ("probing", secs(2))].map(|(name, wait)| {
        let pair = [(); 2].map(|()| breaker(&store, name, wait));
        eventually(|| pair.iter().all(|it| is_whole(it.metrics().fleet, 2)));
        assert!(pair.iter().all(|it| it.call(fail).is_err()));
        pair
    });
    eventually(|| server.ask::<f64>("HGET seawall:v1:{breaker:probing}:state opened") > 0.0);
    let mut probe = None;
    eventually(|| {
        probe = probing[0].try_acquire().ok();
        probe.is_some()
    });

    let [prices, cleared] = ["prices", "cleared"].map(|name| cache(&store, name));
    assert_eq!(
        [&prices, &cleared].map(|it| price(it, "tea", 250)),
        [250; 2]
    );
    prices.invalidate_blocking("milk").unwrap();
    cleared.clear_blocking().unwrap();
    let keys = server.keys();
    for bucket in keys
        .iter()
        .filter(|key| key.contains("cleared") && key.ends_with('}'))
    {
        if !keys.contains(&format!("{bucket}:%22tea%22")) {
            server.ask::<()>(&format!("DEL {bucket}"));
        }
    }

    let now = stores_time(&server);
    let (expected, started) = (
        layout(&parse(&fixtures().pop().unwrap(), now), now),
        Instant::now(),
    );
    loop {
        let written = layout(&dump(&server), stores_time(&server));
        if written == expected {
            return;
        }
        let (missing, extra) = (&expected - &written, &written - &expected);
        assert!(
            started.elapsed() < PATIENCE,
            "not written: {missing:#?}\nnot in the fixture: {extra:#?}"
        );
        sleep(ms(200));
    }
}
