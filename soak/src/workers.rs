//! What stands around a pipeline in a consumer: batches, redeliveries, stops and spawned loads.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use fastrand::Rng;
use futures::channel::mpsc::{self, UnboundedSender};
use futures::executor::block_on;
use futures::future::{join, join_all};
use futures::{FutureExt, StreamExt};
use seawall::{Batcher, Cache, Clock, Error, Pipeline, Reason, Redeliveries, Stop, Task, Usage};

use crate::backend::{Answer, Backend};
use crate::rig::Rig;
use crate::tally::Count;

/// The redeliveries are sure to remember this many messages.
pub const MESSAGES_KEPT: u32 = 64;

pub struct Workers {
    pipeline: Pipeline,
    pub batcher: Batcher<u64, u64, io::Error>,
    pub batched: Count,
    pub wrong_values: Count,
    pub redeliveries: Redeliveries,
    pub recovered: Count,
    reports: Cache<u64, Answer>,
    tasks: UnboundedSender<Task>,
}

impl Workers {
    pub fn new(pipeline: Pipeline, backend: &Arc<Backend>) -> Self {
        let (tasks, queued) = mpsc::unbounded::<Task>();
        // It ends when the last sender has gone. The hook has counted any panic that was not planned.
        let run = |task: Task| AssertUnwindSafe(task).catch_unwind().map(drop);
        thread::spawn(move || block_on(queued.for_each_concurrent(None, run)));

        let (sender, loader, backend) = (tasks.clone(), pipeline.clone(), Arc::clone(backend));
        let load = move |keys: Vec<u64>| {
            let (loader, backend) = (loader.clone(), Arc::clone(&backend));
            async move {
                let mut random = Rng::with_seed(keys[0]);
                loader.run(|| backend.run(random.fork())).await?;
                Ok(keys.into_iter().rev().map(|key| (key, Ok(!key))))
            }
        };
        let batcher = Batcher::builder().max_size(4).max_waiting(10);
        let reports = Cache::builder()
            .max_entries(16)
            .time_to_live(Duration::from_millis(40));
        Self {
            batcher: batcher
                .build("batches", move |task| sender.unbounded_send(task), load)
                .unwrap(),
            redeliveries: Redeliveries::builder()
                .max_deliveries(2)
                .max_keys(MESSAGES_KEPT)
                .build("messages")
                .unwrap(),
            reports: reports
                .refresh_after(Duration::from_millis(10))
                .build("reports")
                .unwrap(),
            batched: Count::default(),
            wrong_values: Count::default(),
            recovered: Count::default(),
            pipeline,
            tasks,
        }
    }

    pub async fn work(&self, rig: &Rig, key: u64, mut random: Rng) {
        match random.u8(..4) {
            0 => drop(join_all([key, key, random.u64(..)].map(|key| self.look_up(rig, key))).await),
            1 => self.deliver(rig, key, random).await,
            2 => self.be_stopped(rig, random).await,
            _ => self.load_in_a_task(rig, key, random).await,
        }
    }

    async fn look_up(&self, rig: &Rig, key: u64) {
        self.batched.add();
        match self.batcher.run(key).await {
            Ok(value) if value == Some(!key) => rig.sightings.note("batched call"),
            Ok(_) => self.wrong_values.add(),
            Err(_) => {}
        }
    }

    async fn deliver(&self, rig: &Rig, key: u64, mut random: Rng) {
        let usage = Usage::estimate("tokens", 5);
        let handle = || {
            let call = self
                .pipeline
                .prepare(move |_| rig.backend.run(random.fork()));
            call.idempotency_key(key.to_le_bytes()).usage(&usage).run()
        };
        let recover = async || {
            self.recovered.add();
            rig.sightings.note("message set aside");
            Ok::<_, Error<io::Error>>(Answer::Done)
        };
        _ = self.redeliveries.run(&key, handle, recover).await;
        usage.settle("tokens", (key % 8) as u32);
    }

    async fn be_stopped(&self, rig: &Rig, mut random: Rng) {
        let (stop, delay) = (Stop::new(), Duration::from_micros(random.u64(..2_000)));
        let call = async {
            stop.interrupt(self.pipeline.ready()).await;
            self.pipeline
                .prepare(|_| rig.backend.run(random.fork()))
                .until(&stop)
                .run()
                .await
        };
        let (result, ()) = join(call, Clock::system().sleep(delay).map(|()| stop.request())).await;
        if result.is_err_and(|error| error.reason() == Some(Reason::Stopped)) {
            rig.sightings.note("call stopped");
        }
    }

    async fn load_in_a_task(&self, rig: &Rig, key: u64, mut random: Rng) {
        let (backend, is_dropped) = (Arc::clone(&rig.backend), random.u8(..10) == 0);
        let call = self.pipeline.prepare(move |_| {
            let (backend, random) = (Arc::clone(&backend), random.fork());
            async move { backend.run(random).await }
        });
        let spawn = |task| (!is_dropped).then(|| self.tasks.unbounded_send(task));
        if call
            .cached(&self.reports, &key)
            .run_spawned(spawn)
            .await
            .is_ok()
        {
            rig.sightings.note("spawned load");
        }
    }
}
