//! Formats measurements as a table or as lines of JSON.

use crate::cases::{SEAWALL, Target};
use crate::harness::{Comparison, Measurement};

/// One JSON object per measurement, each on a line of its own.
pub fn json(comparisons: &[Comparison]) -> String {
    let mut out = String::new();
    for comparison in comparisons {
        for measurement in &comparison.measurements {
            out += &format!(
                r#"{{"case": "{}", "subject": "{}", "threads": {}, "ns": {:.2}, "allocations": {}}}"#,
                comparison.case.name,
                measurement.subject,
                comparison.threads,
                measurement.ns,
                three_digits(measurement.allocations),
            );
            out.push('\n');
        }
    }
    out
}

/// One row per measurement, with Seawall's standing beside the peer that each target is set by.
pub fn table(comparisons: &[Comparison]) -> String {
    let mut out = row([
        "case",
        "threads",
        "subject",
        "ns/call",
        "allocs/call",
        "seawall's lead",
    ]);
    for comparison in comparisons {
        out.push('\n');
        for measurement in &comparison.measurements {
            out += &row([
                comparison.case.name,
                &comparison.threads.to_string(),
                measurement.subject,
                &format!("{:.2}", measurement.ns),
                &three_digits(measurement.allocations).to_string(),
                &standing(comparison, measurement).unwrap_or_default(),
            ]);
        }
    }
    out
}

fn row([case, threads, subject, ns, allocations, standing]: [&str; 6]) -> String {
    let row =
        format!("{case:<20} {threads:>7}  {subject:<17} {ns:>9} {allocations:>12}  {standing}");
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
    } else if lead < wanted {
        "MISSED"
    } else {
        "met"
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

    fn comparison(case: &str, figures: &[(&'static str, f64, f64)]) -> [Comparison; 1] {
        let measurements = figures
            .iter()
            .map(|&(subject, ns, allocations)| Measurement {
                subject,
                ns,
                allocations,
            });
        [Comparison {
            case: cases::ALL.iter().find(|c| c.name == case).unwrap(),
            threads: 2,
            measurements: measurements.collect(),
        }]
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
        assert!(table.contains("2.50x, target 3x: MISSED\n"), "{table}");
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
