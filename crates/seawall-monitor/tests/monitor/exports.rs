//! OpenTelemetry and the `metrics` crate get what Prometheus does.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, Metric, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::metrics::{SdkMeterProvider, Temporality};
use seawall::{LatencyHistogram, Pipeline, PipelineSettings, Registry, TestClock};
use seawall_monitor::{Monitor, metrics_0_25, opentelemetry_0_33};

use crate::promises::monitor_of_everything;
use crate::support::{ms, registry, samples};

/// Samples by their names in Prometheus, with their labels in order.
type Samples = BTreeMap<(String, Vec<String>), f64>;

fn normal(text: &str) -> Samples {
    let text = text.replace("\n\n", "\n");
    let sample = |(series, value): (&str, f64)| {
        let (name, labels) = series
            .trim_end_matches('}')
            .split_once('{')
            .unwrap_or((series, ""));
        let labels = labels.split(',').filter(|it| !it.is_empty());
        let mut labels = Vec::from_iter(labels.map(|it| it.replace(".0\"", "\"")));
        labels.sort();
        ((name.to_owned(), labels), value)
    };
    samples(&text).into_iter().map(sample).collect()
}

#[track_caller]
fn assert_has_all(found: &Samples, monitor: &Monitor, is_exported: impl Fn(&str, f64) -> bool) {
    let expected = normal(&monitor.prometheus());
    assert!(expected.len() > 40);
    for (series, value) in expected
        .iter()
        .filter(|((name, _), value)| is_exported(name, **value))
    {
        let found = found.get(series).unwrap_or_else(|| panic!("no {series:?}"));
        assert!(
            found == value || (found - value).abs() < 1e-4,
            "{series:?} is {found}, not {value}"
        );
    }
}

fn call_for(pipeline: &Pipeline, clock: &TestClock, durations: &[u64]) {
    for &millis in durations {
        let call = pipeline.call(|| {
            clock.advance(ms(millis));
            Ok::<_, &str>(())
        });
        call.unwrap();
    }
}

/// Names what it is given by OpenTelemetry's rules for Prometheus.
#[derive(Clone, Default)]
struct Collected(Arc<Mutex<Samples>>);

impl Collected {
    fn add(&self, metric: &Metric) {
        let unit = if metric.unit() == "s" { "_seconds" } else { "" };
        assert!(
            !metric.name().ends_with("total")
                && !metric.name().ends_with("seconds")
                && !metric.description().is_empty()
        );
        let add = |suffix: &str,
                   attributes: Vec<&opentelemetry::KeyValue>,
                   more: Option<String>,
                   value| {
            let mut labels = Vec::from_iter(
                attributes
                    .iter()
                    .map(|it| format!("{}=\"{}\"", it.key, it.value))
                    .chain(more),
            );
            labels.sort();
            let name = format!("{}{unit}{suffix}", metric.name().replace('.', "_"));
            let name = name
                .replace("calls_time_seconds_total", "calls_seconds_sum")
                .replace("calls_max_seconds", "calls_seconds_max");
            assert_eq!(self.0.lock().unwrap().insert((name, labels), value), None);
        };
        match metric.data() {
            AggregatedMetrics::F64(MetricData::Gauge(it)) => it
                .data_points()
                .for_each(|it| add("", it.attributes().collect(), None, it.value())),
            AggregatedMetrics::F64(MetricData::Sum(it)) if it.is_monotonic() => it
                .data_points()
                .for_each(|it| add("_total", it.attributes().collect(), None, it.value())),
            AggregatedMetrics::F64(MetricData::Histogram(it)) => {
                for point in it.data_points() {
                    let (bounds, mut so_far) = (
                        point
                            .bounds()
                            .map(|it| it.to_string())
                            .chain(["+Inf".to_owned()]),
                        0,
                    );
                    for (bound, count) in bounds.zip(point.bucket_counts()) {
                        so_far += count;
                        add(
                            "_bucket",
                            point.attributes().collect(),
                            Some(format!("le=\"{bound}\"")),
                            so_far as f64,
                        );
                    }
                    add(
                        "_count",
                        point.attributes().collect(),
                        None,
                        point.count() as f64,
                    );
                    add("_sum", point.attributes().collect(), None, point.sum());
                }
            }
            other => panic!("{other:?}"),
        }
    }
}

impl PushMetricExporter for Collected {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.0.lock().unwrap().clear();
        metrics
            .scope_metrics()
            .flat_map(|it| it.metrics())
            .for_each(|it| self.add(it));
        Ok(())
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }

    fn temporality(&self) -> Temporality {
        Temporality::Cumulative
    }
}

/// Returns a check that the provider collects what the monitor's series say now.
fn through_opentelemetry(monitor: &Monitor) -> impl Fn() + use<> {
    let (collected, monitor) = (Collected::default(), monitor.clone());
    let provider = SdkMeterProvider::builder()
        .with_periodic_exporter(collected.clone())
        .build();
    let export = opentelemetry_0_33::export(&monitor, &provider);
    move || {
        let _lives_as_long = &export;
        provider.force_flush().unwrap();
        // A timer's count is its counter, and a histogram has no point until it has a call.
        assert_has_all(&collected.0.lock().unwrap(), &monitor, |name, value| {
            let is_empty = name.starts_with("seawall_call_duration") && value == 0.0;
            value.is_finite()
                && !is_empty
                && ![
                    "jvm_info",
                    "resilience4j_circuitbreaker_calls_seconds_count",
                ]
                .contains(&name)
        });
    }
}

#[test]
fn opentelemetry_gets_every_meter() {
    through_opentelemetry(&monitor_of_everything())();
}

#[test]
fn opentelemetry_gets_later_pipelines_and_each_call_once_in_its_bucket() {
    let clock = TestClock::sleepless();
    let registry = Registry::builder()
        .defaults(PipelineSettings::standard().without(seawall::PolicyKind::Timeout));
    let registry = registry.build_with_clock(&clock).unwrap();
    let check = through_opentelemetry(&Monitor::new(&registry));
    let pay = registry.pipeline("pay").unwrap();
    for durations in [&[3, 40, 40, 3000][..], &[], &[0, 1, 170, 90_000]] {
        call_for(&pay, &clock, durations);
        check();
    }
}

#[test]
fn the_metrics_crate_gets_every_series_and_each_call_once_in_its_bucket() {
    let bounds = Vec::from_iter(LatencyHistogram::bounds().map(|it| it.as_secs_f64()));
    let recorder = PrometheusBuilder::new()
        .set_buckets(&bounds)
        .unwrap()
        .install_recorder()
        .unwrap();
    let clock = TestClock::sleepless();
    let (registry, _) = registry(crate::support::breaker(), &clock);
    let (monitor, late) = (Monitor::new(&registry), registry.pipeline("late").unwrap());
    let export = metrics_0_25::export(&monitor);
    for durations in [&[3, 40, 40, 3000][..], &[], &[0, 1, 170, 90_000]] {
        call_for(&late, &clock, durations);
        export.flush();
        assert_has_all(&normal(&recorder.render()), &monitor, |_, _| true);
    }

    late.circuit_breaker()
        .unwrap()
        .transition_to(seawall::BreakerState::ForcedOpen);
    let state = || {
        normal(&recorder.render())[&(
            "seawall_circuit_breaker_state".to_owned(),
            vec!["name=\"late\"".to_owned()],
        )]
    };
    crate::support::eventually("the thread's next round", || (state() == 1.0).then_some(()));
    registry.remove("late");
    export.flush();
    assert_eq!(state(), 0.0);
}
