//! Several limits, settling, waiting callers and a provider's pause, through the store.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;
use std::thread::{self, sleep};
use std::time::Instant;

use seawall::{
    Bulkhead, Clock, Limit, Pipeline, PipelineSettings, RateLimiter, RateLimiterSettings, Reason,
    Scope, Usage, Verdict,
};
use seawall_redis::RedisStore;

use crate::support::*;

fn llm(store: &RedisStore, burst: Option<u32>) -> RateLimiter {
    let limits = [
        Limit::new(60, AGES),
        Limit::new(10_000, AGES).unit("tokens").smooth_burst(burst),
    ];
    RateLimiter::builder()
        .limits(limits)
        .shared(store)
        .build("llm")
        .unwrap()
}

fn ask(limiter: &RateLimiter, tokens: u32) -> Option<Usage> {
    let usage = Usage::estimate("tokens", tokens);
    limiter
        .prepare(|_| succeed())
        .usage(&usage)
        .call()
        .ok()
        .map(|()| usage)
}

/// Runs `work` on a node of its own, which then gives back its leases.
fn on_a_node(store: RedisStore, burst: Option<u32>, work: impl FnOnce(&RateLimiter)) {
    work(&llm(&store, burst));
    store.wait_for_release();
}

#[test]
#[ignore = "starts redis-server"]
fn several_limits_are_taken_together_and_settled_on_a_cluster_too() {
    let (server, cluster) = (Server::start(), Cluster::start());
    for server in [&server, &cluster.0[0]] {
        for (namespace, burst) in [("periods", None), ("smooth", Some(10_000))] {
            let store = || server.settings().namespace(namespace).build().unwrap();
            on_a_node(store(), burst, |node| {
                ask(node, 4000).unwrap().settle("tokens", 1000);
                ask(node, 1000).unwrap().settle("tokens", 3000);
            });
            on_a_node(store(), burst, |node| {
                assert!(ask(node, 6001).is_none() && ask(node, 5000).is_some())
            });
            // A node that knows only the first limit, as those of 0.1 do, shares its count.
            let (old, only_requests) = (store(), quota(60));
            assert_eq!(
                admitted(&only_requests.shared(&old).build("llm").unwrap(), 56),
                56
            );
            old.wait_for_release();
            on_a_node(store(), burst, |node| {
                assert!(
                    ask(node, 1001).is_none()
                        && ask(node, 1000).is_some()
                        && ask(node, 0).is_none()
                );
            });
        }
    }
}

#[test]
#[ignore = "starts redis-server"]
fn racing_nodes_never_pass_either_limit() {
    let server = Server::start();
    let nodes = [(); 3].map(|()| llm(&server.store(), None));
    let served = |node: &RateLimiter| (0..40).filter(|_| ask(node, 300).is_some()).count();
    let mut total: usize = thread::scope(|scope| {
        nodes
            .each_ref()
            .map(|node| scope.spawn(move || served(node)))
            .map(|it| it.join().unwrap())
            .iter()
            .sum()
    });
    eventually(|| {
        total += served(&nodes[0]);
        total >= 33
    });
    assert_eq!(total, 33);
}

#[test]
#[ignore = "starts redis-server"]
fn a_debt_delays_the_other_nodes() {
    let server = Server::start();
    on_a_node(server.store(), None, |node| {
        ask(node, 4000).unwrap().settle("tokens", 12_000)
    });
    assert!(ask(&llm(&server.store(), None), 0).is_none());
    let owed: u32 = server.ask(&format!(
        "HGET seawall:v1:{{limiter:llm}}:tokens:{}:period owed",
        AGES.as_micros()
    ));
    assert_eq!(owed, 2000);
}

#[test]
#[ignore = "starts redis-server"]
fn a_permit_is_spent_only_by_a_call_that_starts() {
    let server = Server::start();
    for settings in [quota(1000), quota(1000).smooth_burst(1000)] {
        let store = server.store();
        let stages = Pipeline::builder()
            .stage(settings.clone().shared(&store))
            .stage(Bulkhead::builder());
        let pipeline = stages.build("partner").unwrap();
        assert_eq!(
            Vec::from_iter((0..1000).filter_map(|_| pipeline.try_acquire().ok())).len(),
            25
        );
        drop(pipeline);
        store.wait_for_release();
        let other = settings.shared(&server.store()).build("partner").unwrap();
        // What a smooth limit gets back is a little short of whole permits.
        assert!((974..=975).contains(&admitted(&other, 1000)));
    }
}

