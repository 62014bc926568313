//! A client for one entry of a configuration file. reqwest's own knows no base URL.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use reqwest::Url;
use reqwest_middleware::{ClientWithMiddleware, RequestBuilder};
use seawall::{PolicyKind, Registry, SettingsError};
use seawall_config::{Config, UrlResolution};

use crate::client::ClientLayer;
use crate::client::config::{Following, http_settings};
use crate::endpoints::ANY_ENDPOINT;

/// A guarded client with the pipeline, the timeouts and the `base-url` of a named entry.
///
/// ```no_run
/// use seawall_config::Config;
/// use seawall_http::reqwest_0_13::NamedClient;
///
/// # async fn example() -> anyhow::Result<()> {
/// let config = Config::load("seawall.yml")?;
/// let shop = NamedClient::from_config(&config, &config.registry()?, "shop")?;
/// let stock = shop.get("/stock?item=tea").send().await?.text().await?;
/// # Ok(()) }
/// ```
///
/// A relative URL is resolved as the entry's `url-resolution` says, or follows the URL of one of its
/// balancer's endpoints. An absolute one is used as it
/// is, so do not let a stranger choose how it starts. Clones share their connections, and follow a
/// [watch](Config::watch) of the configuration.
#[derive(Clone)]
pub struct NamedClient(Arc<Shared>);

struct Shared {
    name: String,
    /// What the client was built from, if we have built it.
    layer: Option<ClientLayer>,
    first: Arc<Parts>,
    reloaded: Following<Arc<Parts>>,
}

#[derive(Clone)]
struct Parts {
    http: ClientWithMiddleware,
    base: Option<Base>,
    fixed: Option<Fixed>,
}

/// What reqwest cannot change in a client: the connect timeout, and whether the connector serves a read timeout.
type Fixed = (Option<Duration>, bool);

fn fixed_by(layer: &ClientLayer) -> Fixed {
    (
        layer.get_connect_timeout(),
        layer.get_read_timeout().is_some(),
    )
}

impl Shared {
    /// What cannot be made stays as it was.
    fn reload(&self, config: &Config, last: &Parts) -> Parts {
        let mut parts = last.clone();
        if config.pipeline(&self.name).is_some()
            && let Ok(base) = Base::of(config, &self.name)
        {
            parts.base = base;
        }
        if let Some(layer) = self
            .layer
            .as_ref()
            .filter(|it| Some(fixed_by(it)) != parts.fixed)
            && let Ok(http) = super::client(layer.clone())
        {
            (parts.http, parts.fixed) = (http, Some(fixed_by(layer)));
        }
        parts
    }
}

#[derive(Clone)]
struct Base {
    url: Url,
    is_prefix: bool,
}

/// Why a [`NamedClient`] could not be built. It never quotes the base URL, which may hold a password.
#[derive(Debug)]
pub struct BuildError {
    name: String,
    problem: Problem,
}

#[derive(Debug)]
enum Problem {
    Pipeline(SettingsError),
    Client(reqwest::Error),
    BaseUrl(String),
}

macro_rules! methods {
    ($($name:ident: $method:ident,)*) => {$(
        #[doc = concat!("Starts a ", stringify!($method), " [request](Self::request).")]
        pub fn $name(&self, url: impl AsRef<str>) -> RequestBuilder {
            self.request(Method::$method, url)
        }
    )*};
}

impl NamedClient {
    /// The [`client`](super::client) of [this entry's layer](ClientLayer::from_config).
    ///
    /// # Errors
    ///
    /// If there is no such pipeline, its base URL is bad, or reqwest cannot build a client.
    pub fn from_config(
        config: &Config,
        registry: &Registry,
        name: &str,
    ) -> Result<Self, BuildError> {
        let layer = ClientLayer::from_config(config, registry, name);
        let layer = layer.map_err(|error| Problem::Pipeline(error).of(name))?;
        let http = super::client(layer.clone()).map_err(|error| Problem::Client(error).of(name))?;
        Self::of(http, Some(layer), config, name)
    }

