//! Replicas that fail, and come back.

use seawall::{BreakerState, CircuitBreaker, PolicyKind, RateLimiter};

use super::*;
use EndpointState::{Ejected, InService, Ramping, Unhealthy};

#[test]
fn a_dead_replica_costs_no_call() {
    for preset in Preset::ALL {
        let fleet = Fleet::behind(preset.settings(), numbered(3));
        let replicas =
            |replica: usize| match fleet.now().as_secs() / 5 > replica as u64 && replica < 2 {
                true => Reply::Refused,
                false => WELL,
            };
        let results = play(&fleet.clock, 300, 20, async |number| match number % 2 {
            0 => fleet.read(replicas).await,
            _ => fleet.write(replicas).await,
        });
        assert!(results.iter().all(|it| *it));
        assert_eq!(fleet.states(), [Ejected, Ejected, InService]);
        assert_eq!(fleet.pipeline.retry().unwrap().metrics().retries, 0);
    }
}

#[test]
fn a_call_moves_on_at_once_and_spends_one_permit() {
    both_ways(|way| {
        let stages = Pipeline::builder()
            .stage(RateLimiter::builder().limit(5))
            .stage(numbered(8));
        let pipeline = stages.build_with_clock("shop", &way.clock).unwrap();
        let unreachable = |result: &Answer| {
            result
                .is_err()
                .then_some(Verdict::failure().without_effect().with_kind("io"))
        };
        assert_eq!(
            call!(way, pipeline, succeed_at(8), classify(unreachable)).unwrap(),
            8
        );
        assert_eq!(
            (
                way.clock.elapsed(),
                pipeline.rate_limiter().unwrap().metrics().available
            ),
            (secs(0), 4)
        );
        assert_eq!(
            call!(way, pipeline, fail, classify(unreachable))
                .unwrap_err()
                .attempts(),
            8
        );
        assert_eq!(
            call!(
                way,
                pipeline,
                fail,
                classify(unreachable),
                repeatable(false)
            )
            .unwrap_err()
            .attempts(),
            1
        );
    });
}

#[test]
fn a_replica_that_fails_fast_attracts_no_traffic() {
    for (count, status) in [(5, 500), (5, 429), (2, 500), (3, 429)] {
        for preset in Preset::ALL {
            let fleet = Fleet::behind(preset.settings(), numbered(count));
            assert_eq!(
                fleet.serve(300, 12, one(0, Reply::Status(status))),
                0,
                "{preset} {status}"
            );
            assert_within(fleet.share(0, 2..12), 0.0..0.01);
            assert_eq!(fleet.pipeline.pacer().unwrap().metrics().paused_scopes, 0);
        }
    }
}

#[test]
fn a_replica_that_hangs_holds_few_calls_and_loses_none() {
    let fleet = Fleet::of(5);
    fleet.serve(500, 2, |_| WELL);
    fleet.attempts.take();
    assert_eq!(fleet.serve(500, 20, one(0, Reply::Never)), 0);
    let held = fleet.attempts.take().iter().filter(|it| it.1 == 0).count();
    assert!(held <= 12, "{held}");
}

#[test]
fn one_sick_replica_neither_opens_the_breaker_nor_shrinks_the_limit() {
    let touchy = CircuitBreaker::builder()
        .failure_rate(5.0)
        .minimum_calls(10);
    for reply in [Reply::Status(500), Reply::Refused, Reply::Never] {
        let stages = PipelineSettings::standard()
            .replace(touchy.clone())
            .without(PolicyKind::Retry);
        let fleet = Fleet::behind(stages, numbered(3));
        let log = Log::of(fleet.pipeline.events());
        fleet.serve(100, 30, one(0, reply));
        assert_eq!(log.transitions(), [""; 0], "{reply:?}");
        assert_eq!(
            fleet.pipeline.adaptive_limit().unwrap().metrics().limit,
            u32::MAX
        );
    }
}

