//! Calls of every sort, each tallied as its caller saw it end.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use fastrand::Rng;
use futures::executor::block_on;
use futures::future::{Either, join_all, select};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use seawall::{Clock, Error, Pipeline, Priority, Verdict};

use crate::backend::{Answer, Planned, planned_panic};
use crate::file::OFFLOADED;
use crate::rig::Rig;
use crate::tally::Endings;

/// Keys below this come back again and again. All others are used once.
const HOT_KEYS: u64 = 4;

/// Makes one blocking call, or a burst of async ones, to one pipeline.
pub fn take_a_turn(rig: &Rig, random: &mut Rng) {
    // Without a pause, quick rejections would use up a core.
    thread::sleep(Duration::from_micros(random.u64(..2_000)));
    let target = random.usize(..rig.pipelines.len() + 3);
    if random.u8(..3) == 0 {
        if let Some(caller) = Caller::new(rig, target, random.fork()) {
            caller.block();
        }
    } else {
        let burst = 0..random.u8(1..=12);
        let callers = burst.filter_map(|_| Caller::new(rig, target, random.fork()));
        block_on(join_all(callers.map(Caller::run)));
    }
}

struct Caller<'a> {
    rig: &'a Rig,
    pipeline: Pipeline,
    /// A caller of the cache cannot tell whether the pipeline ran, and so keeps no tally of it.
    endings: Option<&'a Endings>,
    is_worker: bool,
    key: u64,
    random: Rng,
}

impl<'a> Caller<'a> {
    /// After the pipelines, the targets are the cache, the keyed pipelines and the workers.
    fn new(rig: &'a Rig, target: usize, mut random: Rng) -> Option<Self> {
        rig.calls.add();
        let key = if random.bool() {
            random.u64(..HOT_KEYS)
        } else {
            random.u64(..)
        };
        let (pipeline, endings) = match rig.pipelines.get(target) {
            Some((pipeline, endings)) => (pipeline.clone(), Some(endings)),
            None if target != rig.pipelines.len() + 1 => (rig.loader.clone(), None),
            None => {
                let found = rig.keyed.pipeline(&key);
                let pipeline = found.inspect_err(|_| rig.keys_refused.add()).ok()?;
                (pipeline, Some(&rig.keyed_endings))
            }
        };
        Some(Self {
            rig,
            pipeline,
            endings,
            is_worker: target == rig.pipelines.len() + 2,
            key,
            random,
        })
    }

    fn block(mut self) {
        let call = AssertUnwindSafe(|| match (self.endings, self.random.u8(..3)) {
            _ if self.is_worker => block_on(self.work()),
            (None, _) => self.look_up_blocking(),
            (Some(endings), 0) => self.hold_a_permit(endings),
            (Some(endings), _) => self.call(endings),
        });
        if let Err(panic) = catch_unwind(call) {
            self.note_panic(panic);
        }
    }

    async fn run(mut self) {
        let patience = self.sometimes_a_moment();
        let call = async {
            match (self.endings, self.random.u8(..4)) {
                _ if self.is_worker => self.work().await,
                (None, _) => self.look_up().await,
                (Some(endings), 0) => self.read_a_stream(endings).await,
                (Some(endings), 1) => self.fall_back(endings).await,
                (Some(endings), _) if self.pipeline.name() == OFFLOADED => {
                    self.offload(endings).await
                }
                (Some(endings), _) => self.classify(endings).await,
            }
        };
        let call = AssertUnwindSafe(call).catch_unwind();
        let ended = match select(pin!(call), pin!(Clock::system().sleep(patience))).await {
            Either::Left((ended, _)) => Some(ended),
            Either::Right(_) => None,
        };
        match ended {
            Some(Ok(())) => {}
            Some(Err(panic)) => self.note_panic(panic),
            None => self.note_cancelled("future dropped"),
        }
    }

    fn call(&mut self, endings: &Endings) {
        let (backend, mut random) = (Arc::clone(&self.rig.backend), self.random.fork());
        let result = if self.pipeline.name() == OFFLOADED {
            (self.pipeline.offload(move |_| backend.call(random.clone()))).call()
        } else {
            self.pipeline.call(|| backend.call(random.fork()))
        };
        self.note(endings, "blocking call", &result);
    }

