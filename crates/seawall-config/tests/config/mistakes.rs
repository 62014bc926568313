//! A newcomer's first guesses either work, or get one message that says what to write.

use seawall::TestClock;
use serde_json::{Value, json};

use crate::support::{Checked, check, check_properties, loader};

fn lasts(milliseconds: u32) -> Value {
    json!({"timeout-duration-ms": milliseconds})
}

#[test]
fn a_timeout_may_be_a_single_value() {
    (check("seawall.pipelines.a: {timeout: 2s, attempt-timeout: '${LIMIT:300ms}'}").is_clean())
        .has("a", "total", lasts(2000))
        .has("a", "attempt", lasts(300));
    let properties = check_properties("seawall.defaults.timeout=1s");
    properties.is_clean().has("default", "total", lasts(1000));
    for (value, message) in [
        (
            "300",
            "`timeout` is `300`, but must be a duration with a unit",
        ),
        ("0s", "`timeout` is `0s`, but must be above zero"),
        ("[1s]", "`timeout` takes one value, not a list"),
    ] {
        check(&format!("seawall.defaults.timeout: {value}")).errors(&[(1, message)]);
    }
    let schema: Value = serde_json::from_str(&seawall_config::json_schema()).unwrap();
    let takes_text = |block: &str| schema["definitions"][block]["type"][2] == "string";
    assert_eq!(
        ["timeout", "attempt-timeout", "retry"].map(takes_text),
        [true, true, false]
    );
}

#[test]
fn of_a_timeouts_two_forms_the_later_document_wins() {
    let (short, long) = (
        "seawall.defaults.timeout: 1s\n",
        "seawall.defaults.timeout.duration: 2s\n",
    );
    for (documents, winner) in [([short, long], 2000), ([long, short], 1000)] {
        (check(&documents.join("---\n")).is_clean()).has("default", "total", lasts(winner));
    }
    check(&[long, short].concat()).warnings(&[(2, "under two names")]);
    let off = check(&format!(
        "{short}---\nseawall.defaults.timeout.enabled: false"
    ));
    assert_eq!(off.is_clean().order("default"), [""; 0]);
}

#[test]
fn a_variable_sets_the_short_form_of_a_declared_pipeline() {
    let with = |name: &str| {
        let file = loader().text("app.yml", "seawall.pipelines.a.timeout.duration: 9s");
        Checked::of(file.environment([(format!("SEAWALL_PIPELINES_A_{name}"), "1s")]))
    };
    with("TIMEOUT").is_clean().has("a", "total", lasts(1000));
    (with("ATTEMPT_TIMEOUT").is_clean()).has("a", "attempt", lasts(1000));
    with("RATE_LIMITER_TIMEOUT").warnings(&[(0, "names no key")]);
}

#[test]
fn a_value_in_place_of_keys_is_answered_with_an_example_that_loads() {
    let schema: Value = serde_json::from_str(&seawall_config::json_schema()).unwrap();
    let blocks = schema["definitions"].as_object().unwrap().iter();
    let blocks = blocks.filter(|(name, it)| *name != "pipeline" && it.get("pattern").is_none());
    let mut keys: Vec<_> = blocks
        .map(|(name, _)| format!(".defaults.{name}"))
        .collect();
    assert_eq!(keys.len(), 12);
    keys.extend(["", ".pipelines.a", ".caches.a", ".keyed.a"].map(String::from));
    for key in keys {
        let checked = check(&format!("seawall{key}: 3"));
        let expected = [(1, "an example is `"), (1, "`endpoints` is a list of 0")];
        let problems = checked
            .errors(&expected[..1 + usize::from(key.ends_with("balancer"))])
            .report
            .diagnostics();
        let example = problems
            .iter()
            .find_map(|it| it.message().split_once("example is "));
        let example = example.unwrap().1.trim_matches('`');
        check(&format!("seawall{key}: {example}")).errors(&[]);
    }
    check("seawall.defaults.retry.budget: 20").errors(&[(1, "one of its keys is `")]);
}

