//! The meters as Spring's `metrics` route has them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::RequestError;
use crate::Monitor;
use crate::meters::{Kind, Value};

impl Monitor {
    pub(crate) fn meter_names(&self) -> Json {
        let names: BTreeSet<_> = self.meters().into_iter().map(|meter| meter.name).collect();
        json!({ "names": names })
    }

    /// The sum of the series that have all of `tags`, each of which is `label:value`.
    pub(crate) fn meter<'a>(
        &self,
        name: &str,
        tags: impl Iterator<Item = &'a str>,
    ) -> Result<Json, RequestError> {
        let tags: Option<Vec<_>> = tags.map(|tag| tag.split_once(':')).collect();
        let tags =
            tags.ok_or_else(|| RequestError::Malformed("each tag must be label:value".into()))?;
        let meter = self.meters().into_iter().find(|meter| meter.name == name);
        let meter = meter.ok_or(RequestError::NotFound("no meter has this name"))?;
        let matching: Vec<_> = (meter.series.iter())
            .filter(|series| {
                (tags.iter()).all(|tag| self.labels_of(series).any(|label| label == *tag))
            })
            .collect();
        if matching.is_empty() {
            return Err(RequestError::NotFound("no series has these tags"));
        }

        let (mut sum, mut seconds, mut longest) = (0.0, 0.0, 0.0_f64);
        let mut available = BTreeMap::<_, BTreeSet<_>>::new();
        for series in matching {
            match &series.value {
                Value::Number(number) => sum += number,
                Value::Timer(count, times) => {
                    sum += *count as f64;
                    seconds += times.total.as_secs_f64();
                    longest = longest.max(times.recent_max.as_secs_f64());
                }
                Value::Histogram(histogram) => {
                    sum += histogram.calls() as f64;
                    seconds += histogram.total().as_secs_f64();
                }
            }
            for (label, value) in self.labels_of(series) {
                available.entry(label).or_default().insert(value);
            }
        }
        available.retain(|label, _| tags.iter().all(|(chosen, _)| chosen != label));

        let statistics: &[_] = match meter.kind {
            Kind::Gauge => &["VALUE"],
            Kind::Counter => &["COUNT"],
            Kind::Histogram => &["COUNT", "TOTAL_TIME"],
            Kind::Timer => &["COUNT", "TOTAL_TIME", "MAX"],
        };
        let measurements = (statistics.iter().zip([sum, seconds, longest]))
            .map(|(statistic, value)| json!({ "statistic": statistic, "value": value }));
        let available =
            (available.iter()).map(|(tag, values)| json!({ "tag": tag, "values": values }));
        Ok(json!({
            "name": name,
            "description": meter.help,
            "baseUnit": statistics.contains(&"TOTAL_TIME").then_some("seconds"),
            "measurements": measurements.collect::<Json>(),
            "availableTags": available.collect::<Json>(),
        }))
    }
}
