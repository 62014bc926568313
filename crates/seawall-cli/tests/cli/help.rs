//! What `--help` says.

use crate::command::{finish, seawall};

const SUBCOMMANDS: [&str; 5] = ["drill", "check", "simulate", "dashboard", "completions"];

fn help(subcommand: &str) -> String {
    let run = finish(&mut seawall(&format!("{subcommand} --help")));
    assert_eq!((run.code, &*run.stderr), (Some(0), ""));
    run.stdout
}

#[test]
fn every_subcommand_has_examples_whose_flags_exist() {
    for subcommand in SUBCOMMANDS {
        let help = help(subcommand);
        let (flags, examples) = help.split_once("Examples:").unwrap();
        assert!(
            examples.contains(&format!("seawall {subcommand}")),
            "{help}"
        );
        for flag in examples
            .split_whitespace()
            .filter(|it| it.starts_with("--"))
        {
            let mut declared = flags.lines().filter_map(|it| it.split_whitespace().next());
            assert!(declared.any(|it| it == flag), "{subcommand} {flag}");
        }
    }
}

#[test]
fn no_arguments_get_the_subcommands_and_the_exit_codes() {
    let run = finish(&mut seawall(""));
    assert_eq!(run.code, Some(2));
    for piece in SUBCOMMANDS.into_iter().chain(["Exit codes:"]) {
        assert!(run.stderr.contains(piece), "no {piece:?} in {}", run.stderr);
    }
}

#[test]
fn the_built_in_scenarios_are_described() {
    let help = help("simulate");
    for name in ["flaky", "outage", "retry-storm", "overload", "tail"] {
        assert!(help.contains(&format!("- {name}: ")), "{help}");
    }
}
