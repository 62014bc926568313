use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::mpsc;
use std::thread::sleep;

use seawall::{Cache, CacheSettings, EventKind};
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

/// Whether a second node finds `value`. If it does, it must find it unchanged.
fn is_shared<V: Value>(server: &Server, value: V) -> bool {
    let (name, settings) = (std::any::type_name::<V>(), Cache::builder());
    let [first, second] = [(); 2].map(|()| node(server, name, settings.clone().time_to_live(AGES)));
    let key = format!("{value:?}");
    assert_eq!(format!("{:?}", read(&first, &key, value)), key);
    let hit = second.call(&key, || Err("missed"));
    assert_eq!(first.metrics().store_errors, u64::from(hit.is_err()));
    hit.map(|hit| assert_eq!(format!("{:?}", *hit), key))
        .is_ok()
}

#[test]
#[ignore = "starts redis-server"]
fn a_hit_equals_what_was_loaded_or_the_value_is_not_stored() {
    #[derive(Clone, Debug, Serialize, serde::Deserialize)]
    #[serde(untagged)]
    enum Id {
        User(u32),
        Order(u32),
    }
    let server = Server::start();
    assert!(!is_shared(&server, Some(None::<u8>)));
    assert!(!is_shared(&server, Some(())));
    assert!(!is_shared(&server, Some(f64::INFINITY)));
    assert!(!is_shared(&server, f64::NAN));
    assert!(!is_shared(&server, vec![(1, Some(f32::NAN))]));
    assert!(!is_shared(&server, BTreeMap::from([((1, 2), 3)])));
    assert!(!is_shared(&server, Id::Order(1)));

    assert!(is_shared(&server, Id::User(1)));
    assert!(is_shared(&server, None::<Option<u8>>));
    assert!(is_shared(&server, Some(Some(1_u8))));
    assert!(is_shared(&server, (u128::MAX, i128::MIN, -0.0)));
    assert!(is_shared(&server, BTreeMap::from([(1, 2)])));

    let sets = HashMap::<u32, HashSet<u32>>::from_iter((0..50).map(|n| (n, (0..n).collect())));
    let [first, second] = [(); 2].map(|()| node(&server, "sets", Cache::builder()));
    read(&first, "all", sets.clone());
    assert_eq!(read(&second, "all", HashMap::new()), sets);
}

#[test]
#[ignore = "starts redis-server"]
fn a_value_that_is_not_stored_is_reported_and_ends_the_older_entry() {
    let server = Server::start();
    let settings = Cache::builder().max_stale(AGES);
    let [reloading, patient] =
        [ms(0), AGES].map(|life| node(&server, "rates", settings.clone().time_to_live(life)));
    let (tell, told) = mpsc::channel();
    let _subscription = reloading.events().subscribe(move |event| {
        if let EventKind::StoreFailed { error, .. } = event.kind() {
            tell.send(error.clone()).unwrap();
        }
    });
    assert_eq!(read(&reloading, "tea", Some(1.0)), Some(1.0));
    let endless = Some(f64::INFINITY);
    assert_eq!(read(&reloading, "tea", endless), endless);
    assert!(
        told.try_recv()
            .unwrap()
            .contains("Option<f64>` is not stored")
    );
    assert!(reloading.call("tea", || Err("down")).is_err());
    assert!(patient.call("tea", || Err("down")).is_err());

    // The store is not taken to be down, so the next value is written at once.
    assert_eq!(read(&reloading, "tea", Some(2.0)), Some(2.0));
    assert_eq!(read(&patient, "tea", None), Some(2.0));
    assert_eq!(reloading.metrics().store_errors, 1);
}

#[test]
#[ignore = "starts redis-server"]
fn a_value_that_is_not_stored_keeps_its_place_among_other_loads() {
    let server = Server::start();
    let [slow, quick] = [(); 2].map(|()| node(&server, "rates", Cache::builder()));
    let (finite, endless) = (Some(1.0), Some(f64::INFINITY));
    for (key, earlier, later, kept) in
        [("a", finite, endless, None), ("b", endless, finite, finite)]
    {
        let overtaken = slow.call(key, || {
            read(&quick, key, later);
            Ok::<_, String>(earlier)
        });
        assert_eq!(
            (*overtaken.unwrap(), read(&quick, key, None)),
            (earlier, kept)
        );
    }
}

#[test]
#[ignore = "starts redis-server"]
fn keys_with_the_same_json_do_not_share_an_entry() {
    let server = Server::start();
    let settings = Cache::builder().store_timeout(PATIENCE);
    let cache = (settings
        .store(server.store().cache("parents"))
        .build("parents"))
    .unwrap();
    let read =
        |key: Option<Option<u8>>, loaded: u8| *cache.call(&key, || Ok::<_, ()>(loaded)).unwrap();
    assert_eq!(
        [read(None, 1), read(Some(None), 2), read(None, 3)],
        [1, 2, 1]
    );
    cache.invalidate_blocking(&Some(None)).unwrap();
    assert_eq!(read(None, 4), 1);
}

#[test]
#[ignore = "starts redis-server"]
fn keys_with_the_same_json_never_get_each_others_values() {
    #[derive(Clone, PartialEq, Eq, Hash, Serialize)]
    #[serde(untagged)]
    enum Owner {
        User(u32),
        Team(u32),
    }
    let server = Server::start();
    let settings = Cache::builder()
        .store_timeout(PATIENCE)
        .store(server.store().cache("plans"));
    let plans: Cache<Owner, u32> = settings.build("plans").unwrap();
    let read = |key, loaded| *plans.call(&key, || Ok::<_, String>(loaded)).unwrap();
    assert_eq!([read(Owner::User(7), 1), read(Owner::User(7), 2)], [1, 1]);
    assert_eq!([read(Owner::Team(7), 3), read(Owner::Team(7), 4)], [3, 3]);
    assert_eq!(read(Owner::User(7), 5), 5);
}
