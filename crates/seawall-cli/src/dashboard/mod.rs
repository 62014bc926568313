//! `seawall dashboard`: many instances of a service on one page.

mod source;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::{Args, ValueHint};
use seawall_monitor::axum_0_8::fleet_router;
use seawall_monitor::dashboard::Fleet;
use tokio::task::spawn_blocking;
use tokio::time::{Interval, MissedTickBehavior, interval_at};

use crate::exit::{Exit, usage_error};
use crate::target::Target;
use crate::{listen, runtime};
use source::Source;

const MAX_INSTANCES: usize = 256;
const SECOND: Duration = Duration::from_secs(1);

const EPILOGUE: &str = "\
Examples:
  seawall dashboard http://shop-1:8080 http://shop-2:8080
  seawall dashboard --listen 9000 http://jvm-1:8081/actuator/prometheus

It runs until Ctrl-C, and then exits with 130. It exits with 1 if it cannot start, and 2 if a flag or a URL is wrong.";

/// Show many instances of a service on one live page
///
/// Reads each instance once a second: a Seawall service that exposes its dashboard, or any service
/// that exports Resilience4j's Prometheus series.
#[derive(Args)]
#[command(after_help = EPILOGUE)]
pub struct Options {
    /// Up to 256 instances, each by its address or by the full address of its Prometheus series
    // Kept as text, as the parser's errors would quote it with its password.
    #[arg(value_name = "URL", value_hint = ValueHint::Url, required = true)]
    urls: Vec<String>,

    /// Serve the page at this IP address and port. A port alone is on loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7979", value_parser = listen::address)]
    #[arg(value_hint = ValueHint::Other)]
    listen: SocketAddr,
}

pub fn run(options: &Options) -> anyhow::Result<Exit> {
    let targets = targets(&options.urls).map_err(usage_error)?;
    runtime::block_on(async {
        let served = runtime::unless_interrupted(serve(&targets, options.listen)).await;
        served.transpose().map(|_| Exit::Interrupted)
    })
}

/// Ends only if it cannot start.
async fn serve(targets: &[Target], address: SocketAddr) -> anyhow::Result<Infallible> {
    let fleet = Fleet::new(names(targets));
    let sources = targets.iter().map(Source::new);
    let sources = sources.collect::<anyhow::Result<Vec<_>>>()?;
    listen::serve(address, fleet_router(&fleet)).await?;
    for (number, source) in sources.into_iter().enumerate() {
        tokio::spawn(poll_instance(source, number, fleet.clone()));
    }
    Ok(refresh_cards(fleet).await)
}

/// An instance that is named twice would be counted twice.
fn targets(urls: &[String]) -> anyhow::Result<Vec<Target>> {
    ensure!(
        urls.len() <= MAX_INSTANCES,
        "there are {} URLs, and may be at most {MAX_INSTANCES}",
        urls.len()
    );
    let mut targets = Vec::<Target>::new();
    for (text, number) in urls.iter().zip(1..) {
        let target = Target::parse(text, &format!("URL {number}"))?;
        if !targets
            .iter()
            .any(|other| source::is_same(other.url(), target.url()))
        {
            targets.push(target);
        }
    }
    Ok(targets)
}

/// Names each instance by its host and port, since any other part of a URL may be a secret.
fn names(targets: &[Target]) -> impl Iterator<Item = String> {
    let mut uses = HashMap::<_, u32>::new();
    targets.iter().map(move |target| {
        let name = target.url()[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        match *uses
            .entry(name.clone())
            .and_modify(|uses| *uses += 1)
            .or_insert(1)
        {
            1 => name,
            number => format!("{name} ({number})"),
        }
    })
}

/// Each instance has a task of its own, so that a slow one holds up no other.
async fn poll_instance(mut source: Source, number: usize, fleet: Fleet) {
    let mut seconds = every_second(Duration::ZERO);
    loop {
        seconds.tick().await;
        match source.read(&fleet.opened()).await {
            Ok(report) => fleet.record(number, report, Instant::now()),
            Err(problem) => fleet.record_failure(number, &problem),
        }
    }
}

/// Runs half a second after the requests go out, by when most have been answered.
async fn refresh_cards(fleet: Fleet) -> Infallible {
    let mut seconds = every_second(SECOND / 2);
    loop {
        seconds.tick().await;
        let fleet = fleet.clone();
        let _reported_by_the_panic_hook = spawn_blocking(move || fleet.tick(Instant::now())).await;
    }
}

fn every_second(delay: Duration) -> Interval {
    let mut seconds = interval_at(tokio::time::Instant::now() + delay, SECOND);
    seconds.set_missed_tick_behavior(MissedTickBehavior::Skip);
    seconds
}
