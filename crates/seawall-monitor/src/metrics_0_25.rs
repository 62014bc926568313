//! Our series in the recorder of the `metrics` crate, under the names that they have in Prometheus.
//!
//! ```
//! # let registry = seawall::Registry::standard();
//! // Install the recorder first.
//! let _export = seawall_monitor::metrics_0_25::export(&registry);
//! ```

use std::convert::Infallible;
use std::fmt;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, ThreadId};
use std::time::Duration;

use metrics::{Gauge, Label, Unit};
use seawall::LatencyHistogram;

use crate::Monitor;
use crate::meters::replay::{Readings, calls_since};
use crate::meters::{Kind, Meter, Value, for_each_family};

const INTERVAL: Duration = Duration::from_secs(1);

/// Hands every meter to the global recorder once a second, from a thread of its own.
///
/// The durations of calls go to a histogram, each within a tenth of what it was, and with their true sum.
///
/// # Panics
///
/// If the thread cannot be started.
pub fn export(monitor: impl Into<Monitor>) -> Export {
    let (monitor, (requests, requested)) = (monitor.into(), mpsc::channel());
    // One thread owns the last readings, so no lock is held while the recorder runs.
    let publish = move || {
        let mut published = Published::default();
        published.publish_all(&monitor);
        loop {
            match requested.recv_timeout(INTERVAL) {
                Err(RecvTimeoutError::Disconnected) => return,
                _kept_until_done => published.publish_all(&monitor),
            }
        }
    };
    let thread = thread::Builder::new().name("seawall-metrics".to_owned());
    let thread = thread
        .spawn(publish)
        .expect("the operating system gives the export a thread");
    Export {
        requests,
        thread: thread.thread().id(),
    }
}

/// Keeps an [`export`] going until it is dropped.
#[must_use = "the export ends when this is dropped"]
pub struct Export {
    /// The thread drops each request once it has carried it out.
    requests: Sender<Sender<Infallible>>,
    thread: ThreadId,
}

#[derive(Default)]
struct Published {
    counters: Readings<u64>,
    gauges: Readings<Gauge>,
    histograms: Readings<LatencyHistogram>,
}

impl Export {
    /// Hands over the meters now, as before the program ends, and waits until the recorder has them.
    pub fn flush(&self) {
        let (request, done) = mpsc::channel();
        // A recorder that flushes would wait for itself.
        if thread::current().id() != self.thread && self.requests.send(request).is_ok() {
            let Err(mpsc::RecvError) = done.recv();
        }
    }
}

impl Published {
    fn publish_all(&mut self, monitor: &Monitor) {
        let Ok(()) = for_each_family(&monitor.meters(), |family, meter| {
            self.publish(monitor, family, meter);
            Ok::<_, Infallible>(())
        });
        self.counters.end_round();
        self.histograms.end_round();
        // A recorder cannot be told to forget a series, and a breaker that has gone must not read as open.
        (self.gauges.end_round().iter()).for_each(|gauge| gauge.set(0.0));
    }

    fn publish(&mut self, monitor: &Monitor, family: &str, meter: &Meter) {
        let name = |suffix: &str| format!("{family}{suffix}");
        match meter.kind {
            Kind::Counter => metrics::describe_counter!(name("_total"), meter.help),
            Kind::Gauge => metrics::describe_gauge!(name(""), meter.help),
            Kind::Timer => metrics::describe_counter!(name("_count"), meter.help),
            Kind::Histogram => metrics::describe_histogram!(name(""), Unit::Seconds, meter.help),
        }
        for series in &meter.series {
            let pairs = || monitor.labels_of(series);
            let labels = || {
                Vec::from_iter(
                    pairs().map(|(key, value)| Label::new(key.to_owned(), value.to_owned())),
                )
            };
            let mut count = |name: String, total: u64| {
                let before = self.counters.replace(&name, pairs(), total);
                let added = total.checked_sub(before.unwrap_or(0)).unwrap_or(total);
                metrics::counter!(name, labels()).increment(added);
            };
            match &series.value {
                Value::Number(total) if meter.kind == Kind::Counter => {
                    count(name("_total"), *total as u64)
                }
                Value::Number(number) => {
                    let gauge = metrics::gauge!(name(""), labels());
                    gauge.set(*number);
                    self.gauges.replace(family, pairs(), gauge);
                }
                Value::Timer(calls, times) => {
                    count(name("_count"), *calls);
                    // That crate's counters are whole numbers.
                    metrics::gauge!(name("_sum"), labels()).set(times.total.as_secs_f64());
                }
                Value::Histogram(now) => {
                    let histogram = metrics::histogram!(name(""), labels());
                    let before =
                        self.histograms
                            .replace(family, pairs(), LatencyHistogram::clone(now));
                    for (seconds, calls) in calls_since(before, now) {
                        histogram.record_many(seconds, calls as usize);
                    }
                }
            }
        }
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Export").finish_non_exhaustive()
    }
}
