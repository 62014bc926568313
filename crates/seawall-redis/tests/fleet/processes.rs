//! Nodes in separate processes.

use std::thread::sleep;

use crate::support::*;

fn three_nodes(server: &Server, timeout: std::time::Duration) -> [Node; 3] {
    Node::fleet([(); 3].map(|()| server.url()), timeout)
}

#[test]
#[ignore = "starts redis-server"]
fn three_nodes_keep_to_one_limit() {
    serve_if_asked();
    let server = Server::start();
    let mut nodes = three_nodes(&server, PATIENCE);
    for (node, gap) in nodes.iter_mut().zip([2, 30, 100]) {
        node.ask(&format!("call-every {gap}"));
    }

    Usage::settles_at(&mut nodes, Node::LIMIT, 4);
    assert_eq!(Usage::of(&mut nodes).since(0).max(), Some(Node::LIMIT));
    let used = nodes
        .each_mut()
        .map(|node| node.ask("usage").split_whitespace().count());
    assert!(used.iter().all(|calls| *calls > 0), "{used:?}");
}

#[test]
#[ignore = "starts redis-server"]
fn the_slots_of_a_node_stay_while_it_lives_and_come_back_when_it_is_killed() {
    let server = Server::start();
    let [mut doomed, mut survivor] = Node::fleet([server.url(), server.url()], PATIENCE);
    assert_eq!(survivor.ask("hold-one"), "true");
    assert_eq!(doomed.ask("hold-all"), "3");

    sleep(Node::LEASE + secs(1));
    assert_eq!(survivor.ask("hold-all"), "1");
    drop(doomed);
    eventually(|| survivor.ask("hold-all") == "4");
}

/// Takes a fleet under load through an outage, and out of it.
fn survives(lose: impl Fn(&mut Server), regain: impl Fn(&mut Server)) {
    let mut server = Server::start();
    let mut nodes = three_nodes(&server, secs(1));
    nodes[0].ask("call-every 2");
    Usage::settles_at(&mut nodes, Node::LIMIT, 1);

    lose(&mut server);
    eventually(|| Node::all_say(&mut nodes, "degraded", "true"));
    let share = Node::LIMIT / 3;
    assert_eq!(Usage::settles_at(&mut nodes, share, 1), share);
    nodes[1].ask("call-every 2");
    assert_eq!(Usage::settles_at(&mut nodes, 2 * share, 1), 2 * share);
    assert!(Node::all_say(&mut nodes, "hold-all", "1"));

    regain(&mut server);
    eventually(|| Node::all_say(&mut nodes, "are-you 3", "true"));
    // Only the store can give two nodes the share of the third.
    Usage::settles_at(&mut nodes, Node::LIMIT, 1);
    eventually(|| nodes[0].ask("hold-all") == "2");
    assert!(Node::all_say(&mut nodes[1..], "hold-all", "1"));
    assert!(
        Usage::of(&mut nodes)
            .since(0)
            .all(|calls| calls <= 2 * Node::LIMIT)
    );
}

#[test]
#[ignore = "starts redis-server"]
fn a_fleet_under_load_survives_a_store_that_is_killed_and_restarts_empty() {
    survives(Server::kill, Server::restart);
}

#[test]
#[ignore = "starts redis-server"]
fn a_fleet_under_load_survives_a_store_that_is_paused() {
    survives(|server| server.pause(), |server| server.resume());
}

#[test]
#[ignore = "starts redis-server"]
fn one_sick_node_opens_only_itself_and_a_quorum_opens_the_rest() {
    let server = Server::start();
    let mut nodes = three_nodes(&server, PATIENCE);
    nodes[0].ask("fail");
    eventually(|| server.ask::<u32>("ZCARD seawall:v1:{breaker:partner}:votes") == 1);
    sleep(secs(1));
    assert_eq!(
        nodes.each_mut().map(|node| node.ask("state")),
        ["open", "closed", "closed"]
    );

    nodes[1].ask("fail");
    eventually(|| nodes[2].ask("state") == "open");
    assert!(nodes[2].ask("fail").contains("is open"));
}
