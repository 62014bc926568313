//! Relaxed names, lists, placeholders, profiles and the environment.

use serde_json::{Value, json};

use crate::support::{Checked, Folder, check, check_properties, loader};

const ATTEMPTS: &str = "resilience4j.retry.instances.backendA.max-attempts";

#[track_caller]
fn attempts(checked: &Checked) -> &Value {
    &checked.errors(&[]).settings("backendA", "retry")["max-attempts"]
}

fn with_variables(text: &str, variables: &[(&str, &str)]) -> Checked {
    Checked::of(
        loader()
            .text("app.yml", text)
            .environment(variables.iter().copied()),
    )
}

#[test]
fn keys_may_be_dotted_nested_and_in_any_case() {
    for file in [
        "resilience4j: {retry: {instances: {backendA: {maxAttempts: 8}}}}",
        "resilience4j.retry: {instances.backendA: {max_attempts: 8}}",
        "Resilience4J.Retry..INSTANCES[backendA].MAX-ATTEMPTS: 8",
        "base: &base {max-attempts: 8, wait-duration: 1}\nresilience4j.retry.instances.backendA: {<<: *base, wait-duration: 2}",
    ] {
        assert_eq!(attempts(check(file).is_clean()), 8, "{file}");
    }
}

#[test]
fn a_key_that_is_set_twice_is_reported() {
    check("seawall.defaults.retry:\n  max-attempts: 2\n  max-attempts: 3")
        .errors(&[(3, "duplicate key")]);
    let twice = check_properties(&format!("{ATTEMPTS}=2\n{ATTEMPTS}=3"));
    assert_eq!(attempts(twice.warnings(&[(2, "set twice")])), 3);
}

#[test]
fn lists_have_every_spelling_and_are_replaced_whole() {
    let key = "seawall.defaults.retry.retry-exceptions";
    let expected = || json!({"retry-exceptions": ["io", "timeout"]});
    for file in [
        format!("{key}=io, timeout"),
        format!("{key}[]=io,timeout"),
        format!("{key}[1]=timeout\n{key}[0]=io"),
        format!("{key}=io,\\\n    timeout"),
        format!("{key}[0]=any\n{key}[1]=any\n{key}[2]=any\n#---\n{key}[0]=io\n{key}[1]=timeout"),
    ] {
        check_properties(&file)
            .is_clean()
            .has("default", "retry", expected());
    }
    check(&format!("{key}: [any]\n---\n{key}: []")).has(
        "default",
        "retry",
        json!({"retry-exceptions": []}),
    );
    check_properties(&format!("{key}[0]=io\n{key}[2]=timeout")).errors(&[(2, "no gap")]);
    check_properties("resilience4j.retry.instances.a.retry-exceptions=[java.io.IOException]")
        .errors(&[(1, "without brackets")]);
}

#[test]
fn placeholders_look_in_the_environment_and_then_at_other_keys() {
    for (value, expected) in [
        ("${TRIES}", 7),
        ("${app.tries}", 8),
        ("${app.from-env}", 6),
        ("${UNSET:9}", 9),
        ("${UNSET:${ALSO_UNSET:${TRIES}}}", 7),
        ("1${UNSET:}${app.tries}", 18),
        ("${app.${app.which}}", 8),
    ] {
        let file = format!(
            "app: {{tries: 8, from-env: 1, which: tries, other: '${{UNSET}}'}}\n{ATTEMPTS}: {value}"
        );
        let checked = with_variables(&file, &[("TRIES", "7"), ("APP_FROMENV", "6")]);
        assert_eq!(attempts(checked.is_clean()), expected, "{value}");
    }
    check(&format!("{ATTEMPTS}: ${{UNSET}}")).errors(&[(1, "an unresolved placeholder")]);
    check(&format!("a: ${{b}}\nb: ${{a}}\n{ATTEMPTS}: ${{a}}")).errors(&[(3, "circular")]);
}

