use std::collections::BTreeMap;
use std::sync::{Mutex, mpsc};
use std::thread::sleep;
use std::time::Duration;

use seawall::BreakerState::{Closed, Disabled, ForcedOpen, HalfOpen, Open};
use seawall::{CircuitBreaker, EventKind};
use seawall_redis::{RedisStore, RedisStoreSettings};

use crate::support::*;

fn node(store: &RedisStoreSettings, wait: Duration) -> CircuitBreaker {
    touchy(wait)
        .shared(&store.clone().build().unwrap())
        .build("pay")
        .unwrap()
}

fn fleet(store: &RedisStoreSettings, size: usize, wait: Duration) -> Vec<CircuitBreaker> {
    let nodes: Vec<_> = (0..size).map(|_| node(store, wait)).collect();
    eventually(|| {
        nodes
            .iter()
            .all(|node| is_whole(node.metrics().fleet, size))
    });
    nodes
}

fn trip(nodes: &[CircuitBreaker]) {
    nodes
        .iter()
        .for_each(|node| assert!(node.call(fail).is_err()));
}

/// A breaker with a short wait soon reads as half-open.
fn have_opened(nodes: &[CircuitBreaker]) -> bool {
    (nodes.iter()).all(|node| matches!(node.state(), Open | HalfOpen))
}

fn votes(server: &Server) -> usize {
    server.ask("ZCARD seawall:v1:{breaker:pay}:votes")
}

fn is_fleet_open(server: &Server) -> bool {
    server.ask::<f64>("HGET seawall:v1:{breaker:pay}:state opened") > 0.0
}

/// Has a listener block on an order to be `Disabled`, until the first of the two is dropped.
fn block_news(node: &CircuitBreaker, operator: &CircuitBreaker) -> (impl Sized, impl Sized) {
    let (keep_blocked, blocked) = mpsc::channel::<()>();
    let (blocked, (tell, has_blocked)) = (Mutex::new(blocked), mpsc::channel());
    let listener = node.events().notable().subscribe(move |event| {
        if matches!(event.kind(), EventKind::FollowedFleet { to: Disabled, .. }) {
            tell.send(()).unwrap();
            let _released = blocked.lock().unwrap().recv();
        }
    });
    operator.transition_to(Disabled);
    has_blocked.recv_timeout(PATIENCE).unwrap();
    (keep_blocked, listener)
}

/// Waits until every node has sent a message since this call began, and is done with the reply.
fn await_replies(server: &Server) {
    let serials =
        || server.ask::<BTreeMap<String, u64>>("HGETALL seawall:v1:{breaker:pay}:serials");
    let before = serials();
    eventually(|| (serials().iter()).all(|(node, serial)| *serial >= before[node] + 3));
}

fn order(server: &Server) -> u32 {
    server.ask("HGET seawall:v1:{breaker:pay}:order state")
}

#[test]
#[ignore = "starts redis-server"]
fn the_quorum_is_a_share_of_the_fleet_and_never_one_node() {
    for (percent, size, needed) in [(51.0, 4, 3), (50.0, 4, 2), (1.0, 3, 2)] {
        let server = Server::start();
        let nodes = fleet(&server.settings().quorum(percent), size, AGES);
        trip(&nodes[..needed - 1]);
        eventually(|| votes(&server) == needed - 1);
        assert!(!is_fleet_open(&server) && all_are(&nodes[needed - 1..], Closed));

        trip(&nodes[needed - 1..needed]);
        eventually(|| all_are(&nodes, Open));
        let newcomer = node(&server.settings(), AGES);
        eventually(|| newcomer.state() == Open);
    }
}

#[test]
#[ignore = "starts redis-server"]
fn no_call_waits_for_the_store() {
    let server = Server::start();
    let nodes = fleet(&server.settings().timeout(60 * PATIENCE), 1, ms(10));
    server.pause();
    trip(&nodes);
    assert!(have_opened(&nodes));
    eventually(|| nodes[0].call(succeed).is_ok());
    assert_eq!(nodes[0].state(), Closed);
}

