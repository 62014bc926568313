use seawall::{Reason, TestClock, Usage};
use seawall_config::Config;

fn load(limiter: &str) -> Result<Config, String> {
    let text = format!(
        "seawall:\n  defaults: {{rate-limiter: {{limit-for-period: 5}}}}\n  pipelines:\n    llm:\n      rate-limiter: {limiter}\n"
    );
    Config::loader()
        .text("seawall.yml", &text)
        .load()
        .map_err(|it| it.to_string())
}

#[test]
fn requests_and_tokens_are_limited_together() {
    for limits in [
        "[60/1m, 10000 tokens/1m]",
        "['60 Requests / 60s', '10000  tokens per 1m']",
        "'60 requests/m, 10000 tokens/m'",
    ] {
        let registry = load(&format!("{{limits: {limits}}}"))
            .unwrap()
            .registry_with_clock(&TestClock::manual())
            .unwrap();
        let llm = registry.pipeline("llm").unwrap();
        let ask = |tokens| {
            llm.prepare(|_| Ok::<_, ()>(()))
                .usage(&Usage::estimate("tokens", tokens))
                .call()
                .err()?
                .reason()
        };
        assert_eq!([ask(500), ask(9501)], [None, Some(Reason::RateLimited)]);
        let left = llm
            .rate_limiter()
            .unwrap()
            .metrics()
            .limits
            .into_iter()
            .map(|it| it.available);
        assert_eq!(Vec::from_iter(left), [59, 9500]);
    }
}

#[test]
fn a_bad_limit_is_named_with_its_cause() {
    for (limiter, cause) in [
        ("{limits: [60 a minute]}", "a limit such as `60/1m`"),
        (
            "{limits: [60/1m, 70/60s]}",
            "differ in their units or their periods",
        ),
        ("{limits: [0 tokens/1m]}", "at least 1"),
        (
            "{limits: [60/1m], limit-for-period: 5}",
            "cannot both be set",
        ),
    ] {
        let error = load(limiter).unwrap_err();
        assert!(
            error.contains(cause) && error.contains("seawall.yml:5"),
            "{error}"
        );
    }
}

#[test]
fn only_the_files_of_the_jvm_borrow() {
    let jvm =
        "resilience4j.ratelimiter.instances.llm: {limit-for-period: 5, limit-refresh-period: 1s}";
    let jvm = Config::loader()
        .text("application.yml", jvm)
        .load()
        .unwrap();
    for (config, expected) in [
        (jvm, None),
        (
            load("{timeout-duration: 5s}").unwrap(),
            Some(Reason::CostTooHigh),
        ),
    ] {
        let llm = config
            .registry_with_clock(&TestClock::sleepless())
            .unwrap()
            .pipeline("llm")
            .unwrap();
        assert_eq!(
            llm.prepare(|_| Ok::<_, ()>(()))
                .cost(12)
                .call()
                .err()
                .and_then(|it| it.reason()),
            expected
        );
    }
}
