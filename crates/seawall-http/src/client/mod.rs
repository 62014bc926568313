//! Guards the requests that a program sends.

#[cfg(feature = "config")]
pub(crate) mod config;
pub(crate) mod connecting;
pub(crate) mod departure;
mod effects;
mod exchange;
mod overrides;
mod pipelines;
mod replicas;
mod scope;
mod service;
mod stamp;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use seawall::{KeyedPipelines, Pipeline};
use tower_layer::Layer;

pub use effects::follows_own_attempt;
pub(crate) use exchange::{Exchange, Outline, Redirected, Unanswered};
pub use overrides::Overrides;
pub use service::ClientService;
pub(crate) use service::Reach;
#[cfg(feature = "reqwest_0_13")]
pub(crate) use stamp::Stamp;

use crate::endpoints::Upkeep;
use crate::rules::{Rules, Triggers};
use pipelines::Pipelines;

/// Sends each request through a pipeline, by the [`Rules`].
///
/// It is a tower layer for hyper's client, and a middleware for reqwest's.
///
/// ```no_run
/// use http_body_util::{BodyExt, Full};
/// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// use seawall::Pipeline;
/// use seawall_http::{ClientLayer, Rules};
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # async fn example() -> Result<(), tower::BoxError> {
/// let layer = ClientLayer::new(Pipeline::standard("shop")).rules(Rules::default().retry_on(500));
/// let client = ServiceBuilder::new()
///     .layer(layer)
///     .service(Client::builder(TokioExecutor::new()).build_http());
///
/// let request = http::Request::put("http://shop.example/basket").body(Full::from("tea"))?;
/// let basket = client.oneshot(request).await?.into_body().collect().await?;
/// # Ok(()) }
/// ```
///
/// A status is never an error: when retries run out, the last response comes back as it was sent.
/// An error is the client's own, or a policy's [`rejection`](crate::rejection).
///
/// # Bodies
///
/// A request's body is replayed if it is in memory. As a tower layer, it also keeps one that ends
/// within 1 MiB and without a wait. Any other body is sent once, and its request is retried only if
/// none of it has been read. The call lasts until the [response's body](crate::ResponseBody) ends.
///
/// # Cancellation
///
/// Dropping the future drops every attempt and frees every permit.
#[derive(Clone, Debug)]
#[must_use = "a layer does nothing until a client has it"]
pub struct ClientLayer(Arc<Settings>);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pipelines: Pipelines,
    rules: Rules,
    /// A file's, which hold under any rules.
    pub triggers: Triggers,
    /// A file's too, which hold unless a rule names them.
    pub unprocessed: Vec<u16>,
    pub connect_timeout: Option<Duration>,
    pub read_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    buffer: usize,
    pub upkeep: Upkeep,
    #[cfg(feature = "config")]
    pub entry: Option<config::Entry>,
}

impl ClientLayer {
    /// Sends every request through `pipeline`.
    pub fn new(pipeline: Pipeline) -> Self {
        Self::through(Pipelines::One(pipeline))
    }

    /// Gives each host a pipeline of its own, so that one host's outage does not stop the others.
    ///
    /// ```
    /// use seawall::KeyedPipelines;
    /// use seawall_http::ClientLayer;
    ///
    /// let layer = ClientLayer::per_host(KeyedPipelines::builder().max_keys(500).build("crawler")?);
    /// # Ok::<(), seawall::SettingsError>(())
    /// ```
    ///
    /// The key is `host:port`, such as `example.com:443`. A redirect that the client follows belongs
    /// to the first host.
    pub fn per_host(hosts: KeyedPipelines<String>) -> Self {
        Self::through(Pipelines::PerHost(hosts))
    }

    fn through(pipelines: Pipelines) -> Self {
        Self(Arc::new(Settings {
            pipelines,
            rules: Rules::default(),
            triggers: Triggers::ALL,
            unprocessed: Vec::new(),
            connect_timeout: None,
            read_timeout: None,
            idle_timeout: None,
            buffer: 0,
            upkeep: Upkeep::default(),
            #[cfg(feature = "config")]
            entry: None,
        }))
    }

    /// Replaces the rules.
    pub fn rules(self, rules: Rules) -> Self {
        self.with(|settings| settings.rules = rules)
    }

    /// How long a client that is built from this layer waits for a connection. Any other client has
    /// its own setting for that.
    ///
    /// Keep it below any timeout that you set for an attempt. An attempt that the pipeline cuts short
    /// may have been sent, so it is retried only if it is idempotent.
    pub fn connect_timeout(self, limit: Duration) -> Self {
        self.with(|settings| settings.connect_timeout = Some(limit))
    }

    /// The longest wait for the response's head, and then for each part of its body. The first wait
    /// includes the upload, and also the connection unless the client was built from this layer.
    /// By default only the pipeline's timeouts apply.
    pub fn read_timeout(self, limit: Duration) -> Self {
        self.with(|settings| settings.read_timeout = Some(limit))
    }

    /// Once the head has come, no deadline applies any more, and each wait for more of the body has
    /// this limit instead. A preset does that by itself, with 10 seconds.
    pub fn idle_timeout(self, limit: Duration) -> Self {
        self.with(|settings| settings.idle_timeout = Some(limit))
    }

    /// Reads this many bytes of a response's body as part of the attempt, so that a body which
    /// breaks off or stalls within them can be retried. The default is none.
    pub fn buffer_response(self, bytes: usize) -> Self {
        self.with(|settings| settings.buffer = bytes)
    }

    /// The value of [`connect_timeout`](Self::connect_timeout), for a connector that you build.
    pub fn get_connect_timeout(&self) -> Option<Duration> {
        self.current().settings().connect_timeout
    }

    #[cfg(feature = "reqwest_0_13")]
    pub(crate) fn get_read_timeout(&self) -> Option<Duration> {
        self.current().settings().read_timeout
    }

    /// It with what reloads have changed.
    pub(crate) fn current(&self) -> Cow<'_, Self> {
        #[cfg(feature = "config")]
        if let Some(reloaded) = self.0.entry.as_ref().and_then(|entry| entry.reloaded(self)) {
            return Cow::Owned(reloaded);
        }
        Cow::Borrowed(self)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0
    }

    pub(crate) fn with(self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::clone(&self.0);
        change(&mut settings);
        Self(Arc::new(settings))
    }
}

impl From<Pipeline> for ClientLayer {
    fn from(pipeline: Pipeline) -> Self {
        Self::new(pipeline)
    }
}

impl<S> Layer<S> for ClientLayer {
    type Service = ClientService<S>;

    fn layer(&self, inner: S) -> ClientService<S> {
        ClientService::new(self.clone(), inner, Reach::Url)
    }
}