    /// Gives the entry's base URL to a client that you have built, with rules, TLS settings or
    /// other middleware of your own.
    ///
    /// # Errors
    ///
    /// If the base URL is bad.
    pub fn new(
        http: ClientWithMiddleware,
        config: &Config,
        name: &str,
    ) -> Result<Self, BuildError> {
        Self::of(http, None, config, name)
    }

    fn of(
        http: ClientWithMiddleware,
        layer: Option<ClientLayer>,
        config: &Config,
        name: &str,
    ) -> Result<Self, BuildError> {
        let base = Base::of(config, name).map_err(|problem| Problem::BaseUrl(problem).of(name))?;
        let fixed = layer.as_ref().map(fixed_by);
        Ok(Self(Arc::new(Shared {
            name: name.to_owned(),
            layer,
            first: Arc::new(Parts { http, base, fixed }),
            reloaded: Following::new(config.latest()),
        })))
    }

    /// Starts a request. A URL that cannot be resolved is an error when it is sent.
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder {
        let (shared, url) = (&*self.0, url.as_ref());
        let reloaded = (shared.reloaded)
            .get(|config, last| Arc::new(shared.reload(config, last.unwrap_or(&shared.first))));
        let Parts { http, base, .. } = &**reloaded.as_ref().unwrap_or(&shared.first);
        match base.as_ref().and_then(|base| base.resolve(url)) {
            Some(resolved) => http.request(method, resolved),
            None => http.request(method, url),
        }
    }

    methods! {
        get: GET,
        head: HEAD,
        post: POST,
        put: PUT,
        patch: PATCH,
        delete: DELETE,
    }
}

impl Base {
    fn of(config: &Config, name: &str) -> Result<Option<Self>, String> {
        let stages = config
            .pipeline(name)
            .map_or(&[][..], |it| it.settings().get_stages());
        if stages.iter().any(|it| it.kind() == PolicyKind::Balancer) {
            return Self::parse(&format!("http://{ANY_ENDPOINT}"), UrlResolution::Append).map(Some);
        }
        let http = http_settings(config, name);
        (http.and_then(|http| Some(Self::parse(http.base_url.as_ref()?, http.url_resolution))))
            .transpose()
    }

    fn parse(text: &str, resolution: UrlResolution) -> Result<Self, String> {
        if !is_absolute(text.trim_start()) {
            return Err("must start with http:// or https://".to_owned());
        }
        let url = Url::parse(text).map_err(|error| format!("is not a URL: {error}"))?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err("must have no query or fragment".to_owned());
        }
        let is_prefix = resolution == UrlResolution::Append;
        Ok(Self { url, is_prefix })
    }

    fn resolve(&self, url: &str) -> Option<Url> {
        if !self.is_prefix || is_absolute(url) || url.is_empty() || url.starts_with('?') {
            return self.url.join(url).ok();
        }
        let base = self.url.as_str().trim_end_matches('/');
        Url::parse(&format!("{base}/{}", url.trim_start_matches('/'))).ok()
    }
}

fn is_absolute(url: &str) -> bool {
    let scheme = url.split_once("://").map_or("", |(scheme, _)| scheme);
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

/// The guarded client, which knows no base URL. It can execute a request that has been built.
impl AsRef<ClientWithMiddleware> for NamedClient {
    fn as_ref(&self) -> &ClientWithMiddleware {
        &self.0.first.http
    }
}

/// Leaves out the base URL.
impl fmt::Debug for NamedClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NamedClient").finish_non_exhaustive()
    }
}

impl Problem {
    fn of(self, name: &str) -> BuildError {
        BuildError {
            name: name.to_owned(),
            problem: self,
        }
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot build the client {:?}", self.name)?;
        match &self.problem {
            Problem::BaseUrl(problem) => write!(f, ": its base-url {problem}"),
            Problem::Pipeline(_) | Problem::Client(_) => Ok(()),
        }
    }
}

impl Error for BuildError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.problem {
            Problem::Pipeline(error) => Some(error),
            Problem::Client(error) => Some(error),
            Problem::BaseUrl(_) => None,
        }
    }
}
