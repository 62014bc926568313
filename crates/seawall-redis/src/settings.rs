//! The settings of a store.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::address::Addresses;
use crate::{RedisStore, StoreError};

/// What a rate limiter or a bulkhead does while its store does not answer.
///
/// A circuit breaker goes on by its own results, and a cache calls its loader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WhenUnreachable {
    /// Keeps to the limit divided by the last known number of nodes.
    #[default]
    Share,
    /// Refuses every call.
    Refuse,
    /// Admits every call.
    Admit,
}

/// The settings of a [`RedisStore`]. Each setter states its default.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "settings do nothing until they are built"]
pub struct RedisStoreSettings {
    pub(crate) urls: Vec<Secret<String>>,
    pub(crate) sentinel_primary: Option<String>,
    pub(crate) username: Option<String>,
    pub(crate) password: Option<Secret<String>>,
    pub(crate) root_certificates: Option<Secret<Vec<u8>>>,
    pub(crate) client_certificate: Option<Secret<(Vec<u8>, Vec<u8>)>>,
    pub(crate) namespace: String,
    pub(crate) timeout: Duration,
    pub(crate) lease: Duration,
    pub(crate) when_unreachable: WhenUnreachable,
    pub(crate) expected_nodes: Option<u32>,
    pub(crate) quorum: f64,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Secret<T>(pub T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

const HOUR: Duration = Duration::from_secs(3600);

/// # Reaching the server
impl RedisStoreSettings {
    pub(crate) fn new(url: &str) -> Self {
        let defaults = Self {
            urls: Vec::new(),
            sentinel_primary: None,
            username: None,
            password: None,
            root_certificates: None,
            client_certificate: None,
            namespace: "seawall".to_owned(),
            timeout: Duration::from_millis(500),
            lease: Duration::from_secs(5),
            when_unreachable: WhenUnreachable::default(),
            expected_nodes: None,
            quorum: 51.0,
        };
        defaults.seed(url)
    }

    /// Adds another server of the same Cluster, or another Sentinel, to start from when the first is down.
    pub fn seed(mut self, url: &str) -> Self {
        self.urls.push(Secret(url.trim().to_owned()));
        self
    }

    /// Makes the URLs those of Sentinels, which are asked for the primary with this name whenever a
    /// connection is needed. The Sentinels get only the login in their URLs. The primary gets the
    /// [`username`](Self::username) and the [`password`](Self::password) in its place, if they are set.
    pub fn sentinel_primary(mut self, name: &str) -> Self {
        self.sentinel_primary = Some(name.to_owned());
        self
    }

    /// The user to log in as, in place of any in the URL.
    pub fn username(mut self, username: &str) -> Self {
        self.username = Some(username.to_owned());
        self
    }

    /// The password, in place of any in the URL. Here it needs no percent-encoding.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(Secret(password.to_owned()));
        self
    }

    /// The authorities to trust for a `rediss://` URL, as PEM. The default is the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.root_certificates = Some(Secret(pem.into()));
        self
    }

    /// A certificate chain and its key, as PEM, for a server that asks its clients for one.
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.client_certificate = Some(Secret((chain.into(), key.into())));
        self
    }
}

/// # Sharing
impl RedisStoreSettings {
    /// The start of every key. Fleets in different namespaces share nothing. The default is
    /// `seawall`.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.namespace = namespace.to_owned();
        self
    }

    /// The longest that a call waits for the store, apart from any wait that its policy allows.
    /// The default is 500 ms.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How long a silent node keeps its slots, its vote and its place in the fleet. The default is
    /// 5 seconds. A node renews its lease five times in that time. A policy that is idle renews it
    /// once, and keeps its place for three times as long.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// What limits do while the store does not answer. By default each node keeps to its share.
    pub fn when_unreachable(mut self, choice: WhenUnreachable) -> Self {
        self.when_unreachable = choice;
        self
    }

    /// The number of nodes to assume until the store has counted them. By default, a node that
    /// starts while the store is down takes a fortieth of each limit as its share.
    pub fn expected_nodes(mut self, nodes: u32) -> Self {
        self.expected_nodes = Some(nodes);
        self
    }

    /// The percentage of nodes whose breakers have to open for the rest to follow. The default is
    /// 51. One node is never a quorum.
    pub fn quorum(mut self, percent: f64) -> Self {
        self.quorum = percent;
        self
    }

    /// Builds the store. It connects in the background, once something needs it.
    ///
    /// # Errors
    ///
    /// A setting that cannot be used, or a failure to start the store's threads.
    pub fn build(self) -> Result<RedisStore, StoreError> {
        if self.namespace.is_empty() {
            return Err(StoreError::invalid("namespace", "must not be empty"));
        }
        within("timeout", self.timeout, Duration::from_millis(1)..=HOUR)?;
        within("lease", self.lease, Duration::from_millis(100)..=HOUR)?;
        within(
            "expected_nodes",
            self.expected_nodes.unwrap_or(1),
            1..=1_000_000,
        )?;
        within("quorum", self.quorum, 1.0..=100.0)?;
        RedisStore::start(Addresses::new(&self)?, self)
    }
}

fn within<T: PartialOrd + fmt::Debug>(
    setting: &'static str,
    value: T,
    allowed: RangeInclusive<T>,
) -> Result<(), StoreError> {
    if allowed.contains(&value) {
        return Ok(());
    }
    let (least, most) = allowed.into_inner();
    let problem = format_args!("is {value:?}, but must be from {least:?} to {most:?}");
    Err(StoreError::invalid(setting, problem))
}
