mod files;
mod report;
mod running;
mod sweep;

use serde_json::Value;

use crate::command::{Finished, among, seawall};

/// Short, and with every kind of thing that a scenario can hold.
const SHORT: &str = "
duration: 12s
traffic: {rate: 100, clients: 2}
service: {workers: 4, latency: 20ms}
faults:
  - {from: 2s, until: 4s, failure-rate: 100}
";

fn simulate(files: &[(&str, &str)], flags: &str) -> Finished {
    among(files, seawall(&format!("simulate {flags}")))
}

/// Runs a scenario of this text.
fn play(scenario: &str, flags: &str) -> Finished {
    simulate(&[("s.yml", scenario)], &format!("--scenario s.yml {flags}"))
}

#[track_caller]
fn clients(finished: &Finished) -> Value {
    assert_eq!(finished.code, Some(0), "{finished:?}");
    serde_json::from_str::<Value>(&finished.stdout).unwrap()["clients"].take()
}

#[track_caller]
fn assert_refused(finished: &Finished, code: i32, pieces: &[&str]) {
    assert_eq!(
        (finished.code, &*finished.stdout),
        (Some(code), ""),
        "{finished:?}"
    );
    for piece in pieces {
        assert!(
            finished.stderr.contains(piece),
            "no {piece:?} in {}",
            finished.stderr
        );
    }
}