#[test]
fn a_document_applies_when_its_profile_expression_holds() {
    for (condition, profiles, applies) in [
        ("spring.config.activate.on-profile: prod", "prod", true),
        ("spring.config.activate.on-profile: prod", "", false),
        ("spring.config.activate.on-profile: default", "", true),
        ("spring.config.activate.on-profile: default", "prod", false),
        (
            "spring.config.activate.on-profile: [dev, prod]",
            "prod",
            true,
        ),
        (
            "spring.config.activate.on-profile: 'prod & !(eu | uk)'",
            "prod,us",
            true,
        ),
        (
            "spring.config.activate.on-profile: 'prod & !(eu | uk)'",
            "prod, uk",
            false,
        ),
        ("spring: {profiles: docker}", "docker", true),
        ("spring: {profiles: docker}", "", false),
    ] {
        let file = format!("{ATTEMPTS}: 1\n---\n{condition}\n{ATTEMPTS}: 2");
        let checked = Checked::of(loader().text("app.yml", &file).profile(profiles));
        assert_eq!(
            attempts(checked.is_clean()) == 2,
            applies,
            "{condition} under {profiles:?}"
        );
    }
    check("spring.config.activate.on-profile: a & b | c")
        .errors(&[(1, "not a profile expression")]);
}

#[test]
fn the_file_or_the_environment_can_activate_a_profile() {
    let document = |profile, value| {
        format!("---\nspring.config.activate.on-profile: {profile}\n{ATTEMPTS}: {value}\n")
    };
    let documents = document("a", 2) + &document("b", 3);
    let file =
        format!("stage: a\nspring.profiles: {{active: '${{stage}}', group.all: b}}\n{documents}");
    assert_eq!(attempts(&check(&file)), 2);
    assert_eq!(
        attempts(&with_variables(&file, &[("SPRING_PROFILES_ACTIVE", "all")])),
        3
    );
    assert_eq!(
        attempts(&Checked::of(loader().text("app.yml", &file).profile("b"))),
        3
    );
}

#[test]
fn sources_override_each_other_in_springs_order() {
    let folder = Folder::new();
    let mut loader = loader().file(folder.path("")).profile("prod");
    for (name, value) in [
        ("application.yml", 1),
        ("application.properties", 2),
        ("application-prod.yml", 3),
    ] {
        folder.write(name, format!("{ATTEMPTS}: {value}"));
        assert_eq!(attempts(&Checked::of(loader.clone())), value);
    }
    let variable = (
        "RESILIENCE4J_RETRY_INSTANCES_BACKENDA_MAXATTEMPTS",
        "4".to_owned(),
    );
    loader = loader.environment([variable.clone()]);
    assert_eq!(attempts(&Checked::of(loader.clone())), 4);
    loader = loader.environment([
        variable,
        ("SPRING_APPLICATION_JSON", json!({ATTEMPTS: 5}).to_string()),
    ]);
    assert_eq!(attempts(&Checked::of(loader.clone())), 5);
    assert_eq!(attempts(&Checked::of(loader.set(ATTEMPTS, "6"))), 6);
}

#[test]
fn variables_reach_every_format() {
    let file = "resilience4j.retry.backends.my-api.max-attempts: 2\nriptide.clients.web.threads.max-size: 2";
    let checked = with_variables(
        file,
        &[
            ("RESILIENCE4J_RETRY_INSTANCES_MY_API_MAX_ATTEMPTS", "4"),
            (
                "RESILIENCE4J_RETRY_INSTANCES_MYAPI_IGNOREEXCEPTIONS_0",
                "java.net.ConnectException",
            ),
            (
                "RESILIENCE4J_BULKHEAD_INSTANCES_NEW_MAXCONCURRENTCALLS",
                "5",
            ),
            ("RIPTIDE_CLIENTS_WEB_THREADS_MAXSIZE", "6"),
            ("SEAWALL_PIPELINES_OURS_RETRY_BUDGET_PERCENT", "7"),
            ("FIREFLY_SERVICE_HOST", "not ours"),
        ],
    );
    (checked.is_clean().has(
        "my-api",
        "retry",
        json!({"max-attempts": 4, "ignore-exceptions": ["connect"]}),
    ))
    .has("new", "bulkhead", json!({"max-concurrent-calls": 5}))
    .has(
        "web",
        "thread-pool-bulkhead",
        json!({"max-thread-pool-size": 6}),
    )
    .has("ours", "retry", json!({"budget.percent": 7}));

    with_variables(
        "",
        &[(
            "FIREFLY_DATA_ORCHESTRATION_RESILIENCY_RETRYMAXATTEMPTS",
            "8",
        )],
    )
    .has("default", "retry", json!({"max-attempts": 8}));
    with_variables("", &[("HYSTRIX_THREADPOOL_DEFAULT_CORESIZE", "9")]).has(
        "default",
        "thread-pool-bulkhead",
        json!({"core-thread-pool-size": 9}),
    );
}

