//! Counts what happens, in memory that does not grow with the calls.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::{Run, Scenario, Second, Summary};

#[derive(Debug)]
pub(crate) struct Recorder {
    seconds: Vec<Second>,
    requests_by_replica: Vec<u64>,
    all: Totals,
    in_faults: Totals,
    rejected: u64,
    latencies: Latencies,
    this_second: Latencies,
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    calls: u64,
    requests: u64,
}

impl Totals {
    fn amplification(self) -> Option<f64> {
        (self.calls > 0).then(|| self.requests as f64 / self.calls as f64)
    }
}

/// In microseconds.
#[derive(Debug)]
struct Latencies(Histogram<u64>);

impl Latencies {
    fn new(digits: u8) -> Self {
        Self(Histogram::new(digits).expect("a histogram can keep up to five digits"))
    }

    fn record(&mut self, latency: Duration) {
        let recorded = self.0.record(latency.as_micros() as u64);
        recorded.expect("the histogram grows to fit");
    }

    fn quantile(&self, share: f64) -> Option<Duration> {
        (!self.0.is_empty()).then(|| Duration::from_micros(self.0.value_at_quantile(share)))
    }
}

impl Recorder {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            seconds: vec![Second::default(); scenario.duration.as_secs() as usize],
            requests_by_replica: vec![0; scenario.replicas.len()],
            all: Totals::default(),
            in_faults: Totals::default(),
            rejected: 0,
            latencies: Latencies::new(3),
            this_second: Latencies::new(2),
        }
    }

    pub fn call(&mut self, now: Duration, is_faulty: bool) {
        self.all.calls += 1;
        self.in_faults.calls += u64::from(is_faulty);
        self.count(now, |second| second.calls += 1);
    }

    pub fn request(&mut self, replica: usize, now: Duration, is_faulty: bool) {
        self.requests_by_replica[replica] += 1;
        self.all.requests += 1;
        self.in_faults.requests += u64::from(is_faulty);
        self.count(now, |second| second.requests += 1);
    }

    pub fn success(&mut self, arrived: Duration, answered: Duration, now: Duration) {
        self.latencies.record(answered - arrived);
        self.this_second.record(answered - arrived);
        self.count(arrived, |second| second.succeeded += 1);
        self.count(now, |second| second.goodput += 1);
    }

    pub fn rejection(&mut self) {
        self.rejected += 1;
    }

    /// Returns the second, for what only the clients know.
    pub fn end_second(&mut self, index: usize) -> &mut Second {
        let second = &mut self.seconds[index];
        second.p99 = self.this_second.quantile(0.99);
        self.this_second.0.reset();
        second
    }

    pub fn finish(self, scenario: &Scenario) -> Run {
        let sum = |count: fn(&Second) -> u64| self.seconds.iter().map(count).sum::<u64>();
        let succeeded = sum(|second| second.succeeded);
        let last_fault_end = scenario.faults.iter().map(|fault| fault.until).max();
        let summary = Summary {
            calls: self.all.calls,
            succeeded,
            rejected: self.rejected,
            requests: self.all.requests,
            success_rate: succeeded as f64 / self.all.calls.max(1) as f64,
            goodput: sum(|second| second.goodput) as f64 / self.seconds.len() as f64,
            p50: self.latencies.quantile(0.5),
            p99: self.latencies.quantile(0.99),
            amplification: self.all.amplification().unwrap_or_default(),
            fault_amplification: last_fault_end
                .map_or(self.all, |_| self.in_faults)
                .amplification(),
            recovery: last_fault_end.and_then(|end| self.recovery_after(end)),
        };
        Run {
            summary,
            seconds: self.seconds,
            requests_by_replica: self.requests_by_replica,
        }
    }

    fn recovery_after(&self, fault_end: Duration) -> Option<Duration> {
        let is_bad = |second: &Second| second.succeeded * 100 < second.calls * 99;
        let good_from = self
            .seconds
            .iter()
            .rposition(is_bad)
            .map_or(0, |bad| bad + 1);
        let good_from = Duration::from_secs(good_from as u64).max(fault_end);
        // Seconds in which nobody called show no recovery.
        let mut later = self.seconds.iter().skip(good_from.as_secs() as usize);
        later
            .any(|second| second.calls > 0)
            .then(|| good_from - fault_end)
    }

    /// Calls that are still running when the scenario ends have no second to count in.
    fn count(&mut self, moment: Duration, count: impl FnOnce(&mut Second)) {
        if let Some(second) = self.seconds.get_mut(moment.as_secs() as usize) {
            count(second);
        }
    }
}
