use std::fmt::Debug;
use std::thread::sleep;

use seawall::{Cache, CacheSettings};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::*;

trait Value: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<V: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static> Value for V {}

fn node<V: Value>(server: &Server, name: &str, settings: CacheSettings) -> Cache<String, V> {
    let settings = settings
        .store_timeout(PATIENCE)
        .store(server.store().cache(name));
    settings.build(name).unwrap()
}

fn two_nodes(server: &Server) -> [Cache<String, u32>; 2] {
    [(); 2].map(|()| node(server, "prices", Cache::builder().time_to_live(AGES)))
}

fn read<V: Value>(cache: &Cache<String, V>, key: &str, loaded: V) -> V {
    cache
        .call(key, || Ok::<_, String>(loaded))
        .unwrap()
        .into_value()
}

#[test]
#[ignore = "starts redis-server"]
fn what_one_node_loads_or_invalidates_another_sees() {
    let server = Server::start();
    let [first, second] = two_nodes(&server);
    assert_eq!((read(&first, "tea", 1), read(&first, "{t}:ea", 2)), (1, 2));
    let hit = pollster::block_on(second.run("tea", || async { Err::<u32, _>("down") }));
    assert_eq!(*hit.unwrap(), 1);
    assert_eq!(read(&node(&server, "stock", Cache::builder()), "tea", 3), 3);

    second.invalidate_blocking("tea").unwrap();
    assert_eq!((read(&first, "tea", 4), read(&first, "{t}:ea", 5)), (4, 2));
    second.clear_blocking().unwrap();
    assert_eq!((read(&first, "tea", 6), read(&second, "tea", 7)), (6, 6));
}

#[test]
#[ignore = "starts redis-server"]
fn a_load_that_another_node_overtook_is_not_written() {
    let server = Server::start();
    let [slow, other] = two_nodes(&server);
    let invalidate = || other.invalidate_blocking("invalidated").unwrap();
    let (clear, reload) = (
        || other.clear_blocking().unwrap(),
        || assert_eq!(read(&other, "reloaded", 2), 2),
    );
    let meanwhile: [(_, &dyn Fn()); 3] = [
        ("invalidated", &invalidate),
        ("cleared", &clear),
        ("reloaded", &reload),
    ];
    for (key, overtake) in meanwhile {
        let old = slow.call(key, || {
            overtake();
            Ok::<_, String>(1)
        });
        assert_eq!((*old.unwrap(), read(&other, key, 2)), (1, 2), "{key}");
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_value_goes_stale_on_the_clock_of_the_store() {
    let server = Server::start();
    let settings = Cache::builder().time_to_live(ms(100)).max_stale(AGES);
    let [first, second] = [(); 2].map(|()| node(&server, "prices", settings.clone()));
    assert_eq!(read(&first, "tea", 1), 1);
    sleep(ms(150));
    let stale = second.call("tea", || Err("down")).unwrap();
    assert!(*stale == 1 && stale.is_stale() && stale.age() >= ms(150));
    assert_eq!(read(&second, "tea", 2), 2);
}

#[test]
#[ignore = "starts redis-server"]
fn a_value_of_another_type_is_replaced() {
    let server = Server::start();
    assert_eq!(
        read(&node(&server, "prices", Cache::builder()), "tea", 1),
        1
    );
    let newer = node(&server, "prices", Cache::builder().time_to_live(AGES));
    assert_eq!(read(&newer, "tea", vec![2]), [2]);
    assert_eq!(read(&newer, "tea", vec![3]), [2]);
}

#[test]
#[ignore = "starts redis-server"]
fn without_its_store_a_cache_loads_and_then_it_heals() {
    let mut server = Server::start();
    let [cache, _] = two_nodes(&server);
    assert_eq!(read(&cache, "tea", 1), 1);
    server.kill();
    assert_eq!((read(&cache, "tea", 2), read(&cache, "tea", 3)), (2, 3));
    assert_eq!(cache.metrics().store_errors, 2);
    assert!(cache.invalidate_blocking("tea").is_err());

    server.restart();
    eventually(|| read(&cache, "tea", 4) == 4 && read(&cache, "tea", 5) == 4);
}

#[test]
#[ignore = "starts redis-server"]
fn another_node_reads_exactly_the_floats_that_were_loaded() {
    let server = Server::start();
    let settings = Cache::builder().time_to_live(AGES);
    let [first, second] = [(); 2].map(|()| node(&server, "rates", settings.clone()));
    let rates: Vec<_> = (1..100).map(|each| 1.0 / f64::from(each)).collect();
    read(&first, "all", rates.clone());
    assert_eq!(read(&second, "all", Vec::new()), rates);
}
