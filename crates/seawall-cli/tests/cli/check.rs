//! `seawall check`.

use serde_json::{Value, json};

use crate::command::{Finished, among, finish, seawall};

const PARTNER: &str = "seawall:
  pipelines:
    partner:
      timeout: {timeout-duration: 2s}
      retry: {max-attempts: 3, wait-duration: 100ms}
      attempt-timeout: {timeout-duration: 500ms}
";

fn check(text: &str, flags: &str) -> Finished {
    among(
        &[("app.yml", text)],
        seawall(&format!("check app.yml {flags}")),
    )
}

fn parsed(finished: &Finished) -> Value {
    serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"))
}

fn attempts(finished: &Finished) -> Value {
    parsed(finished)["pipelines"]["partner"]["max-requests"].clone()
}

#[test]
fn a_valid_file_is_shown_with_its_arithmetic() {
    let finished = check(PARTNER, "--deny-warnings");
    assert_eq!((finished.code, &*finished.stderr), (Some(0), ""));
    let mut lines = finished.stdout.lines().map(str::trim);
    for expected in [
        "partner (seawall)",
        "1. timeout (total)",
        "timeout-duration: 2s",
        "2. retry",
        "wait-duration: 100ms",
        "3. timeout (attempt)",
        "Worst case: 1.7s",
        "retry: 3 × 500ms + waits of 200ms = 1.7s",
        "Most requests for one call: 3",
        "Valid: 1 pipeline, 0 errors, 0 warnings.",
    ] {
        assert!(
            lines.any(|line| line == expected),
            "no {expected:?} in\n{}",
            finished.stdout
        );
    }
}

#[test]
fn json_has_the_stages_and_the_worst_case() {
    let json = parsed(&check(&PARTNER.replace("2s", "1s"), "--json"));
    let partner = &json["pipelines"]["partner"];
    assert_eq!(json["valid"], true);
    assert_eq!(partner["stages"][0]["policy"], "timeout");
    assert_eq!(
        partner["stages"][0]["settings"],
        json!({"timeout-duration-ms": 1000, "idle-timeout-ms": null})
    );
    assert_eq!(partner["worst-case-ms"], 1000);
    assert_eq!(partner["worst-case-without-deadline-ms"], 1700);
    let warning = &json["diagnostics"][0];
    assert_eq!(
        (&warning["severity"], &warning["line"]),
        (&json!("warning"), &json!(5))
    );
    assert_eq!(
        warning["key"],
        "seawall.pipelines.partner.retry.max-attempts"
    );
}

#[test]
fn an_error_is_shown_in_its_line_and_exits_with_1() {
    let finished = check(&PARTNER.replace("max-attempts", "max-atempts"), "");
    assert_eq!(finished.code, Some(1));
    for piece in [
        "app.yml:5:15",
        "retry: {max-atempts: 3",
        "did you mean `max-attempts`?",
        "Invalid: ",
    ] {
        assert!(finished.stdout.contains(piece), "{}", finished.stdout);
    }
}

#[test]
fn java_classes_are_waived_with_a_warning_that_can_be_denied() {
    let file = "resilience4j.retry.instances.a.ignore-exceptions: com.example.Oops";
    for (flags, code) in [("--json", 0), ("--json --deny-warnings", 1)] {
        let finished = check(file, flags);
        let json = parsed(&finished);
        assert_eq!(
            (finished.code, &json["valid"]),
            (Some(code), &json!(code == 0))
        );
        assert_eq!(json["diagnostics"][0]["severity"], "warning");
    }
}

#[test]
fn later_files_profiles_and_the_environment_override() {
    let files = [
        ("app.yml", PARTNER),
        (
            "app-prod.properties",
            "seawall.pipelines.partner.retry.max-attempts=5",
        ),
        (
            "more.toml",
            "seawall.pipelines.partner.retry.max-attempts = 4",
        ),
    ];
    assert_eq!(
        attempts(&among(&files, seawall("check app.yml more.toml --json"))),
        4
    );
    assert_eq!(
        attempts(&among(
            &files,
            seawall("check app.yml --profile prod --json")
        )),
        5
    );
    let mut command = seawall("check app.yml --profile prod --json");
    command.env("SEAWALL_PIPELINES_PARTNER_RETRY_MAX_ATTEMPTS", "6");
    assert_eq!(attempts(&among(&files, command)), 6);
}

#[test]
fn a_missing_file_is_invalid_and_no_file_is_a_usage_error() {
    let finished = among(&[], seawall("check gone.yml --json"));
    assert_eq!(
        (finished.code, &parsed(&finished)["valid"]),
        (Some(1), &json!(false))
    );
    assert_eq!(parsed(&finished)["diagnostics"][0]["file"], "gone.yml");
    assert_eq!(finish(&mut seawall("check")).code, Some(2));
}

#[test]
fn a_name_cannot_write_to_the_terminal() {
    let finished = check(
        r#"seawall.pipelines: {"\e[2J\nValid": {retry: {"\e[2J": 1}}}"#,
        "",
    );
    assert!(
        finished.stdout.contains("[2J") && !finished.stdout.contains('\x1b'),
        "{finished:?}"
    );
}

#[test]
fn the_schema_is_printed() {
    let schema = parsed(&finish(&mut seawall("check --schema")));
    assert!(schema["definitions"]["retry"]["properties"]["max-attempts"].is_object());
}
