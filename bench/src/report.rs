//! Formats measurements as a table or as lines of JSON.

use crate::cases::{SEAWALL, Target};
use crate::harness::{Comparison, Measurement};

/// One line of the report.
pub struct Figure {
    pub case: &'static str,
    pub subject: &'static str,
    pub threads: usize,
    pub ns: f64,
    pub allocations: f64,
    /// How it stands against a target. Only the table shows it.
    pub remark: String,
}

impl Figure {
    pub fn of(
        case: &'static str,
        threads: usize,
        measurement: &Measurement,
        remark: Option<String>,
    ) -> Self {
        Self {
            case,
            subject: measurement.subject,
            threads,
            ns: measurement.ns,
            allocations: measurement.allocations,
            remark: remark.unwrap_or_default(),
        }
    }
}

/// A figure per measurement, with Seawall's standing beside the peer that each target is set by.
pub fn figures(comparison: &Comparison) -> Vec<Figure> {
    let (case, threads) = (comparison.case.name, comparison.threads);
    let figure = |each| Figure::of(case, threads, each, standing(comparison, each));
    comparison.measurements.iter().map(figure).collect()
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// One JSON object per figure, each on a line of its own.
pub fn json(groups: &[Vec<Figure>]) -> String {
    let mut out = String::new();
    for figure in groups.iter().flatten() {
        out += &format!(
            r#"{{"case": "{}", "subject": "{}", "threads": {}, "ns": {:.2}, "allocations": {}}}"#,
            figure.case,
            figure.subject,
            figure.threads,
            figure.ns,
            three_digits(figure.allocations),
        );
        out.push('\n');
    }
    out
}

/// One row per figure, and a gap between groups.
pub fn table(groups: &[Vec<Figure>]) -> String {
    let mut out = row([
        "case",
        "threads",
        "subject",
        "ns",
        "allocs/call",
        "seawall's lead",
    ]);
    for group in groups {
        out.push('\n');
        for figure in group {
            out += &row([
                figure.case,
                &figure.threads.to_string(),
                figure.subject,
                &format!("{:.2}", figure.ns),
                &three_digits(figure.allocations).to_string(),
                &figure.remark,
            ]);
        }
    }
    out
}

fn row([case, threads, subject, ns, allocations, standing]: [&str; 6]) -> String {
    let row =
        format!("{case:<20} {threads:>7}  {subject:<17} {ns:>12} {allocations:>12}  {standing}");
    format!("{}\n", row.trim_end())
}

/// How Seawall compares with `peer`, if that is the fastest of the peers that a target lists.
fn standing(comparison: &Comparison, peer: &Measurement) -> Option<String> {
    let measurements = &comparison.measurements;
    let ours = measurements.iter().find(|m| m.subject == SEAWALL)?;
    let is_set_by_peer = |target: &&Target| {
        measurements
            .iter()
            .filter(|m| target.peers.contains(&m.subject))
            .min_by(|a, b| a.ns.total_cmp(&b.ns))
            .is_some_and(|fastest| fastest.subject == peer.subject)
    };
    let target = comparison.case.targets.iter().find(is_set_by_peer)?;
    let wanted = target.lead[comparison.threads - 1];
    let lead = peer.ns / ours.ns;
    let verdict = if ours.allocations > 0.0 {
        "MISSED (allocates)"
    } else {
        verdict(lead >= wanted)
    };
    Some(format!("{lead:.2}x, target {wanted}x: {verdict}"))
}

/// Rounds to significant digits, not to decimals, so that a rare allocation never shows as none.
fn three_digits(value: f64) -> f64 {
    format!("{value:.2e}")
        .parse()
        .expect("a formatted float parses")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cases;

    fn comparison(case: &str, figures: &[(&'static str, f64, f64)]) -> [Vec<Figure>; 1] {
        let measurements = figures
            .iter()
            .map(|&(subject, ns, allocations)| Measurement {
                subject,
                ns,
                allocations,
            });
        [super::figures(&Comparison {
            case: cases::ALL.iter().find(|c| c.name == case).unwrap(),
            threads: 2,
            measurements: measurements.collect(),
        })]
    }

    #[test]
    fn json_has_one_line_per_measurement() {
        assert_eq!(
            json(&comparison("bulkhead", &[(SEAWALL, 34.0, 0.0)])),
            "{\"case\": \"bulkhead\", \"subject\": \"seawall\", \"threads\": 2, \
             \"ns\": 34.00, \"allocations\": 0}\n",
        );
    }

    #[test]
    fn each_target_is_judged_against_its_own_peers() {
        let figures = [
            (SEAWALL, 100.0, 0.0),
            ("assembled", 250.0, 0.0),
            ("tower-resilience", 2000.0, 9.0),
        ];
        let table = table(&comparison("pipeline", &figures));
        assert!(table.contains("2.50x, target 4x: MISSED\n"), "{table}");
        assert!(table.contains("20.00x, target 10x: met\n"), "{table}");
    }

    #[test]
    fn a_rare_allocation_shows_and_misses_the_target() {
        let figures = [
            (SEAWALL, 1.0, 0.000_02),
            ("recloser", 90.0, 0.0),
            ("failsafe", 40.0, 0.0),
        ];
        let table = table(&comparison("breaker", &figures));
        assert!(table.contains("0.00002\n"), "{table}");
        assert!(table.contains("40.00x, target 10x: MISSED (allocates)"));
        assert!(!table.contains("90.00x"), "{table}");
    }
}
