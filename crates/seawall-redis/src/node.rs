//! This process as a member of a fleet: its connection, and the threads that serve it.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use seawall::ThreadPool;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{oneshot, watch};

use crate::RedisStoreSettings;
use crate::address::Addresses;
use crate::connection::Connection;

/// Each blocked listener takes one thread, so this many must block before other policies wait.
const LISTENER_THREADS: u32 = 16;

/// Its threads end when this is dropped.
pub(crate) struct Node {
    pub settings: RedisStoreSettings,
    pub connection: Arc<Connection>,
    pub runtime: Handle,
    /// How many dropped policies have yet to give their permits or slots back to the store.
    pub releasing: watch::Sender<usize>,
    /// The threads that run the application's listeners.
    pub listeners: ThreadPool,
    started: Instant,
    _keeps_running: oneshot::Sender<()>,
}

impl Node {
    pub fn start(addresses: Addresses, settings: RedisStoreSettings) -> io::Result<Self> {
        let listeners = ThreadPool::builder()
            .core_threads(LISTENER_THREADS)
            .max_threads(LISTENER_THREADS);
        // Each link has at most one job in it.
        let listeners = listeners.queue_capacity(u32::MAX).build("seawall-fleet");
        let listeners = listeners.map_err(io::Error::other)?;

        let connection = Arc::new(Connection::new(addresses, settings.timeout));
        let (keeps_running, dropped) = oneshot::channel();
        let (built, runtime) = sync_channel(1);
        let maintained = Arc::clone(&connection);
        // The runtime is built on its thread because one cannot be dropped inside another.
        thread::Builder::new()
            .name("seawall-redis".to_owned())
            .spawn(
                move || match Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => {
                        runtime.spawn(async move { maintained.maintain().await });
                        let _awaited = built.send(Ok(runtime.handle().clone()));
                        let _never_sent = runtime.block_on(dropped);
                    }
                    Err(error) => drop(built.send(Err(error))),
                },
            )?;
        Ok(Self {
            settings,
            connection,
            runtime: runtime.recv().map_err(io::Error::other)??,
            releasing: watch::Sender::new(0),
            listeners,
            started: Instant::now(),
            _keeps_running: keeps_running,
        })
    }

    /// Runs `work` on the store's thread, and blocks this one for its result.
    pub fn block_on<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let (result, awaited) = sync_channel(1);
        self.runtime
            .spawn(async move { result.send(work.await).is_ok() });
        awaited
            .recv()
            .expect("the store's thread lives as long as its node")
    }

    /// Heartbeats fall on multiples of `interval`, so that those of all policies share one write.
    pub fn next_heartbeat(&self, interval: Duration) -> Instant {
        let now = Instant::now();
        let into_interval = (now - self.started).as_nanos() % interval.as_nanos();
        now + interval - Duration::from_nanos(into_interval as u64)
    }
}
