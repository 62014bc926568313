//! The shortest run passes, and each check fails when it should. Every run is a process of its own,
//! as the soak measures the whole of one.

use std::process::Command;

/// The lines that say what failed.
fn failures(arguments: &[&str]) -> Vec<String> {
    let mut soak = Command::new(env!("CARGO_BIN_EXE_seawall-soak"));
    // Printing one would load the symbols, which stay in memory.
    soak.env("RUST_BACKTRACE", "0");
    let output = soak.args(arguments).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    println!("{report}{}", String::from_utf8_lossy(&output.stderr));
    let failures = report
        .lines()
        .filter_map(|line| line.strip_prefix("FAILED "));
    let failures: Vec<_> = failures.map(str::to_owned).collect();
    assert_eq!(output.status.code(), Some(i32::from(!failures.is_empty())));
    failures
}

fn assert_found(sabotage: &str, expected: &[&str]) {
    let failures = failures(&["--sabotage", sabotage]);
    assert_eq!(failures.len(), expected.len(), "{failures:#?}");
    for (failure, expected) in failures.iter().zip(expected) {
        assert!(failure.starts_with(expected), "{failure}");
    }
}

#[test]
fn a_short_run_passes() {
    assert_eq!(failures(&["--seconds", "0"]), [""; 0]);
}

#[test]
fn leaked_memory_is_found() {
    assert_found(
        "memory",
        &["growth: heap", "growth: resident memory", "remains: heap"],
    );
}

#[test]
fn leaked_threads_are_found() {
    assert_found("thread", &["growth: threads", "remains: threads"]);
}

#[test]
fn a_forgotten_permit_is_found_in_the_metrics_and_by_filling_the_bulkhead() {
    let expected = [
        "capacity: bulkhead writes, calls inside",
        "capacity: bulkhead writes, slots and queue",
    ];
    assert_found("permit", &expected);
}

#[test]
fn a_forgotten_probe_is_found() {
    assert_found(
        "probe",
        &[
            "capacity: sabotaged still has calls",
            "capacity: circuit breaker sabotaged cannot close",
        ],
    );
}

#[test]
fn one_call_that_is_missing_from_the_tally_is_found() {
    assert_found("count", &["counters: writes"]);
}

#[test]
fn an_unplanned_panic_is_found_even_if_it_is_caught() {
    assert_found("panic", &["panics: unplanned"]);
}
