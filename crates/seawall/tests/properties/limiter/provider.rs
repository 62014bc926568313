//! What a provider sees never passes a limit, and no quota is lost to calls that were never sent.

use std::cell::RefCell;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use seawall::{
    Bulkhead, Limit, Pipeline, RateLimiter, Retry, Scope, Stage, TestClock, Usage, Verdict,
};

use crate::support::{Task, seeded, take_any};

/// Everything happens on whole ticks.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
enum Step {
    /// A call's cost, its tokens, how many ticks its answer takes, and whether that says to wait.
    Call(u32, u32, u32, bool),
    Leave(Index),
    Advance(u32),
    LowerLimits,
    Drain,
}

/// What stands inside the limiter.
#[derive(Clone, Debug)]
enum Inner {
    Bulkhead { slots: u32, wait: u32 },
    Limiter { limit: u32, wait: u32 },
    Pacer,
    Timeout(u32),
}

#[derive(Debug)]
struct Request {
    at: Duration,
    cost: u32,
    tokens: u32,
    limits_in_force: Vec<Limit>,
}

fn limits(periods: impl Strategy<Value = u32> + Clone) -> impl Strategy<Value = Vec<Limit>> {
    let limit = (2..12u32, periods, prop::option::of(1..12u32));
    let limit = limit.prop_map(|(permits, period, burst)| {
        Limit::new(permits, TICK * period).smooth_burst(burst)
    });
    (limit.clone(), prop::option::of(limit)).prop_map(|(requests, tokens)| {
        [requests]
            .into_iter()
            .chain(tokens.map(|it| it.unit("tokens")))
            .collect()
    })
}

fn inner_stages() -> impl Strategy<Value = Vec<Inner>> {
    let wait = || prop_oneof![Just(0), 1..80u32];
    let stage = prop_oneof![
        3 => (1..4u32, wait()).prop_map(|(slots, wait)| Inner::Bulkhead { slots, wait }),
        1 => (1..6u32, wait()).prop_map(|(limit, wait)| Inner::Limiter { limit, wait }),
        1 => Just(Inner::Pacer),
        1 => (1..40u32).prop_map(Inner::Timeout),
    ];
    vec(stage, 0..3)
}

fn steps(changes: u32) -> impl Strategy<Value = Vec<Step>> {
    let call = (
        prop_oneof![Just(1), 0..7u32],
        0..7u32,
        0..30u32,
        prop::bool::weighted(0.1),
    );
    let step = prop_oneof![
        30 => call.prop_map(|(cost, tokens, ticks, is_refused)| Step::Call(cost, tokens, ticks, is_refused)),
        8 => any::<Index>().prop_map(Step::Leave),
        20 => (1..8u32).prop_map(Step::Advance),
        changes => prop_oneof![Just(Step::LowerLimits), Just(Step::Drain)],
    ];
    vec(step, 0..120)
}

fn stage(inner: &Inner) -> Stage {
    match *inner {
        Inner::Bulkhead { slots, wait } => Bulkhead::builder()
            .max_concurrent_calls(slots)
            .max_wait(TICK * wait)
            .into(),
        Inner::Limiter { limit, wait } => RateLimiter::builder()
            .limit(limit)
            .period(TICK * 7)
            .max_wait(TICK * wait)
            .into(),
        Inner::Pacer => seawall::Pacer::builder().into(),
        Inner::Timeout(ticks) => seawall::Timeout::builder().duration(TICK * ticks).into(),
    }
}

fn lower(limit: &Limit) -> Limit {
    let lowered = Limit::new(limit.get_permits().div_ceil(2), limit.get_period())
        .smooth_burst(limit.get_smooth_burst());
    lowered.unit(limit.get_unit().unwrap_or("requests"))
}

