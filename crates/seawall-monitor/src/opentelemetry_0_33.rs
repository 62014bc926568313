//! Our meters as OpenTelemetry's instruments.
//!
//! ```
//! # let registry = seawall::Registry::standard();
//! # let provider = opentelemetry_sdk::metrics::SdkMeterProvider::builder().build();
//! let _export = seawall_monitor::opentelemetry_0_33::export(&registry, &provider);
//! ```

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use opentelemetry::metrics::{AsyncInstrument, Histogram, MeterProvider};
use opentelemetry::{InstrumentationScope, KeyValue};
use seawall::{Event, EventKind, LatencyHistogram, PolicyKind, Subscription};

use crate::meters::replay::{Readings, calls_since};
use crate::meters::{Kind, Meter, Series, Value, bounds};
use crate::{Monitor, lock};

/// A snapshot that is older than this belongs to an earlier collection.
const ONE_COLLECTION: Duration = Duration::from_secs(1);

/// Gives `provider` an instrument for every meter. They are read when it collects, so a call pays nothing more.
///
/// Names have dots, and units stand beside them. The durations of calls are the histogram
/// `seawall.call.duration`, in seconds.
pub fn export(monitor: impl Into<Monitor>, provider: &(impl MeterProvider + ?Sized)) -> Export {
    let scope = InstrumentationScope::builder("seawall").with_version(env!("CARGO_PKG_VERSION"));
    let bridge = Arc::new(Bridge {
        monitor: monitor.into(),
        meter: provider.meter_with_scope(scope.build()),
        known: Mutex::default(),
        snapshot: Mutex::default(),
    });
    let weak = Arc::downgrade(&bridge);
    let subscription = bridge
        .monitor
        .0
        .registry
        .events()
        .notable()
        .subscribe(move |event| {
            if let Some(bridge) = weak.upgrade() {
                bridge.on_event(event);
            }
        });
    bridge.register();
    Export {
        _bridge: bridge,
        _subscription: subscription,
    }
}

/// Keeps an [`export`] going. Drop it after the provider's `shutdown`, which collects once more.
#[must_use = "the export ends when this is dropped"]
pub struct Export {
    _bridge: Arc<Bridge>,
    _subscription: Subscription,
}

struct Bridge {
    monitor: Monitor,
    meter: opentelemetry::metrics::Meter,
    known: Mutex<Known>,
    snapshot: Mutex<Snapshot>,
}

#[derive(Default)]
struct Known {
    instruments: HashSet<String>,
    histograms: HashMap<String, Histogram<f64>>,
    /// A policy's own meters are known only once there is one of its kind.
    policies: HashSet<PolicyKind>,
}

/// Each instrument has a callback of its own, and they all share one reading of the registry.
#[derive(Default)]
struct Snapshot {
    taken: Option<Instant>,
    points: HashMap<String, Vec<(f64, Vec<KeyValue>)>>,
    histograms: Readings<LatencyHistogram>,
}

/// Durations, each with a count, that are to be recorded once our lock has been released.
type Unrecorded = (Histogram<f64>, Vec<KeyValue>, Vec<(f64, u64)>);

struct Instrument {
    name: String,
    unit: &'static str,
    help: &'static str,
    kind: Kind,
    read: fn(&Value) -> Option<f64>,
}

impl Instrument {
    /// OpenTelemetry has no summaries, so a timer is its total time and its maximum, beside its counter.
    fn all_of(meter: &Meter) -> Vec<Self> {
        let new = |name: Cow<'_, str>, unit, kind, read| Self {
            name: name.into(),
            unit,
            help: meter.help,
            kind,
            read,
        };
        let number: fn(&Value) -> _ = |value| match value {
            Value::Number(number) => Some(*number).filter(|it| it.is_finite()),
            _ => None,
        };
        let name = &*meter.name;
        match (meter.kind, name.strip_suffix(".seconds")) {
            // It is there for a Grafana dashboard, and the name is the JVM's.
            _ if name == "jvm.info" => Vec::new(),
            (Kind::Timer, _) => vec![
                new(
                    format!("{name}.time").into(),
                    "s",
                    Kind::Counter,
                    |value| match value {
                        Value::Timer(_, times) => Some(times.total.as_secs_f64()),
                        _ => None,
                    },
                ),
                new(
                    format!("{name}.max").into(),
                    "s",
                    Kind::Gauge,
                    |value| match value {
                        Value::Timer(_, times) => Some(times.recent_max.as_secs_f64()),
                        _ => None,
                    },
                ),
            ],
            (Kind::Histogram, _) => vec![new(name.into(), "s", Kind::Histogram, number)],
            (kind, Some(name)) => vec![new(name.into(), "s", kind, number)],
            (kind, None) => vec![new(name.into(), unit_of(name), kind, number)],
        }
    }
}

/// In UCUM, where what is counted stands in braces.
fn unit_of(name: &str) -> &'static str {
    match name.rsplit('.').next().unwrap_or_default() {
        "ratio" => "1",
        "calls" => "{call}",
        "attempts" | "retries" | "hedges" | "rejections" => "{attempt}",
        "permits" | "permissions" => "{permit}",
        "keys" => "{key}",
        "entries" => "{entry}",
        _ => "",
    }
}

