//! Guards the requests that a program serves.

mod quota_fields;
mod service;
mod upload;

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;
use seawall::{KeyedPipelines, Pipeline, Priority, Reason, Rejection};
use tower_layer::Layer;

pub use service::ServerService;

use crate::error::HandlerError;
use crate::rules::Rules;

/// Admits requests to an axum, hyper or tonic service through a pipeline.
///
/// ```
/// use axum::{Router, routing::get};
/// use seawall::{Bulkhead, Pipeline, Priority};
/// use seawall_http::ServerLayer;
///
/// let reports = Pipeline::builder()
///     .stage(Bulkhead::builder().max_concurrent_calls(8))
///     .build("reports")?;
/// let layer = ServerLayer::new(reports).priority(|request| match request.uri.path() {
///     "/reports/archive" => Priority::Low,
///     _ => Priority::Normal,
/// });
/// let app: Router = Router::new().route("/reports/{name}", get("…").layer(layer));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
///
/// | What happens | HTTP | gRPC |
/// |---|---|---|
/// | an open breaker | 429 with `Retry-After` | `UNAVAILABLE` with pushback |
/// | any other refusal | 429 with `Retry-After` | `RESOURCE_EXHAUSTED` with pushback |
/// | a timeout | 504 | `DEADLINE_EXCEEDED` |
///
/// A request that is not idempotent is invited to retry only if its handler has not started. See
/// [`HandlerError`].
///
/// These answers have no body, and name no policy. Each carries a [`HandlerError`] as an extension,
/// for a layer further out to log or to dress up.
///
/// If the pipeline has a rate limiter, every answer has `RateLimit` fields that say what is left of it.
///
/// A handler runs once, with the whole deadline: retries and hedges in the pipeline do nothing. Its
/// call lasts until its [body](crate::ResponseBody) has been sent. A caller's slow upload or slow
/// reading does not count against it.
///
/// A request's `grpc-timeout`, `seawall-timeout-ms` or `x-envoy-expected-rq-timeout-ms` can shorten the
/// deadline of the handler and of the guarded calls that it makes, and its expiry never counts as a
/// failure. If one of those calls fails although it was retried, an error answer forbids a retry.
///
/// # Cancellation
///
/// A caller that goes away frees its place or its slot, and counts as cancelled.
#[derive(Clone)]
#[must_use = "a layer does nothing until a service has it"]
pub struct ServerLayer(Arc<Settings>);

type FromRequest<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;

#[derive(Clone)]
enum Pipelines {
    One(Pipeline),
    Chosen(FromRequest<Result<Pipeline, Rejection>>),
}

impl Pipelines {
    fn get(&self, request: &Parts) -> Result<Cow<'_, Pipeline>, Rejection> {
        match self {
            Self::One(pipeline) => Ok(Cow::Borrowed(pipeline)),
            Self::Chosen(choose) => choose(request).map(Cow::Owned),
        }
    }
}

#[derive(Clone)]
struct Settings {
    pipelines: Pipelines,
    rules: Rules,
    priority: Option<FromRequest<Priority>>,
    cost: Option<FromRequest<u32>>,
    rejection_status: Option<Arc<dyn Fn(Reason) -> StatusCode + Send + Sync>>,
    idle_timeout: Option<Duration>,
}

impl ServerLayer {
    /// Admits every request through `pipeline`.
    pub fn new(pipeline: Pipeline) -> Self {
        Self::through(Pipelines::One(pipeline))
    }

