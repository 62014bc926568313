//! The flags, and what is printed.

use serde_json::Value;

use super::*;

#[test]
fn json_has_every_figure_of_every_client() {
    let clients = clients(&simulate(&[], "--scenario retry-storm --scale 0.1 --json"));
    for name in ["bare", "retrying", "guarded"] {
        for key in [
            "success-rate",
            "goodput",
            "p99-ms",
            "amplification",
            "fault-amplification",
        ] {
            assert!(clients[name][key].as_f64().unwrap() > 0.0, "{name} {key}");
        }
        let count = |key| clients[name][key].as_u64().unwrap();
        let ends = ["succeeded", "failed", "rejected"].map(count);
        assert_eq!(count("calls"), ends.iter().sum::<u64>());
    }
    assert_eq!(clients["bare"]["amplification"], 1.0);
    assert_eq!(clients["retrying"].get("recovery-s"), Some(&Value::Null));
    assert!(clients["guarded"]["recovery-s"].as_f64().unwrap() <= 10.0);
}

#[test]
fn the_same_seed_gives_the_same_bytes() {
    for format in ["", "--json"] {
        let printed = |seed| play(SHORT, &format!("--seed {seed} {format}")).stdout;
        assert_eq!(printed(7), printed(7));
        assert_ne!(printed(7), printed(8).replace("seed 8", "seed 7"));
    }
}

#[test]
fn the_text_says_what_was_simulated_and_has_a_table_and_charts() {
    let text = play(SHORT, "").stdout;
    for piece in [
        "100 calls a second for 12 s from 2 clients",
        "4 workers, 20 ms ± 20% a request; it can finish 200 a second",
        "2 s to 4 s: 100% fail",
        "by the standard preset: timeout, retry, circuit-breaker, pacer, adaptive-limit, timeout",
        "Recovery after the last fault",
        "Load on the service, 0 to",
        "  fault     ··········━━━━━━━━━━·····",
    ] {
        assert!(text.contains(piece), "no {piece:?} in {text}");
    }
}

#[test]
fn a_preset_is_the_same_in_a_configuration_in_a_scenario_and_as_a_flag() {
    let scenario = format!("{SHORT}  - {{from: 8s, rate: 600, slow-rate: 3%}}");
    let by_flag = ["standard", "adaptive", "hedged"].map(|preset| {
        let config = format!("seawall.pipelines.orders.preset: {preset}");
        let files = [("s.yml", &*scenario), ("c.yml", &*config)];
        let flags = "--scenario s.yml --config c.yml --pipeline orders --json";
        let by_flag = clients(&play(&scenario, &format!("--preset {preset} --json")));
        assert_eq!(by_flag, clients(&simulate(&files, flags)));
        assert_eq!(
            by_flag,
            clients(&play(&format!("preset: {preset}{scenario}"), "--json"))
        );
        by_flag
    });
    assert!(by_flag[0] != by_flag[1] && by_flag[0] != by_flag[2]);
}

#[test]
fn a_pipeline_of_another_format_retries_the_modelled_failures() {
    let config = "
resilience4j.retry.instances.orders:
  maxAttempts: 4
  waitDuration: 1ms
  retryExceptions: [org.springframework.web.client.HttpServerErrorException]
";
    let scenario = "{duration: 2s, traffic: {rate: 50}, service: {failure-rate: 100}}";
    let files = [("s.yml", scenario), ("c.yml", config)];
    let clients = clients(&simulate(&files, "--scenario s.yml --config c.yml --json"));
    assert_eq!(clients["guarded"]["amplification"], 4.0);
    assert_eq!(clients["guarded"].get("p99-ms"), Some(&Value::Null));
}

#[test]
fn mistakes_on_the_command_line_say_what_is_allowed() {
    for (flags, piece) in [
        (
            "--scenario storm",
            "flaky, outage, retry-storm, overload, tail",
        ),
        ("--scenario tail --seed -1", "a whole number from 0"),
        ("--scenario tail --scale 0", "from 0.001 to 1000"),
        (
            "--scenario overload --scale 1000",
            "`rate` must be from 0 to",
        ),
        (
            "--scenario tail --preset fast",
            "standard, adaptive, hedged",
        ),
        ("--scenario tail --pipeline a", "--config"),
        (
            "--scenario tail --config c.yml --pipeline b",
            r#"there are ["a"]"#,
        ),
        (
            "--scenario tail --config c.yml --report c.yml",
            "overwrite an input",
        ),
        ("--scenario tail --report none/r.html", "does not exist"),
    ] {
        let config = [("c.yml", "seawall.pipelines.a.preset: standard")];
        assert_refused(&simulate(&config, flags), 2, &[piece]);
    }
}

#[test]
fn a_bad_configuration_stops_it() {
    let config = [("c.yml", "seawall.pipelines.a.retry.max-atempts: 3")];
    let finished = simulate(&config, "--scenario tail --config c.yml --pipeline a");
    assert_refused(&finished, 1, &["c.yml:1", "did you mean `max-attempts`?"]);
}
