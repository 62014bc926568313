//! The traffic, the service, and what goes wrong when.

use std::ops::Range;
use std::time::Duration;

use seawall::Preset;

use crate::timeline::Timeline;

/// What a simulation plays out.
///
/// Calls arrive at random, as a Poisson process. The service has workers that take requests from one
/// queue in order of arrival, and it finishes work whose caller has gone.
///
/// The default is two minutes of a healthy service at half its capacity, with one client. Change
/// its fields to make another:
///
/// ```
/// use std::time::Duration;
/// use seawall_simulate::{Fault, Scenario};
///
/// let mut restart = Fault::during(Duration::from_secs(30)..Duration::from_secs(45));
/// restart.workers = Some(0);
///
/// let mut scenario = Scenario::default();
/// scenario.usual.rate = 400.0;
/// scenario.faults.push(restart);
/// assert!(scenario.problems().is_empty());
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scenario {
    /// What reports call it.
    pub name: String,
    /// What happens, in a sentence.
    pub description: String,
    /// How long calls go on arriving, in whole seconds.
    pub duration: Duration,
    /// How many instances of the client share the calls. Each has a pipeline of its own.
    pub clients: u32,
    /// How long a client waits for the answer to a request, whatever its pipeline.
    pub timeout: Duration,
    /// How long a caller waits for a whole call before it drops it. By default it waits for ever.
    pub patience: Option<Duration>,
    /// What each call takes from a rate limiter's limits with these units, such as `tokens`.
    pub usage: Vec<(String, u32)>,
    /// The pipeline to try, if the user has none.
    pub preset: Preset,
    /// How things are outside the faults.
    pub usual: Conditions,
    /// The service's replicas, each with the usual conditions and a queue of its own. By default there
    /// is one. A client with no balancer takes them in turn.
    pub replicas: Vec<Replica>,
    /// Where they overlap and change the same thing, the later in the list wins.
    pub faults: Vec<Fault>,
}

/// How one replica differs from the usual [`Conditions`], all the time.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Replica {
    /// Replaces [`Conditions::workers`].
    pub workers: Option<u32>,
    /// Replaces [`Conditions::latency`].
    pub latency: Option<Duration>,
}

/// The traffic and the service at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Conditions {
    /// Calls a second, from all the clients together.
    pub rate: f64,
    /// How many requests the service works on at once.
    pub workers: u32,
    /// How long a worker takes over a request.
    pub latency: Duration,
    /// The percentage by which that varies, evenly and either way.
    pub jitter: f64,
    /// If it is above `latency`, the time is log-normal instead, with `latency` as its median and
    /// this as its 99th percentile.
    pub p99_latency: Duration,
    /// The percentage of requests that fail.
    pub failure_rate: f64,
    /// How long those take. If it is zero, they take as long as the rest.
    pub failure_latency: Duration,
    /// The percentage of requests that take `slow_latency` instead.
    pub slow_rate: f64,
    /// How long those take.
    pub slow_latency: Duration,
    /// The percentage of requests that are never answered. They take no worker.
    pub hang_rate: f64,
    /// How many requests may wait for a worker. The service refuses further ones.
    pub max_queue: u32,
    /// How much of a worker's time a refusal takes.
    pub refusal_cost: Duration,
    /// The percentage of answers that go on as a stream, with an item each second. That takes no worker.
    pub stream_rate: f64,
    /// How long those streams last.
    pub stream_duration: Duration,
    /// It refuses connections, and the requests that it had are cut off.
    pub is_down: bool,
}

