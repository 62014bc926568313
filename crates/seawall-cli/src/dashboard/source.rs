//! Gets one instance's report, from whichever of its addresses gives one.

use std::time::Duration;

use anyhow::Context;
use reqwest::StatusCode;
use reqwest::header::ACCEPT;
use seawall_monitor::dashboard::Report;
use tokio::task::block_in_place;
use url::Url;

use crate::target::Target;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_MEBIBYTES: usize = 32;

pub struct Source {
    http: reqwest::Client,
    /// In the order in which they are tried.
    addresses: Vec<(Format, Url)>,
    /// The index of the address that gave the last report.
    known: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Seawall,
    Prometheus,
}

enum ReadError {
    /// The instance itself does not answer, so its other addresses would not either.
    Unreachable(String),
    NotFound,
    Unusable(String),
}

impl Source {
    pub fn new(target: &Target) -> anyhow::Result<Self> {
        let http = target.client("dashboard")?.timeout(REQUEST_TIMEOUT).build();
        Ok(Self {
            http: http.context("cannot set up the HTTP client")?,
            addresses: addresses(target.url()),
            known: None,
        })
    }

    /// The error is shown on the page, so it never quotes the URL or the answer.
    pub async fn read(&mut self, opened: &[String]) -> Result<Report, String> {
        // After a failure all are tried again, as another program may now be there.
        let to_try = (self.known.take()).map_or(0..self.addresses.len(), |known| known..known + 1);
        let mut problem = "it has neither a dashboard nor Prometheus series there".to_owned();
        for index in to_try {
            match self.get(index, opened).await {
                Ok(report) => {
                    self.known = Some(index);
                    return Ok(report);
                }
                Err(ReadError::Unreachable(cause)) => return Err(cause),
                Err(ReadError::Unusable(cause)) => problem = cause,
                Err(ReadError::NotFound) => {}
            }
        }
        Err(problem)
    }

    async fn get(&self, index: usize, opened: &[String]) -> Result<Report, ReadError> {
        let (format, mut url) = self.addresses[index].clone();
        let (accept, parse): (_, fn(&str) -> _) = match format {
            Format::Seawall => ("application/json", Report::from_json),
            Format::Prometheus => (
                "text/plain;version=0.0.4,*/*;q=0.1",
                Report::from_prometheus,
            ),
        };
        for name in opened.iter().filter(|_| format == Format::Seawall) {
            url.query_pairs_mut().append_pair("open", name);
        }
        let mut response = self.http.get(url).header(ACCEPT, accept).send().await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Err(ReadError::NotFound),
            status => return Err(ReadError::Unusable(format!("it answers {status}"))),
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_MEBIBYTES << 20 {
                return Err(ReadError::Unusable(format!(
                    "its answer is over {MAX_MEBIBYTES} MiB"
                )));
            }
        }
        let report = block_in_place(|| parse(&String::from_utf8_lossy(&body)));
        report.map_err(|error| ReadError::Unusable(error.to_string()))
    }
}

impl From<reqwest::Error> for ReadError {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(match error.is_timeout() {
            true => format!("no answer in {} s", REQUEST_TIMEOUT.as_secs()),
            false => anyhow::Error::new(error.without_url())
                .root_cause()
                .to_string(),
        })
    }
}

/// The path that the Actuator routes are under, if `url` is the service's or that of one of them.
fn actuator(url: &Url) -> String {
    let path = url.path().trim_end_matches('/');
    let base = (path
        .strip_suffix("/prometheus")
        .or(path.strip_suffix("/dashboard")))
    .or(path.ends_with("/actuator").then_some(path));
    base.map_or_else(|| format!("{path}/actuator"), str::to_owned)
}

pub fn is_same(one: &Url, other: &Url) -> bool {
    (one.origin(), actuator(one), one.query()) == (other.origin(), actuator(other), other.query())
}

fn addresses(url: &Url) -> Vec<(Format, Url)> {
    let under_actuator = |rest| {
        let mut address = url.clone();
        address.set_path(&format!("{}/{rest}", actuator(url)));
        address
    };
    let mut addresses = vec![
        (Format::Seawall, under_actuator("dashboard/report")),
        (Format::Prometheus, under_actuator("prometheus")),
    ];
    // It may be the series themselves, at a path such as `/metrics`.
    if url.path() != "/" {
        addresses.push((Format::Prometheus, url.clone()));
    }
    addresses.dedup();
    addresses
}
