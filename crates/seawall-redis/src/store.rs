//! The handle that policies are given.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seawall::fleet::{
    Backend, BreakerLink, BreakerMember, BulkheadLink, LimiterLink, Member, PacerLink, Store,
};
use seawall::{BulkheadSettings, CircuitBreakerSettings, RateLimiterSettings};
use tokio::time::{Instant, timeout};

use crate::address::Addresses;
use crate::breaker::BreakerProtocol;
use crate::bulkhead::BulkheadProtocol;
use crate::connection::Script;
use crate::limiter::LimiterProtocol;
use crate::link::{FOREVER, Link};
use crate::node::Node;
use crate::pacer::PacerProtocol;
use crate::{RedisStoreSettings, StoreError, keys};

/// A Redis or Valkey server, a Cluster, or the primary that Sentinel names, through which policies share their state.
///
/// Pass it to the `shared` setting of a rate limiter, a bulkhead or a circuit breaker. Clones use
/// the same connection. It talks to the server on a thread of its own, and starts others while it has
/// events for listeners. All end once it and its policies have been dropped.
///
/// ```
/// use std::time::Duration;
/// use seawall_redis::{RedisStore, WhenUnreachable};
///
/// let store = RedisStore::builder("redis://fleet:secret@127.0.0.1:6380")
///     .namespace("checkout")
///     .timeout(Duration::from_millis(100))
///     .when_unreachable(WhenUnreachable::Refuse)
///     .build()?;
/// assert_eq!(store.to_string(), "127.0.0.1:6380");
/// # Ok::<(), seawall_redis::StoreError>(())
/// ```
#[derive(Clone)]
pub struct RedisStore {
    pub(crate) node: Arc<Node>,
    store: Store,
}

impl RedisStore {
    /// The default settings for `redis://[user:password@]host[:port][/database]`, or for
    /// `rediss://…` with TLS. If that server is part of a Cluster, the store finds the others.
    ///
    /// TLS uses the process's default `rustls::crypto::CryptoProvider`, which has to be installed.
    pub fn builder(url: &str) -> RedisStoreSettings {
        RedisStoreSettings::new(url)
    }

    /// The settings that it was built with.
    pub fn settings(&self) -> &RedisStoreSettings {
        &self.node.settings
    }

    /// The place for the entries of a [`Cache`](seawall::Cache). Nodes that give the same name share
    /// them.
    #[cfg(feature = "cache")]
    pub fn cache(&self, name: &str) -> crate::RedisCache {
        crate::RedisCache::new(&self.node, name)
    }

    /// Waits until the server has taken a write, for a program that should not start without it. The
    /// future runs on any executor.
    ///
    /// # Errors
    ///
    /// Why it cannot be used, such as a wrong password or that it is a replica, or that `timeout`
    /// passed first.
    pub async fn ping(&self, timeout: Duration) -> Result<(), StoreError> {
        let pinged = self.node.runtime.spawn(self.send_ping(timeout));
        pinged.await.map_err(StoreError::new)?
    }

    /// Like [`ping`](Self::ping), but blocks the thread.
    ///
    /// # Errors
    ///
    /// Why it cannot be used, such as a wrong password or that it is a replica, or that `timeout`
    /// passed first.
    pub fn ping_blocking(&self, timeout: Duration) -> Result<(), StoreError> {
        self.node.block_on(self.send_ping(timeout))
    }

    /// Blocks until the policies that have been dropped have given back their permits and slots, or
    /// for at most the [`timeout`](RedisStoreSettings::timeout). A program that exits without this
    /// leaves them to expire.
    pub fn wait_for_release(&self) {
        let (mut pending, limit) = (self.node.releasing.subscribe(), self.settings().timeout);
        self.node.block_on(async move {
            let _in_time = timeout(limit, pending.wait_for(|pending| *pending == 0)).await;
        });
    }

    fn send_ping(&self, timeout: Duration) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let connection = Arc::clone(&self.node.connection);
        let deadline = Instant::now() + timeout.min(FOREVER);
        // A replica, or a user without the rights, would answer a PING and then fail every policy.
        let script = Script::new("return redis.call('UNLINK', KEYS[1])");
        let key = [keys::of_policy(
            &self.settings().namespace,
            "ping",
            "",
            "unused",
        )];
        async move { connection.run(&script, &key, &[], deadline).await }
    }

    pub(crate) fn start(
        addresses: Addresses,
        settings: RedisStoreSettings,
    ) -> Result<Self, StoreError> {
        let node = Node::start(addresses, settings).map_err(|error| {
            StoreError::new(format_args!("cannot start the store's threads: {error}"))
        })?;
        let node = Arc::new(node);
        let store = Store::new(RedisBackend(Arc::clone(&node)));
        Ok(Self { node, store })
    }
}

/// Lets a policy's settings take `shared(&store)`.
impl<'a> From<&'a RedisStore> for Option<&'a Store> {
    fn from(redis: &'a RedisStore) -> Self {
        Some(&redis.store)
    }
}

/// Its address, with no user and no password.
impl fmt::Display for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.connection.addresses.fmt(f)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}

struct RedisBackend(Arc<Node>);

impl Backend for RedisBackend {
    fn rate_limiter(&self, member: Member, settings: &RateLimiterSettings) -> Box<dyn LimiterLink> {
        Box::new(Link::start(&self.0, member, LimiterProtocol::new(settings)))
    }

    fn bulkhead(&self, member: Member, settings: &BulkheadSettings) -> Box<dyn BulkheadLink> {
        let protocol = BulkheadProtocol::new(settings);
        Box::new(Link::start(&self.0, member, protocol))
    }

    fn circuit_breaker(
        &self,
        breaker: BreakerMember,
        settings: &CircuitBreakerSettings,
    ) -> Box<dyn BreakerLink> {
        let member = breaker.member().clone();
        let protocol = BreakerProtocol::new(breaker, settings);
        Box::new(Link::start(&self.0, member, protocol))
    }

    fn pacer(&self, member: Member) -> Box<dyn PacerLink> {
        Box::new(Link::start(&self.0, member, PacerProtocol::default()))
    }

    fn has_several_limits(&self) -> bool {
        true
    }

    fn timeout(&self) -> Duration {
        self.0.settings.timeout
    }
}

impl fmt::Debug for RedisBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RedisStore({})", self.0.connection.addresses)
    }
}