/// Returns the requests that arrived, and the limiter once every caller has gone.
fn play(
    limits: Vec<Limit>,
    max_wait: u32,
    inner: &[Inner],
    steps: Vec<Step>,
) -> (Vec<Request>, RateLimiter) {
    let (clock, requests) = (TestClock::manual(), RefCell::new(Vec::new()));
    let limiter = RateLimiter::builder()
        .limits(limits)
        .max_wait(TICK * max_wait)
        .build_with_clock("it", &clock)
        .unwrap();
    let stages = Pipeline::builder()
        .stage(Retry::builder().wait(TICK))
        .stage(&limiter);
    let pipeline = inner
        .iter()
        .map(stage)
        .fold(stages, |stages, it| stages.stage(it))
        .build("it")
        .unwrap();
    let (clock, seen, guard) = (&clock, &requests, &limiter);
    let mut calls = Vec::new();
    let run = |calls: &mut Vec<Task<'_, _>>| {
        while calls.iter().any(Task::is_woken) {
            calls.retain_mut(|call| !call.is_woken() || call.poll().is_pending());
        }
    };
    for step in steps {
        match step {
            Step::Call(cost, tokens, ticks, is_refused) => {
                let send = move |_| async move {
                    let limits_in_force = guard.settings().get_limits();
                    seen.borrow_mut().push(Request {
                        at: clock.elapsed(),
                        cost,
                        tokens,
                        limits_in_force,
                    });
                    clock.sleep(TICK * ticks).await;
                    Ok::<_, ()>(())
                };
                let call = pipeline.prepare(send).classify(move |_| {
                    is_refused.then(|| Verdict::try_again().with_retry_after(TICK * 9))
                });
                let mut call = match tokens {
                    0 => Task::new(call.cost(cost).run()),
                    _ => Task::new(
                        call.cost(cost)
                            .usage(&Usage::estimate("tokens", tokens))
                            .scope(Scope::new("key"))
                            .run(),
                    ),
                };
                calls.extend(call.poll().is_pending().then_some(call));
            }
            Step::Leave(which) => drop(take_any(&mut calls, which)),
            Step::Advance(ticks) => (0..ticks).for_each(|_| {
                clock.advance(TICK);
                run(&mut calls);
            }),
            Step::LowerLimits => limiter
                .reconfigure(
                    limiter
                        .settings()
                        .limits(limiter.settings().get_limits().iter().map(lower)),
                )
                .unwrap(),
            Step::Drain => limiter.drain(),
        }
        run(&mut calls);
    }
    drop(calls);
    (requests.take(), limiter.clone())
}

fn taken<'a>(limit: &Limit, requests: impl Iterator<Item = &'a Request>) -> u32 {
    requests
        .map(|it| {
            if limit.get_unit().is_some() {
                it.tokens
            } else {
                it.cost
            }
        })
        .sum()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_request_passes_a_limit_that_is_in_force(
        limits in limits(1..30u32),
        max_wait in prop_oneof![Just(0), 1..100u32],
        inner in inner_stages(),
        steps in steps(1),
    ) {
        let (requests, _) = play(limits, max_wait, &inner, steps);
        for (number, last) in requests.iter().enumerate() {
            let so_far = &requests[..=number];
            for (index, limit) in last.limits_in_force.iter().enumerate().filter(|(_, it)| taken(it, [last].into_iter()) > 0) {
                let period_of = |it: &Request| it.at.as_nanos() / limit.get_period().as_nanos();
                let Some(burst) = limit.get_smooth_burst() else {
                    let in_period = taken(limit, so_far.iter().filter(|it| period_of(it) == period_of(last)));
                    prop_assert!(in_period <= limit.get_permits(), "{in_period} by {last:?}");
                    continue;
                };
                for (from, first) in so_far.iter().enumerate() {
                    let rate = f64::from(first.limits_in_force[index].get_permits());
                    let earned = rate * (last.at - first.at).div_duration_f64(limit.get_period());
                    prop_assert!(f64::from(taken(limit, so_far[from..].iter())) <= f64::from(burst) + earned + 1e-6, "{first:?} to {last:?}");
                }
            }
        }
    }

    #[test]
    fn what_has_not_been_sent_is_still_there(
        limits in limits(Just(100_000_000)),
        max_wait in prop_oneof![Just(0), Just(u32::MAX)],
        inner in inner_stages(),
        steps in steps(0),
    ) {
        let (requests, limiter) = play(limits, max_wait, &inner, steps);
        let metrics = limiter.metrics();
        prop_assert_eq!(metrics.waiting, 0);
        for it in metrics.limits {
            prop_assert_eq!(it.available, i64::from(it.limit.capacity()) - i64::from(taken(&it.limit, requests.iter())));
        }
    }
}
