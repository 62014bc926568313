//! The model against what arithmetic and queueing theory say.

use crate::support::*;

#[test]
fn arrivals_are_a_poisson_process() {
    let seconds = run(&traffic(50.0, 1000), bare()).seconds;
    let counts = seconds.iter().map(|second| second.calls as f64);
    let mean = counts.clone().sum::<f64>() / 1000.0;
    let variance = counts.map(|count| (count - mean).powi(2)).sum::<f64>() / 1000.0;
    assert_near(mean, 50.0, 1.0);
    assert_near(variance, 50.0, 7.0);
}

#[test]
fn an_idle_service_takes_its_latency_give_or_take_the_jitter() {
    let summary = run(&traffic(100.0, 100), bare()).summary;
    assert_near(summary.p50.unwrap().as_secs_f64(), 0.010, 0.0001);
    assert_near(summary.p99.unwrap().as_secs_f64(), 0.01196, 0.0001);
}

/// Erlang's formula for one worker with a fixed service time: a request waits less than one service
/// time with the chance (1 - load) e^load.
#[test]
fn one_worker_queues_as_erlang_says() {
    let mut scenario = traffic(70.0, 1500);
    (scenario.usual.workers, scenario.usual.jitter) = (1, 0.0);
    for (timeout, chance) in [(10, 0.3), (20, 0.3 * 0.7f64.exp())] {
        scenario.timeout = ms(timeout);
        assert_near(run(&scenario, bare()).summary.success_rate, chance, 0.01);
    }
}

#[test]
fn an_overloaded_service_finishes_as_much_as_its_workers_can() {
    let mut scenario = traffic(3000.0, 10);
    scenario.timeout = secs(60);
    fault(&mut scenario, 5, 10).workers = Some(10);
    let seconds = run(&scenario, bare()).seconds;
    assert_near(seconds[3].goodput as f64, 2000.0, 20.0);
    assert_near(seconds[8].goodput as f64, 1000.0, 20.0);
}

/// Two seconds without workers leave 2000 requests, and 1000 a second of spare capacity clears them.
#[test]
fn work_whose_caller_has_gone_still_takes_its_turn() {
    let mut scenario = traffic(1000.0, 10);
    fault(&mut scenario, 2, 4).workers = Some(0);
    assert_eq!(run(&scenario, bare()).summary.recovery, Some(secs(2)));
}

#[test]
fn a_service_that_never_comes_back_answers_nothing() {
    let mut scenario = traffic(100.0, 5);
    scenario.usual.workers = 0;
    let summary = run(&scenario, retrying()).summary;
    assert_eq!((summary.succeeded, summary.p99), (0, None));
    assert_eq!(summary.requests, 3 * summary.calls);
}

#[test]
fn requests_fail_independently() {
    let mut scenario = traffic(500.0, 60);
    scenario.usual.failure_rate = 50.0;
    assert_near(run(&scenario, bare()).summary.success_rate, 0.5, 0.01);
    let summary = run(&scenario, retrying()).summary;
    assert_near(summary.success_rate, 0.875, 0.01);
    assert_near(summary.amplification, 1.75, 0.02);
}

#[test]
fn where_faults_overlap_the_later_wins_what_both_change() {
    let mut scenario = traffic(100.0, 10);
    let first = fault(&mut scenario, 2, 8);
    (first.rate, first.workers) = (Some(5.0), Some(1));
    fault(&mut scenario, 4, 6).workers = Some(2);
    let at = |second| {
        let conditions = scenario.conditions_at(secs(second));
        (conditions.rate, conditions.workers)
    };
    assert_eq!(
        [1, 2, 4, 6, 8].map(at),
        [(100.0, 20), (5.0, 1), (5.0, 2), (5.0, 1), (100.0, 20)]
    );
}
