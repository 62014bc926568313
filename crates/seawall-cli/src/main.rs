//! The `seawall` command. Each subcommand is a module with its `Options` and a `run`.

mod check;
mod dashboard;
mod drill;
mod files;
mod flags;
mod listen;
mod output;
mod simulate;
mod target;
mod tls;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Fault tolerance for Rust programs that call things which fail
#[derive(Parser)]
#[command(name = "seawall", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Drill(drill::Options),
    Check(check::Options),
    Dashboard(dashboard::Options),
    Simulate(simulate::Options),
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Drill(options) => drill::run(&options),
        Command::Check(options) => check::run(&options),
        Command::Dashboard(options) => dashboard::run(&options),
        Command::Simulate(options) => simulate::run(&options),
    };
    result.unwrap_or_else(|error| output::fail(&error))
}
