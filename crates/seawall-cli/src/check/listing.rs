//! A report as text for people.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use console::style;
use seawall_config::{Analysis, CheckReport, PipelineConfig, Setting, Severity};

use crate::files;

/// The pipelines, and then the problems, so that those are what stays on the screen.
pub struct Listing<'a>(pub &'a CheckReport);

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        if !report.store_settings().is_empty() {
            writeln!(f, "{}", style("store").bold())?;
            write_settings(f, report.store_settings())?;
            writeln!(f)?;
        }
        for (name, pipeline) in report.pipelines() {
            let role = match name == "default" && report.defaults().is_some() {
                true => ", for every name that is not declared",
                false => "",
            };
            let origin = style(format!("({}{role})", pipeline.format())).dim();
            writeln!(f, "{} {origin}", style(printable(name)).bold())?;
            write_stages(f, pipeline)?;
            write_analysis(f, &pipeline.analysis())?;
            writeln!(f)?;
        }
        let caches = report.caches().map(|entry| ("cache", entry));
        for (kind, (name, settings)) in caches.chain(report.keyed().map(|entry| ("keyed", entry))) {
            let kind = style(format!("({kind})")).dim();
            writeln!(f, "{} {kind}", style(printable(name)).bold())?;
            write_settings(f, &settings)?;
            writeln!(f)?;
        }
        for diagnostic in report.diagnostics() {
            let text = files::describe(diagnostic, console::colors_enabled());
            writeln!(f, "{text}\n")?;
        }
        write_verdict(f, report)
    }
}

fn write_stages(f: &mut Formatter<'_>, pipeline: &PipelineConfig) -> fmt::Result {
    for (stage, number) in pipeline.stages().iter().zip(1..) {
        let label = stage.label().map(|label| format!(" ({label})"));
        let policy = style(stage.policy()).cyan();
        let group = stage
            .group()
            .map(|group| format!(", one for the group {}", printable(group)));
        writeln!(
            f,
            "  {number}. {policy}{}{}",
            label.unwrap_or_default(),
            group.unwrap_or_default()
        )?;
        write_settings(f, stage.settings())?;
    }
    if let Some(http) = pipeline.http() {
        writeln!(f, "  {}", style("http").cyan())?;
        write_settings(f, &http.settings())?;
    }
    Ok(())
}

fn write_settings(f: &mut Formatter<'_>, settings: &[Setting]) -> fmt::Result {
    settings.iter().try_for_each(|setting| {
        let value = printable(&setting.value().to_string());
        writeln!(f, "       {}: {value}", setting.key())
    })
}

fn write_analysis(f: &mut Formatter<'_>, analysis: &Analysis) -> fmt::Result {
    let time = |bound: Option<Duration>| or_unbounded(bound.map(|time| format!("{time:?}")));
    let (with, without) = (
        analysis.worst_case(),
        analysis.worst_case_without_deadline(),
    );
    write!(f, "  Worst case: {}", style(time(with)).bold())?;
    if without != with {
        write!(f, ", or {} without the deadline", time(without))?;
    }
    for line in analysis.arithmetic() {
        write!(f, "\n       {line}")?;
    }
    let requests = style(or_unbounded(analysis.max_requests())).bold();
    writeln!(f, "\n  Most requests for one call: {requests}")
}

fn write_verdict(f: &mut Formatter<'_>, report: &CheckReport) -> fmt::Result {
    let count = |severity| {
        let diagnostics = report.diagnostics().iter();
        diagnostics.filter(|it| it.severity() == severity).count()
    };
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    let verdict = match (report.is_valid(), errors) {
        (true, _) => style("Valid").green(),
        (false, 0) => style("Invalid, as warnings are denied").red(),
        (false, _) => style("Invalid").red(),
    };
    let counted = |number, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let pipelines = counted(report.pipelines().count(), "pipeline");
    let (errors, warnings) = (counted(errors, "error"), counted(warnings, "warning"));
    write!(f, "{}: {pipelines}, {errors}, {warnings}.", verdict.bold())
}

fn or_unbounded(bound: Option<impl ToString>) -> String {
    bound.map_or("unbounded".to_owned(), |bound| bound.to_string())
}

/// Keeps a file's text from moving the cursor or starting a line of its own.
fn printable(text: &str) -> String {
    match text.contains(char::is_control) {
        true => format!("{text:?}"),
        false => text.to_owned(),
    }
}
