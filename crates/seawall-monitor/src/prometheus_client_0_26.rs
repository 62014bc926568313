//! Our series in a registry of the `prometheus-client` crate.
//!
//! ```
//! let monitor = seawall_monitor::Monitor::new(&seawall::Registry::standard());
//! let mut metrics = prometheus_client::registry::Registry::default();
//! metrics.register_collector(seawall_monitor::prometheus_client_0_26::collector(&monitor));
//! ```

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::Monitor;
use crate::meters::{Kind, Value, bounds, for_each_family};

/// Reads every series at each scrape.
///
/// That crate has no summaries, so the breaker's timer is a histogram with one bucket. Its `_count`
/// and `_sum` are the same.
pub fn collector(monitor: &Monitor) -> Box<dyn Collector> {
    Box::new(Bridge(monitor.clone()))
}

#[derive(Debug)]
struct Bridge(Monitor);

impl Collector for Bridge {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for_each_family(&self.0.meters(), |family, meter| {
            let kind = match meter.kind {
                Kind::Counter => MetricType::Counter,
                Kind::Gauge => MetricType::Gauge,
                Kind::Timer | Kind::Histogram => MetricType::Histogram,
            };
            let mut encoder = encoder.encode_descriptor(family, meter.help, None, kind)?;
            meter.series.iter().try_for_each(|series| {
                let labels: Vec<_> = self.0.labels_of(series).collect();
                encode(encoder.encode_family(&labels)?, meter.kind, &series.value)
            })
        })
    }
}

fn encode(mut encoder: MetricEncoder<'_>, kind: Kind, value: &Value) -> fmt::Result {
    let (total, buckets): (_, Vec<_>) = match value {
        Value::Number(number) if kind == Kind::Gauge => return encoder.encode_gauge(number),
        Value::Number(number) => return encoder.encode_counter::<NoLabelSet, _, f64>(number, None),
        Value::Timer(count, times) => (times.total, vec![(f64::INFINITY, *count)]),
        Value::Histogram(histogram) => {
            let counts = histogram.counts().iter().copied();
            (histogram.total(), bounds().zip(counts).collect())
        }
    };
    let count = buckets.iter().map(|(_, count)| count).sum();
    encoder.encode_histogram::<NoLabelSet>(total.as_secs_f64(), count, &buckets, None)
}