#[test]
fn a_replica_that_returns_is_eased_in() {
    let fleet = Fleet::of(3);
    let log = Log::of(fleet.balancer().events());
    fleet.serve(300, 60, one(0, Reply::Refused));
    fleet.serve(300, 30, |_| WELL);
    let back = (60..90)
        .find(|it| fleet.share(0, *it..it + 1) > 0.0)
        .unwrap();
    assert!(back <= 70);
    assert_within(fleet.share(0, back..back + 2), 0.0..0.15);
    assert_within(fleet.share(0, 85..90), 0.27..0.4);
    let mut phrases = log.phrases();
    phrases.retain(|it| !it.contains("moved on"));
    assert_eq!(
        phrases,
        [
            "ejected 0, whose calls are failing",
            "put 0 back in service"
        ]
    );
}

#[test]
fn ejections_grow_up_to_a_cap_and_are_forgiven() {
    let fleet = Fleet::of(2);
    let gaps_between_trials = |seconds| {
        fleet.attempts.take();
        fleet.serve(100, seconds, one(0, Reply::Refused));
        let times = Vec::from_iter(
            fleet
                .attempts
                .take()
                .iter()
                .filter(|it| it.1 == 0)
                .map(|it| it.0),
        );
        Vec::from_iter(
            times[1..]
                .windows(2)
                .map(|it| (it[1] - it[0]).as_secs_f64()),
        )
    };
    for _ in 0..2 {
        for (gap, longest) in gaps_between_trials(60)
            .into_iter()
            .zip([1.0, 2.0, 4.0, 8.0, 10.0, 10.0, 10.0])
        {
            assert_within(gap, 0.8 * longest..longest + 0.1);
        }
        fleet.serve(100, 60, |_| WELL);
    }
}

#[test]
fn reads_take_the_trials_so_that_writes_are_spared() {
    let fleet = Fleet::of(3);
    fleet.serve(100, 5, one(0, Reply::Status(500)));
    let results = play(&fleet.clock, 100, 60, async |number| match number % 20 {
        0 => fleet.read(one(0, Reply::Status(500))).await,
        _ => fleet.write(one(0, Reply::Status(500))).await,
    });
    assert!(results.iter().all(|it| *it));

    // With nothing but writes, it is still found to be back.
    play(&fleet.clock, 100, 35, async |_| fleet.write(|_| WELL).await);
    assert_eq!(fleet.states(), [InService; 3]);
}

#[test]
fn when_all_replicas_fail_none_is_shut_out() {
    for reply in [Reply::Refused, Reply::Status(500)] {
        for (first_back, gap) in [(0, 0), (1, 5), (0, 5), (2, 5)] {
            let fleet = Fleet::of(3);
            let replicas = |replica: usize| match fleet.now().as_secs() {
                40.. if replica == first_back => WELL,
                now if now > replica as u64 * gap => reply,
                _ => WELL,
            };
            let results = play(&fleet.clock, 100, 45, async |_| fleet.read(replicas).await);
            assert!(
                results[42 * 100..].iter().all(|it| *it),
                "{reply:?}, {first_back}, {gap}"
            );
            let in_outage = fleet
                .attempts
                .take()
                .iter()
                .filter(|it| (secs(20)..secs(40)).contains(&it.0))
                .count();
            assert!((20..=300).contains(&in_outage), "{in_outage}");
            assert_eq!(
                fleet.pipeline.circuit_breaker().unwrap().state(),
                BreakerState::Closed
            );
        }
    }
}

#[test]
fn replicas_that_all_fail_some_calls_stay_in_service() {
    let fleet = Fleet::of(4);
    let count = std::cell::Cell::new(0_u32);
    let failed = fleet.serve(200, 30, |_| {
        count.set(
            count
                .get()
                .wrapping_mul(1_664_525)
                .wrapping_add(1_013_904_223),
        );
        if count.get() < u32::MAX / 8 {
            Reply::Status(503)
        } else {
            WELL
        }
    });
    assert!(failed < 30, "{failed}");
    (0..4).for_each(|replica| assert_within(fleet.share(replica, 0..30), 0.18..0.32));
}

