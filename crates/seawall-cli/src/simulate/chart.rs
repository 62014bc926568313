//! What the charts show, whatever draws them.

use std::ops::Range;
use std::time::Duration;

use seawall_simulate::{BreakerShares, Second};

use super::comparison::Comparison;
use super::words::millis;

pub struct Chart {
    pub title: &'static str,
    pub unit: &'static str,
    pub series: Vec<Series>,
    /// What the series can be held against.
    pub guide: Option<Series>,
    /// The series are parts of one whole.
    pub is_stacked: bool,
}

pub struct Series {
    pub name: &'static str,
    /// One for each span.
    pub values: Vec<Option<f64>>,
}

pub struct Charts {
    /// The seconds that each value stands for.
    pub spans: Vec<Range<usize>>,
    pub charts: Vec<Chart>,
}

impl Chart {
    pub fn highest(&self) -> f64 {
        let values = self.series.iter().flat_map(|series| &series.values);
        values.flatten().copied().fold(0.0, f64::max)
    }
}

impl Charts {
    /// Long scenarios get several seconds to a value, so that there are at most `most_values`.
    pub fn of(comparison: &Comparison, most_values: usize) -> Self {
        let guarded = &comparison.guarded().seconds;
        let (seconds, step) = (guarded.len(), guarded.len().div_ceil(most_values));
        let spans = (0..seconds).step_by(step);
        let spans = Vec::from_iter(spans.map(|from| from..seconds.min(from + step)));

        let series = |name, value: &dyn Fn(Range<usize>) -> Option<f64>| Series {
            name,
            values: spans.iter().cloned().map(value).collect(),
        };
        let lines = |title, unit, guide, value: fn(&[Second]) -> Option<f64>| {
            let clients = comparison.clients();
            let lines = clients.map(|(name, run)| series(name, &|span| value(&run.seconds[span])));
            let has_values = |series: &Series| series.values.iter().any(Option::is_some);
            Chart {
                title,
                unit,
                series: lines.filter(has_values).collect(),
                guide,
                is_stacked: false,
            }
        };
        let calls = series("calls", &|span| {
            mean(&guarded[span], |it| Some(it.calls as f64))
        });
        let capacity = series("capacity", &|span| {
            let middle = Duration::from_secs((span.start + span.end) as u64) / 2;
            Some(comparison.scenario.conditions_at(middle).capacity())
        });
        let state = |name, share: fn(BreakerShares) -> f64| {
            series(name, &|span| {
                mean(&guarded[span], |it| {
                    Some(share(it.breakers?).max(0.0) * 100.0)
                })
            })
        };

        let mut charts = vec![
            lines("Goodput", "successes a second", Some(calls), |seconds| {
                mean(seconds, |it| Some(it.goodput as f64))
            }),
            lines(
                "Load on the service",
                "requests a second",
                Some(capacity),
                |seconds| mean(seconds, |it| Some(it.requests as f64)),
            ),
            lines(
                "Calls that failed or were rejected",
                "% of those that arrived",
                None,
                |seconds| {
                    let calls = mean(seconds, |it| Some(it.calls as f64)).filter(|it| *it > 0.0)?;
                    let failed = mean(seconds, |it| Some((it.calls - it.succeeded) as f64))?;
                    Some(failed / calls * 100.0)
                },
            ),
            lines("Latency", "p99 of successes, in ms", None, |seconds| {
                seconds.iter().filter_map(|it| it.p99).max().map(millis)
            }),
            Chart {
                title: "Breaker state",
                unit: "% of the guarded client's time",
                series: match guarded[0].breakers {
                    Some(_) => vec![
                        state("open", |it| it.open),
                        state("half-open", |it| it.half_open),
                        state("closed", |it| 1.0 - it.open - it.half_open),
                    ],
                    None => Vec::new(),
                },
                guide: None,
                is_stacked: true,
            },
        ];
        if guarded.iter().any(|second| second.limit.is_some()) {
            charts.push(lines("Adaptive limit", "calls at once", None, |seconds| {
                mean(seconds, |it| Some(it.limit? as f64))
            }));
        }
        Self { spans, charts }
    }
}

fn mean(seconds: &[Second], value: impl Fn(&Second) -> Option<f64>) -> Option<f64> {
    Some(seconds.iter().map(value).sum::<Option<f64>>()? / seconds.len() as f64)
}
