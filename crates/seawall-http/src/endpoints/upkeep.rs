//! Looks up addresses and checks health, in a task that lasts as long as its layer.

use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::Poll;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, TE};
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Limited};
use hyper::rt::Executor;
use hyper_util::client::legacy::connect::dns::GaiResolver;
use hyper_util::rt::TokioExecutor;
use seawall::{Balancer, Endpoint, Pipeline};
use tower_service::Service;

use super::route::{Leg, Route};
use super::target::Target;
use crate::boxed::{BoxError, BoxFuture};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// A health check's answer is read this far, so that its connection can be used again.
const LONGEST_ANSWER: usize = 64 * 1024;
/// A `HealthCheckResponse` whose status is `SERVING`, behind gRPC's flag and length.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];

type Resolver = Arc<dyn Fn(String) -> BoxFuture<io::Result<Vec<IpAddr>>> + Send + Sync>;
/// Sends a health check, past the pipeline.
pub type Probe =
    Box<dyn FnMut(Leg, Request<Bytes>) -> BoxFuture<Result<Response<Bytes>, BoxError>> + Send>;

#[derive(Clone, Debug, PartialEq)]
pub enum HealthCheck {
    Path(Arc<str>),
    Grpc { service: Arc<str> },
}

#[derive(Clone)]
pub struct Upkeep {
    pub plan: Plan,
    pub resolver: Resolver,
    /// The plan that the tasks hold. They end once this is gone, or points to another.
    running: Arc<Mutex<Weak<Plan>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub dns_refresh: Option<Duration>,
    pub health_check: Option<HealthCheck>,
    pub health_interval: Duration,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self {
            plan: Plan {
                dns_refresh: None,
                health_check: None,
                health_interval: Duration::from_secs(2),
            },
            resolver: Arc::new(|host| Box::pin(ask_the_system(host))),
            running: Arc::default(),
        }
    }
}

impl Upkeep {
    /// Changes the plan of a new layer, which leaves the tasks of the one that it was made from alone.
    pub fn edit(&mut self) -> &mut Plan {
        self.running = Arc::default();
        &mut self.plan
    }

    /// Starts the tasks of its plan, in place of any others. A request calls this, as only then is there sure to
    /// be a runtime.
    pub fn start(&self, pipeline: &Pipeline, probe: impl FnOnce() -> Option<Probe>) {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = running.upgrade();
        let has_work = self.plan.dns_refresh.is_some() || self.plan.health_check.is_some();
        if earlier.as_deref().map_or(!has_work, |it| *it == self.plan) {
            return;
        }
        let plan = Arc::new(self.plan.clone());
        *running = Arc::downgrade(&plan);
        drop(running);
        let task = || Task {
            pipeline: pipeline.clone(),
            layer: Arc::downgrade(&self.running),
            plan: Arc::clone(&plan),
        };
        if let Some(interval) = plan.dns_refresh {
            TokioExecutor::new().execute(task().look_up(interval, Arc::clone(&self.resolver)));
        } else if let Some(balancer) = earlier
            .and_then(|it| it.dns_refresh)
            .and(pipeline.balancer())
        {
            balancer.clear_addresses();
        }
        if let Some((check, probe)) =
            (plan.health_check.clone()).and_then(|it| Some((it, probe()?)))
        {
            TokioExecutor::new().execute(task().check(plan.health_interval, check, probe));
        }
    }
}

struct Task {
    pipeline: Pipeline,
    layer: Weak<Mutex<Weak<Plan>>>,
    plan: Arc<Plan>,
}

impl Task {
    /// `None` once the task is to end. A reload may have replaced the balancer, or the plan.
    fn balancer(&self) -> Option<Balancer> {
        let running = self
            .layer
            .upgrade()?
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ptr();
        self.pipeline
            .balancer()
            .filter(|_| running == Arc::as_ptr(&self.plan))
    }

    async fn look_up(self, interval: Duration, resolver: Resolver) {
        let clock = self.pipeline.clock();
        while let Some(balancer) = self.balancer() {
            for endpoint in balancer.settings().get_endpoints().iter() {
                let Some(target) = Target::of(endpoint).ok().filter(|it| it.has_name()) else {
                    continue;
                };
                let (mut lookup, mut too_late) = (
                    resolver(target.host.clone()),
                    pin!(clock.sleep(LOOKUP_TIMEOUT)),
                );
                let found = poll_fn(|context| match lookup.as_mut().poll(context) {
                    Poll::Ready(found) => Poll::Ready(found.unwrap_or_default()),
                    Poll::Pending => too_late.as_mut().poll(context).map(|()| Vec::new()),
                });
                let addresses = found
                    .await
                    .into_iter()
                    .map(|ip| SocketAddr::new(ip, target.port));
                if let Some(balancer) = self.balancer() {
                    balancer.set_addresses(endpoint.name(), addresses);
                }
            }
            clock.sleep(interval).await;
        }
    }

    async fn check(self, interval: Duration, check: HealthCheck, mut probe: Probe) {
        while let Some(balancer) = self.balancer() {
            let route = Route::to_any(&balancer.settings().get_endpoints());
            let ask = |endpoint: Endpoint| {
                let leg = route.as_ref().and_then(|it| it.leg(&endpoint).ok());
                let (answer, check) = (
                    leg.and_then(|leg| Some((check.request(&leg)?, leg)))
                        .map(|(it, leg)| probe(leg, it)),
                    &check,
                );
                async move {
                    match answer {
                        Some(answer) => answer.await.is_ok_and(|it| check.is_passed_by(&it)),
                        None => false,
                    }
                }
            };
            balancer.check_health(interval, ask).await;
        }
    }
}

/// It follows the machine's own set-up: its search domains, its hosts file and its cache.
async fn ask_the_system(host: String) -> io::Result<Vec<IpAddr>> {
    let found = GaiResolver::new()
        .call(host.parse().map_err(io::Error::other)?)
        .await?;
    Ok(found.map(|it| it.ip()).collect())
}

impl HealthCheck {
    fn request(&self, leg: &Leg) -> Option<Request<Bytes>> {
        let request = match self {
            Self::Path(path) => Request::get(leg.url(path, None)).body(Bytes::new()),
            Self::Grpc { service } => Request::post(leg.url("/grpc.health.v1.Health/Check", None))
                .header(CONTENT_TYPE, "application/grpc")
                .header(TE, "trailers")
                .body(health_check_request(service)),
        };
        let mut request = request.ok()?;
        leg.adapt(request.headers_mut());
        Some(request)
    }

    fn is_passed_by(&self, answer: &Response<Bytes>) -> bool {
        answer.status().is_success() && (matches!(self, Self::Path(_)) || answer.body() == SERVING)
    }
}

/// A `HealthCheckRequest`, whose one field is the service's name.
fn health_check_request(service: &str) -> Bytes {
    let (mut message, mut length) = (vec![0x0a], service.len());
    while length >= 0x80 {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend(service.bytes());
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message]
        .concat()
        .into()
}

/// An answer that is too long, or breaks off, has an empty body.
pub async fn read_answer<B: Body<Error: Into<BoxError>>>(answer: Response<B>) -> Response<Bytes> {
    let (head, body) = answer.into_parts();
    let body = Limited::new(body, LONGEST_ANSWER).collect().await;
    Response::from_parts(head, body.map(|it| it.to_bytes()).unwrap_or_default())
}

impl fmt::Debug for Upkeep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}
