//! The drill's flags and their limits.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use anyhow::{bail, ensure};
use clap::{Args, ValueHint};

use super::schedule::Schedule;
use crate::files::Choice;
use crate::flags::within;
use crate::listen;
use crate::target::Target;

const BUILT_IN_RATE: f64 = 50.0;
const URL_RATE: f64 = 10.0;
const DEFAULT_SECONDS: f64 = 20.0;

const RATES: RangeInclusive<f64> = 0.01..=10_000.0;
/// Beyond this, the built-in drill runs out of sockets and measures only its own machine.
const MAX_BUILT_IN_RATE: f64 = 1000.0;
const SECONDS: RangeInclusive<f64> = 0.01..=86_400.0;
const CALLS: RangeInclusive<u32> = 1..=(*RATES.end() * *SECONDS.end()) as u32;

const EPILOGUE: &str = "\
Examples:
  seawall drill
  seawall drill --seconds 120 --listen 7979
  seawall drill --url http://localhost:8080/health --rate 50 --json
  seawall drill --url http://localhost:8081/items --url http://localhost:8082/items
  seawall drill --config seawall.yml --pipeline search

It exits with 0 however the service behaved, 1 if it could not run, and 2 if a flag is wrong. Ctrl-C prints the figures so far, and exits with 130.";

/// Send real HTTP traffic through an outage, and see what a pipeline does
///
/// Starts an HTTP service on loopback that is healthy, then slow, then down, then well again, and
/// compares three clients: a bare one, one with plain retries, and one guarded by a pipeline. With
/// --url, it calls your own service instead, from the guarded client only. The pipeline is the
/// standard one, unless --config is given.
#[derive(Args)]
#[command(allow_negative_numbers = true, after_help = EPILOGUE)]
pub struct Options {
    /// Send GETs to your own service. A 5xx, a 429 or no answer is a failure. Repeat it to spread the calls over replicas [default: the built-in service]
    // Kept as text, as the parser's errors would quote it with its password.
    #[arg(long, value_hint = ValueHint::Url)]
    url: Vec<String>,

    /// Start this many calls a second from each client, 0.01 to 1000, or to 10000 with --url [default: 50, or 10 with --url]
    #[arg(long, value_name = "N", value_hint = ValueHint::Other)]
    #[arg(value_parser = within(RATES, "a number"))]
    rate: Option<f64>,

    /// Start calls for this many seconds, 0.01 to 86400 [default: 20, unless --calls is given]
    #[arg(long, value_name = "N", value_hint = ValueHint::Other)]
    #[arg(value_parser = within(SECONDS, "a number"))]
    seconds: Option<f64>,

    /// Stop after this many calls from each client, or after --seconds if that comes first
    #[arg(long, value_name = "N", value_hint = ValueHint::Other)]
    #[arg(value_parser = within(CALLS, "a whole number"))]
    calls: Option<u32>,

    /// Serve the dashboard, the Actuator routes and Prometheus series at this IP address and port. A
    /// port alone is on loopback
    #[arg(long, value_name = "ADDR", value_hint = ValueHint::Other)]
    #[arg(value_parser = listen::address)]
    pub listen: Option<SocketAddr>,

    /// Print the result as JSON instead of a table
    #[arg(long)]
    pub json: bool,

    // Catches a URL without its flag, which the parser would quote too.
    #[arg(hide = true, value_hint = ValueHint::Other)]
    strays: Vec<String>,

    #[command(flatten)]
    pub choice: Choice,
}

impl Options {
    /// The user's service, or its replicas.
    pub(super) fn targets(&self) -> anyhow::Result<Vec<Target>> {
        if !self.strays.is_empty() {
            bail!("`drill` takes only flags; to call your own service, use --url URL");
        }
        let targets: Vec<_> = self
            .url
            .iter()
            .map(|url| Target::parse(url, "--url"))
            .collect::<Result<_, _>>()?;
        for (index, target) in targets.iter().enumerate() {
            let is_same = |other: &Target| other.url() == target.url();
            ensure!(
                !targets[..index].iter().any(is_same),
                "--url names {target} twice"
            );
            ensure!(
                targets.len() == 1 || target.url().query().is_none(),
                "with more than one --url, none may have a query"
            );
        }
        Ok(targets)
    }

    pub(super) fn schedule(&self) -> anyhow::Result<Schedule> {
        let rate = self.rate.unwrap_or(match self.url.len() {
            0 => BUILT_IN_RATE,
            _ => URL_RATE,
        });
        ensure!(
            !self.url.is_empty() || rate <= MAX_BUILT_IN_RATE,
            "--rate is {rate}, and must be at most {MAX_BUILT_IN_RATE} without --url"
        );
        let Some(calls) = self.calls else {
            let seconds = self.seconds.unwrap_or(DEFAULT_SECONDS);
            return Ok(Schedule::lasting(seconds, rate));
        };
        let longest = Schedule::lasting(self.seconds.unwrap_or(*SECONDS.end()), rate);
        ensure!(
            self.seconds.is_some() || calls <= longest.calls,
            "--calls {calls} at {rate} a second would take longer than the limit of {} seconds",
            SECONDS.end()
        );
        let calls = calls.min(longest.calls);
        Ok(Schedule { calls, rate })
    }
}
