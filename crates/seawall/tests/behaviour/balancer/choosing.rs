//! Who gets the calls while all are answering.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use seawall::{Hedge, Reason, Retry};

use super::*;

#[test]
fn the_operation_is_handed_its_endpoint() {
    both_ways(|way| {
        let pipeline = Pipeline::builder()
            .stage(numbered(3))
            .build_with_clock("shop", &way.clock)
            .unwrap();
        let name = |attempt: seawall::Attempt| {
            Ok::<_, Trouble>(attempt.endpoint().unwrap().name().to_owned())
        };
        let seen = HashSet::<_>::from_iter((0..50).map(|_| call!(way, pipeline, name).unwrap()));
        assert_eq!(seen, ["0", "1", "2"].map(String::from).into());
    });
}

#[test]
fn an_operation_that_needs_an_endpoint_is_not_started_without_one() {
    let (pipeline, names) = (Pipeline::standard("shop"), Connections::new(|_| ()));
    assert_eq!(
        reason(pipeline.call_on(&names, |()| Ok::<_, Trouble>(7))),
        Some(Reason::NoEndpoint)
    );
    let call = pipeline.run_on(&names, |()| answer());
    assert_eq!(
        reason(futures::executor::block_on(call)),
        Some(Reason::NoEndpoint)
    );
}

#[test]
fn a_call_with_a_destination_of_its_own_passes_by() {
    let fleet = Fleet::of(2);
    let call = fleet
        .pipeline
        .prepare(|attempt| Ok::<_, Trouble>(attempt.endpoint().cloned()));
    assert_eq!(call.unbalanced().call().unwrap(), None);
    assert!(
        fleet
            .balancer()
            .metrics()
            .endpoints
            .iter()
            .all(|it| it.attempts == 0)
    );
}

#[test]
fn a_slow_replica_leaves_the_tail_alone() {
    for (count, slow) in [(5, 1), (5, 2), (2, 1), (50, 10)] {
        let fleet = Fleet::of(count);
        let latencies = play(&fleet.clock, 500, 14, async |number| {
            let (start, usual) = (fleet.now(), ms(8) + ms(4) * (number % 7) / 6);
            let factor = |replica| {
                if replica < slow && start >= secs(2) {
                    10
                } else {
                    1
                }
            };
            assert!(
                fleet
                    .read(|replica| Reply::After(usual * factor(replica)))
                    .await
            );
            fleet.now() - start
        });
        let mut later = latencies[4 * 500..].to_vec();
        later.sort();
        let quantile = if count > 5 { 97 } else { 99 };
        assert!(
            later[later.len() * quantile / 100] <= ms(12),
            "{slow} of {count}"
        );
        assert_eq!(
            fleet.pipeline.adaptive_limit().unwrap().metrics().limit,
            u32::MAX
        );
    }
}

#[test]
fn a_replica_that_is_quick_again_gets_its_share_back() {
    let fleet = Fleet::of(3);
    fleet.serve(300, 20, one(0, Reply::After(ms(900))));
    let healed = fleet.now().as_secs();
    fleet.serve(300, 12, |_| WELL);
    assert_within(fleet.share(0, healed + 7..healed + 12), 0.28..0.39);
}

#[test]
fn equal_replicas_keep_equal_loads_when_requests_differ_in_cost() {
    for (rate, by_latency) in [(20, true), (500, true), (100, false)] {
        let fleet = Fleet::behind(
            PipelineSettings::standard(),
            numbered(4).by_latency(by_latency),
        );
        play(&fleet.clock, rate, 10_000 / rate, async |number| {
            let is_costly = number.wrapping_mul(2_654_435_761) >> 24 < 26;
            fleet
                .read(|_| Reply::After(if is_costly { ms(500) } else { ms(5) }))
                .await
        });
        (0..4).for_each(|replica| assert_within(fleet.share(replica, 0..1000), 0.2..0.3));
    }
}

#[test]
fn without_latency_only_the_calls_in_flight_count() {
    let fleet = Fleet::behind(PipelineSettings::standard(), numbered(2).by_latency(false));
    fleet.serve(5, 100, one(0, Reply::After(ms(100))));
    assert_within(fleet.share(0, 0..100), 0.43..0.57);
}

