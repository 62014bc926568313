//! Hedging.

mod budgets;
mod composing;
mod percentiles;
mod racing;

use std::cell::RefCell;

use seawall::{Attempt, Hedge, HedgeSettings, Pipeline, PipelineSettings, TestClock};

use crate::support::*;

fn after(milliseconds: u64) -> HedgeSettings {
    Hedge::builder().delay(ms(milliseconds))
}

fn hedged(milliseconds: u64) -> PipelineSettings {
    Pipeline::builder().stage(after(milliseconds))
}

/// A pipeline, and a service whose attempts take given times and give given answers.
struct Scene {
    clock: TestClock,
    pipeline: Pipeline,
    story: RefCell<Vec<String>>,
}

/// Tells of an attempt that is dropped before its end.
struct Unfinished<'a>(&'a Scene, u32);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.0.tell(self.1, "dropped");
    }
}

impl Scene {
    fn new(settings: PipelineSettings) -> Self {
        let clock = TestClock::manual();
        Self {
            pipeline: settings.build_with_clock("p", &clock).unwrap(),
            clock,
            story: RefCell::default(),
        }
    }

    fn hedge(&self) -> Hedge {
        self.pipeline.hedge().unwrap()
    }

    fn tell(&self, attempt: u32, what: &str) {
        let line = format!("{attempt} {what} at {}", self.now());
        self.story.borrow_mut().push(line);
    }

    async fn attempt(&self, script: &[(u64, Answer)], attempt: Attempt) -> Answer {
        let (latency, answer) = script[attempt.number() as usize - 1];
        self.tell(attempt.number(), "starts");
        let unfinished = Unfinished(self, attempt.number());
        self.clock.sleep(ms(latency)).await;
        std::mem::forget(unfinished);
        answer
    }

    fn start(&self, script: &[(u64, Answer)]) -> impl Future<Output = Guarded> {
        let call = self.pipeline.prepare(|it| self.attempt(script, it));
        call.run()
    }

    fn play(&self, script: &[(u64, Answer)]) -> Guarded {
        self.clock.block_on(self.start(script))
    }

    fn now(&self) -> u128 {
        self.clock.elapsed().as_millis()
    }

    fn story(&self) -> String {
        self.story.take().join(", ")
    }

    /// Calls, hedges, wins and refusals by the budget.
    fn totals(&self) -> [u64; 4] {
        let it = self.hedge().metrics();
        [it.calls, it.hedges, it.won, it.rejected]
    }
}

const SLOW_THEN_QUICK: &[(u64, Answer)] = &[(1000, Ok(1)), (10, Ok(2))];
const DOWN: Answer = Err(Trouble::Down);
