//! Charts as SVG. Their colours are in `charts.css`, by the name of each series.

use std::fmt::Write;
use std::iter;
use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use seawall_simulate::Scenario;

use super::chart::{Chart, Charts, Series};
use super::comparison::Comparison;
use super::words::number;

pub const STYLE: &str = include_str!("charts.css");
const MOST_VALUES: usize = 240;

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 260.0;
const LEFT: f64 = 58.0;
const RIGHT: f64 = WIDTH - 28.0;
const TOP: f64 = 60.0;
const BOTTOM: f64 = HEIGHT - 30.0;
const COLUMNS_IN_IMAGE: usize = 2;

/// Each chart by itself, with its values to hover over.
pub fn figures(comparison: &Comparison) -> Vec<Markup> {
    let Charts { spans, charts } = Charts::of(comparison, MOST_VALUES);
    let figure = |chart| {
        let plot = Plot::new(chart, &spans, &comparison.scenario);
        let label = format!("{}: {}", chart.title, chart.unit);
        html! {
            svg.chart viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(label) {
                (plot.draw()) (plot.readings())
            }
        }
    };
    charts.iter().map(figure).collect()
}

/// All the charts as one file.
pub fn image(comparison: &Comparison) -> Markup {
    let Charts { spans, charts } = Charts::of(comparison, MOST_VALUES);
    let width = WIDTH * COLUMNS_IN_IMAGE as f64;
    let height = HEIGHT * charts.len().div_ceil(COLUMNS_IN_IMAGE) as f64;
    html! {
        svg.chart xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (width) " " (height) } {
            title { (comparison.scenario.name) }
            style { (PreEscaped(STYLE)) }
            rect.paper width=(width) height=(height) {}
            @for (index, chart) in charts.iter().enumerate() {
                @let x = (index % COLUMNS_IN_IMAGE) as f64 * WIDTH;
                @let y = (index / COLUMNS_IN_IMAGE) as f64 * HEIGHT;
                g transform={ "translate(" (x) " " (y) ")" } {
                    (Plot::new(chart, &spans, &comparison.scenario).draw())
                }
            }
        }
    }
}

struct Plot<'a> {
    chart: &'a Chart,
    spans: &'a [Range<usize>],
    scenario: &'a Scenario,
    /// Left out if it would flatten the series.
    guide: Option<&'a Series>,
    step: f64,
    top: f64,
}

impl<'a> Plot<'a> {
    fn new(chart: &'a Chart, spans: &'a [Range<usize>], scenario: &'a Scenario) -> Self {
        let peak = |series: &Series| series.values.iter().flatten().copied().fold(0.0, f64::max);
        let highest = chart.highest().max(1.0);
        let guide = chart.guide.as_ref().filter(|it| peak(it) <= highest * 5.0);
        let highest = match chart.is_stacked {
            true => 100.0,
            false => guide.map_or(0.0, peak).max(highest),
        };
        let step = round_step(highest / 5.0);
        let top = (highest / step).ceil() * step;
        Self {
            chart,
            spans,
            scenario,
            guide,
            step,
            top,
        }
    }

    fn x(&self, second: f64) -> f64 {
        let share = second / self.scenario.duration.as_secs_f64();
        tenths(LEFT + (RIGHT - LEFT) * share.min(1.0))
    }

    fn y(&self, value: f64) -> f64 {
        tenths(BOTTOM - (BOTTOM - TOP) * value / self.top)
    }

    fn draw(&self) -> Markup {
        let chart = self.chart;
        html! {
            text x="14" y="24" { tspan.title { (chart.title) } tspan dx="8" { (chart.unit) } }
            @if chart.series.is_empty() {
                text.middle x=(WIDTH / 2.0) y=((TOP + BOTTOM) / 2.0) {
                    @if chart.is_stacked { "The pipeline has no breaker" } @else { "No call succeeded" }
                }
            } @else {
                (self.legend())
                @if chart.is_stacked {
                    (self.axes()) (self.stack())
                } @else {
                    @for fault in &self.scenario.faults {
                        (self.band("fault", fault.from.as_secs_f64()..fault.until.as_secs_f64(), ""))
                    }
                    (self.axes())
                    @for series in self.guide.into_iter().chain(&chart.series) {
                        path.line.(series.name) d=(self.line(series)) {}
                    }
                }
            }
        }
    }

