use seawall::{BreakerState, Bulkhead, Cache, Pipeline};

use crate::support::*;

#[test]
#[ignore = "starts redis-server"]
fn every_key_has_the_namespace_and_the_version_and_expires() {
    let server = Server::start();
    let store = server.settings().namespace("shop").build().unwrap();
    let pipeline = Pipeline::builder()
        .stage(touchy(AGES).shared(&store))
        .stage(quota(10).shared(&store))
        .stage(Bulkhead::builder().max_concurrent_calls(1).shared(&store));
    let pipeline = pipeline.build("a:b").unwrap();
    let _held = pipeline.try_acquire().unwrap();
    let waiter = Bulkhead::builder()
        .max_concurrent_calls(1)
        .max_wait(PATIENCE)
        .shared(&store);
    let waiter = waiter.build("a:b").unwrap();
    let mut waiting = std::pin::pin!(waiter.acquire());
    assert!(
        (waiting
            .as_mut()
            .poll(&mut std::task::Context::from_waker(std::task::Waker::noop())))
        .is_pending()
    );
    let smooth = quota(10)
        .smooth_burst(2)
        .shared(&store)
        .build("a:b")
        .unwrap();
    assert_eq!(admitted(&smooth, 1), 1);
    let breaker = pipeline.circuit_breaker().unwrap();
    breaker.transition_to(BreakerState::Closed);
    assert!(breaker.call(fail).is_err());
    let cache = Cache::builder()
        .store_timeout(PATIENCE)
        .store(store.cache("a:b"));
    let cache = cache.build("titles").unwrap();
    cache.call(&1, || Ok::<_, ()>(1)).unwrap();
    cache.invalidate_blocking(&2).unwrap();

    let mut expected: Vec<_> = [
        ("breaker", "nodes order serials state votes"),
        ("bulkhead", "holders line nodes serials wanted"),
        ("limiter", "holders nodes period serials smooth"),
    ]
    .iter()
    .flat_map(|(kind, parts)| {
        parts
            .split(' ')
            .map(move |part| format!("{{{kind}:a%3Ab}}:{part}"))
    })
    .chain(
        [
            "{cache:a%3Ab:50}",
            "{cache:a%3Ab:50}:1",
            "{cache:a%3Ab:17}:2",
        ]
        .map(String::from),
    )
    .map(|key| format!("shop:v1:{key}"))
    .collect();
    expected.sort();
    eventually(|| {
        let mut keys = server.keys();
        keys.sort();
        keys == expected
    });
    for key in expected {
        assert_ne!(server.ask::<i64>(&format!("PTTL {key}")), -1, "{key}");
    }
}

#[test]
#[ignore = "starts redis-server"]
fn names_cannot_collide_through_separators_or_escapes() {
    let server = Server::start();
    let places = [
        ("a", "b"),
        ("a", "B"),
        ("a", "%62"),
        ("a", ""),
        ("a", "b}:period"),
        ("a", "é \0\n"),
        ("b", "b"),
        ("a", "x}:v1:{limiter:b"),
        ("a:v1:{limiter:x}", "b"),
    ];
    for (namespace, name) in places {
        let store = server.settings().namespace(namespace).build().unwrap();
        let limiter = quota(1).shared(&store).build(name).unwrap();
        assert_eq!(admitted(&limiter, 2), 1, "{namespace} {name}");
        assert!(is_whole(limiter.metrics().fleet, 1));
    }
}