#[test]
fn weights_set_the_shares() {
    for (count, rate) in [(3, 20), (3, 2000), (12, 20), (12, 2000)] {
        let weighted =
            |it: usize| Endpoint::new(&it.to_string()).weight(if it == 0 { 4 } else { 1 });
        let balancer = Balancer::builder().endpoints((0..count).map(weighted));
        let fleet = Fleet::behind(PipelineSettings::standard(), balancer);
        fleet.serve(rate, 4000 / rate, |_| WELL);
        assert_within(
            fleet.share(0, 0..1000) * (count + 3) as f64 / 4.0,
            0.85..1.15,
        );
    }
}

#[test]
fn retries_and_hedges_go_elsewhere() {
    for count in [2, 3, 100] {
        let retry = |attempts| Retry::builder().max_attempts(attempts).wait(Duration::ZERO);
        let hedge = Hedge::builder().delay(ms(1)).max_attempts(2);
        let slow_failure = async |fleet: &Fleet, replica| {
            fleet
                .ask(replica, WELL)
                .await
                .and(Err::<(), _>(Reply::Status(503)))
        };
        for stages in [
            Pipeline::builder().stage(retry(count as u32)),
            Pipeline::builder()
                .stage(retry(count as u32))
                .stage(hedge.clone()),
            Pipeline::builder().stage(hedge).stage(retry(count as u32)),
        ] {
            let fleet = Fleet::behind(stages, numbered(count));
            let call = fleet
                .pipeline
                .prepare_on(&fleet.numbers, |replica, _| slow_failure(&fleet, replica));
            let _failed = fleet
                .clock
                .block_on(call.classify(judge).repeatable(true).run());
            let first_round =
                HashSet::<_>::from_iter(fleet.attempts.take()[..count].iter().map(|it| it.1));
            assert_eq!(first_round.len(), count);
        }
    }
}

fn home_of(fleet: &Fleet, key: u32) -> usize {
    let call = fleet
        .pipeline
        .prepare_on(&fleet.numbers, |replica, _| Ok::<_, Trouble>(replica));
    call.affinity(key.to_string()).call().unwrap()
}

#[test]
fn a_change_moves_only_the_keys_of_the_replica_that_came_or_went() {
    let (fleet, homes) = (Fleet::of(10), |fleet: &Fleet| {
        Vec::from_iter((0..2000).map(|key| home_of(fleet, key)))
    });
    let before = homes(&fleet);
    assert_eq!(homes(&Fleet::of(10)), before);
    (0..10).for_each(|replica| {
        assert!((150..250).contains(&before.iter().filter(|it| **it == replica).count()))
    });

    fleet
        .balancer()
        .set_endpoints((1..11).rev().map(|it| it.to_string()))
        .unwrap();
    let ramping = homes(&fleet);
    fleet.clock.advance(secs(10));
    let after = homes(&fleet);
    assert!(
        before
            .iter()
            .zip(&after)
            .all(|(old, new)| old == new || *old == 0 || *new == 10)
    );
    let gained = |homes: &[usize]| homes.iter().filter(|it| **it == 10).count();
    assert!(gained(&ramping) < 50 && gained(&after) > 150);
}

#[test]
fn a_hot_key_spills_over_and_a_failing_home_is_left() {
    let fleet = Fleet::of(4);
    let keyed = async |replicas: &dyn Fn(usize) -> Reply| {
        let call = fleet.pipeline.prepare_on(&fleet.numbers, |replica, _| {
            fleet.ask(replica, replicas(replica))
        });
        call.classify(judge)
            .repeatable(true)
            .affinity("7")
            .run()
            .await
            .is_ok()
    };
    fleet
        .clock
        .block_on(join_all((0..200).map(|_| keyed(&|_| WELL))));
    let mut loads = HashMap::<_, u32>::new();
    fleet
        .attempts
        .take()
        .iter()
        .for_each(|it| *loads.entry(it.1).or_default() += 1);
    assert!(loads.values().all(|it| *it <= 66), "{loads:?}");

    let home = home_of(&fleet, 7);
    let results = play(&fleet.clock, 50, 10, async |_| {
        keyed(&one(home, Reply::Status(500))).await
    });
    assert!(results.iter().all(|it| *it));
    assert_within(fleet.share(home, 1..10), 0.0..0.02);
}
