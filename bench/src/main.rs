//! Measures what a guard adds to a call, for Seawall and its peers, in one process.

#![forbid(unsafe_code)]

mod cases;
mod harness;
mod operation;
mod report;
mod runtime;
mod stretch;
mod subject;

use std::io::{self, Write};
use std::process::ExitCode;

use cases::Case;

const USAGE: &str = "usage: seawall-bench [--json] [CASE]...";

fn main() -> ExitCode {
    let mut json = false;
    let mut chosen = Vec::new();
    for argument in std::env::args().skip(1) {
        if argument == "--json" {
            json = true;
        } else if argument == "--help" || argument == "-h" {
            println!("{}", usage());
            return ExitCode::SUCCESS;
        } else if let Some(case) = cases::ALL.iter().find(|case| case.name == argument) {
            chosen.push(case);
        } else {
            eprintln!("unknown argument `{argument}`\n{}", usage());
            return ExitCode::from(2);
        }
    }
    if chosen.is_empty() {
        chosen.extend(cases::ALL);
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

fn usage() -> String {
    let names: Vec<_> = cases::ALL.iter().map(|case| case.name).collect();
    format!("{USAGE}\ncases: {}", names.join(", "))
}

fn run(cases: &[&'static Case], json: bool) -> io::Result<()> {
    let comparisons = harness::compare(cases);
    let report = if json {
        report::json(&comparisons)
    } else {
        report::table(&comparisons)
    };
    io::stdout().write_all(report.as_bytes())
}
