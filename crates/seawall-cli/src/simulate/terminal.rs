//! A comparison as a table and small charts.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use console::{Style, style};

use super::chart::{Chart, Charts};
use super::comparison::{CLIENTS, Comparison};
use super::table;
use super::words::{facts, number, time};

const CHART_WIDTH: usize = 60;
const LABEL_WIDTH: usize = 34;
const COLUMN_WIDTH: usize = 12;
/// Wide enough for the longest name of a series.
const NAME_WIDTH: usize = 10;
const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub struct Text<'a>(pub &'a Comparison);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (comparison, scenario) = (self.0, &self.0.scenario);
        let (name, seed) = (style(&scenario.name).bold(), comparison.seed);
        let title = format!("{name}, seed {seed}. {}", scenario.description);
        writeln!(f, "{}", title.trim_end())?;
        for (subject, fact) in facts(comparison) {
            writeln!(f, "  {subject:NAME_WIDTH$}{fact}")?;
        }

        let names = CLIENTS.map(|name| format!("{:>COLUMN_WIDTH$}", style(name).bold()));
        writeln!(f, "\n{:LABEL_WIDTH$}{}", "", names.concat())?;
        for row in table::rows(comparison) {
            write!(f, "{:LABEL_WIDTH$}", row.label)?;
            (row.cells.iter()).try_for_each(|cell| write!(f, "{cell:>COLUMN_WIDTH$}"))?;
            writeln!(f)?;
        }
        writeln!(f, "\n{}", table::verdict(comparison))?;

        let Charts { spans, charts } = Charts::of(comparison, CHART_WIDTH);
        let stretch = CHART_WIDTH / spans.len();
        for chart in charts.iter().filter(|chart| !chart.series.is_empty()) {
            write_chart(f, chart, stretch)?;
        }
        writeln!(f)?;
        if !scenario.faults.is_empty() {
            let marks = spans.iter().map(|span| {
                let [from, until] = [span.start, span.end].map(|it| Duration::from_secs(it as u64));
                let overlaps =
                    (scenario.faults.iter()).any(|it| it.from < until && from < it.until);
                if overlaps { "━" } else { "·" }.repeat(stretch)
            });
            writeln!(f, "  {:NAME_WIDTH$}{}", "fault", String::from_iter(marks))?;
        }
        let width = (spans.len() * stretch).saturating_sub("0 s".len());
        write!(
            f,
            "  {:NAME_WIDTH$}0 s{:>width$}",
            "",
            time(scenario.duration)
        )
    }
}

fn write_chart(f: &mut Formatter<'_>, chart: &Chart, stretch: usize) -> fmt::Result {
    let top = if chart.is_stacked {
        100.0
    } else {
        chart.highest()
    };
    let title = style(chart.title).bold();
    writeln!(f, "\n{title}, 0 to {} ({})", number(top), chart.unit)?;
    for series in chart.series.iter().filter(|it| it.name != "closed") {
        let bars = series.values.iter().map(|value| bar(*value, top));
        let bars = String::from_iter(bars.flat_map(|bar| vec![bar; stretch]));
        let bars = colour(series.name).apply_to(bars.trim_end());
        writeln!(f, "  {:NAME_WIDTH$}{bars}", series.name)?;
    }
    Ok(())
}

/// Only nothing at all is a dot.
fn bar(value: Option<f64>, top: f64) -> char {
    let highest = (BARS.len() - 1) as f64;
    match value {
        None => ' ',
        Some(..=0.0) => BARS[0],
        Some(value) => BARS[(value / top * highest).round().clamp(1.0, highest) as usize],
    }
}

fn colour(series: &str) -> Style {
    match series {
        "retrying" | "half-open" => Style::new().yellow(),
        "guarded" => Style::new().cyan(),
        "open" => Style::new().red(),
        _ => Style::new(),
    }
}
