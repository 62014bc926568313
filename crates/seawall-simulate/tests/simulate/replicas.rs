//! Services with several replicas.

use seawall::{Balancer, PipelineSettings, Preset};
use seawall_simulate::{Replica, Scenario};

use crate::support::*;

fn balanced(preset: Preset) -> PipelineSettings {
    preset.settings().stage(Balancer::builder())
}

fn with_workers(mut scenario: Scenario, workers: &[u32]) -> Scenario {
    let replica = |workers: &u32| {
        let mut replica = Replica::default();
        replica.workers = Some(*workers);
        replica
    };
    scenario.replicas = workers.iter().map(replica).collect();
    scenario
}

#[test]
fn a_client_with_no_balancer_takes_the_replicas_in_turn() {
    let mut scenario = with_workers(traffic(300.0, 10), &[5; 3]);
    let down = fault(&mut scenario, 0, 10);
    (down.replica, down.is_down) = (Some(1), Some(true));
    let bare = run(&scenario, bare());
    assert_near(bare.summary.success_rate, 2.0 / 3.0, 0.001);
    assert_eq!(bare.requests_by_replica[1], 0);
    assert_eq!(scenario.possible_success_rate(), 1.0);
}

#[test]
fn one_slow_and_one_dead_replica_cost_no_call() {
    let mut scenario = with_workers(traffic(300.0, 30), &[5; 3]);
    let down = fault(&mut scenario, 5, 20);
    (down.replica, down.is_down) = (Some(0), Some(true));
    let slow = fault(&mut scenario, 5, 20);
    (slow.replica, slow.latency) = (Some(1), Some(ms(150)));
    for preset in Preset::ALL {
        assert_eq!(
            run(&scenario, balanced(*preset)).summary.success_rate,
            1.0,
            "{preset}"
        );
    }
}

#[test]
fn unequal_replicas_share_by_capacity() {
    for (scale, clients) in [(1, 1), (1, 30), (2, 1), (2, 30), (10, 1), (10, 30)] {
        let calls = traffic(680.0 * f64::from(scale), 40 / u64::from(scale));
        let mut scenario = with_workers(calls, &[scale, 2 * scale, 5 * scale]);
        scenario.clients = clients;
        let run = run(&scenario, balanced(Preset::Standard));
        assert!(
            run.summary.success_rate >= 0.999,
            "{scale}, {clients}: {:?}",
            run.summary
        );
    }
}

#[test]
fn replicas_that_are_all_overloaded_still_give_nearly_all_that_they_can() {
    for (clients, workers) in [
        (1, &[2; 4][..]),
        (1, &[4; 2]),
        (1, &[1, 2, 5]),
        (3, &[1; 8]),
        (20, &[2; 4]),
    ] {
        let mut scenario = with_workers(traffic(1600.0, 20), workers);
        scenario.clients = clients;
        for queue in [u32::MAX, 10] {
            scenario.usual.max_queue = queue;
            let served = run(&scenario, balanced(Preset::Standard))
                .summary
                .success_rate;
            assert!(
                served >= 0.9 * scenario.possible_success_rate(),
                "{clients}, {workers:?}, {queue}: {served}"
            );
        }
    }
}

#[test]
fn a_fault_has_to_name_a_replica_that_is_there() {
    let mut scenario = traffic(10.0, 10);
    fault(&mut scenario, 0, 5).replica = Some(1);
    assert_eq!(
        scenario.problems()[0].to_string(),
        "`replica` of fault 1 must be from 1 to 1"
    );
}