    /// Gives each key a pipeline of its own, such as each tenant or each route.
    ///
    /// ```
    /// use seawall::{KeyedPipelines, Pipeline, RateLimiter};
    /// use seawall_http::ServerLayer;
    ///
    /// #[derive(Clone)]
    /// struct Tenant(u64); // put there by the layer that authenticates
    ///
    /// let quota = Pipeline::builder().stage(RateLimiter::builder().limit(100));
    /// let tenants = KeyedPipelines::builder().pipeline(quota).build("tenants")?;
    /// let layer = ServerLayer::per_key(tenants, |request| {
    ///     request.extensions.get().map_or(0, |Tenant(id)| *id)
    /// });
    /// # Ok::<(), seawall::SettingsError>(())
    /// ```
    ///
    /// A caller that can make up keys gets a fresh quota with each. Keys also name their pipelines
    /// in logs and metrics, so do not use a secret as one.
    pub fn per_key<K>(
        pipelines: KeyedPipelines<K>,
        key: impl Fn(&Parts) -> K + Send + Sync + 'static,
    ) -> Self
    where
        K: Clone + Display + Eq + Hash + Send + Sync + 'static,
    {
        let choose = move |request: &Parts| pipelines.pipeline(&key(request));
        Self::through(Pipelines::Chosen(Arc::new(choose)))
    }

    /// Admits each request through the pipeline that `choose` gives, for servers whose routes cannot
    /// have layers of their own, such as the methods of a gRPC service.
    pub fn choosing(choose: impl Fn(&Parts) -> Pipeline + Send + Sync + 'static) -> Self {
        let choose = move |request: &Parts| Ok(choose(request));
        Self::through(Pipelines::Chosen(Arc::new(choose)))
    }

    fn through(pipelines: Pipelines) -> Self {
        Self(Arc::new(Settings {
            pipelines,
            rules: Rules::default(),
            priority: None,
            cost: None,
            rejection_status: None,
            idle_timeout: None,
        }))
    }

    /// How much each request matters to a policy that sheds load. By default all are normal.
    pub fn priority(self, of: impl Fn(&Parts) -> Priority + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.priority = Some(Arc::new(of)))
    }

    /// How many permits each request takes from a rate limiter. The default is 1.
    pub fn cost(self, of: impl Fn(&Parts) -> u32 + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.cost = Some(Arc::new(of)))
    }

    /// The HTTP status for each reason to refuse, also where a handler returns the refusal as a
    /// [`HandlerError`]. The default is 429. Of several layers, the innermost that has one decides.
    ///
    /// ```
    /// use http::StatusCode;
    /// use seawall::{Pipeline, Reason};
    /// use seawall_http::ServerLayer;
    ///
    /// let layer = ServerLayer::new(Pipeline::standard("api")).rejection_status(|reason| match reason {
    ///     Reason::RateLimited | Reason::CostTooHigh => StatusCode::TOO_MANY_REQUESTS,
    ///     _ => StatusCode::SERVICE_UNAVAILABLE,
    /// });
    /// ```
    pub fn rejection_status(
        self,
        of: impl Fn(Reason) -> StatusCode + Send + Sync + 'static,
    ) -> Self {
        self.with(|settings| settings.rejection_status = Some(Arc::new(of)))
    }

    /// Which of the handler's statuses count as failures, and which requests are idempotent. By default
    /// 5xx does, and no gRPC method is.
    pub fn rules(self, rules: Rules) -> Self {
        self.with(|settings| settings.rules = rules)
    }

    /// Once the handler has returned, no deadline applies any more, and each wait for more of its
    /// body has this limit instead. A preset does that by itself, with 10 seconds.
    pub fn idle_timeout(self, limit: Duration) -> Self {
        self.with(|settings| settings.idle_timeout = Some(limit))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl<S> Layer<S> for ServerLayer {
    type Service = ServerService<S>;

    fn layer(&self, inner: S) -> ServerService<S> {
        ServerService::new(self.clone(), inner)
    }
}

impl fmt::Debug for ServerLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut layer = f.debug_tuple("ServerLayer");
        match &self.0.pipelines {
            Pipelines::One(pipeline) => layer.field(pipeline).finish(),
            Pipelines::Chosen(_) => layer.finish_non_exhaustive(),
        }
    }
}
