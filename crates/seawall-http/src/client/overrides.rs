//! How one request differs from the others of its client.

use std::time::Duration;

use seawall::{Pipeline, Priority, Scope, Stop, Usage};

use crate::rules::Rules;

/// Settings for one request, which it carries as an extension. What is not set is the client's.
///
/// ```no_run
/// use std::time::Duration;
/// use seawall_http::Overrides;
///
/// # async fn example() -> anyhow::Result<()> {
/// # let client = seawall_http::reqwest_0_13::client(seawall::Pipeline::standard("shop"))?;
/// let search = Overrides::default().idempotent(true).within(Duration::from_millis(800));
/// client.post("https://shop.example/search").with_extension(search).send().await?;
/// # Ok(()) }
/// ```
///
/// With hyper and tonic, insert it into the request's `extensions_mut()`.
#[derive(Clone, Debug, Default)]
#[must_use = "overrides do nothing until a request carries them"]
pub struct Overrides {
    pub(super) is_idempotent: Option<bool>,
    pub(super) is_hedged: Option<bool>,
    pub(super) is_once: bool,
    pub(super) limit: Option<Duration>,
    pub(super) stop: Option<Stop>,
    pub(super) priority: Option<Priority>,
    pub(super) cost: Option<u32>,
    pub(super) usage: Option<Usage>,
    pub(super) scope: Option<Scope>,
    pub(super) affinity: Option<Box<[u8]>>,
    pub(super) pipeline: Option<Pipeline>,
    pub(super) rules: Option<Rules>,
    pub(super) read_timeout: Option<Duration>,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) buffer: Option<usize>,
}

impl Overrides {
    pub(super) const NONE: &Self = &Self {
        is_idempotent: None,
        is_hedged: None,
        is_once: false,
        limit: None,
        stop: None,
        priority: None,
        cost: None,
        usage: None,
        scope: None,
        affinity: None,
        pipeline: None,
        rules: None,
        read_timeout: None,
        idle_timeout: None,
        buffer: None,
    };

    /// The part that a layer further in must also obey, or it would make the repeats that are ruled out.
    pub(super) fn on_repeats(&self) -> Option<Self> {
        (self.is_idempotent.is_some() || self.is_hedged.is_some() || self.is_once).then(|| Self {
            is_idempotent: self.is_idempotent,
            is_hedged: self.is_hedged,
            is_once: self.is_once,
            ..Self::default()
        })
    }

    /// Says whether the request is safe to repeat, whatever its method and headers suggest.
    pub fn idempotent(mut self, is_safe: bool) -> Self {
        self.is_idempotent = Some(is_safe);
        self
    }

    /// Says whether the request may be hedged, if it is idempotent. By default only those that read
    /// are. See [`Rules::hedge_idempotent`].
    pub fn hedged(mut self, is_allowed: bool) -> Self {
        self.is_hedged = Some(is_allowed);
        self
    }

    /// Makes one attempt at most, even if that gets no connection.
    pub fn once(mut self) -> Self {
        self.is_once = true;
        self
    }

    /// A deadline for the whole call, body included. See [`Call::within`](seawall::Call::within).
    pub fn within(mut self, limit: Duration) -> Self {
        self.limit = Some(limit);
        self
    }

    /// Ends its waits and its retries at a graceful stop. See [`Call::until`](seawall::Call::until).
    pub fn until(mut self, stop: &Stop) -> Self {
        self.stop = Some(stop.clone());
        self
    }

    /// How much the request matters to a policy that sheds load.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = Some(priority);
        self
    }

    /// How many permits it takes from a rate limiter.
    pub fn cost(mut self, permits: u32) -> Self {
        self.cost = Some(permits);
        self
    }

    /// What it takes from the limits that count tokens or another unit. Keep a clone of `usage`, and
    /// settle it once the response has said what was used.
    pub fn usage(mut self, usage: &Usage) -> Self {
        self.usage = Some(usage.clone());
        self
    }

    /// Whose quota it draws on, where that depends on its body, such as on a model's name. By default
    /// that is its host and its credentials, and then its path, method and query.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.scope = Some(scope);
        self
    }

    /// Has a balancer [send the requests with this key to one endpoint](seawall::Call::affinity).
    pub fn affinity(mut self, key: impl AsRef<[u8]>) -> Self {
        self.affinity = Some(key.as_ref().into());
        self
    }

    /// Sends it through another pipeline.
    pub fn pipeline(mut self, pipeline: Pipeline) -> Self {
        self.pipeline = Some(pipeline);
        self
    }

    /// Judges it by other rules.
    pub fn rules(mut self, rules: Rules) -> Self {
        self.rules = Some(rules);
        self
    }

    /// See [`ClientLayer::read_timeout`](crate::ClientLayer::read_timeout). On a client that has none
    /// of its own, the first wait includes the connection.
    pub fn read_timeout(mut self, limit: Duration) -> Self {
        self.read_timeout = Some(limit);
        self
    }

    /// See [`ClientLayer::idle_timeout`](crate::ClientLayer::idle_timeout).
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.idle_timeout = Some(limit);
        self
    }

    /// See [`ClientLayer::buffer_response`](crate::ClientLayer::buffer_response).
    pub fn buffer_response(mut self, bytes: usize) -> Self {
        self.buffer = Some(bytes);
        self
    }
}