/// Callers arrive at three times the limit, and each leaves after a second of its five. Returns
/// how many started in the two seconds when that is happening.
fn starts_among_callers_that_leave(settings: RateLimiterSettings, stores: &[RedisStore]) -> usize {
    let nodes = Vec::from_iter(stores.iter().map(|store| {
        settings
            .clone()
            .max_wait(secs(5))
            .shared(store)
            .build("partner")
            .unwrap()
    }));
    let (began, starts) = (Instant::now(), Mutex::new(Vec::new()));
    let start = async || succeed().inspect(|()| starts.lock().unwrap().push(began.elapsed()));
    thread::scope(|scope| {
        for node in nodes.iter().cycle().take(60 * 4) {
            scope.spawn(|| {
                let (mut call, mut leaves) =
                    (pin!(node.run(&start)), pin!(Clock::system().sleep(secs(1))));
                pollster::block_on(poll_fn(|context| match leaves.as_mut().poll(context) {
                    Poll::Ready(()) => Poll::Ready(()),
                    Poll::Pending => call.as_mut().poll(context).map(drop),
                }));
            });
            sleep(secs(1) / 60);
        }
    });
    let starts = starts.lock().unwrap();
    starts
        .iter()
        .filter(|it| (secs(2)..secs(4)).contains(*it))
        .count()
}

#[test]
#[ignore = "starts redis-server"]
fn callers_that_leave_do_not_burn_the_quota_with_the_store_or_without() {
    let (server, (_listener, silent)) = (Server::start(), silent_store());
    let (periodic, smooth) = (
        RateLimiter::builder().limit(10).period(ms(500)),
        RateLimiter::builder().limit(20).smooth_burst(2),
    );
    for stores in [
        vec![server.store(), server.store()],
        vec![silent.expected_nodes(1).build().unwrap()],
    ] {
        for settings in [&periodic, &smooth] {
            let starts = starts_among_callers_that_leave(settings.clone(), &stores);
            assert!(
                (30..=50).contains(&starts),
                "{starts} of 40 with {settings:?}"
            );
        }
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_costly_call_takes_all_its_permits_from_one_period() {
    let (server, year) = (Server::start(), secs(365 * 86_400));
    let settings = RateLimiter::builder()
        .limit(10)
        .period(year)
        .max_wait(9 * year);
    let limiter = settings.shared(&server.store()).build("partner").unwrap();
    let periods_away = |cost| {
        limiter
            .reserve(cost)
            .unwrap()
            .due_in()
            .div_duration_f64(year)
            .ceil() as u32
    };
    assert_eq!([6, 6, 6, 4, 6].map(periods_away), [0, 1, 2, 2, 3]);
    assert_eq!(
        limiter.reserve(11).unwrap_err().reason(),
        Reason::CostTooHigh
    );
}

#[test]
#[ignore = "starts redis-server"]
fn one_nodes_429_pauses_the_fleet_for_that_credential_alone() {
    let server = Server::start();
    let [told, other] = [(); 2].map(|()| {
        let limiter = quota(1_000_000).shared(&server.store());
        PipelineSettings::standard()
            .stage(limiter)
            .build("partner")
            .unwrap()
    });
    let call = |pipeline: &Pipeline, key: &str, verdict| {
        let call = pipeline.prepare(|_| succeed()).scope(Scope::new(key));
        call.classify(move |_| Some(verdict))
            .call()
            .err()
            .and_then(|it| it.rejection()?.retry_after())
    };
    call(
        &told,
        "sk-secret",
        Verdict::try_again().with_retry_after(secs(3600)),
    );
    eventually(|| call(&other, "sk-secret", Verdict::success()) > Some(secs(3500)));
    assert_eq!(call(&other, "sk-other", Verdict::success()), None);
    let stored: Vec<String> = server.ask("ZRANGE seawall:v1:{pacer:partner}:pauses 0 -1");
    assert!(matches!(&stored[..], [hash] if hash.parse::<u32>().is_ok()));
}

#[test]
fn a_node_that_starts_alone_does_not_take_the_whole_quota() {
    let (_listener, store) = silent_store();
    let run = |_| {
        let settings = RateLimiter::builder().limit(900).period(AGES);
        let limiter = settings
            .shared(&store.clone().build().unwrap())
            .build("partner")
            .unwrap();
        eventually(|| is_degraded(limiter.metrics().fleet));
        admitted(&limiter, 900)
    };
    assert_eq!([1, 2, 3].map(run), [900 / 40; 3]);
}

#[test]
#[ignore = "starts redis-server"]
fn idle_members_run_one_script_in_each_lease_and_still_hear_an_operator() {
    let server = Server::start();
    let store = server.settings().lease(secs(2)).build().unwrap();
    let stages = Pipeline::builder()
        .stage(touchy(AGES).shared(&store))
        .stage(quota(5).shared(&store))
        .stage(Bulkhead::builder().shared(&store));
    let members = Vec::from_iter((0..10).map(|_| stages.clone().build("crowd").unwrap()));
    sleep(secs(4));
    let (before, since) = (server.scripts_run(), Instant::now());
    sleep(secs(4));
    assert!(server.scripts_run() - before <= 30 * (since.elapsed().as_secs() as usize / 2 + 1));
    assert!(
        members
            .iter()
            .all(|it| is_whole(it.rate_limiter().unwrap().metrics().fleet, 10))
    );

    let breakers = Vec::from_iter(members.iter().map(|it| it.circuit_breaker().unwrap()));
    breakers[0].transition_to(seawall::BreakerState::ForcedOpen);
    eventually(|| all_are(&breakers, seawall::BreakerState::ForcedOpen));
}
