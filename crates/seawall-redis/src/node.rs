//! This process as a member of a fleet: its connection, and the two threads that serve it.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, TrySendError, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use tokio::sync::{oneshot, watch};

use crate::RedisStoreSettings;
use crate::address::Addresses;
use crate::connection::Connection;

/// News for a policy. It reaches the application's listeners, which may block or make calls of
/// their own, and so must not run on the thread that talks to the store.
pub(crate) type Errand = Box<dyn FnOnce() + Send>;

const MOST_ERRANDS: usize = 1024;

/// Both threads end when this is dropped.
pub(crate) struct Node {
    pub settings: RedisStoreSettings,
    pub connection: Arc<Connection>,
    pub runtime: Handle,
    /// The links whose policies have gone, and which have yet to tell the store.
    pub farewells: watch::Sender<usize>,
    errands: SyncSender<Errand>,
    started: Instant,
    _keeps_running: oneshot::Sender<()>,
}

impl Node {
    pub fn start(addresses: Addresses, settings: RedisStoreSettings) -> io::Result<Self> {
        let (errands, to_run) = sync_channel::<Errand>(MOST_ERRANDS);
        let named = |name: &str| thread::Builder::new().name(name.to_owned());
        named("seawall-fleet").spawn(|| to_run.into_iter().for_each(|errand| errand()))?;

        let connection = Arc::new(Connection::new(addresses, settings.timeout));
        let (keeps_running, dropped) = oneshot::channel();
        let (built, runtime) = sync_channel(1);
        let maintained = Arc::clone(&connection);
        // The runtime is built on its thread because one cannot be dropped inside another.
        named("seawall-redis").spawn(move || {
            match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    runtime.spawn(async move { maintained.maintain().await });
                    let _awaited = built.send(Ok(runtime.handle().clone()));
                    let _never_sent = runtime.block_on(dropped);
                }
                Err(error) => drop(built.send(Err(error))),
            }
        })?;
        Ok(Self {
            settings,
            connection,
            runtime: runtime.recv().map_err(io::Error::other)??,
            farewells: watch::Sender::new(0),
            errands,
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

    /// Hands the errand back if too many are waiting.
    pub fn dispatch(&self, errand: Errand) -> Option<Errand> {
        match self.errands.try_send(errand) {
            Err(TrySendError::Full(errand)) => Some(errand),
            _ => None,
        }
    }

    /// Routine messages fall on a common beat, so that those of all policies go out in one write.
    pub fn next_beat(&self, interval: Duration) -> Instant {
        let now = Instant::now();
        let into_beat = (now - self.started).as_nanos() % interval.as_nanos();
        now + interval - Duration::from_nanos(into_beat as u64)
    }
}