/// A span of time in which some of the [`Conditions`] are different.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fault {
    /// When it begins.
    pub from: Duration,
    /// When it is over. That may be after the scenario's end.
    pub until: Duration,
    /// The index of the only replica that it changes. By default it changes them all.
    pub replica: Option<usize>,
    /// Replaces [`Conditions::is_down`].
    pub is_down: Option<bool>,
    /// Replaces [`Conditions::rate`].
    pub rate: Option<f64>,
    /// Replaces [`Conditions::workers`]. Workers finish the request in hand before they stop.
    pub workers: Option<u32>,
    /// Replaces [`Conditions::latency`].
    pub latency: Option<Duration>,
    /// Replaces [`Conditions::jitter`].
    pub jitter: Option<f64>,
    /// Replaces [`Conditions::failure_rate`].
    pub failure_rate: Option<f64>,
    /// Replaces [`Conditions::failure_latency`].
    pub failure_latency: Option<Duration>,
    /// Replaces [`Conditions::slow_rate`].
    pub slow_rate: Option<f64>,
    /// Replaces [`Conditions::slow_latency`].
    pub slow_latency: Option<Duration>,
    /// Replaces [`Conditions::p99_latency`]. A new `latency` without it has only its jitter.
    pub p99_latency: Option<Duration>,
    /// Replaces [`Conditions::hang_rate`].
    pub hang_rate: Option<f64>,
    /// Replaces [`Conditions::max_queue`].
    pub max_queue: Option<u32>,
    /// Replaces [`Conditions::refusal_cost`].
    pub refusal_cost: Option<Duration>,
    /// Replaces [`Conditions::stream_rate`].
    pub stream_rate: Option<f64>,
    /// Replaces [`Conditions::stream_duration`].
    pub stream_duration: Option<Duration>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            name: "healthy".to_owned(),
            description: String::new(),
            duration: Duration::from_secs(120),
            clients: 1,
            timeout: Duration::from_millis(200),
            patience: None,
            usage: Vec::new(),
            preset: Preset::Standard,
            usual: Conditions {
                rate: 1000.0,
                workers: 20,
                latency: Duration::from_millis(10),
                jitter: 20.0,
                failure_rate: 0.0,
                failure_latency: Duration::ZERO,
                slow_rate: 0.0,
                slow_latency: Duration::from_millis(150),
                p99_latency: Duration::ZERO,
                hang_rate: 0.0,
                max_queue: u32::MAX,
                refusal_cost: Duration::ZERO,
                stream_rate: 0.0,
                stream_duration: Duration::from_secs(20),
                is_down: false,
            },
            replicas: vec![Replica::default()],
            faults: Vec::new(),
        }
    }
}

impl Scenario {
    /// The same story with `factor` times the calls and the workers. A service that had any workers
    /// keeps at least one.
    #[must_use]
    pub fn scaled(mut self, factor: f64) -> Self {
        let workers = |count: u32| ((f64::from(count) * factor).round() as u32).max(count.min(1));
        self.usual.rate *= factor;
        self.usual.workers = workers(self.usual.workers);
        for replica in &mut self.replicas {
            replica.workers = replica.workers.map(workers);
        }
        for fault in &mut self.faults {
            fault.rate = fault.rate.map(|rate| rate * factor);
            fault.workers = fault.workers.map(workers);
        }
        self
    }

    /// How things are at a moment, at the first replica.
    pub fn conditions_at(&self, moment: Duration) -> Conditions {
        self.conditions_of(0, moment)
    }

    pub(crate) fn conditions_of(&self, index: usize, moment: Duration) -> Conditions {
        let replica = self.replicas.get(index).cloned().unwrap_or_default();
        let own = Fault {
            workers: replica.workers,
            latency: replica.latency,
            ..Fault::during(Duration::ZERO..Duration::MAX)
        };
        let applies =
            |fault: &&Fault| fault.covers(moment) && fault.replica.is_none_or(|it| it == index);
        (self.faults.iter().filter(applies)).fold(own.apply(&self.usual), |conditions, fault| {
            fault.apply(&conditions)
        })
    }