#[test]
fn a_bad_variable_is_reported_by_its_name() {
    let (bad, stray) = (
        "SEAWALL_DEFAULTS_RETRY_MAXATTEMPTS",
        "SEAWALL_PIPELINES_A_RETRY_MAXATEMPTS",
    );
    let checked = with_variables("", &[(bad, "many"), (stray, "2")]);
    checked
        .errors(&[(0, "`many`")])
        .warnings(&[(0, "names no key")]);
    let keys: Vec<_> = checked
        .report
        .diagnostics()
        .iter()
        .filter_map(|it| it.key())
        .collect();
    assert_eq!(keys, [stray, bad]);
}

#[test]
fn a_name_in_two_formats_is_reported_and_ours_wins() {
    let checked = check(&format!(
        "{ATTEMPTS}: 2\nseawall.pipelines.backendA.retry.max-attempts: 4"
    ));
    assert_eq!(
        attempts(checked.warnings(&[(1, "`seawall` also sets the pipeline `backendA`")])),
        4
    );
}

#[test]
fn an_import_is_reported_unless_its_file_is_loaded_too() {
    let file = "seawall.defaults.preset: standard
spring.config.import:
  - optional:classpath:config/limits.yml
  - 'configserver:'
---
spring.config.import: file:a.yml, file:b.yml
---
spring.config.activate.on-profile: prod
spring.config.import: prod.yml";
    let always = [(4, "`configserver:` is not"), (6, "a.yml"), (6, "b.yml")];
    check(file).warnings(&[&[(3, "limits.yml` is not imported")], &always[..]].concat());

    let folder = Folder::new();
    let both = (loader().text("app.yml", file)).file(folder.write("limits.yml", ""));
    Checked::of(both).warnings(&always);

    let variable = [("SPRING_CONFIG_IMPORT", "vault://")];
    with_variables("seawall.defaults.preset: standard", &variable).warnings(&[(0, "`vault://`")]);
}

#[test]
fn an_import_is_reported_without_its_credentials_or_its_query() {
    let (plain, last) = ("seawall.defaults.preset: standard", "`file:b.yml` is not");
    for (location, shown) in [
        (
            "configserver:https://cfg/app?token=s3cret",
            "`configserver:https://cfg/app`",
        ),
        ("https://cfg/app?sig=s3cret,s3cret", "`https://cfg/app`"),
        ("https://bob:s3cret,s3cret@cfg", "*@cfg`"),
        ("https://bob:s3cret?s3cret@cfg", "`https://*"),
        ("https://cfg/é?user=bob@home&sig=s3cret", "`https://*"),
    ] {
        let list = format!("{location},file:b.yml");
        let in_a_file = check(&format!("{plain}\nspring.config.import: {list}"));
        let in_a_variable = with_variables(plain, &[("SPRING_CONFIG_IMPORT", &list)]);
        for (checked, line) in [(in_a_file, 2), (in_a_variable, 0)] {
            for warning in checked.report.diagnostics() {
                assert!(!warning.to_string().contains("s3cret"), "{warning}");
            }
            checked.warnings(&[(line, shown), (line, last)]);
        }
    }
}

#[test]
fn a_short_form_for_an_undeclared_pipeline_is_answered_with_the_long_form() {
    let with =
        |name: &str| with_variables("seawall.defaults.retry.max-attempts: 2", &[(name, "1m")]);
    for key in ["TIMEOUT", "ATTEMPT_TIMEOUT"] {
        let short = format!("SEAWALL_PIPELINES_REPORTS_{key}");
        let long = format!("{short}_DURATION");
        let advice = format!("the pipeline `reports` is not declared; the long form `{long}`");
        with(&short).warnings(&[(0, &advice)]);
        with(&long).is_clean().pipeline("reports");
    }
}

#[test]
fn a_profile_in_another_case_is_not_active_and_gets_a_warning() {
    let file = format!("{ATTEMPTS}: 2\n---\nspring.config.activate.on-profile: eu\n{ATTEMPTS}: 5");
    let with = |profile| Checked::of(loader().text("app.yml", &file).profile(profile));
    assert_eq!(
        attempts(with("EU").warnings(&[(3, "`eu` is not active, but `EU` is")])),
        2
    );
    assert_eq!(attempts(with("eu,EU").is_clean()), 5);
    assert_eq!(attempts(with("us").is_clean()), 2);
}
