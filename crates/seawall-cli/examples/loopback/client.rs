//! Sends a scenario's calls through a pipeline on the system clock, and works out its figures.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use seawall::{Pipeline, PipelineSettings};
use seawall_simulate::Scenario;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

pub struct Figures {
    pub success_rate: f64,
    pub goodput: f64,
    pub p99: Option<Duration>,
    pub amplification: f64,
    pub fault_amplification: f64,
    pub recovery: Option<Duration>,
}

struct Client {
    /// One for each instance of the client.
    pipelines: Vec<Pipeline>,
    http: reqwest::Client,
    url: String,
    start: Instant,
    /// When each was sent.
    requests: Mutex<Vec<Duration>>,
}

struct Call {
    arrived: Duration,
    /// If it succeeded.
    latency: Option<Duration>,
}

pub async fn play(
    scenario: Scenario,
    settings: PipelineSettings,
    address: SocketAddr,
    start: Instant,
) -> anyhow::Result<Figures> {
    #[allow(deprecated, reason = "reqwest wants a provider even for plain HTTP")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let http = http
        .retry(reqwest::retry::never())
        .timeout(scenario.timeout);
    let pipelines = (0..scenario.clients).map(|_| settings.clone().build("loopback"));
    let client = Arc::new(Client {
        pipelines: pipelines.collect::<Result<_, _>>()?,
        http: http.build()?,
        url: format!("http://{address}"),
        start,
        requests: Mutex::default(),
    });

    let (mut calls, mut moment) = (JoinSet::new(), Duration::ZERO);
    let mut most_behind = Duration::ZERO;
    while moment < scenario.duration {
        sleep_until((start + moment).into()).await;
        most_behind = most_behind.max(start.elapsed().saturating_sub(moment));
        calls.spawn(Arc::clone(&client).call());
        let gap = -(1.0 - fastrand::f64()).ln() / scenario.conditions_at(moment).rate;
        moment += Duration::from_secs_f64(gap);
    }
    let calls = calls.join_all().await;
    if most_behind > scenario.timeout / 4 {
        eprintln!("This machine held a client up for {most_behind:.0?}, so distrust its figures.");
    }
    let requests = client.requests.lock().expect("no call panics");
    Ok(Figures::of(&scenario, &calls, &requests))
}

impl Client {
    async fn call(self: Arc<Self>) -> Call {
        let arrived = self.start.elapsed();
        let request = async || {
            (self.requests.lock().expect("no call panics")).push(self.start.elapsed());
            self.http.get(&self.url).send().await?.error_for_status()
        };
        let result = self.pipelines[fastrand::usize(..self.pipelines.len())]
            .run(request)
            .await;
        let latency = result.is_ok().then(|| self.start.elapsed() - arrived);
        Call { arrived, latency }
    }
}

impl Figures {
    fn of(scenario: &Scenario, calls: &[Call], requests: &[Duration]) -> Self {
        let mut latencies = Vec::from_iter(calls.iter().filter_map(|call| call.latency));
        latencies.sort();
        let in_fault = |moment| scenario.faults.is_empty() || scenario.is_faulty_at(moment);
        let fault_calls = calls.iter().filter(|call| in_fault(call.arrived)).count();
        let fault_requests = requests.iter().filter(|sent| in_fault(**sent)).count();
        Self {
            success_rate: latencies.len() as f64 / calls.len() as f64,
            goodput: latencies.len() as f64 / scenario.duration.as_secs_f64(),
            p99: latencies.get(latencies.len() * 99 / 100).copied(),
            amplification: requests.len() as f64 / calls.len() as f64,
            fault_amplification: fault_requests as f64 / fault_calls as f64,
            recovery: recovery(scenario, calls),
        }
    }
}

fn recovery(scenario: &Scenario, calls: &[Call]) -> Option<Duration> {
    let is_good = |second: &u64| {
        let calls = calls.iter().filter(|it| it.arrived.as_secs() == *second);
        let failed = calls.clone().filter(|call| call.latency.is_none());
        failed.count() * 100 <= calls.count()
    };
    let fault_end = scenario.faults.last()?.until.as_secs();
    let later = (fault_end..scenario.duration.as_secs()).rev();
    Some(Duration::from_secs(
        later.take_while(is_good).last()? - fault_end,
    ))
}
