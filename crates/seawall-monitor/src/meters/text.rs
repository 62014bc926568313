//! Prometheus's text format.
//!
//! Resilience4j's timer is a summary, which `prometheus-client` cannot write. The `prometheus` crate
//! can, but only from a tree that holds a copy of every label of every series.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::{Kind, Meter, Value, bounds, for_each_family};

pub fn text(meters: &[Meter], labels: &BTreeMap<String, String>) -> String {
    let mut common = String::new();
    (labels.iter()).for_each(|(name, value)| add_label(&mut common, name, value));
    let bounds = bounds().map(|bound| match bound.is_finite() {
        true => format!("{bound:?}"),
        false => "+Inf".to_owned(),
    });
    let (bounds, mut out) = (bounds.collect::<Vec<_>>(), String::new());
    for_each_family(meters, |family, meter| {
        write_family(&mut out, family, meter, &common, &bounds)
    })
    .expect("a string takes all that is written to it");
    out
}

fn write_family(
    out: &mut String,
    family: &str,
    meter: &Meter,
    common: &str,
    bounds: &[String],
) -> fmt::Result {
    let (suffix, kind) = match meter.kind {
        Kind::Counter => ("_total", "counter"),
        Kind::Gauge => ("", "gauge"),
        Kind::Timer => ("", "summary"),
        Kind::Histogram => ("", "histogram"),
    };
    writeln!(out, "# HELP {family}{suffix} {}", meter.help)?;
    writeln!(out, "# TYPE {family}{suffix} {kind}")?;
    let mut labels = String::new();
    for series in &meter.series {
        common.clone_into(&mut labels);
        (series.labels()).for_each(|(name, value)| add_label(&mut labels, name, value));
        let (count, total) = match &series.value {
            Value::Number(number) => {
                writeln!(out, "{family}{suffix}{{{labels}}} {number}")?;
                continue;
            }
            Value::Timer(count, times) => (*count, times.total),
            Value::Histogram(histogram) => {
                let mut so_far = 0;
                for (bound, count) in bounds.iter().zip(histogram.counts()) {
                    so_far += count;
                    writeln!(out, "{family}_bucket{{{labels},le=\"{bound}\"}} {so_far}")?;
                }
                (so_far, histogram.total())
            }
        };
        writeln!(out, "{family}_count{{{labels}}} {count}")?;
        writeln!(out, "{family}_sum{{{labels}}} {}", total.as_secs_f64())?;
    }
    Ok(())
}

fn add_label(labels: &mut String, name: &str, value: &str) {
    labels.extend([if labels.is_empty() { "" } else { "," }, name, "=\""]);
    for character in value.chars() {
        match character {
            '\n' => labels.push_str("\\n"),
            '\\' | '"' => labels.extend(['\\', character]),
            _ => labels.push(character),
        }
    }
    labels.push('"');
}
