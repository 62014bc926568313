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

#[test]
fn a_latency_that_is_given_as_percentiles_has_them() {
    let mut scenario = traffic(500.0, 60);
    (
        scenario.usual.p99_latency,
        scenario.usual.workers,
        scenario.timeout,
    ) = (ms(100), 100, secs(10));
    let summary = run(&scenario, bare()).summary;
    assert_near(summary.p50.unwrap().as_secs_f64(), 0.010, 0.0005);
    assert_near(summary.p99.unwrap().as_secs_f64(), 0.100, 0.008);
    // The mean of that distribution is 16.3 ms.
    assert_near(scenario.usual.capacity(), 6127.0, 5.0);
}

#[test]
fn requests_that_hang_are_lost_and_hold_up_no_others() {
    let mut scenario = traffic(1000.0, 20);
    scenario.usual.hang_rate = 30.0;
    let summary = run(&scenario, bare()).summary;
    assert_near(summary.success_rate, 0.7, 0.01);
    assert_near(scenario.possible_success_rate(), 0.7, 1e-9);
    assert!(summary.p99.unwrap() < ms(13));
}

#[test]
fn a_service_that_sheds_load_answers_in_time_and_pays_for_each_refusal() {
    let mut scenario = traffic(6000.0, 10);
    scenario.usual.max_queue = 20;
    assert_near(run(&scenario, bare()).summary.goodput, 2000.0, 20.0);

    // Of 20 s of work a second, 10 ms go to each answer and 1 ms to each of the other requests.
    scenario.usual.refusal_cost = ms(1);
    assert_near(run(&scenario, bare()).summary.goodput, 14_000.0 / 9.0, 30.0);
}

#[test]
fn a_caller_who_gives_up_loses_the_call_whatever_its_pipeline_would_do() {
    let mut scenario = traffic(200.0, 20);
    (scenario.usual.slow_rate, scenario.patience) = (25.0, Some(ms(100)));
    assert_near(run(&scenario, retrying()).summary.success_rate, 0.75, 0.02);
}

#[test]
fn a_stream_succeeds_only_if_the_pipeline_lets_it_end() {
    let mut scenario = traffic(100.0, 20);
    scenario.usual.stream_rate = 40.0;
    assert_eq!(run(&scenario, bare()).summary.success_rate, 1.0);
    assert_near(
        run(&scenario, bare().timeout(secs(5))).summary.success_rate,
        0.6,
        0.03,
    );
}

#[test]
fn the_possible_success_rate_weighs_each_stretch_by_its_calls() {
    let mut scenario = traffic(1000.0, 30);
    fault(&mut scenario, 10, 20).rate = Some(4000.0);
    fault(&mut scenario, 20, 60).failure_rate = Some(50.0);
    assert_near(
        scenario.possible_success_rate(),
        (1000.0 + 2000.0 + 500.0) / 6000.0,
        1e-9,
    );
}
