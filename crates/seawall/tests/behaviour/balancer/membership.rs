//! Lists that change, and lists that are wrong.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use super::*;
use EndpointState::{Ejected, InService, Ramping};

#[test]
fn discovery_keeps_what_was_learned() {
    let fleet = Fleet::behind(
        PipelineSettings::standard(),
        Balancer::builder().endpoints(["pods"]),
    );
    let (balancer, log) = (fleet.balancer(), Log::of(fleet.balancer().events()));
    let find = |ports: &[u16]| {
        balancer.set_addresses(
            "pods",
            ports
                .iter()
                .map(|it| SocketAddr::from(([127, 0, 0, 1], *it))),
        )
    };
    find(&[1, 2, 3]);
    fleet.serve(100, 5, one(1, Reply::Refused));
    let learned = || {
        Vec::from_iter(
            balancer
                .metrics()
                .endpoints
                .into_iter()
                .map(|it| (it.endpoint.to_string(), it.state.is_usable(), it.latency)),
        )
    };
    let before = learned();
    assert_eq!(fleet.states(), [Ejected, InService, InService]);
    log.phrases();

    for ports in [&[3, 2, 1, 1][..], &[], &[]] {
        find(ports);
        assert_eq!(learned(), before);
    }
    assert_eq!(
        log.phrases(),
        ["found no address for pods, and keeps the last ones"]
    );
    balancer
        .set_endpoints([Endpoint::new("pods").weight(5)])
        .unwrap();
    assert_eq!(learned(), before);
    find(&[2]);
    find(&[1, 2, 3]);
    assert_eq!(learned(), before);
    assert!(
        log.phrases()
            .contains(&"gained 2 endpoints and lost 0".to_owned())
    );
}

#[test]
fn a_new_replica_is_eased_in_unless_all_are_new() {
    let fleet = Fleet::of(3);
    fleet.serve(2000, 1, |_| WELL);
    fleet.balancer().reconfigure(numbered(4)).unwrap();
    assert_eq!(fleet.states(), [InService, InService, InService, Ramping]);
    fleet.serve(2000, 12, |_| WELL);
    assert_within(fleet.share(3, 1..2), 0.01..0.1);
    assert_within(fleet.share(3, 11..13), 0.2..0.3);

    fleet.balancer().set_endpoints(["4", "5"]).unwrap();
    assert_eq!(fleet.serve(500, 2, |_| WELL), 0);
    assert_within(fleet.share(4, 14..16), 0.4..0.6);
}

#[test]
fn a_removed_replica_finishes_its_calls_and_then_its_connection_is_dropped() {
    let fleet = Fleet::of(1);
    let (pools, pool) = (
        Connections::new(|_| Arc::new(())),
        RefCell::new(Weak::new()),
    );
    let mut call = Task::waiting(fleet.pipeline.run_on(&pools, |it| {
        pool.replace(Arc::downgrade(&it));
        answer_after(&fleet.clock, secs(1))
    }));
    fleet.balancer().reconfigure(numbered(2)).unwrap();
    fleet.balancer().set_endpoints(["1"]).unwrap();
    assert!(pool.borrow().upgrade().is_some());
    fleet.clock.advance(secs(1));
    assert_eq!(call.step().unwrap().unwrap(), 7);
    drop(call);
    assert!(pool.borrow().upgrade().is_none());
}

#[test]
fn a_bad_list_gets_a_clear_error_and_changes_nothing() {
    let balancer = numbered(2).build("shop").unwrap();
    let named = |names: &[&str]| Vec::from_iter(names.iter().map(|it| Endpoint::new(it)));
    for (list, problem) in [
        (named(&[]), "a list of 0"),
        (named(&["a", " "]), "item 2 is empty"),
        (
            named(&["http://me:secret@a/", "http://me:secret@A"]),
            "item 2 repeats",
        ),
        (named(&["http://a:99999"]), "item 1 has a bad host or port"),
        (named(&["http://"]), "bad host"),
        (named(&["http:/a"]), "bad host"),
        (named(&["http://a b"]), "bad host"),
        (named(&["http://a?key=secret"]), "has a query"),
        (
            named(&["http://a", "htp://b"]),
            "item 2 does not start with http://",
        ),
        (vec![Endpoint::new("a").weight(0)], "weight out of range"),
    ] {
        let message = balancer.set_endpoints(list).unwrap_err().to_string();
        assert!(
            message.contains(problem) && !message.contains("secret"),
            "{message}"
        );
    }
    assert_eq!(balancer.settings(), numbered(2));
    assert!(
        Pipeline::builder()
            .stage(numbered(1))
            .stage(numbered(1))
            .build("shop")
            .is_err()
    );
    assert!(
        balancer
            .set_endpoints(["http://[::1]:80/v1", "HTTPS://a.example"])
            .is_ok()
    );
}

#[test]
fn no_secret_of_a_name_is_published() {
    let names = [
        "pg://me:sec/ret@db/shop?key=secret",
        "pg://db/secret",
        "host=db password=secret",
    ];
    let pipeline = Pipeline::builder()
        .stage(Balancer::builder().endpoints(names))
        .build("shop")
        .unwrap();
    let (policy, balancer) = (&pipeline.policies()[0], pipeline.balancer().unwrap());
    let labels = Vec::from_iter(
        balancer
            .metrics()
            .endpoints
            .iter()
            .map(|it| it.endpoint.to_string()),
    );
    assert_eq!(labels, ["db", "db (2)", "endpoint"]);
    let shown = format!(
        "{:?} {:?} {:?}",
        policy.status(),
        policy.describe().settings(),
        pipeline.settings()
    );
    assert!(
        !shown.contains("secret") && !shown.contains("sec/ret"),
        "{shown}"
    );
}

#[test]
fn the_series_of_a_large_fleet_are_bounded() {
    let pipeline = Pipeline::builder()
        .stage(numbered(1000))
        .build("shop")
        .unwrap();
    let status = pipeline.policies()[0].status();
    assert_eq!((status.endpoints.len(), status.figures.len()), (50, 303));
}