#[test]
fn a_key_is_called_by_the_name_that_was_written() {
    for (keys, message) in [
        ("timeout.duration: 300", "`duration` is `300`"),
        (
            "timeout.timeoutDuration: 300",
            "`timeout-duration` is `300`",
        ),
        ("rate-limiter.period: 0s", "`period` is 0s"),
        ("rate-limiter.limit: [1]", "`limit` takes one value"),
        ("retry.retry-on: [{a: b}]", "an item of `retry-on`"),
        (
            "thread-pool: {core-threads: 3, max-threads: 2}",
            "`max-threads`",
        ),
        (
            "circuit-breaker: {failure-threshold: 3/5, failure-rate: 10}",
            "`failure-rate`",
        ),
    ] {
        check(&format!("seawall.defaults: {{{keys}}}")).errors(&[(1, message)]);
    }
    let waived = loader().text("app.yml", "seawall.defaults.retry.retry-on: [gone]");
    Checked::of(waived.waive("gone")).warnings(&[(1, "nothing is left of `retry-on`")]);
}

#[test]
fn a_block_that_is_indented_too_little_gets_one_message() {
    for part in [
        "rate-limiter:\n      limit: 50\n      period: 1s",
        "http: {base-url: 'http://shop.example'}",
        "timeout: 1s",
        "preset: standard",
    ] {
        check(&format!("seawall:\n  pipelines:\n    inbound:\n    {part}"))
            .errors(&[(4, "is read as a pipeline's name here; indent it")])
            .warnings(&[]);
    }
    check("seawall:\n  defaults:\n  retry: {max-attempts: 2}")
        .errors(&[(3, "it belongs beneath `defaults`")]);
    check("seawall.pipelines: {http: {timeout: 1s}, retry: {preset: standard}}").is_clean();
    check("seawall.pipelines.order.retyr: {}").errors(&[(1, "did you mean `retry`?")]);
}

#[test]
fn a_fallback_is_said_to_be_set_in_code() {
    for key in [
        "fallback",
        "pipelines.a.fallback",
        "defaults.retry.fallbackMethod",
    ] {
        check(&format!("seawall.{key}: secondary")).errors(&[(1, "fallbacks are set in code")]);
    }
}

#[test]
fn a_misspelt_root_is_pointed_at() {
    let meant = [(
        2,
        "nothing beneath `seawal` is read; did you mean `seawall`?",
    )];
    let file = "port: 80\nseawal:\n  pipelines:\n    inbound: {retry: {}}";
    check(file).errors(&meant).warnings(&[]);
    let error = loader().text("app.yml", file).load().unwrap_err();
    assert!(error.to_string().contains("app.yml:2"), "{error}");
    let beside_policies = check(&format!("{file}\nseawall.defaults.preset: standard"));
    beside_policies.errors(&[]).warnings(&meant);
    for (key, root) in [
        ("ripitde.clients.a.base-url", "`riptide`?"),
        ("histrix.command.a.circuitBreaker.enabled", "`hystrix`?"),
        (
            "firfly.data.enrichment.providers.a.retry-enabled",
            "`firefly`?",
        ),
    ] {
        check(&format!("{key}: true")).warnings(&[(1, root)]);
    }
    check("pipelines.a.preset: standard").warnings(&[(1, "belongs beneath `seawall`")]);
}

#[test]
fn other_applications_keys_are_left_alone() {
    let theirs =
        "firewall.data.rules: 3\nfirefox.data.folder: x\nseawalk.pipelines.build.steps: 2\n";
    check(&format!("{theirs}seawall.defaults.preset: standard")).is_clean();
    let alone = check(theirs);
    alone.errors(&[]).warnings(&[(0, "no policies were found")]);
}

/// `PipelineSettings::timeout` refuses this in code.
#[test]
fn a_timeout_that_never_expires_is_only_a_warning_in_a_file() {
    let file =
        |inner: &str| format!("seawall.pipelines.a:\n  timeout: 1s\n  attempt-timeout: {inner}");
    check(&file("2s")).warnings(&[(3, "never expires")]);
    for inner in ["1s", "2s"] {
        let config = loader().text("app.yml", &file(inner)).load().unwrap();
        let registry = config.registry_with_clock(&TestClock::manual()).unwrap();
        assert_eq!(registry.pipeline("a").unwrap().policies().len(), 2);
    }
}
