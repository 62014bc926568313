//! Measures what a guard adds to a call, for Seawall and its peers, in one process.

#![forbid(unsafe_code)]

mod cases;
mod harness;
mod operation;
mod report;
mod runtime;
mod stretch;
mod studies;
mod subject;

use std::io::{self, Write};
use std::process::ExitCode;

const USAGE: &str = "usage: seawall-bench [--json] [CASE]...";

fn main() -> ExitCode {
    if let Ok(port) = std::env::var(studies::replicas::SERVE_ON) {
        return studies::replicas::serve(&port);
    }
    let mut json = false;
    let mut chosen = Vec::new();
    for argument in std::env::args().skip(1) {
        if argument == "--json" {
            json = true;
        } else if argument == "--help" || argument == "-h" {
            println!("{}", usage());
            return ExitCode::SUCCESS;
        } else if names().any(|name| name == argument) {
            chosen.push(argument);
        } else {
            eprintln!("unknown argument `{argument}`\n{}", usage());
            return ExitCode::from(2);
        }
    }
    if cfg!(debug_assertions) {
        eprintln!("warning: these timings mean nothing without --release");
    }

    match run(&chosen, json) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("cannot write the report: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    let studies = studies::ALL.iter().map(|study| study.name);
    cases::ALL.iter().map(|case| case.name).chain(studies)
}

fn usage() -> String {
    format!("{USAGE}\ncases: {}", names().collect::<Vec<_>>().join(", "))
}

fn run(chosen: &[String], json: bool) -> io::Result<()> {
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|each| each == name);
    let cases: Vec<_> = cases::ALL
        .iter()
        .filter(|case| is_chosen(case.name))
        .collect();
    let mut groups: Vec<_> = harness::compare(&cases)
        .iter()
        .map(report::figures)
        .collect();
    for study in studies::ALL.iter().filter(|study| is_chosen(study.name)) {
        eprintln!("{}", study.name);
        groups.push((study.run)());
    }
    let report = if json {
        report::json(&groups)
    } else {
        report::table(&groups)
    };
    io::stdout().write_all(report.as_bytes())
}
