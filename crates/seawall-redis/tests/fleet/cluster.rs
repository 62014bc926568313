use seawall::Cache;

use crate::support::*;

#[test]
#[ignore = "starts redis-server"]
fn three_processes_share_everything_whichever_server_each_was_given() {
    let cluster = Cluster::start();
    let mut nodes = Node::fleet(cluster.0.each_ref().map(Server::url), PATIENCE);
    Node::all_say(&mut nodes, "call-every 5", "");
    Usage::settles_at(&mut nodes, Node::LIMIT, 2);
    assert_eq!(Usage::of(&mut nodes).since(0).max(), Some(Node::LIMIT));

    assert_eq!(
        nodes.each_mut().map(|node| node.ask("hold-all")),
        ["4", "0", "0"]
    );
    nodes[2].ask("force-open");
    eventually(|| Node::all_say(&mut nodes, "state", "forced open"));
}

#[test]
#[ignore = "starts redis-server"]
fn policies_and_entries_spread_over_shards_that_each_want_a_password() {
    let cluster = Cluster::start();
    let [settings, ..] = cluster.0.each_ref().map(Server::restrict);
    let store = settings.build().unwrap();
    let names = (0..20).map(|number| format!("}}{{tag}}:{number}"));
    let build = |name: String| quota(2).shared(&store).build(&name).unwrap();
    let limiters: Vec<_> = names.map(build).collect();
    assert!(limiters.iter().all(|limiter| admitted(limiter, 3) == 2));
    assert!(
        limiters
            .iter()
            .all(|limiter| is_whole(limiter.metrics().fleet, 1))
    );

    let cache = Cache::builder()
        .store_timeout(PATIENCE)
        .store(store.cache("titles"));
    let cache = cache.build("titles").unwrap();
    let all_read = |loaded: u32, expected: u32| {
        (0..30).all(|key: u32| *cache.call(&key, || Ok::<_, ()>(loaded)).unwrap() == expected)
    };
    assert!(all_read(1, 1) && all_read(2, 1));
    for (shard, kind) in cluster
        .0
        .iter()
        .flat_map(|it| [(it, "{limiter:"), (it, "{cache:")])
    {
        assert!(shard.keys().iter().any(|key| key.contains(kind)));
    }
    cache.clear_blocking().unwrap();
    assert!(all_read(3, 3));
}

#[test]
#[ignore = "starts redis-server"]
fn a_shard_that_is_down_degrades_only_its_own_policies() {
    let mut cluster = Cluster::start();
    let store = cluster.0[0]
        .settings()
        .seed(&cluster.0[1].url())
        .timeout(secs(2));
    let store = store.build().unwrap();
    let build = |number| {
        quota(5)
            .shared(&store)
            .build(&format!("api-{number}"))
            .unwrap()
    };
    let limiters: Vec<_> = (0..12).map(build).collect();
    eventually(|| {
        cluster
            .0
            .iter()
            .flat_map(Server::keys)
            .filter(|key| key.ends_with(":nodes"))
            .count()
            == 12
    });
    let keys = cluster.0[0].keys().concat();
    let expected: Vec<_> = (limiters
        .iter()
        .map(|it| keys.contains(&format!(":{}}}", it.name()))))
    .collect();
    assert!(expected.contains(&true) && expected.contains(&false));
    let degraded = || {
        limiters
            .iter()
            .map(|it| is_degraded(it.metrics().fleet))
            .collect::<Vec<_>>()
    };

    cluster.0[0].kill();
    eventually(|| degraded() == expected);
    cluster.0[0].restart();
    eventually(|| !degraded().contains(&true));
}

/// Moves the slot of the keys that hold `tag` to another shard, and calls `midway` before the
/// Cluster is told that the move has ended.
fn migrate(cluster: &Cluster, tag: &str, midway: impl Fn()) {
    let keys_on =
        |server: &Server| Vec::from_iter(server.keys().extract_if(.., |key| key.contains(tag)));
    let place = cluster
        .0
        .iter()
        .position(|it| !keys_on(it).is_empty())
        .unwrap();
    let [from, to, other] = [0, 1, 2].map(|step| &cluster.0[(place + step) % 3]);
    let [from_id, to_id] = [from, to].map(|server| server.ask::<String>("CLUSTER MYID"));
    let slot: u16 = from.ask(&format!("CLUSTER KEYSLOT {}", keys_on(from)[0]));
    to.ask::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    from.ask::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
    for key in keys_on(from) {
        from.ask::<()>(&format!("MIGRATE 127.0.0.1 {} {key} 0 60000", to.port));
    }
    midway();
    for server in [to, from, other] {
        server.ask::<()>(&format!("CLUSTER SETSLOT {slot} NODE {to_id}"));
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_quota_and_a_cached_value_follow_their_slots_to_another_shard() {
    let cluster = Cluster::start();
    let [settings, ..] = cluster.0.each_ref().map(Server::restrict);
    let store = settings.build().unwrap();
    let limiter = quota(5).shared(&store).build("partner").unwrap();
    assert_eq!(admitted(&limiter, 5), 5);
    // A script that names a key which does not exist is turned away until the move has ended.
    migrate(&cluster, "{limiter:", || {
        eventually(|| is_degraded(limiter.metrics().fleet));
    });
    eventually(|| is_whole(limiter.metrics().fleet, 1));
    assert_eq!(
        admitted(&quota(6).shared(&store).build("partner").unwrap(), 6),
        1
    );

    let cache = Cache::builder().time_to_live(AGES).store_timeout(PATIENCE);
    let cache = cache.store(store.cache("titles")).build("titles").unwrap();
    let read = |loaded: u32| *cache.call(&1, || Ok::<_, ()>(loaded)).unwrap();
    assert_eq!(read(1), 1);
    migrate(&cluster, "{cache:", || assert_eq!(read(2), 1));
    assert_eq!(read(3), 1);
}
