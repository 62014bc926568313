//! One of the places to which a balancer can send an attempt.

use std::any::Any;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock, Weak};

use super::Name;
use crate::base::Mutex;

/// A replica, a region or a provider, by a name that tells the operation where to go.
///
/// ```
/// use seawall::Endpoint;
///
/// let large = Endpoint::new("https://eu.shop.example").weight(3);
/// let standby = Endpoint::new("postgres://shop:secret@standby.example:5432/shop").tier(1);
/// assert_eq!(standby.to_string(), "standby.example:5432");
/// ```
///
/// It prints as it is published in events and series. For a URL that is only the host and the port.
#[derive(Clone)]
#[must_use = "an endpoint does nothing until a balancer has it"]
pub struct Endpoint {
    name: Arc<str>,
    weight: u32,
    tier: u32,
    provider: Option<Name>,
    address: Option<SocketAddr>,
    pub(crate) label: Name,
    connections: Arc<Mutex<Vec<Connection>>>,
}

/// What one [`Connections`] has made for an endpoint.
struct Connection {
    owner: Weak<dyn Any + Send + Sync>,
    value: Arc<dyn Any + Send + Sync>,
}

impl Endpoint {
    /// An endpoint with a weight of 1 in the first tier. The name is usually a URL.
    pub fn new(name: &str) -> Self {
        let label = match authority(name) {
            Some(authority) => authority,
            // A connection string may hold a password.
            None if name.contains(['=', '@']) => "endpoint",
            None => name,
        };
        Self {
            name: name.into(),
            weight: 1,
            tier: 0,
            provider: None,
            address: None,
            label: label.into(),
            connections: Arc::default(),
        }
    }

    /// Its share of the calls beside the others of its tier, while all are as quick as each other.
    pub fn weight(mut self, weight: u32) -> Self {
        self.weight = weight;
        self
    }

    /// Makes it a standby, which gets calls only as the endpoints of lower tiers fail. The default is 0.
    pub fn tier(mut self, tier: u32) -> Self {
        self.tier = tier;
        self
    }

    /// Says who runs it. An HTTP client sends a request's credentials to one provider only, and by
    /// default tells providers apart by their domains.
    pub fn provider(mut self, name: &str) -> Self {
        self.provider = Some(name.into());
        self
    }

    /// The name that it was given, with any secret in it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Which of the name's addresses it stands for, once they have been
    /// [looked up](crate::Balancer::set_addresses).
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// The value of [`weight`](Self::weight).
    pub fn get_weight(&self) -> u32 {
        self.weight
    }

    /// The value of [`tier`](Self::tier).
    pub fn get_tier(&self) -> u32 {
        self.tier
    }

    /// The value of [`provider`](Self::provider).
    pub fn get_provider(&self) -> Option<&str> {
        self.provider.as_deref()
    }

    /// A copy for a balancer to hand out. It goes on with the connections of the one `before` it.
    pub(crate) fn at(&self, address: Option<SocketAddr>, before: Option<&Self>) -> Self {
        Self {
            address,
            label: address.map_or(self.label.clone(), |it| it.to_string().into()),
            connections: before.map_or_else(Arc::default, |it| Arc::clone(&it.connections)),
            ..self.clone()
        }
    }
}

/// The host and the port of a URL.
pub(crate) fn authority(name: &str) -> Option<&str> {
    let (_, rest) = name.split_once("://")?;
    // A password that was not escaped may hold any of the characters that end an authority.
    let rest = rest.rsplit('@').next()?;
    rest.split(['/', '?', '#']).next()
}

impl From<&str> for Endpoint {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Endpoint {
    fn from(name: String) -> Self {
        Self::new(&name)
    }
}

impl From<&String> for Endpoint {
    fn from(name: &String) -> Self {
        Self::new(name)
    }
}

impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.address, &self.provider) == (&other.name, other.address, &other.provider)
            && (self.weight, self.tier) == (other.weight, other.tier)
    }
}

impl Eq for Endpoint {}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.label)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.label).finish()
    }
}

/// A value of your own for each [`Endpoint`], such as a pool, a channel or a parsed URL.
///
/// Each is made when its endpoint is first chosen. It is dropped once that endpoint has left its
/// balancer and its last call has ended. See [`Pipeline::run_on`](crate::Pipeline::run_on).
pub struct Connections<T>(Arc<Connect<T>>);

type Connect<T> = Box<dyn Fn(&Endpoint) -> T + Send + Sync>;

impl<T: Clone + Send + Sync + 'static> Connections<T> {
    /// `connect` runs on the caller's thread, so it should make a value that connects lazily.
    pub fn new(connect: impl Fn(&Endpoint) -> T + Send + Sync + 'static) -> Self {
        Self(Arc::new(Box::new(connect)))
    }

    /// A clone of the value for this endpoint.
    pub fn get(&self, endpoint: &Endpoint) -> T {
        let is_ours = |it: &&Connection| std::ptr::addr_eq(it.owner.as_ptr(), Arc::as_ptr(&self.0));
        let mut orphans = Vec::new();
        let mut all = endpoint.connections.lock();
        let value = match all.iter().find(is_ours) {
            Some(ours) => Arc::clone(&ours.value),
            None => {
                orphans.extend(all.extract_if(.., |it| it.owner.strong_count() == 0));
                let value: Arc<dyn Any + Send + Sync> = Arc::new(OnceLock::<T>::new());
                all.push(Connection {
                    owner: Arc::downgrade(&self.0) as _,
                    value: Arc::clone(&value),
                });
                value
            }
        };
        drop((all, orphans));
        let value: &OnceLock<T> = value.downcast_ref().expect("its owner made it");
        value.get_or_init(|| (self.0)(endpoint)).clone()
    }
}

impl<T> Clone for Connections<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Connections<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections").finish_non_exhaustive()
    }
}