    fn legend(&self) -> Markup {
        const LETTER: f64 = 7.0;
        let names = self.chart.series.iter().chain(self.guide).map(|it| it.name);
        let has_faults = !self.chart.is_stacked && !self.scenario.faults.is_empty();
        let entries = names.chain(has_faults.then_some("fault"));
        let entries = entries.scan(14.0, |next, name| {
            let x = *next;
            *next = tenths(x + 32.0 + name.len() as f64 * LETTER);
            Some((x, name))
        });
        html! {
            @for (x, name) in entries {
                @if self.chart.is_stacked || name == "fault" {
                    rect.area.(name) x=(x) y="35" width="16" height="11" {}
                } @else {
                    path.line.(name) d={ "M" (x) " 41h16" } {}
                }
                text x=(x + 21.0) y="45" { (name) }
            }
        }
    }

    fn axes(&self) -> Markup {
        let seconds = self.scenario.duration.as_secs_f64();
        let (unit, symbol) = match seconds {
            ..=600.0 => (1.0, "s"),
            ..=36_000.0 => (60.0, "min"),
            _ => (3600.0, "h"),
        };
        html! {
            @for value in ticks(self.step, self.top) {
                path.grid d={ "M" (LEFT) " " (self.y(value)) "H" (RIGHT) } {}
                text.end x=(LEFT - 6.0) y=(self.y(value)) dy="4" { (number(value)) }
            }
            @for value in ticks(round_step(seconds / unit / 6.0), seconds / unit) {
                @let x = self.x(value * unit);
                path.grid d={ "M" (x) " " (BOTTOM) "v4" } {}
                text.middle x=(x) y=(BOTTOM + 18.0) { (number(value)) " " (symbol) }
            }
        }
    }

    /// Broken where there is no value. A lone value is a dot.
    fn line(&self, series: &Series) -> String {
        let (mut path, mut is_drawing) = (String::new(), false);
        for (span, value) in iter::zip(self.spans, &series.values) {
            if let Some(value) = value {
                let (x, y) = (self.x((span.start + span.end) as f64 / 2.0), self.y(*value));
                let _ = match is_drawing {
                    true => write!(path, "L{x} {y}"),
                    false => write!(path, "M{x} {y}h0"),
                };
            }
            is_drawing = value.is_some();
        }
        path
    }

    /// Each area reaches down to zero, and the lower ones are painted over it.
    fn stack(&self) -> Markup {
        let mut sums = vec![0.0; self.spans.len()];
        let areas = self.chart.series.iter().map(|series| {
            let mut path = format!("M{LEFT} {BOTTOM}");
            for ((span, value), sum) in iter::zip(self.spans, &series.values).zip(&mut sums) {
                *sum += value.unwrap_or_default();
                let _ = write!(path, "V{}H{}", self.y(*sum), self.x(span.end as f64));
            }
            html! { path.area.(series.name) d={ (path) "V" (BOTTOM) "z" } {} }
        });
        html! { @for area in Vec::from_iter(areas).iter().rev() { (area) } }
    }

    fn readings(&self) -> Markup {
        let reading = |index: usize, span: &Range<usize>| {
            let mut text = format!("{} to {} s", span.start, span.end);
            for series in self.chart.series.iter().chain(&self.chart.guide) {
                let value = series.values[index].map_or("none".to_owned(), number);
                let _ = write!(text, "\n{}: {value}", series.name);
            }
            self.band("reading", span.start as f64..span.end as f64, &text)
        };
        html! {
            @if !self.chart.series.is_empty() {
                @for (index, span) in self.spans.iter().enumerate() { (reading(index, span)) }
            }
        }
    }

    fn band(&self, class: &str, seconds: Range<f64>, tip: &str) -> Markup {
        let (left, right) = (self.x(seconds.start), self.x(seconds.end));
        let width = tenths(right - left).max(0.5);
        html! {
            rect.(class) x=(left) y=(TOP) width=(width) height=(BOTTOM - TOP) {
                @if !tip.is_empty() { title { (tip) } }
            }
        }
    }
}

/// The first of 1, 2, 5, 10, 20 and so on that is at least `least`.
fn round_step(least: f64) -> f64 {
    let magnitude = 10f64.powf(least.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|step| step * magnitude);
    steps
        .find(|step| *step >= least)
        .unwrap_or(10.0 * magnitude)
}

fn ticks(step: f64, last: f64) -> impl Iterator<Item = f64> {
    let count = (last / step + 1e-9) as u32;
    (0..=count).map(move |index| f64::from(index) * step)
}

fn tenths(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}
