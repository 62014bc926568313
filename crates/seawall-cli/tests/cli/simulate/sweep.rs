use serde_json::Value;

use super::*;

/// It cuts the slow answers of the second scenario, among others.
const HASTY: (&str, &str) = ("hasty.yml", "seawall.pipelines.hasty.timeout: 1s");

#[test]
fn a_sweep_lists_the_worst_harm_first_with_files_that_replay_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = seawall("simulate --sweep 6 --seed 3 --config hasty.yml --json --keep");
    command.arg(folder.path().join("found"));
    let finished = among(&[HASTY], command);
    assert_eq!(finished.code, Some(0), "{finished:?}");
    let sweep: Value = serde_json::from_str(&finished.stdout).unwrap();
    let harmed = sweep["harmed"].as_array().unwrap();
    let lost = |it: &Value| it["bare"].as_f64().unwrap() - it["guarded"].as_f64().unwrap();
    assert!(
        harmed.len() >= 2 && harmed.is_sorted_by(|a, b| lost(a) >= lost(b)),
        "{sweep}"
    );

    for found in harmed {
        let mut replay = seawall("simulate --config hasty.yml --json --scenario");
        replay.arg(found["file"].as_str().unwrap());
        let replayed = among(&[HASTY], replay);
        let guarded = &clients(&replayed)["guarded"];
        assert_eq!(guarded["success-rate"], found["guarded"]);
        assert_eq!(guarded["possible-success-rate"], found["possible"]);
        assert!(!replayed.stderr.contains("warning"), "{replayed:?}");
    }
}

#[test]
fn a_sweep_that_finds_no_harm_says_so() {
    let finished = simulate(&[], "--sweep 2");
    assert!(
        finished.stdout.contains("in 0 of 2 scenarios"),
        "{finished:?}"
    );
}

#[test]
fn a_sweep_takes_no_scenario_and_needs_a_count() {
    assert_refused(
        &simulate(&[], "--sweep 3 --scenario outage"),
        2,
        &["--sweep"],
    );
    assert_refused(&simulate(&[], "--sweep 0"), 2, &["--sweep"]);
    assert_refused(&simulate(&[], ""), 2, &["--scenario"]);
}

#[test]
fn percentiles_must_both_be_there_and_in_order() {
    assert_refused(
        &play("service.latency.p50: 5ms", ""),
        1,
        &["both `p50` and `p99`"],
    );
    assert_refused(
        &play("service.latency: {p50: 5ms, p99: 4ms}", ""),
        1,
        &["p99", "from the median"],
    );
    assert_refused(
        &play("service.latency: {p50: 5ms, p95: 9ms}", ""),
        1,
        &["p95"],
    );
}
