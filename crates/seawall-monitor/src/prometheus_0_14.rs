//! Our series in a registry of the `prometheus` crate.
//!
//! ```
//! let monitor = seawall_monitor::Monitor::new(&seawall::Registry::standard());
//! prometheus::register(seawall_monitor::prometheus_0_14::collector(&monitor))?;
//! # Ok::<(), prometheus::Error>(())
//! ```

use std::collections::HashMap;
use std::convert::Infallible;

use prometheus::core::{Collector, Desc};
use prometheus::proto::{self, MetricFamily, MetricType};

use crate::Monitor;
use crate::meters::{Kind, Series, Value, bounds, for_each_family};

/// Reads every series at each scrape.
pub fn collector(monitor: &Monitor) -> Box<dyn Collector> {
    let labels = HashMap::from_iter(monitor.0.settings.labels.clone());
    let identity = Desc::new(
        "seawall".into(),
        "Seawall's series.".into(),
        Vec::new(),
        labels,
    );
    Box::new(Bridge {
        monitor: monitor.clone(),
        identity: identity.expect("the labels were checked when the monitor was built"),
    })
}

struct Bridge {
    monitor: Monitor,
    /// Families come and go with policies, so this one stands for all.
    identity: Desc,
}

impl Collector for Bridge {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.identity]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let mut families = Vec::<MetricFamily>::new();
        let Ok(()) = for_each_family(&self.monitor.meters(), |name, meter| {
            let (suffix, kind) = match meter.kind {
                Kind::Counter => ("_total", MetricType::COUNTER),
                Kind::Gauge => ("", MetricType::GAUGE),
                Kind::Timer => ("", MetricType::SUMMARY),
                Kind::Histogram => ("", MetricType::HISTOGRAM),
            };
            let family = families.push_mut(MetricFamily::default());
            family.set_name([name, suffix].concat());
            family.set_help(meter.help.to_owned());
            family.set_field_type(kind);
            family.set_metric(
                meter
                    .series
                    .iter()
                    .map(|series| self.metric(meter.kind, series))
                    .collect(),
            );
            Ok::<_, Infallible>(())
        });
        families
    }
}

impl Bridge {
    fn metric(&self, kind: Kind, series: &Series) -> proto::Metric {
        let labels = self.monitor.labels_of(series).map(|(name, value)| {
            let mut label = proto::LabelPair::default();
            label.set_name(name.to_owned());
            label.set_value(value.to_owned());
            label
        });
        let mut metric = proto::Metric::from_label(labels.collect());
        match &series.value {
            Value::Number(number) if kind == Kind::Gauge => {
                let mut gauge = proto::Gauge::default();
                gauge.set_value(*number);
                metric.set_gauge(gauge);
            }
            Value::Number(number) => {
                let mut counter = proto::Counter::default();
                counter.set_value(*number);
                metric.set_counter(counter);
            }
            Value::Timer(count, times) => {
                let mut summary = proto::Summary::default();
                summary.set_sample_count(*count);
                summary.set_sample_sum(times.total.as_secs_f64());
                metric.set_summary(summary);
            }
            Value::Histogram(latency) => metric.set_histogram(histogram(latency)),
        }
        metric
    }
}

fn histogram(latency: &seawall::LatencyHistogram) -> proto::Histogram {
    // That crate's encoder adds the open bucket itself.
    let finite = bounds().filter(|bound| bound.is_finite());
    let buckets = finite
        .zip(latency.counts())
        .scan(0, |so_far, (bound, count)| {
            *so_far += count;
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(*so_far);
            Some(bucket)
        });
    let mut histogram = proto::Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(latency.calls());
    histogram.set_sample_sum(latency.total().as_secs_f64());
    histogram
}
