//! The limits of a scenario.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::timeline::Timeline;
use crate::{Fault, Replica, Scenario};

const DAY: Duration = Duration::from_secs(86_400);
const WAITS: RangeInclusive<Duration> = Duration::from_micros(1)..=Duration::from_secs(3600);
const PERCENTAGES: RangeInclusive<f64> = 0.0..=100.0;
const RATES: RangeInclusive<f64> = 0.0..=1e6;
const MOST_WORKERS: u32 = 1_000_000;
const MOST_CLIENTS: u32 = 1000;
const MOST_REPLICAS: usize = 100;
const MOST_FAULTS: usize = 1000;
const MOST_CALLS: f64 = 100e6;

/// A field of a [`Scenario`] that is out of range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidField {
    fault: Option<usize>,
    field: &'static str,
    allowed: String,
}

impl InvalidField {
    /// The index of the fault that has the field, if a fault does.
    pub fn fault(&self) -> Option<usize> {
        self.fault
    }

    /// The field's name.
    pub fn field(&self) -> &str {
        self.field
    }

    /// What it has to be.
    pub fn allowed(&self) -> &str {
        &self.allowed
    }
}

impl fmt::Display for InvalidField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.field)?;
        if let Some(index) = self.fault {
            write!(f, " of fault {}", index + 1)?;
        }
        write!(f, " must be {}", self.allowed)
    }
}

#[derive(Default)]
struct Checker {
    fault: Option<usize>,
    problems: Vec<InvalidField>,
}

impl Scenario {
    /// Everything that keeps it from being simulated.
    ///
    /// A scenario may last up to a day, with up to 100 million calls, 1000 clients, 100 replicas and
    /// 1000 faults.
    pub fn problems(&self) -> Vec<InvalidField> {
        let mut checker = Checker::default();
        let (duration, usual) = (self.duration, &self.usual);
        let is_whole = !duration.is_zero() && duration <= DAY && duration.subsec_nanos() == 0;
        checker.require(
            is_whole,
            "duration",
            "whole seconds, from 1 second to 1 day",
        );
        checker.within("clients", Some(self.clients), 1..=MOST_CLIENTS);
        checker.wait("timeout", Some(self.timeout));
        checker.wait("patience", self.patience);
        checker.conditions(&Fault {
            rate: Some(usual.rate),
            workers: Some(usual.workers),
            latency: Some(usual.latency),
            jitter: Some(usual.jitter),
            failure_rate: Some(usual.failure_rate),
            failure_latency: Some(usual.failure_latency),
            slow_rate: Some(usual.slow_rate),
            slow_latency: Some(usual.slow_latency),
            p99_latency: Some(usual.p99_latency),
            hang_rate: Some(usual.hang_rate),
            max_queue: Some(usual.max_queue),
            refusal_cost: Some(usual.refusal_cost),
            stream_rate: Some(usual.stream_rate),
            stream_duration: Some(usual.stream_duration),
            ..Fault::during(Duration::ZERO..duration)
        });
        checker.within("replicas", Some(self.replicas.len()), 1..=MOST_REPLICAS);
        let is_sound = |it: &Replica| {
            it.workers <= Some(MOST_WORKERS) && it.latency.is_none_or(|it| WAITS.contains(&it))
        };
        let allowed =
            "of at most a million workers each, and a latency from 1 microsecond to 1 hour";
        checker.require(self.replicas.iter().all(is_sound), "replicas", allowed);
        let allowed = format!("a list of at most {MOST_FAULTS}");
        checker.require(self.faults.len() <= MOST_FAULTS, "faults", allowed);
        for (index, fault) in self.faults.iter().enumerate().take(MOST_FAULTS) {
            checker.fault = Some(index);
            let allowed = format!("before the scenario ends, at {duration:?}");
            checker.require(fault.from < duration, "from", allowed);
            let allowed = format!("after the fault begins, at {:?}", fault.from);
            checker.require(fault.from < fault.until, "until", allowed);
            checker.within(
                "replica",
                fault.replica.map(|it| it.saturating_add(1)),
                1..=self.replicas.len().max(1),
            );
            let allowed = "left out of a fault of one replica, as the traffic is that of them all";
            checker.require(
                fault.replica.is_none() || fault.rate.is_none(),
                "rate",
                allowed,
            );
            checker.conditions(fault);
        }
        checker.fault = None;
        if checker.problems.is_empty() {
            let calls = Timeline::new(self).total(|it| it[0].rate);
            let allowed = format!(
                "such that the scenario has from 1 to {MOST_CALLS} calls, and it has {:.0}",
                calls.floor()
            );
            checker.require((1.0..=MOST_CALLS).contains(&calls), "rate", allowed);
        }
        checker.problems
    }
}

impl Checker {
    fn conditions(&mut self, changes: &Fault) {
        self.within("rate", changes.rate, RATES);
        self.within("workers", changes.workers, 0..=MOST_WORKERS);
        self.wait("latency", changes.latency);
        self.within("jitter", changes.jitter, PERCENTAGES);
        self.within("failure_rate", changes.failure_rate, PERCENTAGES);
        self.wait(
            "failure_latency",
            changes.failure_latency.filter(|it| !it.is_zero()),
        );
        self.within("slow_rate", changes.slow_rate, PERCENTAGES);
        self.wait("slow_latency", changes.slow_latency);
        if let Some(p99) = changes.p99_latency.filter(|it| !it.is_zero()) {
            let holds = changes.latency.is_none_or(|median| median <= p99) && WAITS.contains(&p99);
            self.require(holds, "p99_latency", "from the median to 1 hour");
        }
        self.within("hang_rate", changes.hang_rate, PERCENTAGES);
        self.wait(
            "refusal_cost",
            changes.refusal_cost.filter(|it| !it.is_zero()),
        );
        self.within("stream_rate", changes.stream_rate, PERCENTAGES);
        self.wait("stream_duration", changes.stream_duration);
    }

    fn wait(&mut self, field: &'static str, value: Option<Duration>) {
        let holds = value.is_none_or(|value| WAITS.contains(&value));
        self.require(holds, field, "from 1 microsecond to 1 hour");
    }

    fn within<T>(&mut self, field: &'static str, value: Option<T>, range: RangeInclusive<T>)
    where
        T: PartialOrd + fmt::Display,
    {
        let holds = value.is_none_or(|value| range.contains(&value));
        self.require(
            holds,
            field,
            format!("from {} to {}", range.start(), range.end()),
        );
    }

    fn require(&mut self, holds: bool, field: &'static str, allowed: impl Into<String>) {
        if !holds {
            self.problems.push(InvalidField {
                fault: self.fault,
                field,
                allowed: allowed.into(),
            });
        }
    }
}
