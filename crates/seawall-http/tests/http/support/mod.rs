//! What all the topics share.

mod caller;
mod server;

use std::net::SocketAddr;
use std::time::Duration;

use seawall::{Bulkhead, CircuitBreaker, Pipeline, PipelineSettings, Retry, TestClock};
use tokio::net::{TcpListener, TcpSocket};

pub use caller::*;
pub use server::*;

/// How long a test waits in real time for something that should happen at once.
const PATIENCE: Duration = Duration::from_secs(60);

pub const BACKOFF: Duration = ms(100);
pub const ATTEMPT: Duration = secs(3);

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub async fn soon<F: IntoFuture>(work: F) -> F::Output {
    let work = tokio::time::timeout(PATIENCE, work);
    work.await.expect("it should not have had to wait")
}

pub async fn until(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(ms(1)).await;
        }
    })
    .await;
}

/// A pipeline with its clock.
pub struct Rig {
    pub clock: TestClock,
    pub pipeline: Pipeline,
}

impl Rig {
    /// Three attempts, a breaker that stays closed, a bulkhead, and a timeout for each attempt.
    pub fn new() -> Self {
        Self::of(Self::stages())
    }

    pub fn stages() -> PipelineSettings {
        Pipeline::builder()
            .stage(Retry::builder().wait(BACKOFF))
            .stage(CircuitBreaker::builder().minimum_calls(100))
            .stage(Bulkhead::builder())
            .timeout(ATTEMPT)
    }

    pub fn of(stages: PipelineSettings) -> Self {
        Self::on(TestClock::sleepless(), stages)
    }

    pub fn on(clock: TestClock, stages: PipelineSettings) -> Self {
        let pipeline = stages.build_with_clock("shop", &clock).unwrap();
        Self { clock, pipeline }
    }

    pub fn layer(&self) -> seawall_http::ClientLayer {
        self.pipeline.clone().into()
    }

    pub fn retries(&self) -> u64 {
        self.pipeline.retry().unwrap().metrics().retries
    }

    /// How many attempts the breaker has seen succeed and fail.
    pub fn recorded(&self) -> (u64, u64) {
        let metrics = self.pipeline.circuit_breaker().unwrap().metrics();
        (metrics.succeeded, metrics.failed)
    }

    pub fn running(&self) -> u32 {
        self.pipeline.bulkhead().unwrap().metrics().running
    }
}

/// A port that refuses connections. It is bound, so that no other test can take it.
pub struct ClosedPort(pub TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn url(&self) -> String {
        url_of(self.0.local_addr().unwrap())
    }

    pub fn open(self) -> TcpListener {
        self.0.listen(64).unwrap()
    }
}

pub fn url_of(address: SocketAddr) -> String {
    format!("http://{address}")
}

pub async fn serve(app: axum::Router) -> String {
    let port = ClosedPort::new();
    let url = port.url();
    tokio::spawn(axum::serve(port.open(), app).into_future());
    url
}
