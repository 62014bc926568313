//! The one connection that all of a node's commands are pipelined on, and its replacement.
//!
//! After any failure a new connection is made, and the old one serves until then. So a Cluster with
//! one shard down goes on working for the others. Commands may overtake each other at the change.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, RedisResult, ServerErrorKind};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::StoreError;
use crate::address::{Addresses, Seed};
use crate::handshake::{Channel, Handshake};

/// A handshake gets at least this long, however short the store's `timeout` is.
const MIN_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
const MIN_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    pub addresses: Addresses,
    handshake_timeout: Duration,
    current: watch::Sender<Latest>,
    reconnect_needed: Notify,
    may_evict: AtomicBool,
}

/// The result of the latest attempt to connect. It is `None` before the first, and once a failure
/// has been forgotten.
type Latest = Option<Result<Channel, StoreError>>;

/// A Lua script, which is sent in full only to a server that does not have it.
pub(crate) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    pub fn new(source: &'static str) -> Self {
        let hash = redis::Script::new(source).get_hash().to_owned();
        Self { source, hash }
    }
}

impl Connection {
    pub fn new(addresses: Addresses, timeout: Duration) -> Self {
        Self {
            addresses,
            handshake_timeout: timeout.max(MIN_HANDSHAKE_TIMEOUT),
            current: watch::Sender::new(None),
            reconnect_needed: Notify::new(),
            may_evict: AtomicBool::new(false),
        }
    }

    /// Whether the server was set to evict keys when the connection was made.
    pub fn may_evict(&self) -> bool {
        self.may_evict.load(Relaxed)
    }

    pub async fn send<T: FromRedisValue>(
        &self,
        command: &Cmd,
        deadline: Instant,
    ) -> Result<T, StoreError> {
        self.use_channel(deadline, |mut channel| async move {
            channel.send(command).await
        })
        .await
    }

    pub async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[String],
        arguments: &[String],
        deadline: Instant,
    ) -> Result<T, StoreError> {
        let command = |name, script: &str| {
            let mut command = redis::cmd(name);
            command.arg(script).arg(keys.len()).arg(keys).arg(arguments);
            command
        };
        self.use_channel(deadline, |mut channel| async move {
            match channel.send(&command("EVALSHA", &script.hash)).await {
                // Unlike `SCRIPT LOAD`, this needs only the shard that has the keys.
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                    channel.send(&command("EVAL", script.source)).await
                }
                result => result,
            }
        })
        .await
    }

    async fn use_channel<T, Work: Future<Output = RedisResult<T>>>(
        &self,
        deadline: Instant,
        work: impl Fn(Channel) -> Work,
    ) -> Result<T, StoreError> {
        let attempt = async {
            let mut current = self.current.subscribe();
            let channel = self.channel(&mut current).await?;
            let is_single = matches!(channel, Channel::Single(_));
            let mut result = work(channel).await;
            // Servers and proxies close idle connections, which is no outage. A script that has
            // run already is refused or harmless the second time. A Cluster's channel does this itself.
            if is_single && (result.as_ref()).is_err_and(RedisError::is_connection_dropped) {
                self.request_reconnect(&mut current).await;
                result = work(self.channel(&mut current).await?).await;
            }
            result.map_err(|cause| {
                let mut error = self.addresses.error(&cause);
                error.is_reply = cause.code().is_some();
                error
            })
        };
        let result = timeout_at(deadline, attempt).await;
        let result = result.unwrap_or_else(|_| Err(self.addresses.failure("no answer in time")));
        result.inspect_err(|_| self.reconnect_needed.notify_one())
    }

    async fn channel(&self, current: &mut watch::Receiver<Latest>) -> Result<Channel, StoreError> {
        loop {
            if let Some(channel) = current.borrow_and_update().clone() {
                return channel;
            }
            self.request_reconnect(current).await;
        }
    }

    async fn request_reconnect(&self, current: &mut watch::Receiver<Latest>) {
        self.reconnect_needed.notify_one();
        current.changed().await.expect("`self` holds the sender");
    }

    /// While nobody needs a connection, the last failure is forgotten, so that the next caller
    /// waits for a new attempt and does not get an old error.
    async fn wait_until_needed(&self) {
        if timeout(Duration::ZERO, self.reconnect_needed.notified())
            .await
            .is_err()
        {
            (self.current).send_if_modified(|current| current.take_if(|it| it.is_err()).is_some());
            self.reconnect_needed.notified().await;
        }
    }

    /// Connects whenever that is needed, and never ends.
    pub async fn maintain(&self) {
        let mut backoff = MIN_BACKOFF;
        for seed in self.addresses.seeds.iter().cycle() {
            let idle_since = Instant::now();
            self.wait_until_needed().await;
            if idle_since.elapsed() > 2 * MAX_BACKOFF {
                backoff = MIN_BACKOFF;
            }
            let mut channel = self.connect(seed).await;
            for other in &self.addresses.seeds {
                if channel.is_err() && !std::ptr::eq(other, seed) {
                    channel = self.connect(other).await;
                }
            }
            // This attempt also serves the requests to reconnect that came while it ran.
            let _stale = timeout(Duration::ZERO, self.reconnect_needed.notified()).await;
            self.current.send_modify(|current| {
                // Keep a Cluster's channel if the seeds are down, since it knows other servers too.
                if channel.is_ok() || !matches!(current, Some(Ok(Channel::Cluster(_)))) {
                    *current = Some(channel);
                }
            });
            sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    async fn connect(&self, seed: &Seed) -> Result<Channel, StoreError> {
        let handshake = Handshake {
            addresses: &self.addresses,
            timeout: self.handshake_timeout,
        };
        let opened = timeout(3 * self.handshake_timeout, handshake.open(seed)).await;
        let (channel, may_evict) =
            opened.map_err(|_| self.addresses.failure("no connection in time"))??;
        self.may_evict.store(may_evict, Relaxed);
        Ok(channel)
    }
}
