//! The `seawall` command. Each subcommand is a module with its `Options` and a `run`.

mod check;
mod drill;
mod files;
mod output;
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
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Drill(options) => drill::run(&options),
        Command::Check(options) => check::run(&options),
    };
    result.unwrap_or_else(|error| output::fail(&error))
}
