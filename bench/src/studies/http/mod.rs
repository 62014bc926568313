//! How much of a bare reqwest client's throughput is left behind a middleware, over loopback.
//!
//! The client and the server have a thread each, and the server does next to nothing. On one
//! connection they take turns. On many the client is the bottleneck, and all that a middleware costs
//! comes off the throughput.

mod floor;

use std::cell::Cell;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use seawall::Pipeline;
use seawall_http::reqwest_0_13::client_with;
use seawall_http::reqwest_0_13::reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinSet, LocalSet};

use super::Study;
use crate::cases::{NAME, SEAWALL};
use crate::harness::median;
use crate::report::{Figure, verdict};

pub const ONE_CONNECTION: Study = Study {
    name: "http-serial",
    run: || run(ONE_CONNECTION.name, 1),
};

pub const MANY_CONNECTIONS: Study = Study {
    name: "http-saturated",
    run: || run(MANY_CONNECTIONS.name, 16),
};

const ANSWER: &str = r#"{"item": "tea", "price": 320}"#;
const REQUESTS_PER_STRETCH: u32 = 400;
const LENGTH: Duration = Duration::from_secs(6);
/// Seawall's share of the floor's throughput.
const TARGET: f64 = 0.95;
const SUBJECTS: usize = 4;

#[derive(Clone)]
enum Client {
    Bare(reqwest::Client),
    Layered(ClientWithMiddleware),
}

fn run(case: &'static str, connections: usize) -> Vec<Figure> {
    let (_server, url) = start_server();
    let runtime = Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("the runtime starts");
    let ns_per_request = |client| stretch(&runtime, client, &url, connections);

    let clients = clients();
    let allocations = clients.each_ref().map(|(_, client)| {
        // The first stretch opens the connections.
        ns_per_request(client);
        let counted = allocation_counter::measure(|| _ = ns_per_request(client));
        counted.count_total as f64 / f64::from(REQUESTS_PER_STRETCH)
    });

    let (start, mut rounds) = (Instant::now(), Vec::new());
    while start.elapsed() < LENGTH {
        let mut round = [0.0; SUBJECTS];
        // Each takes its turn at going first.
        for index in (0..round.len()).map(|step| (step + rounds.len()) % clients.len()) {
            round[index] = ns_per_request(&clients[index].1);
        }
        rounds.push(round);
    }

    let typical =
        |of: &dyn Fn(&[f64; SUBJECTS]) -> f64| median(&mut Vec::from_iter(rounds.iter().map(of)));
    let figure = |(index, &(subject, _)): (usize, &(&'static str, Client))| {
        // A ratio within one round is free of drift.
        let kept = typical(&|round| round[0] / round[index]);
        let share = format!("{:.1}% of the bare throughput", 100.0 * kept);
        Figure {
            case,
            subject,
            threads: 1,
            ns: typical(&|round| round[index]),
            allocations: allocations[index],
            remark: match subject {
                SEAWALL => {
                    let of_floor = typical(&|round| round[SUBJECTS - 1] / round[index]);
                    format!(
                        "{share}, {:.1}% of the floor's, target {}%: {}",
                        100.0 * of_floor,
                        100.0 * TARGET,
                        verdict(of_floor >= TARGET)
                    )
                }
                _ if index > 0 => share,
                _ => String::new(),
            },
        }
    };
    clients.iter().enumerate().map(figure).collect()
}

/// The bare one is first, and the floor last.
fn clients() -> [(&'static str, Client); SUBJECTS] {
    const BUILDS: &str = "a client with no TLS builds";
    let builder = || reqwest::Client::builder().no_proxy();
    let bare = || builder().build().expect(BUILDS);
    let guarded = client_with(Pipeline::standard(NAME), builder()).expect(BUILDS);
    let backoff = ExponentialBackoff::builder().build_with_max_retries(2);
    let retry = RetryTransientMiddleware::new_with_policy(backoff);
    let retrying = ClientBuilder::new(bare()).with(retry).build();
    let floor = floor::client(builder()).expect(BUILDS);
    [
        ("reqwest", Client::Bare(bare())),
        (SEAWALL, Client::Layered(guarded)),
        ("reqwest-retry", Client::Layered(retrying)),
        ("floor", Client::Layered(floor)),
    ]
}

/// Keeps every connection busy until the requests are done, and gives the nanoseconds for each.
fn stretch(runtime: &Runtime, client: &Client, url: &str, connections: usize) -> f64 {
    let left = Rc::new(Cell::new(REQUESTS_PER_STRETCH));
    let (tasks, mut callers) = (LocalSet::new(), JoinSet::new());
    for _ in 0..connections {
        let (client, url, left) = (client.clone(), url.to_owned(), Rc::clone(&left));
        let caller = async move {
            while let Some(rest) = left.get().checked_sub(1) {
                left.set(rest);
                client.get(&url).await;
            }
        };
        callers.spawn_local_on(caller, &tasks);
    }
    let start = Instant::now();
    tasks.block_on(runtime, callers.join_all());
    start.elapsed().as_nanos() as f64 / f64::from(REQUESTS_PER_STRETCH)
}

impl Client {
    async fn get(&self, url: &str) {
        const ANSWERS: &str = "the server answers";
        let response = match self {
            Self::Bare(client) => client.get(url).send().await.expect(ANSWERS),
            Self::Layered(client) => client.get(url).send().await.expect(ANSWERS),
        };
        assert_eq!(response.bytes().await.expect(ANSWERS), ANSWER);
    }
}

/// It serves until its runtime is dropped.
fn start_server() -> (Runtime, String) {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_io()
        .build();
    let runtime = runtime.expect("the runtime starts");
    let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let listener = listener.expect("loopback has a free port");
    let address = listener.local_addr().expect("it is bound");
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let answer = async |_| Ok::<_, Infallible>(hyper::Response::new(ANSWER.to_owned()));
            let http = http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(stream), service_fn(answer)));
        }
    });
    (runtime, format!("http://{address}/prices/tea"))
}