#[test]
fn a_quota_that_all_replicas_share_still_pauses_the_callers() {
    let fleet = Fleet::of(5);
    fleet.serve(100, 2, |_| WELL);
    fleet.attempts.take();
    fleet.serve(100, 4, |_| Reply::Status(429));
    let sent = fleet.attempts.take().len();
    assert!(sent <= 12, "{sent}");
}

#[test]
fn a_standby_tier_takes_over_and_hands_back() {
    for primaries in [1, 3] {
        for reply in [
            Reply::Refused,
            Reply::Status(500),
            Reply::Status(429),
            Reply::Never,
        ] {
            let tiered = |it: usize| Endpoint::new(&it.to_string()).tier(u32::from(it == 0));
            let balancer = Balancer::builder().endpoints((0..=primaries).map(tiered));
            let fleet = Fleet::behind(PipelineSettings::standard(), balancer);
            let failed = fleet.serve(20, 90, |replica| match fleet.now().as_secs() {
                10..40 if replica > 0 => reply,
                _ => WELL,
            });
            assert_eq!(failed, 0, "{primaries}, {reply:?}");
            assert_eq!(fleet.share(0, 0..10), 0.0);
            assert_within(fleet.share(0, 13..40), 0.9..1.01);
            assert_eq!(fleet.share(0, 70..90), 0.0);
        }
    }
}

#[test]
fn health_checks_and_calls_both_have_to_speak_for_a_replica() {
    let fleet = Fleet::of(3);
    let check = |rounds, probe: fn(&str) -> Option<bool>| {
        for _ in 0..rounds {
            fleet.clock.block_on(fleet.balancer().check_health(
                secs(1),
                async |endpoint: Endpoint| match probe(endpoint.name()) {
                    Some(has_passed) => has_passed,
                    None => std::future::pending().await,
                },
            ));
        }
    };
    let one_fails_and_one_hangs = |name: &str| (name != "1").then_some(name != "0");
    check(1, one_fails_and_one_hangs);
    assert_eq!(fleet.states(), [InService; 3]);
    check(1, one_fails_and_one_hangs);
    assert_eq!(fleet.states(), [Unhealthy, Unhealthy, InService]);
    fleet.serve(100, 1, |_| WELL);
    assert_eq!(fleet.share(2, 0..10), 1.0);

    check(1, |_| Some(true));
    fleet.serve(100, 1, one(2, Reply::Refused));
    check(1, |_| Some(true));
    assert_eq!(fleet.states(), [Ramping, Ramping, Ejected]);

    // If every check fails, the checks may be what is broken. If they stop, they lapse.
    check(2, |_| Some(false));
    assert_eq!(fleet.serve(100, 1, |_| WELL), 0);
    fleet.serve(100, 30, |_| WELL);
    assert_eq!(fleet.states(), [InService; 3]);
}

#[test]
fn calls_that_are_dropped_or_panic_leave_nothing_in_flight() {
    let fleet = Fleet::behind(Preset::Hedged.settings(), numbered(3));
    let in_flight = || {
        fleet
            .balancer()
            .metrics()
            .endpoints
            .iter()
            .map(|it| it.running)
            .sum::<u32>()
    };
    let call = Task::waiting(fleet.read(|_| Reply::Never));
    assert_eq!(in_flight(), 1);
    drop(call);
    assert_panics(|| {
        fleet
            .pipeline
            .call_on(&fleet.numbers, |_| -> Answer { panic!("on purpose") })
    });
    let (_, stream) = fleet
        .clock
        .block_on(fleet.pipeline.prepare(|_| answer()).run_held())
        .unwrap();
    assert_eq!(in_flight(), 1);
    drop(stream);
    assert_eq!(in_flight(), 0);
}
