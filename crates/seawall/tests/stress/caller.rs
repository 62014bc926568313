//! Calls of every sort, and the callers' own record of what became of them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{Either, join_all, select};
use seawall::{Clock, Error, Pipeline, Verdict};

use crate::rig::up_to_micros;
use crate::support::{Count, OnDrop};

#[derive(Default)]
pub struct Record {
    pub succeeded: Count,
    pub failed: Count,
    pub rejected: Count,
    pub dropped: Count,
    pub panicked: Count,
    pub operations: Count,
    pub running: AtomicU32,
    pub most_running: AtomicU32,
}

type Answer = Result<(), &'static str>;

/// The payload of a panic that an operation was told to raise.
pub struct Planned;

pub struct Caller<'a> {
    pub pipeline: &'a Pipeline,
    pub record: &'a Record,
    pub random: Rng,
}

impl Caller<'_> {
    pub fn make_some_call(&mut self) {
        // Without a pause, quick rejections would use up the run.
        thread::sleep(up_to_micros(3000, &mut self.random));
        match self.random.u8(..8) {
            0 => self.use_a_permit(),
            1..4 => self.block(),
            _ => {
                let calls = (0..self.random.u8(1..=3)).map(|_| self.fork().run());
                block_on(join_all(calls));
            }
        }
    }

    fn fork(&mut self) -> Self {
        let random = self.random.fork();
        Self { random, ..*self }
    }

    fn use_a_permit(&mut self) {
        let Ok(permit) = self.pipeline.acquire_blocking() else {
            return self.record.rejected.add();
        };
        let running = self.record.start_operation();
        thread::yield_now();
        drop(running);
        let (verdict, count) = match self.random.u8(..3) {
            0 => (Verdict::success(), &self.record.succeeded),
            1 => (Verdict::failure(), &self.record.failed),
            _ => return self.record.dropped.add(),
        };
        permit.finish(verdict);
        count.add();
    }

    fn block(&mut self) {
        let operation = || {
            let _running = self.record.start_operation();
            thread::sleep(latency(&mut self.random));
            answer(&mut self.random)
        };
        let result = catch_unwind(AssertUnwindSafe(|| self.pipeline.call(operation)));
        self.record.note(result);
    }

    async fn run(mut self) {
        let (record, clock) = (self.record, &Clock::system());
        let limit = match self.random.u8(..8) {
            0 => up_to_micros(2000, &mut self.random),
            _ => Duration::MAX,
        };
        let patience = match self.random.u8(..8) {
            0 => Duration::ZERO,
            1 | 2 => up_to_micros(1500, &mut self.random),
            _ => Duration::MAX,
        };
        let call = self.pipeline.prepare(|_| {
            let (running, mut random) = (record.start_operation(), self.random.fork());
            async move {
                let _running = running;
                clock.sleep(latency(&mut random)).await;
                answer(&mut random)
            }
        });
        let call = pin!(AssertUnwindSafe(call.within(limit).run()).catch_unwind());
        match select(call, pin!(clock.sleep(patience))).await {
            Either::Left((result, _)) => record.note(result),
            Either::Right(_) => record.dropped.add(),
        }
    }
}

impl Record {
    pub fn start_operation(&self) -> impl Sized {
        self.operations.add();
        let running = self.running.fetch_add(1, Relaxed) + 1;
        self.most_running.fetch_max(running, Relaxed);
        OnDrop(|| _ = self.running.fetch_sub(1, Relaxed))
    }

    fn note(&self, result: thread::Result<Result<(), Error<&str>>>) {
        match result {
            Ok(Ok(())) => self.succeeded.add(),
            Ok(Err(error)) if error.attempts() == 0 => self.rejected.add(),
            Ok(Err(_)) => self.failed.add(),
            Err(panic) if panic.is::<Planned>() => self.panicked.add(),
            Err(panic) => resume_unwind(panic),
        }
    }
}

pub fn latency(random: &mut Rng) -> Duration {
    match random.u8(..8) {
        0 => up_to_micros(3000, random),
        1 | 2 => up_to_micros(200, random),
        _ => Duration::ZERO,
    }
}

pub fn answer(random: &mut Rng) -> Answer {
    match random.u8(..20) {
        // Unlike `panic!`, this prints nothing.
        0 => resume_unwind(Box::new(Planned)),
        1..6 => Err("down"),
        _ => Ok(()),
    }
}