impl Bridge {
    fn on_event(self: &Arc<Self>, event: &Event) {
        if matches!(
            event.kind(),
            EventKind::Added { .. } | EventKind::Reconfigured { .. }
        ) && let Some(pipeline) = self.monitor.0.registry.get(event.policy())
        {
            let is_new =
                |policy: &&seawall::Policy| lock(&self.known).policies.insert(policy.kind());
            if pipeline.policies().iter().filter(is_new).count() > 0 {
                self.register();
            }
        }
    }

    /// The SDK holds a lock while it runs callbacks, and takes it to add one. So this holds none of ours then.
    fn register(self: &Arc<Self>) {
        for instrument in self
            .monitor
            .all_meters()
            .iter()
            .flat_map(Instrument::all_of)
        {
            let mut known = lock(&self.known);
            let is_first = known.instruments.is_empty();
            if known.instruments.insert(instrument.name.clone()) {
                drop(known);
                self.add(instrument, is_first);
            }
        }
    }

    fn add(
        self: &Arc<Self>,
        Instrument {
            name,
            unit,
            help,
            kind,
            ..
        }: Instrument,
        is_first: bool,
    ) {
        let (bridge, key) = (Arc::downgrade(self), name.clone());
        let observe = move |observer: &dyn AsyncInstrument<f64>| {
            for (value, attributes) in points_of(&bridge, &key, is_first) {
                observer.observe(value, &attributes);
            }
        };
        macro_rules! described {
            ($builder:ident) => {
                self.meter
                    .$builder(name.clone())
                    .with_unit(unit)
                    .with_description(help)
            };
        }
        match kind {
            Kind::Counter => drop(
                described!(f64_observable_counter)
                    .with_callback(observe)
                    .build(),
            ),
            Kind::Gauge | Kind::Timer => drop(
                described!(f64_observable_gauge)
                    .with_callback(observe)
                    .build(),
            ),
            Kind::Histogram => {
                let bounds = bounds().filter(|bound| bound.is_finite()).collect();
                let histogram = described!(f64_histogram).with_boundaries(bounds).build();
                lock(&self.known).histograms.insert(name, histogram);
            }
        }
    }

    /// Reads the registry. A histogram cannot be observed, so this returns the calls since the last reading.
    fn refresh(self: &Arc<Self>, snapshot: &mut Snapshot) -> Vec<Unrecorded> {
        let mut unrecorded = Vec::new();
        snapshot.points.clear();
        let attributes = |series: &Series| {
            let labels = self.monitor.labels_of(series);
            Vec::from_iter(
                labels.map(|(key, value)| KeyValue::new(key.to_owned(), value.to_owned())),
            )
        };
        for meter in self.monitor.meters() {
            for Instrument { name, read, .. } in Instrument::all_of(&meter) {
                let (histogram, mut points) =
                    (lock(&self.known).histograms.get(&name).cloned(), Vec::new());
                for series in &meter.series {
                    let attributes = attributes(series);
                    if let (Some(histogram), Value::Histogram(now)) = (&histogram, &series.value) {
                        let before = (snapshot.histograms).replace(
                            &name,
                            series.labels(),
                            LatencyHistogram::clone(now),
                        );
                        unrecorded.push((
                            histogram.clone(),
                            attributes.clone(),
                            calls_since(before, now),
                        ));
                    }
                    points.extend(read(&series.value).map(|value| (value, attributes)));
                }
                snapshot.points.insert(name, points);
            }
        }
        snapshot.histograms.end_round();
        snapshot.taken = Some(Instant::now());
        if snapshot
            .points
            .keys()
            .any(|name| !lock(&self.known).instruments.contains(name))
        {
            // A callback cannot add an instrument. If no thread can be had, the next collection tries again.
            let this = Arc::clone(self);
            drop(thread::Builder::new().spawn(move || this.register()));
        }
        unrecorded
    }
}

/// Callbacks run in the order of their instruments, so the first begins a collection, unless a view has dropped it.
fn points_of(bridge: &Weak<Bridge>, name: &str, is_first: bool) -> Vec<(f64, Vec<KeyValue>)> {
    let Some(bridge) = bridge.upgrade() else {
        return Vec::new();
    };
    let mut snapshot = lock(&bridge.snapshot);
    let is_due = is_first
        || snapshot
            .taken
            .is_none_or(|at| at.elapsed() > ONE_COLLECTION);
    let unrecorded = is_due.then(|| bridge.refresh(&mut snapshot));
    // A second reader may be collecting too.
    let points = snapshot.points.get(name).cloned().unwrap_or_default();
    drop(snapshot);
    for (histogram, attributes, durations) in unrecorded.into_iter().flatten() {
        for (seconds, calls) in durations {
            (0..calls).for_each(|_| histogram.record(seconds, &attributes));
        }
    }
    points
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Export").finish_non_exhaustive()
    }
}