#[test]
#[ignore = "starts redis-server"]
fn one_node_probes_at_a_time_and_its_success_frees_the_fleet() {
    let server = Server::start();
    let nodes = fleet(&server.settings(), 3, ms(600));
    trip(&nodes[..2]);
    eventually(|| have_opened(&nodes));
    sleep(secs(1));

    let mut probes = Vec::new();
    let mut try_all = || {
        probes.extend(nodes.iter().filter_map(|node| node.try_acquire().ok()));
        probes.len()
    };
    eventually(|| try_all() > 0);
    for _ in 0..50 {
        sleep(ms(20));
        assert_eq!(try_all(), 1);
    }
    probes.remove(0).finish_with(&succeed());
    // The node that only followed closes without a call. The voters run trials of their own.
    eventually(|| nodes[2].state() == Closed);
    eventually(|| nodes.iter().all(|node| node.call(succeed).is_ok()));
    assert!(all_are(&nodes, Closed) && !is_fleet_open(&server));
}

#[test]
#[ignore = "starts redis-server"]
fn a_failed_probe_makes_the_whole_fleet_wait_again() {
    let server = Server::start();
    let nodes = fleet(&server.settings(), 3, ms(300));
    trip(&nodes[..2]);
    eventually(|| have_opened(&nodes));
    sleep(secs(1));

    let longer = nodes[0].settings().open_wait(AGES);
    nodes[0].reconfigure(longer).unwrap();
    eventually(|| nodes[0].call(fail).unwrap_err().attempts() == 1);
    for _ in 0..50 {
        sleep(ms(20));
        assert!(nodes.iter().all(|node| node.try_acquire().is_err()));
    }
}

#[test]
#[ignore = "starts redis-server"]
fn the_trial_of_a_node_that_has_gone_passes_to_another() {
    let server = Server::start();
    let mut nodes = fleet(&server.settings(), 3, ms(300));
    trip(&nodes[..2]);
    eventually(|| have_opened(&nodes));
    eventually(|| nodes[2].try_acquire().is_ok());
    nodes.pop();
    eventually(|| nodes[0].call(succeed).is_ok() && !is_fleet_open(&server));
}

#[test]
#[ignore = "starts redis-server"]
fn the_trial_of_a_node_that_was_killed_passes_on_when_its_lease_ends() {
    let server = Server::start();
    let nodes = fleet(&server.settings(), 2, ms(300));
    trip(&nodes);
    let doomed = node(&server.doomed().lease(secs(2)), ms(300));
    eventually(|| doomed.state() != Closed);
    let mut probe = None;
    eventually(|| {
        probe = doomed.try_acquire().ok();
        probe.is_some()
    });
    server.silence();
    eventually(|| nodes[0].call(succeed).is_ok() && !is_fleet_open(&server));
}

#[test]
#[ignore = "starts redis-server"]
fn a_node_that_is_killed_and_fails_again_votes_once() {
    let server = Server::start();
    let voters = || server.ask::<Vec<String>>("ZRANGE seawall:v1:{breaker:pay}:votes 0 -1");
    let healthy = node(&server.settings(), AGES);
    let first_life = node(&server.doomed().lease(secs(3600)), AGES);
    assert!(first_life.call(fail).is_err());
    eventually(|| votes(&server) == 1);
    let before = voters();
    server.silence();

    let second_life = node(&server.settings(), AGES);
    assert!(second_life.call(fail).is_err());
    eventually(|| voters() != before);
    assert!(!is_fleet_open(&server));
    assert!(healthy.call(fail).is_err());
    eventually(|| is_fleet_open(&server));
}

#[test]
#[ignore = "starts redis-server"]
fn a_newcomers_vote_is_counted_with_those_of_the_living() {
    let server = Server::start();
    let nodes = fleet(&server.settings(), 2, AGES);
    trip(&nodes[..1]);
    eventually(|| votes(&server) == 1);
    let newcomer = node(&server.settings(), AGES);
    assert!(newcomer.call(fail).is_err());
    eventually(|| nodes[1].state() == Open);
}

#[test]
#[ignore = "starts redis-server"]
fn a_listener_that_blocks_holds_up_only_its_own_policy() {
    let server = Server::start();
    let [[pay, mail], [their_pay, their_mail]] = [server.store(), server.store()]
        .map(|store| ["pay", "mail"].map(|name| touchy(AGES).shared(&store).build(name).unwrap()));
    let (keep_blocked, blocked) = mpsc::channel::<()>();
    let blocked = Mutex::new(blocked);
    let _listener = pay.events().notable().subscribe(move |_| {
        let _released = blocked.lock().unwrap().recv();
    });
    their_pay.transition_to(ForcedOpen);
    eventually(|| pay.state() == ForcedOpen);

    their_pay.transition_to(Disabled);
    their_mail.transition_to(ForcedOpen);
    eventually(|| mail.state() == ForcedOpen);
    drop(keep_blocked);
    eventually(|| pay.state() == Disabled);
}