    /// The share of calls that the service could answer, from 0 to 1, if it were sent as many as it
    /// can take and no more. Retries can beat that where requests fail, and a queue where load is brief.
    pub fn possible_success_rate(&self) -> f64 {
        let timeline = Timeline::new(self);
        let answered = timeline.total(|replicas| {
            let mut best_first = Vec::from_iter(replicas.iter().filter(|it| !it.is_down));
            let yield_of = |it: &Conditions| (100.0 - it.hang_rate) * (100.0 - it.failure_rate);
            best_first.sort_by(|one, other| yield_of(other).total_cmp(&yield_of(one)));
            let (mut left, mut answered) = (replicas[0].rate, 0.0);
            for it in best_first.into_iter().filter(|it| it.hang_rate < 100.0) {
                let arriving = 1.0 - it.hang_rate / 100.0;
                let served = (left * arriving).min(it.capacity());
                left -= served / arriving;
                answered += served * (1.0 - it.failure_rate / 100.0);
            }
            answered
        });
        answered / timeline.total(|it| it[0].rate)
    }

    /// Whether any fault is in force at a moment.
    pub fn is_faulty_at(&self, moment: Duration) -> bool {
        self.faults.iter().any(|fault| fault.covers(moment))
    }
}

impl Conditions {
    /// The most requests a second that the service can finish.
    pub fn capacity(&self) -> f64 {
        let slow = self.slow_rate / 100.0;
        let usual = self.latency.as_secs_f64() * (self.sigma().unwrap_or(0.0).powi(2) / 2.0).exp();
        let mean = usual * (1.0 - slow) + self.slow_latency.as_secs_f64() * slow;
        let apart = if self.failure_latency.is_zero() {
            0.0
        } else {
            self.failure_rate / 100.0
        };
        f64::from(self.workers)
            / (mean * (1.0 - apart) + self.failure_latency.as_secs_f64() * apart)
    }

    /// The standard deviation of the logarithm of the latency, if that is log-normal.
    pub(crate) fn sigma(&self) -> Option<f64> {
        const NORMAL_P99: f64 = 2.326_348;
        let ratio = self.p99_latency.div_duration_f64(self.latency);
        (ratio > 1.0).then(|| ratio.ln() / NORMAL_P99)
    }
}

impl Fault {
    /// A fault that changes nothing yet.
    pub fn during(span: Range<Duration>) -> Self {
        Self {
            from: span.start,
            until: span.end,
            replica: None,
            is_down: None,
            rate: None,
            workers: None,
            latency: None,
            jitter: None,
            failure_rate: None,
            failure_latency: None,
            slow_rate: None,
            slow_latency: None,
            p99_latency: None,
            hang_rate: None,
            max_queue: None,
            refusal_cost: None,
            stream_rate: None,
            stream_duration: None,
        }
    }

    fn covers(&self, moment: Duration) -> bool {
        (self.from..self.until).contains(&moment)
    }

    /// What it makes of the `usual` conditions.
    #[must_use]
    pub fn apply(&self, usual: &Conditions) -> Conditions {
        Conditions {
            is_down: self.is_down.unwrap_or(usual.is_down),
            rate: self.rate.unwrap_or(usual.rate),
            workers: self.workers.unwrap_or(usual.workers),
            latency: self.latency.unwrap_or(usual.latency),
            jitter: self.jitter.unwrap_or(usual.jitter),
            failure_rate: self.failure_rate.unwrap_or(usual.failure_rate),
            failure_latency: self.failure_latency.unwrap_or(usual.failure_latency),
            slow_rate: self.slow_rate.unwrap_or(usual.slow_rate),
            slow_latency: self.slow_latency.unwrap_or(usual.slow_latency),
            p99_latency: (self.p99_latency.or(self.latency.map(|_| Duration::ZERO)))
                .unwrap_or(usual.p99_latency),
            hang_rate: self.hang_rate.unwrap_or(usual.hang_rate),
            max_queue: self.max_queue.unwrap_or(usual.max_queue),
            refusal_cost: self.refusal_cost.unwrap_or(usual.refusal_cost),
            stream_rate: self.stream_rate.unwrap_or(usual.stream_rate),
            stream_duration: self.stream_duration.unwrap_or(usual.stream_duration),
        }
    }
}
