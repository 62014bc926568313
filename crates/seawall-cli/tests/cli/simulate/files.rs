//! Scenario files.

use super::*;

#[test]
fn a_file_can_say_what_a_built_in_scenario_does() {
    let scenario = "
preset: adaptive
traffic: {rate: 160/s, clients: 1, timeout: 200ms}
service: {workers: 2, latency: 10ms, jitter: 20%}
faults: [{from: 30s, until: 40s, workers: 1}]
";
    let built_in = simulate(&[], "--scenario retry-storm --scale 0.1 --json");
    assert_eq!(clients(&play(scenario, "--json")), clients(&built_in));
}

#[test]
fn every_syntax_and_spelling_gives_the_same_result() {
    let toml = "duration = '12 seconds'\n[traffic]\nrate = 100\nclients = 2\n\
        [service]\nworkers = 4\nlatency = '0.02s'\n\
        [[faults]]\nfrom = 'PT2S'\nuntil = '4s'\nfailure_rate = '100%'\n";
    let json = r#"{"duration": "12s", "traffic.rate": 1e2, "traffic.clients": 2,
        "service": {"workers": 4, "latency": "20ms"},
        "faults": [{"from": "2s", "until": "4s", "failureRate": 100}]}"#;
    let windows = format!("\u{feff}{}", SHORT.replace('\n', "\r\n"));
    let expected = clients(&play(SHORT, "--json"));
    for file in [("s.toml", toml), ("s.json", json), ("s.yaml", &windows)] {
        let finished = simulate(&[file], &format!("--scenario {} --json", file.0));
        assert_eq!(clients(&finished), expected, "{}", file.0);
    }
}

#[test]
fn the_files_in_the_manual_run() {
    let manual = include_str!("../../../../../docs/tuning.md");
    let blocks = manual.split("```yaml\n").skip(1);
    let blocks = Vec::from_iter(blocks.map(|rest| rest.split_once("```").unwrap().0));
    let files = [("c.yml", blocks[0]), ("s.yml", blocks[1])];
    let finished = simulate(&files, "--scenario s.yml --config c.yml --scale 0.1 --json");
    assert!(clients(&finished)["guarded"]["goodput"].is_f64());
    assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
}

#[test]
fn every_problem_is_reported_with_its_line() {
    let scenario = "\
duraton: 10s
traffic:
  rate: fast
  workers: 3
service:
  latency: 10
  failure-rate: 150
faults:
  - from: 5s
    until: 2s
    slow-rate: 0.05
";
    let pieces = [
        ("unknown key `duraton`; did you mean `duration`?", 1),
        (
            "`rate` is `fast`, but must be a number of calls a second",
            3,
        ),
        ("`workers` belongs beneath `service`", 4),
        ("`latency` is `10`, but must be a duration with a unit", 6),
        ("`failure-rate` must be from 0 to 100", 7),
        ("`until` must be after the fault begins, at 5s", 10),
        ("write 5% or 0.05%", 11),
    ];
    let finished = play(scenario, "--json");
    assert_refused(&finished, 1, &["the scenario is invalid"]);
    let reported = Vec::from_iter(finished.stderr.split("error: ").skip(1));
    assert_eq!(reported.len(), pieces.len() + 1, "{}", finished.stderr);
    for (text, (piece, line)) in reported.iter().zip(pieces) {
        assert!(
            text.contains(piece) && text.contains(&format!("s.yml:{line}:")),
            "{text}"
        );
    }
}

#[test]
fn what_is_not_a_scenario_is_refused() {
    for (scenario, piece) in [
        ("", "the file is empty"),
        ("- 1", "must hold keys"),
        ("traffic: [", "s.yml:"),
        ("faults: {from: 1s, workers: 0}", "`faults` must be a list"),
        (
            "faults: [{from: 3m, workers: 0}]",
            "before the scenario ends",
        ),
        ("preset: fast", "one of standard, adaptive, hedged"),
        ("duration:", "`duration` is empty"),
        ("network: {loss: 1%}", "has no such key"),
        ("duration: 1.5s", "whole seconds"),
        ("traffic.rate: 0", "from 1 to 100000000 calls"),
    ] {
        assert_refused(&play(scenario, ""), 1, &[piece]);
    }
}

#[test]
fn an_oversized_scenario_is_refused() {
    let faults = format!("faults:\n{}", "- {workers: 1}\n".repeat(1001));
    for (scenario, piece) in [
        ("{duration: 1h, traffic.rate: 1000000}", "it has 3600000000"),
        ("duration: 2d", "to 1 day"),
        ("traffic.clients: 5000", "from 1 to 1000"),
        (&faults, "at most 1000"),
        (&"#".repeat(5 << 20), "larger than the limit"),
    ] {
        assert_refused(&play(scenario, ""), 1, &[piece]);
    }
}

#[test]
fn a_fault_that_changes_nothing_gets_a_warning() {
    let finished = play(&format!("{SHORT}  - from: 6s"), "");
    assert_eq!(finished.code, Some(0));
    assert!(finished.stderr.contains("this fault changes nothing"));
}

#[test]
fn the_guarded_client_of_several_replicas_has_a_balancer() {
    let scenario = "duration: 10s\ntraffic.rate: 100\nreplicas: 3\nfaults: [{from: 2s, replica: 3, down: true}]";
    let figures = clients(&play(scenario, "--json"));
    assert_eq!(figures["guarded"]["success-rate"], 1.0);
    assert!(figures["bare"]["success-rate"].as_f64() < Some(0.8));
    assert!(
        play(scenario, "")
            .stdout
            .contains("2 s to the end, replica 3: down")
    );
    for number in ["0", "4"] {
        let finished = play(
            &scenario.replace("replica: 3", &format!("replica: {number}")),
            "",
        );
        assert!(
            finished.stderr.contains("`replica` must be from 1 to 3"),
            "{finished:?}"
        );
    }
}