    fn hold_a_permit(&mut self, endings: &Endings) {
        let permit = if self.pipeline == self.rig.audited.pipeline {
            // Elsewhere a rejection may follow an injected fault, which counts as an attempt.
            self.pipeline
                .acquire_blocking()
                .map_err(|_| endings.rejected.add())
        } else {
            let call = self.pipeline.prepare_once(async |_| io::Result::Ok(()));
            let held = block_on(call.run_held()).map_err(|error| endings.note_error(&error));
            held.map(|((), permit)| permit)
        };
        let Ok(permit) = permit else { return };
        let result = self.rig.backend.call(self.random.fork());
        if self.random.u8(..3) == 0 {
            return self.note_cancelled("permit dropped");
        }
        permit.finish_with(&result);
        match result {
            Ok(_) => endings.succeeded.add(),
            Err(_) => endings.failed.add(),
        }
    }

    async fn classify(&mut self, endings: &Endings) {
        let (limit, panics) = (self.sometimes_a_moment(), self.random.u8(..20) == 0);
        let priorities = [Priority::Low, Priority::Normal, Priority::Critical];
        let priority = self.random.choice(priorities).unwrap();
        let call = (self.pipeline).prepare(|_| self.rig.backend.run(self.random.fork()));
        let call = call.classify(|result| match result {
            _ if panics => {
                self.rig.sightings.note("classifier panicked");
                planned_panic()
            }
            Ok(Answer::Busy) => Some(Verdict::failure().with_retry_after(Duration::from_millis(2))),
            Ok(Answer::Throttled) => {
                Some(Verdict::try_again().with_retry_after(Duration::from_millis(2)))
            }
            _ => None,
        });
        match call
            .repeatable(true)
            .within(limit)
            .priority(priority)
            .run()
            .await
        {
            Ok(Answer::Busy) => endings.failed.add(),
            result => self.note(endings, "async call", &result),
        }
    }

    async fn offload(&mut self, endings: &Endings) {
        let (backend, random) = (Arc::clone(&self.rig.backend), self.random.fork());
        let call = self.pipeline.offload(move |_| backend.call(random.clone()));
        self.note(endings, "offloaded call", &call.run().await);
    }

    async fn fall_back(&mut self, endings: &Endings) {
        let (works, mut has_run) = (self.random.bool(), false);
        let call = (self.pipeline).prepare(|_| self.rig.backend.run(self.random.fork()));
        let fallback = async |error: &Error<_>| {
            has_run = true;
            endings.note_error(error);
            endings.fallbacks.add();
            works
                .then_some(Answer::Done)
                .ok_or_else(|| io::Error::other("no fallback"))
        };
        let result = call.run_or_else(fallback).await;
        if !has_run {
            self.note(endings, "async call", &result);
        }
    }

    async fn read_a_stream(&mut self, endings: &Endings) {
        let backend = &self.rig.backend;
        let call = self.pipeline.prepare(|_| {
            let items = stream::iter([(); 3].map(|()| self.random.fork()));
            async { Ok(items.then(|random| backend.run(random))) }
        });
        let result = async { call.run_stream().await?.try_collect::<Vec<_>>().await }.await;
        self.note(endings, "stream", &result);
    }

    async fn work(&mut self) {
        self.rig
            .workers
            .work(self.rig, self.key, self.random.fork())
            .await;
    }

    fn look_up_blocking(&mut self) {
        self.rig.lookups.add();
        let call = (self.pipeline).prepare(|_| self.rig.backend.call(self.random.fork()));
        _ = call.cached(&self.rig.cache, &self.key).call();
        if self.random.u8(..4) == 0 {
            self.rig.cache.invalidate_blocking(&self.key).unwrap();
            self.rig.sightings.note("invalidation");
        }
    }

    async fn look_up(&mut self) {
        self.rig.lookups.add();
        let call = (self.pipeline).prepare(|_| self.rig.backend.run(self.random.fork()));
        _ = call.cached(&self.rig.cache, &self.key).run().await;
    }

    fn sometimes_a_moment(&mut self) -> Duration {
        match self.random.u8(..8) {
            0 => Duration::from_micros(self.random.u64(..3_000)),
            _ => Duration::MAX,
        }
    }

    fn note<T>(&self, endings: &Endings, sort: &'static str, result: &Result<T, Error<io::Error>>) {
        match result {
            Ok(_) => {
                self.rig.sightings.note(sort);
                endings.succeeded.add();
            }
            Err(error) => endings.note_error(error),
        }
    }

    fn note_panic(&self, panic: Box<dyn std::any::Any + Send>) {
        if !panic.is::<Planned>() {
            resume_unwind(panic);
        }
        self.note_cancelled("caller unwound");
    }

    fn note_cancelled(&self, how: &'static str) {
        self.rig.sightings.note(how);
        self.endings.inspect(|endings| endings.cancelled.add());
    }
}
