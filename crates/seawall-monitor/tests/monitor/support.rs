//! A served router, and ways to make calls that go well or badly.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use axum::Router;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use seawall::{CircuitBreaker, Pipeline, PipelineSettings, Registry, TestClock, Window};
use seawall_monitor::Monitor;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub const HANG_GUARD: Duration = Duration::from_secs(120);

pub struct Service {
    pub address: SocketAddr,
    http: Client,
    _runtime: Runtime,
}

pub fn client() -> Client {
    #[allow(deprecated, reason = "the tests use no TLS")]
    let _only_the_first_succeeds = rustls::crypto::ring::default_provider().install_default();
    let http = Client::builder().no_proxy().tls_certs_only([]);
    http.timeout(HANG_GUARD).build().unwrap()
}

impl Service {
    pub fn start(router: impl Into<Router>) -> Self {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, router.into()).into_future());
        Self {
            address,
            http: client(),
            _runtime: runtime,
        }
    }

    /// `path` is under `/actuator`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        (self.http).request(method, format!("http://{}/actuator{path}", self.address))
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        send(self.request(Method::GET, path))
    }

    pub fn status(&self, path: &str) -> u16 {
        self.get(path).0
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        let (status, body) = self.get(path);
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    /// The events at `path`, less their times.
    pub fn events(&self, path: &str) -> Vec<Value> {
        let body = self.json(path);
        let mut events = body
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_array()
            .unwrap()
            .clone();
        for event in &mut events {
            let time = event
                .as_object_mut()
                .unwrap()
                .remove("creationTime")
                .unwrap();
            assert!(time.as_str().unwrap().ends_with('Z'));
            time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        }
        events
    }

    pub fn types(&self, path: &str) -> Vec<Value> {
        self.events(path)
            .iter()
            .map(|event| event["type"].clone())
            .collect()
    }

    pub fn command(&self, breaker: &str, body: &str) -> RequestBuilder {
        let request = self.request(Method::POST, &format!("/circuitbreakers/{breaker}"));
        request
            .header("content-type", "application/json")
            .body(body.to_owned())
    }
}

pub fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

/// Every name has these stages, and `pay` exists.
pub fn registry(stages: PipelineSettings, clock: &TestClock) -> (Registry, Pipeline) {
    let registry = Registry::builder()
        .defaults(stages)
        .build_with_clock(clock)
        .unwrap();
    let pay = registry.pipeline("pay").unwrap();
    (registry, pay)
}

pub fn with_messages(registry: &Registry) -> Monitor {
    let settings = Monitor::builder().error_messages(true);
    settings.build(registry).unwrap()
}

/// It opens when half of the last four calls have failed, and one probe decides after five seconds.
pub fn breaker() -> PipelineSettings {
    let breaker = CircuitBreaker::builder().window(Window::Calls(4));
    Pipeline::builder().stage(breaker.minimum_calls(3).probes(1))
}

pub fn succeed(pipeline: &Pipeline) {
    pipeline.call(|| Ok::<_, String>(())).unwrap();
}

pub fn fail(pipeline: &Pipeline, message: &str) {
    pipeline
        .call(|| Err::<(), _>(message.to_owned()))
        .unwrap_err();
}

pub fn open(pipeline: &Pipeline) {
    (0..3).for_each(|_| fail(pipeline, "reset"));
}

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The samples of Prometheus text, none of which may stand twice.
pub fn samples(text: &str) -> BTreeMap<&str, f64> {
    let mut samples = BTreeMap::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let (series, value) = line.rsplit_once(' ').unwrap();
        assert_eq!(
            samples.insert(series, value.parse().unwrap()),
            None,
            "{line}"
        );
    }
    samples
}

#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < HANG_GUARD, "never saw {what}");
        sleep(ms(100));
    }
}
