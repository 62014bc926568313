//! Five real servers, a fault among them, and five ways to spread calls over them.
//!
//! All the subjects send the same traffic to the same servers at the same time, so whatever else the
//! machine is doing holds them up alike. It needs `haproxy` and `nginx`, which Debian has by those names.

mod clients;
mod proxies;
mod servers;

use std::thread;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

pub use clients::p2c;
pub use servers::{SERVE_ON, serve};

use super::Study;
use crate::report::{Figure, verdict};
use clients::Kind;
use proxies::Proxy;
use servers::{LATENCY, Server};

pub const STUDY: Study = Study {
    name: "replicas",
    run,
};

const RATE: u32 = 400;
const WARM_UP: Duration = Duration::from_secs(2);
const LENGTH: Duration = Duration::from_secs(10);

type Fault = fn(&mut [Server]);

const CASES: [(&str, Fault); 5] = [
    ("replicas-kill", |servers| servers[0].kill()),
    ("replicas-hang", |servers| servers[0].freeze()),
    ("replicas-fast-500", |servers| {
        servers[0].answer(500, Duration::ZERO)
    }),
    ("replicas-slow", |servers| {
        servers[0].answer(200, LATENCY * 10)
    }),
    ("replicas-restart", |servers| {
        for server in servers {
            server.kill();
            thread::sleep(LENGTH / 10);
            *server = Server::on(server.port);
            thread::sleep(LENGTH / 12);
        }
    }),
];

fn run() -> Vec<Figure> {
    let figures = CASES.iter().map(|(case, fault)| measure(case, *fault));
    figures.collect::<Result<Vec<_>, _>>().map_or_else(
        |missing| {
            eprintln!("`replicas` is left out, as {missing}");
            Vec::new()
        },
        |figures| figures.into_iter().flatten().collect(),
    )
}

fn measure(case: &'static str, fault: Fault) -> Result<Vec<Figure>, String> {
    let mut servers = Vec::from_iter((0..5).map(|_| Server::on(0)));
    let ports = Vec::from_iter(servers.iter().map(|it| it.port));
    let (haproxy, nginx) = (Proxy::haproxy(&ports)?, Proxy::nginx(&ports)?);
    let subjects = [
        ("seawall", Kind::Seawall),
        ("round robin", Kind::RoundRobin),
        ("tower p2c", Kind::Tower),
        ("haproxy", Kind::Through(haproxy.port)),
        ("nginx", Kind::Through(nginx.port)),
    ];
    let (start, ports) = (Instant::now() + Duration::from_millis(200), &ports);
    let results = thread::scope(|scope| {
        let threads = subjects.map(|(_, kind)| scope.spawn(move || send(kind, ports, start)));
        thread::sleep((start + WARM_UP).saturating_duration_since(Instant::now()));
        fault(&mut servers);
        threads.map(|it| it.join().expect("no client panics"))
    });
    let fewest = results[1..].iter().map(|it| it.0).min().unwrap_or_default();
    let lowest = results[1..].iter().map(|it| it.1).min().unwrap_or_default();
    let figure = |(index, (failed, p99)): (usize, (usize, Duration))| {
        let mut remark = format!("p99; {failed} of {} failed", RATE * LENGTH.as_secs() as u32);
        if index == 0 {
            let ratio = p99.div_duration_f64(lowest);
            remark += &format!(
                "; {ratio:.2}x the best p99, at most 1.1x and no more failed: {}",
                verdict(ratio <= 1.1 && failed <= fewest)
            );
        }
        Figure {
            case,
            subject: subjects[index].0,
            threads: 1,
            ns: p99.as_nanos() as f64,
            allocations: 0.0,
            remark,
        }
    };
    Ok(results.into_iter().enumerate().map(figure).collect())
}

/// Starts calls at a steady rate, whatever becomes of the earlier ones. Returns how many failed from the
/// start of the fault on, and the 99th percentile of them all.
fn send(kind: Kind, ports: &[u16], start: Instant) -> (usize, Duration) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.expect("the runtime starts").block_on(async {
        let (client, mut calls) = (kind.client(ports), JoinSet::new());
        for number in 0..RATE * (WARM_UP + LENGTH).as_secs() as u32 {
            let due = Duration::from_secs(1) * number / RATE;
            tokio::time::sleep_until((start + due).into()).await;
            let (call, began) = (client(), Instant::now());
            calls.spawn(async move { (due, call.await, began.elapsed()) });
        }
        let mut calls = calls.join_all().await;
        calls.retain(|(due, ..)| *due >= WARM_UP);
        calls.sort_by_key(|(.., latency)| *latency);
        (
            calls.iter().filter(|it| !it.1).count(),
            calls[calls.len() * 99 / 100].2,
        )
    })
}
