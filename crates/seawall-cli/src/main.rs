//! The `seawall` command. Each subcommand is a module with its `Options` and a `run`.

mod check;
mod completions;
mod dashboard;
mod drill;
mod exit;
mod files;
mod flags;
mod listen;
mod output;
mod runtime;
mod simulate;
mod target;
mod tls;

use clap::{CommandFactory, Parser, Subcommand};

use exit::Exit;

const EXAMPLES: &str = "\
Examples:
  seawall drill                            Watch three clients in an outage
  seawall check seawall.yml                Validate a file
  seawall simulate --scenario retry-storm  Play an outage in virtual time
  seawall dashboard http://shop-1:8080     Watch a running service";

/// Try out, check and watch Seawall's pipelines of retries, circuit breakers, limits and timeouts
#[derive(Parser)]
#[command(name = "seawall", version, max_term_width = 100)]
#[command(after_help = format!("{EXAMPLES}\n\n{}", exit::HELP))]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Drill(drill::Options),
    Check(check::Options),
    Simulate(simulate::Options),
    Dashboard(dashboard::Options),
    Completions(completions::Options),
}

fn main() -> Exit {
    output::choose_colours();
    let result = match Arguments::parse().command {
        Command::Drill(options) => drill::run(&options),
        Command::Check(options) => check::run(&options),
        Command::Simulate(options) => simulate::run(&options),
        Command::Dashboard(options) => dashboard::run(&options),
        Command::Completions(options) => completions::run(&options, Arguments::command()),
    };
    result.unwrap_or_else(|error| exit::fail(&error))
}
