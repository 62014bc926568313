//! Sends each attempt to an endpoint that works.

mod affinity;
mod checks;
mod choice;
mod describe;
mod ejection;
mod load;
mod member;
mod settings;
mod stage;
mod table;

use std::mem;
use std::net::SocketAddr;
use std::ops::DerefMut;
use std::sync::Arc;
use std::time::Duration;

pub use settings::BalancerSettings;

use crate::base::{AfterUnlock, Mutex};
use crate::model::{Endpoint, PolicyKind, SettingsError};
use crate::observe::Identity;
use crate::policies::handle;
use crate::time::Clock;
use table::Table;

/// Spreads attempts over replicas, regions or providers, and keeps them away from those that are slow
/// or failing. It needs no tuning.
///
/// Add it last, so that it stands inside the retry, the hedge and the breaker. The operation gets its
/// endpoint from [`Pipeline::run_on`](crate::Pipeline::run_on), or from its [`Attempt`](crate::Attempt).
///
/// ```
/// use seawall::{Balancer, Connections, PipelineSettings};
///
/// let replicas = Balancer::builder().endpoints(["db-1", "db-2", "db-3"]);
/// let reads = PipelineSettings::standard().stage(replicas).build("reads")?;
/// let hosts = Connections::new(|endpoint| endpoint.name().to_owned());
///
/// let query = |host: String| if host == "db-2" { Err("down") } else { Ok(7) };
/// assert_eq!(reads.call_on(&hosts, query)?, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Choosing
///
/// An endpoint gets fewer attempts the longer it takes to answer, the more it has in flight and the
/// more it fails. A failure or a refusal never makes it look quicker. A retry or a hedge goes to one
/// that the call has not tried.
///
/// If an attempt's verdict is a failure [without effect](crate::Verdict::without_effect) and without a
/// status, no connection was made. The call then moves on at once, with no retry spent.
///
/// # Ejection
///
/// An endpoint is ejected when it fails at least 40% of the time, and three times as often as the
/// others. Five errors in a row do that, and so do two timeouts or two failures to connect. After a
/// second it is given one call, and each failure doubles that wait. A success lets it ramp up again.
///
/// The last endpoint in service is never ejected, and if it fails too, all come back. While only one
/// endpoint is failing, the breaker and the limits around the balancer do not count its failures.
///
/// # Cancellation
///
/// A call that is dropped stops counting against its endpoint.
#[derive(Clone)]
pub struct Balancer(Arc<Shared>);

struct Shared {
    identity: Identity,
    table: Mutex<Table>,
}

/// A snapshot of a [`Balancer`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BalancerMetrics {
    /// Its endpoints, in the order of its settings. A name that has addresses has an entry for each.
    pub endpoints: Vec<EndpointMetrics>,
    /// How often a call has moved on from an endpoint that could not be reached.
    pub moves: u64,
}

/// A snapshot of one of a [`Balancer`]'s endpoints.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EndpointMetrics {
    /// The endpoint.
    pub endpoint: Endpoint,
    /// Whether it is in service.
    pub state: EndpointState,
    /// The attempts that it has now, with the streams that followed them.
    pub running: u32,
    /// How long it is expected to take, once it has answered.
    pub latency: Option<Duration>,
    /// All the attempts that it was ever sent.
    pub attempts: u64,
    /// Those of them that failed, went unanswered or were told to come back.
    pub failures: u64,
    /// How often it was taken out of service.
    pub ejections: u64,
}

/// Whether an endpoint gets calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EndpointState {
    /// It gets its share, if its tier is needed.
    InService,
    /// It is new or has returned, and its share is growing.
    Ramping,
    /// Its calls have failed, and it gets only trials.
    Ejected,
    /// It is failing its health checks.
    Unhealthy,
}

impl EndpointState {
    /// Whether it is in service or ramping.
    pub fn is_usable(self) -> bool {
        matches!(self, Self::InService | Self::Ramping)
    }

    /// A word for labels and logs, such as `in_service`, which never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::InService => "in_service",
            Self::Ramping => "ramping",
            Self::Ejected => "ejected",
            Self::Unhealthy => "unhealthy",
        }
    }
}

handle!(Balancer, BalancerSettings);

impl Balancer {
    /// Its current settings.
    pub fn settings(&self) -> BalancerSettings {
        self.0.table.lock().settings.clone()
    }

    /// Each endpoint's state and totals.
    pub fn metrics(&self) -> BalancerMetrics {
        let now = self.0.identity.clock.now();
        let table = self.0.table.lock();
        let members = table.listed.iter().map(|slot| &table.members[*slot]);
        BalancerMetrics {
            endpoints: members.filter_map(|it| it.metrics(now)).collect(),
            moves: table.moves,
        }
    }

    /// Replaces the endpoints while it is in use. Calls that are in flight finish where they are. What
    /// it has learned about each name stays, even through an absence of five minutes.
    ///
    /// # Errors
    ///
    /// If the list is empty, or has a duplicate, a bad URL or a bad weight. Nothing is changed then.
    pub fn set_endpoints(
        &self,
        endpoints: impl IntoIterator<Item: Into<Endpoint>>,
    ) -> Result<(), SettingsError> {
        self.reconfigure(self.settings().endpoints(endpoints))
    }

    /// Makes the endpoint with this name stand for each of these addresses, as DNS or a service
    /// registry gives them. Each is then judged on its own, with the name's weight and tier.
    ///
    /// An empty list stands for a lookup that has failed, and the last good one stays.
    pub fn set_addresses(&self, name: &str, addresses: impl IntoIterator<Item = SocketAddr>) {
        let (addresses, now) = (Vec::from_iter(addresses), self.0.identity.clock.now());
        drop(self.update(|table| table.set_addresses(name, addresses, now)));
    }

    /// Makes each endpoint stand for its name again, as before any [`set_addresses`](Self::set_addresses).
    pub fn clear_addresses(&self) {
        let now = self.0.identity.clock.now();
        drop(self.update(|table| table.clear_addresses(now)));
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: BalancerSettings) -> Self {
        Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::Balancer, name, clock),
            table: Mutex::new(Table::new(settings, clock.fork_random(), clock.now())),
        }))
    }

    fn apply(&self, settings: BalancerSettings) -> AfterUnlock {
        let (now, this) = (self.0.identity.clock.now(), self.clone());
        let replaced = self.0.table.lock().reconfigure(settings, now);
        Box::new(move || {
            this.update(|_| ());
            drop(replaced);
        })
    }

    #[inline]
    fn update<R>(&self, change: impl FnOnce(&mut Table) -> R) -> R {
        let mut table = self.0.table.lock();
        let result = change(&mut table);
        self.announce(table);
        result
    }

    /// Releases the lock, and then tells the listeners what has happened under it.
    #[inline]
    fn announce(&self, mut table: impl DerefMut<Target = Table>) {
        if !table.news.is_empty() {
            let news = mem::take(&mut table.news);
            drop(table);
            news.iter()
                .for_each(|kind| self.0.identity.report(|| kind.clone()));
        }
    }
}
