//! A retry budget, against a list of every call and retry.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use seawall::{Retry, RetryBudget, RetryBudgetSettings, StopReason, TestClock};

use crate::support::{WARM_UP, nanos, on_either_thread, seeded};

const MAX_ATTEMPTS: u32 = 4;

#[derive(Clone, Copy, Debug)]
struct Rules {
    percent: u32,
    minimum: u32,
    /// A tenth of the window, in nanoseconds.
    bucket: u64,
}

impl Rules {
    fn settings(self) -> RetryBudgetSettings {
        RetryBudget::builder()
            .percent(self.percent.into())
            .minimum(self.minimum)
            .window(nanos(self.bucket * 10))
    }
}

#[derive(Clone, Debug)]
enum Step {
    Calls {
        count: u32,
        failures: u32,
        is_elsewhere: bool,
    },
    Advance(u64),
    Change(Rules),
    Read,
}

struct Model {
    rules: Rules,
    now: u64,
    calls: Vec<u64>,
    retries: Vec<u64>,
    granted: u64,
    rejected: u64,
}

impl Model {
    fn forget(&mut self) {
        let bucket = self.rules.bucket;
        for times in [&mut self.calls, &mut self.retries] {
            times.iter_mut().for_each(|at| *at -= *at % bucket);
            times.retain(|at| self.now < at + 10 * bucket);
        }
    }

    fn available(&self) -> u64 {
        let earned = self.calls.len() as u64 * u64::from(self.rules.percent) / 100;
        (earned + u64::from(self.rules.minimum)).saturating_sub(self.retries.len() as u64)
    }

    /// Returns the attempts that the call makes, and why it fails.
    fn call(&mut self, failures: u32) -> (u32, Option<StopReason>) {
        let at = self.now - self.now % self.rules.bucket;
        self.calls.push(at);
        for attempt in 1..=failures {
            if attempt == MAX_ATTEMPTS {
                return (attempt, Some(StopReason::MaxAttempts));
            }
            if self.available() == 0 {
                self.rejected += 1;
                return (attempt, Some(StopReason::BudgetSpent));
            }
            self.retries.push(at);
            self.granted += 1;
        }
        (failures + 1, None)
    }
}

fn rules() -> impl Strategy<Value = Rules> {
    (0..120u32, 0..6u32, 1..12u64).prop_map(|(percent, minimum, bucket)| Rules {
        percent,
        minimum,
        bucket,
    })
}

fn steps() -> impl Strategy<Value = Step> {
    let failures = prop_oneof![Just(0), 1..=MAX_ATTEMPTS];
    let calls = (1..12u32, failures, prop::bool::weighted(0.1));
    prop_oneof![
        10 => calls.prop_map(|(count, failures, is_elsewhere)| Step::Calls {
            count,
            failures,
            is_elsewhere,
        }),
        8 => prop_oneof![5 => 1..10u64, 1 => 10..150u64].prop_map(Step::Advance),
        1 => rules().prop_map(Step::Change),
        3 => Just(Step::Read),
    ]
}

fn call(retry: &Retry, failures: u32) -> (u32, Option<StopReason>) {
    let operation = |number| {
        if number > failures {
            Ok(number)
        } else {
            Err(())
        }
    };
    match retry.prepare(|attempt| operation(attempt.number())).call() {
        Ok(attempts) => (attempts, None),
        Err(error) => (error.attempts(), error.stop_reason()),
    }
}

fn follow(rules: Rules, steps: Vec<Step>) {
    let clock = TestClock::manual();
    let budget = rules.settings().build_with_clock("it", &clock).unwrap();
    let settings = (Retry::builder().max_attempts(MAX_ATTEMPTS)).wait(Duration::ZERO);
    let retries = ["reads", "writes"].map(|name| {
        let settings = settings.clone().budget(&budget);
        settings.build_with_clock(name, &clock).unwrap()
    });
    let mut model = Model {
        rules,
        now: 0,
        calls: Vec::new(),
        retries: Vec::new(),
        granted: 0,
        rejected: 0,
    };
    for _ in 0..WARM_UP {
        assert_eq!(call(&retries[0], 0), model.call(0));
    }

    for step in steps.into_iter().chain([Step::Read]) {
        match step {
            Step::Calls {
                count,
                failures,
                is_elsewhere,
            } => on_either_thread(is_elsewhere, || {
                for retry in retries.iter().cycle().take(count as usize) {
                    assert_eq!(call(retry, failures), model.call(failures));
                }
            }),
            Step::Advance(span) => {
                clock.advance(nanos(span));
                model.now += span;
                model.forget();
            }
            Step::Change(rules) => {
                budget.reconfigure(rules.settings()).unwrap();
                model.rules = rules;
                model.forget();
            }
            Step::Read => {
                let metrics = budget.metrics();
                assert_eq!(metrics.window_calls, model.calls.len() as u64);
                assert_eq!(metrics.window_retries, model.retries.len() as u64);
                assert_eq!(metrics.available, model.available());
                assert_eq!(metrics.granted, model.granted);
                assert_eq!(metrics.rejected, model.rejected);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn shared_retries_are_granted_in_proportion_to_recent_calls(
        rules in rules(),
        steps in vec(steps(), 0..150),
    ) {
        follow(rules, steps);
    }
}