#[test]
#[ignore = "starts redis-server"]
fn an_order_outlasts_any_number_of_outages_behind_a_blocked_listener() {
    let server = Server::start();
    let nodes = fleet(&server.settings(), 2, AGES);
    let (keep_blocked, _listener) = block_news(&nodes[0], &nodes[1]);
    nodes[1].transition_to(ForcedOpen);
    eventually(|| order(&server) == 4);
    await_replies(&server);

    let held_up = &nodes[0];
    for _ in 0..10 {
        server.ask::<()>("CONFIG SET maxmemory 1");
        sleep(ms(500));
        server.ask::<()>("CONFIG SET maxmemory 0");
        sleep(ms(350));
    }
    server.ask::<()>("CONFIG SET maxmemory 1");
    drop(keep_blocked);
    eventually(|| held_up.state() == ForcedOpen && is_degraded(held_up.metrics().fleet));
}

#[test]
#[ignore = "starts redis-server"]
fn an_order_that_was_held_up_does_not_undo_a_later_command() {
    let server = Server::start();
    let nodes = fleet(&server.settings(), 2, AGES);
    let (keep_blocked, _listener) = block_news(&nodes[0], &nodes[1]);
    nodes[1].transition_to(ForcedOpen);
    eventually(|| order(&server) == 4);
    await_replies(&server);
    nodes[0].transition_to(Closed);
    eventually(|| all_are(&nodes, Closed));

    drop(keep_blocked);
    // News keeps its order, so the outage is heard of after all that was held up.
    server.ask::<()>("CONFIG SET maxmemory 1");
    eventually(|| is_degraded(nodes[0].metrics().fleet));
    assert_eq!(nodes[0].state(), Closed);
}

#[test]
#[ignore = "starts redis-server"]
fn a_node_that_never_hears_the_store_does_not_keep_clearing_the_votes() {
    let server = Server::start();
    let recounted = || server.ask::<String>("HGET seawall:v1:{breaker:pay}:state recounted");
    let nodes = fleet(&server.settings(), 3, AGES);
    trip(&nodes[..1]);
    eventually(|| votes(&server) == 1);
    let far = RedisStore::builder(&delay_replies(&server, ms(200))).timeout(ms(50));
    let deaf = node(&far, AGES);
    assert!(deaf.call(fail).is_err());
    eventually(|| is_whole(nodes[0].metrics().fleet, 4));

    await_replies(&server);
    let before = recounted();
    await_replies(&server);
    assert_eq!(recounted(), before);
    assert!(is_degraded(deaf.metrics().fleet));
}

#[test]
#[ignore = "starts redis-server"]
fn a_fleet_that_recovered_during_an_outage_can_open_again() {
    let server = Server::start();
    let nodes = fleet(
        &server.settings().timeout(secs(1)).lease(secs(20)),
        3,
        ms(300),
    );
    trip(&nodes[..2]);
    eventually(|| have_opened(&nodes));
    server.pause();
    eventually(|| nodes.iter().all(|node| node.call(succeed).is_ok()));
    server.resume();
    eventually(|| !is_fleet_open(&server));

    sleep(secs(1));
    eventually(|| {
        trip(&nodes[..2]);
        have_opened(&nodes[2..])
    });
}

#[test]
#[ignore = "starts redis-server"]
fn an_operator_on_any_node_moves_them_all() {
    let server = Server::start();
    let nodes = fleet(&server.settings(), 3, AGES);
    for (node, state) in nodes
        .iter()
        .cycle()
        .zip([ForcedOpen, Disabled, Closed, Open])
    {
        node.transition_to(state);
        eventually(|| all_are(&nodes, state));
    }
    nodes[1].reset();
    eventually(|| all_are(&nodes, Closed));

    trip(&nodes[..1]);
    nodes[2].transition_to(Closed);
    eventually(|| all_are(&nodes, Closed));
}

#[test]
#[ignore = "starts redis-server"]
fn a_forced_state_outlives_an_empty_store_and_the_nodes_that_heard_it() {
    let mut server = Server::start();
    let nodes = fleet(&server.settings(), 2, AGES);
    server.kill();
    nodes[0].transition_to(ForcedOpen);
    server.restart();
    eventually(|| all_are(&nodes, ForcedOpen));

    server.kill();
    server.restart();
    eventually(|| server.ask("EXISTS seawall:v1:{breaker:pay}:order"));
    drop(nodes);
    let newcomer = node(&server.settings(), AGES);
    eventually(|| newcomer.state() == ForcedOpen);
}
