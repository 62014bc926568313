//! A replay fails on whatever it cannot reproduce or does not understand, and says where.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::recordings::{Recording, replay_all};

const TRACE: &str = concat!(
    r#"{"id": "sample", "config": {"minimum-number-of-calls": 1}, "steps": ["#,
    r#"{"op": "reset", "expect": {"events": ["RESET"]}}, "#,
    r#"{"op": "execute", "outcome": "failure", "expect": {"state": "OPEN", "failure-rate": 100}}]}"#,
);

fn replay(file: &str, text: String) -> Result<usize, String> {
    let replayed = Recording::new(file, text).and_then(|recording| replay_all(&[recording]));
    replayed.map_err(|error| format!("{error:#}"))
}

fn failure_with(from: &str, to: &str) -> String {
    replay("circuit-breaker.jsonl", TRACE.replace(from, to)).unwrap_err()
}

#[test]
fn a_mismatch_names_the_trace_the_step_the_field_and_both_values() {
    assert_eq!(
        failure_with("OPEN", "CLOSED"),
        "1 of 1 traces failed\n\
         circuit-breaker.jsonl:1: trace sample, step 2 {\"op\":\"execute\",\"outcome\":\"failure\"}: \
         `state`: expected \"CLOSED\", got \"OPEN\""
    );
}

#[test]
fn what_is_not_understood_fails() {
    for (from, to, complaint) in [
        ("minimum-number", "least-number", "`least-number-of-calls`"),
        ("-calls\": 1", "-calls\": 0", "`minimum_calls` is 0"),
        ("\"reset\"", "\"restart\"", "`restart`"),
        ("\"reset\"", "\"reset\", \"hard\": true", "`hard`"),
        ("\"reset\"", "\"release\", \"call\": 7", "call 7 is not in"),
        ("\"reset\"", "\"transition\", \"to\": \"AJAR\"", "`AJAR`"),
        ("\"failure\"", "\"crash\"", "`crash`"),
        ("\"state\"", "\"mood\"", "`mood`"),
        ("\"id\"", "\"note\": 1, \"id\"", "`note`"),
        ("{\"events\": [\"RESET\"]}", "{}", "names no field"),
        (", \"expect\": {\"events\": [\"RESET\"]}", "", "is missing"),
        ("100", "99.998", "`failure-rate`"),
    ] {
        let failure = failure_with(from, to);
        assert!(failure.contains(complaint), "{failure}");
    }
}

#[test]
fn every_recorded_field_is_compared() {
    let files = ["bulkhead", "circuit-breaker", "rate-limiter", "retry"];
    for (file, recording) in files.into_iter().zip(Recording::bundled().unwrap()) {
        let (_, line) = recording.traces().next().unwrap();
        let trace: Value = serde_json::from_str(line).unwrap();
        for field in trace["steps"][0]["expect"].as_object().unwrap().keys() {
            let mut trace = trace.clone();
            trace["steps"][0]["expect"][field] = 12345.into();
            let failure = replay(file, trace.to_string()).unwrap_err();
            let complaint = format!("`{field}`: expected 12345, got ");
            assert!(failure.contains(&complaint), "{failure}");
        }
    }
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let text = format!("\u{feff}{TRACE}\r\n\r\n{TRACE}\r\n");
    assert_eq!(replay("more-circuit-breakers.jsonl", text), Ok(2));
}

#[test]
fn a_folder_has_to_hold_traces_of_known_policies() {
    let name = format!("traces-{}", std::process::id());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let complaint = || Recording::in_folder(&folder).unwrap_err().to_string();
    assert!(complaint().starts_with("cannot read"));

    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("README.md"), "notes").unwrap();
    assert!(complaint().ends_with("holds no .jsonl file"));

    fs::write(folder.join("circuit-breaker.jsonl"), "\n").unwrap();
    assert_eq!(complaint(), "circuit-breaker.jsonl holds no trace");

    fs::write(folder.join("circuit-breaker.jsonl"), TRACE).unwrap();
    let recordings = Recording::in_folder(&folder).unwrap();
    assert_eq!(replay_all(&recordings).unwrap(), 1);

    fs::write(folder.join("cache.jsonl"), TRACE).unwrap();
    assert!(complaint().contains("cache.jsonl must include its policy"));
    fs::remove_dir_all(folder).unwrap();
}
