//! What a provider says is left of a quota.

use std::time::Duration;

use super::Name;

/// What a provider has said about one of its quotas, for a [`Pacer`](crate::Pacer) to keep to.
///
/// `seawall-http` reads these from a response's headers. For another protocol, pass them to
/// [`Attempt::report`](crate::Attempt::report).
///
/// ```
/// use std::time::Duration;
/// use seawall::Allowance;
///
/// let requests = Allowance::new(17, Duration::from_secs(40)).limit(100);
/// let tokens = Allowance::new(9500, Duration::from_secs(3)).limit(10_000).unit("tokens").smooth(true);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Allowance {
    pub(crate) name: Name,
    pub(crate) unit: Option<Name>,
    pub(crate) remaining: u64,
    pub(crate) limit: Option<u64>,
    pub(crate) resets_in: Duration,
    pub(crate) is_smooth: bool,
}

impl Allowance {
    /// So many requests are `remaining`, and the quota is whole again after `resets_in`.
    pub fn new(remaining: u64, resets_in: Duration) -> Self {
        Self {
            name: Name::default(),
            unit: None,
            remaining,
            limit: None,
            resets_in,
            is_smooth: false,
        }
    }

    /// The size of the whole quota, if the provider says.
    pub fn limit(mut self, limit: impl Into<Option<u64>>) -> Self {
        self.limit = limit.into();
        self
    }

    /// Tells it from the provider's other quotas of the same unit.
    pub fn name(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// What it counts, if that is not `requests`. A call takes what its [`Usage`](crate::Usage) says.
    pub fn unit(mut self, unit: &str) -> Self {
        self.unit = unit_named(unit);
        self
    }

    /// Says that it comes back bit by bit until it is whole, and not all at the end. That needs its
    /// [`limit`](Self::limit).
    pub fn smooth(mut self, is_smooth: bool) -> Self {
        self.is_smooth = is_smooth;
        self
    }

    /// The time until it is whole again, if nothing is left of it.
    pub fn spent_for(&self) -> Option<Duration> {
        (self.remaining == 0).then_some(self.resets_in)
    }
}

pub(crate) const REQUESTS: &str = "requests";

/// Requests are what everything counts by default, so they are no unit of their own.
pub(crate) fn unit_named(unit: &str) -> Option<Name> {
    (unit != REQUESTS).then(|| unit.into())
}
