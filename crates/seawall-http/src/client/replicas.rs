//! What a client layer does for a pipeline that has a balancer.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use seawall::Endpoint;

use super::service::Reach;
use super::{ClientLayer, ClientService};
use crate::boxed::BoxError;
use crate::endpoints::{HealthCheck, PerEndpoint};

/// Keeps a mistaken interval from flooding the endpoints or the name server.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// # Replicas
///
/// If the pipeline has a [`Balancer`](seawall::Balancer), a request goes to one of its endpoints if it has
/// no host, if its host is the pipeline's name, or if its URL starts with an endpoint's. Any other goes
/// where it says. Lookups and health checks begin with the first such request, in a tokio task.
impl ClientLayer {
    /// Makes each address of an endpoint's host an endpoint of its own, and looks them up this often.
    /// If a lookup fails or finds nothing, the last addresses stay.
    ///
    /// That takes a client for each address. `reqwest_0_13::client` and `client_per_endpoint` make those,
    /// and so does [`per_endpoint`](Self::per_endpoint).
    pub fn dns_refresh(self, interval: Duration) -> Self {
        self.with(|settings| {
            settings.upkeep.edit().dns_refresh = Some(interval.max(SHORTEST_INTERVAL))
        })
    }

    /// Replaces the system's resolver for [`dns_refresh`](Self::dns_refresh). It is given a host's name.
    pub fn resolver<F>(self, look_up: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Vec<IpAddr>>> + Send + 'static,
    {
        self.with(|settings| {
            settings.upkeep.resolver = Arc::new(move |host| Box::pin(look_up(host)))
        })
    }

    /// [Checks](seawall::Balancer::check_health) each endpoint with a GET of this path, which follows
    /// the endpoint's own. Any 2xx passes. A reqwest client makes checks only if this crate has built it.
    pub fn health_check(self, path: &str) -> Self {
        let path = format!("/{}", path.trim_start_matches('/')).into();
        self.with(|settings| settings.upkeep.edit().health_check = Some(HealthCheck::Path(path)))
    }

    /// Checks each endpoint by asking gRPC's health service about this service. An empty name stands for
    /// the whole server.
    pub fn grpc_health_check(self, service: &str) -> Self {
        self.with(|settings| {
            settings.upkeep.edit().health_check = Some(HealthCheck::Grpc {
                service: service.into(),
            })
        })
    }

    /// How often each endpoint is checked, and how long its answer may take. The default is 2 seconds.
    pub fn health_interval(self, interval: Duration) -> Self {
        self.with(|settings| {
            settings.upkeep.edit().health_interval = interval.max(SHORTEST_INTERVAL)
        })
    }

    /// A guarded tower client that has a client of its own for each endpoint. That is the place for an
    /// address, and for one provider's credentials.
    ///
    /// ```no_run
    /// use std::time::Duration;
    /// use http_body_util::Empty;
    /// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
    /// use seawall::{Balancer, PipelineSettings};
    /// use seawall_http::{ClientLayer, Connector};
    /// use tower::ServiceExt;
    ///
    /// # async fn example() -> Result<(), tower::BoxError> {
    /// let pods = Balancer::builder().endpoints(["http://catalogue.shop.svc:8080"]);
    /// let client = ClientLayer::new(PipelineSettings::standard().stage(pods).build("catalogue")?)
    ///     .dns_refresh(Duration::from_secs(5))
    ///     .per_endpoint(|endpoint| Ok(Client::builder(TokioExecutor::new()).build(Connector::to(endpoint))));
    ///
    /// let items = client.oneshot(http::Request::get("/items").body(Empty::new())?).await?;
    /// # Ok(()) }
    /// ```
    pub fn per_endpoint<S: Clone + Send + Sync + 'static>(
        &self,
        connect: impl Fn(&Endpoint) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> ClientService<PerEndpoint<S>> {
        ClientService::new(self.clone(), PerEndpoint::new(connect), Reach::Address)
    }
}
