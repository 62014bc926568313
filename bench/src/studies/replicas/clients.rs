//! The subjects' clients. Each peer makes three attempts of a second, with no wait between them.

use std::cell::Cell;
use std::pin::Pin;
use std::time::Duration;

use reqwest::Client;
use seawall::{Balancer, PipelineSettings};
use tower::balance::p2c::Balance;
use tower::buffer::Buffer;
use tower::discover::ServiceList;
use tower::load::{CompleteOnResponse, PeakEwmaDiscover};
use tower::util::BoxCloneService;
use tower::{BoxError, Service, ServiceExt};

use crate::cases::{NAME, VALID};

const ATTEMPTS: usize = 3;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Kind {
    Seawall,
    RoundRobin,
    Tower,
    /// A proxy on this port.
    Through(u16),
}

/// Says whether it succeeded.
type Call = Pin<Box<dyn Future<Output = bool> + Send>>;

/// With the seed and the decay that Linkerd gives it.
pub fn p2c<S, R>(services: Vec<S>) -> Balance<PeakEwmaDiscover<ServiceList<Vec<S>>>, R>
where
    S: Service<R, Error: Into<BoxError>> + Unpin,
{
    let (seed, decay) = (Duration::from_millis(30), Duration::from_secs(10));
    Balance::new(PeakEwmaDiscover::new(
        ServiceList::new(services),
        seed,
        decay,
        CompleteOnResponse::default(),
    ))
}

async fn get(http: Client, url: String, limit: Duration) -> reqwest::Result<()> {
    let response = http.get(url).timeout(limit).send().await?;
    response.error_for_status()?.bytes().await.map(drop)
}

async fn with_retries<F: Future<Output = bool>>(mut attempt: impl FnMut(usize) -> F) -> bool {
    for number in 0..ATTEMPTS {
        if attempt(number).await {
            return true;
        }
    }
    false
}

impl Kind {
    pub fn client(self, ports: &[u16]) -> Box<dyn Fn() -> Call> {
        let url = |port: &u16| format!("http://127.0.0.1:{port}");
        let (urls, builder) = (Vec::from_iter(ports.iter().map(url)), || {
            Client::builder().no_proxy()
        });
        let http = builder().build().expect(VALID);
        match self {
            Self::Seawall => {
                let pipeline = PipelineSettings::standard()
                    .stage(Balancer::builder().endpoints(urls))
                    .build(NAME);
                let client =
                    seawall_http::reqwest_0_13::client_with(pipeline.expect(VALID), builder())
                        .expect(VALID);
                Box::new(move || {
                    let sent = client.get(format!("http://{NAME}/")).send();
                    Box::pin(async {
                        async { sent.await.ok()?.error_for_status().ok()?.bytes().await.ok() }
                            .await
                            .is_some()
                    })
                })
            }
            Self::RoundRobin => {
                let turn = Cell::new(0);
                Box::new(move || {
                    let (first, http, urls) =
                        (turn.replace(turn.get() + 1), http.clone(), urls.clone());
                    Box::pin(with_retries(move |number| {
                        let sent = get(
                            http.clone(),
                            urls[(first + number) % urls.len()].clone(),
                            ATTEMPT_TIMEOUT,
                        );
                        async { sent.await.is_ok() }
                    }))
                })
            }
            Self::Tower => {
                let service = |url: String| {
                    let http = http.clone();
                    tower::service_fn(move |()| get(http.clone(), url.clone(), ATTEMPT_TIMEOUT))
                };
                let balance = Buffer::new(p2c(urls.into_iter().map(service).collect()), 1024);
                let balance = BoxCloneService::new(balance.map_err(drop));
                Box::new(move || {
                    let balance = balance.clone();
                    Box::pin(with_retries(move |_| {
                        let sent = balance.clone().oneshot(());
                        async { sent.await.is_ok() }
                    }))
                })
            }
            Self::Through(port) => Box::new(move || {
                let sent = get(http.clone(), url(&port), Duration::from_secs(10));
                Box::pin(async { sent.await.is_ok() })
            }),
        }
    }
}
