//! The Prometheus text.

use seawall::{
    AdaptiveLimit, AdaptiveThrottle, BreakerState, Bulkhead, Cache, CircuitBreaker, FaultInjector,
    Hedge, Pipeline, PipelineSettings, RateLimiter, Retry, TestClock, ThreadPool,
};
use seawall_monitor::Monitor;

use seawall_monitor::axum_0_8::Routes;

use crate::support::{Service, breaker, eventually, fail, ms, open, registry, samples, succeed};

/// Every line of `expected` is a sample of `monitor`.
#[track_caller]
pub fn assert_has(monitor: &Monitor, expected: &str) {
    let text = monitor.prometheus();
    let found = samples(&text);
    for (series, value) in samples(expected.trim()) {
        assert_eq!(
            found.get(series.trim()),
            Some(&value),
            "{series} in\n{text}"
        );
    }
}

pub fn every_policy() -> PipelineSettings {
    (PipelineSettings::standard().stage(RateLimiter::builder().limit(1000)))
        .stage(Bulkhead::builder())
        .stage(Hedge::builder().delay(ms(500)))
        .stage(AdaptiveLimit::builder())
        .stage(AdaptiveThrottle::builder())
        .stage(FaultInjector::builder().active(false))
}

#[test]
fn resilience4js_series_have_its_names_and_labels() {
    let clock = TestClock::sleepless();
    let stages = (Pipeline::builder().stage(Retry::builder().max_attempts(2)))
        .stage(
            CircuitBreaker::builder()
                .failure_threshold(3, 4)
                .slow_call_duration(ms(400))
                .slow_call_rate(100.0),
        )
        .stage(RateLimiter::builder().limit(10).period(ms(60_000)))
        .stage(Bulkhead::builder().max_concurrent_calls(7))
        .stage(
            ThreadPool::builder()
                .core_threads(1)
                .max_threads(2)
                .queue_capacity(3),
        )
        .timeout(ms(9000));
    let (registry, pay) = registry(stages, &clock);
    let monitor = Monitor::new(&registry);
    pay.call(|| Ok::<_, String>(()).map(|()| clock.advance(ms(500))))
        .unwrap();
    (0..2).for_each(|_| fail(&pay, "reset"));
    pay.prepare(|_| Ok::<_, String>(())).call_or(());

    assert_has(
        &monitor,
        r#"
        resilience4j_circuitbreaker_state{name="pay",state="open"} 1
        resilience4j_circuitbreaker_state{name="pay",state="closed"} 0
        resilience4j_circuitbreaker_state{name="pay",state="metrics_only"} 0
        resilience4j_circuitbreaker_calls_seconds_count{name="pay",kind="failed"} 3
        resilience4j_circuitbreaker_calls_seconds_count{name="pay",kind="ignored"} 0
        resilience4j_circuitbreaker_calls_seconds_sum{name="pay",kind="successful"} 0.5
        resilience4j_circuitbreaker_calls_seconds_max{name="pay",kind="successful"} 0.5
        resilience4j_circuitbreaker_calls_total{name="pay",kind="failed"} 3
        resilience4j_circuitbreaker_not_permitted_calls_total{name="pay",kind="not_permitted"} 2
        resilience4j_circuitbreaker_buffered_calls{name="pay",kind="successful"} 1
        resilience4j_circuitbreaker_slow_calls{name="pay",kind="successful"} 1
        resilience4j_circuitbreaker_slow_calls{name="pay",kind="failed"} 0
        resilience4j_circuitbreaker_failure_rate{name="pay"} 75
        resilience4j_circuitbreaker_slow_call_rate{name="pay"} 25
        resilience4j_retry_calls_total{name="pay",kind="successful_without_retry"} 1
        resilience4j_retry_calls_total{name="pay",kind="failed_with_retry"} 2
        resilience4j_ratelimiter_available_permissions{name="pay"} 6
        resilience4j_ratelimiter_waiting_threads{name="pay"} 0
        resilience4j_bulkhead_available_concurrent_calls{name="pay"} 7
        resilience4j_bulkhead_max_allowed_concurrent_calls{name="pay"} 7
        resilience4j_bulkhead_queue_capacity{name="pay"} 3
        resilience4j_bulkhead_core_thread_pool_size{name="pay"} 1
        resilience4j_bulkhead_max_thread_pool_size{name="pay"} 2
        resilience4j_bulkhead_available_thread_count{name="pay"} 2
        resilience4j_timelimiter_calls_total{name="pay",kind="failed"} 3
        seawall_circuit_breaker_state{name="pay"} 1
        seawall_calls_total{name="pay",outcome="failed"} 2
        seawall_calls_total{name="pay",outcome="rejected"} 1
        seawall_fallbacks_total{name="pay"} 1
        seawall_retries_total{name="pay"} 2
        seawall_rejections_total{name="pay",policy="circuit_breaker"} 2
        seawall_rejections_total{name="pay",policy="bulkhead"} 0
    "#,
    );
    assert!(
        monitor
            .prometheus()
            .contains("# TYPE resilience4j_circuitbreaker_calls_seconds summary\n")
    );
}

#[test]
fn the_histogram_counts_up_and_covers_pipelines_made_later() {
    let clock = TestClock::manual();
    let (registry, _) = registry(breaker(), &clock);
    let monitor = Monitor::new(&registry);
    let mail = registry.pipeline("mail").unwrap();
    for millis in [10, 990, 61_000] {
        mail.call(|| Ok::<_, String>(()).map(|()| clock.advance(ms(millis))))
            .unwrap();
    }
    mail.circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::Open);
    mail.circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::HalfOpen);
    assert_has(
        &monitor,
        r#"
        seawall_call_duration_seconds_bucket{name="mail",le="0.0075"} 0
        seawall_call_duration_seconds_bucket{name="mail",le="0.01"} 1
        seawall_call_duration_seconds_bucket{name="mail",le="60.0"} 2
        seawall_call_duration_seconds_bucket{name="mail",le="+Inf"} 3
        seawall_call_duration_seconds_count{name="mail"} 3
        seawall_call_duration_seconds_sum{name="mail"} 62
        seawall_circuit_breaker_state{name="mail"} 2
        seawall_circuit_breaker_state{name="pay"} 0
        resilience4j_circuitbreaker_failure_rate{name="pay"} -1
    "#,
    );
}

#[test]
fn a_hedge_shares_the_series_of_the_budget_that_it_draws_on() {
    let clock = TestClock::manual();
    let (registry, pay) = registry(every_policy(), &clock);
    let monitor = Monitor::new(&registry);
    let latency = |number| ms(if number == 1 { 2000 } else { 1 });
    let call = pay.prepare(async |attempt| {
        clock.sleep(latency(attempt.number())).await;
        Ok::<_, String>(())
    });
    clock.block_on(call.run()).unwrap();
    assert_has(
        &monitor,
        r#"
        seawall_hedges_total{name="pay"} 1
        seawall_hedges_won_total{name="pay"} 1
        seawall_hedge_delay_seconds{name="pay"} 0.5
        seawall_retry_budget_attempts_total{name="pay",outcome="granted"} 1
        seawall_adaptive_limit_running_calls{name="pay"} 0
        seawall_adaptive_throttle_rejection_ratio{name="pay"} 0
        seawall_fault_injector_active{name="pay"} 0
    "#,
    );
    assert!(!monitor.prometheus().contains("pay~2"));
}

#[test]
fn policies_with_the_same_name_get_series_of_their_own() {
    let (registry, pay) = registry(
        Pipeline::builder().timeout(ms(900)).timeout(ms(90)),
        &TestClock::manual(),
    );
    succeed(&pay);
    assert_has(
        &Monitor::new(&registry),
        r#"
        resilience4j_timelimiter_calls_total{name="pay",kind="successful"} 1
        resilience4j_timelimiter_calls_total{name="pay~2",kind="successful"} 1
    "#,
    );
}

#[test]
fn a_label_is_on_every_series_and_must_be_free() {
    let (registry, _) = registry(every_policy(), &TestClock::manual());
    let monitor = Monitor::builder()
        .label("application", "shop")
        .build(&registry)
        .unwrap();
    assert!(
        samples(&monitor.prometheus())
            .keys()
            .all(|series| series.contains(r#"{application="shop""#))
    );
    assert_has(
        &monitor,
        r#"jvm_info{application="shop",runtime="seawall"} 1"#,
    );
    assert!(!Monitor::new(&registry).prometheus().contains("jvm_info"));
    for name in ["", "name", "le", "1st", "__meta", "data-centre"] {
        let error = Monitor::builder()
            .label(name, "x")
            .build(&registry)
            .unwrap_err();
        assert!(
            error
                .to_string()
                .starts_with(&format!("{name:?} cannot name a label"))
        );
    }
}

#[test]
fn only_some_keys_get_series_and_the_troubled_ones_come_first() {
    let (registry, _) = registry(breaker(), &TestClock::manual());
    let monitor = Monitor::builder().keys_shown(3).build(&registry).unwrap();
    let hosts = registry.keyed::<u32>("hosts").unwrap();
    (100..600).for_each(|key| succeed(&hosts.pipeline(&key).unwrap()));
    open(&hosts.pipeline(&599).unwrap());

    assert_has(
        &monitor,
        r#"
        seawall_circuit_breaker_state{name="hosts[599]"} 1
        seawall_circuit_breaker_state{name="hosts[101]"} 0
        seawall_keyed_keys{name="hosts"} 500
        seawall_keyed_calls_total{name="hosts",outcome="succeeded"} 500
    "#,
    );
    assert_eq!(
        monitor
            .prometheus()
            .matches("seawall_circuit_breaker_state{name=\"hosts[")
            .count(),
        3
    );
}

#[test]
fn a_successful_call_allocates_nothing_for_its_monitor() {
    let (registry, pay) = registry(PipelineSettings::standard(), &TestClock::manual());
    let monitor = Monitor::new(&registry);
    let calls = || (0..1000).for_each(|_| succeed(&pay));
    calls();
    assert_eq!(allocation_counter::measure(calls).count_total, 0);
    assert_has(
        &monitor,
        r#"seawall_call_duration_seconds_count{name="pay"} 2000"#,
    );
}

#[test]
fn a_cache_has_series_and_shows_on_the_card_of_its_name() {
    let clock = TestClock::manual();
    let (registry, _) = registry(breaker(), &clock);
    let monitor = Monitor::new(&registry);
    let service = Service::start(Routes::all(&monitor));
    let settings = Cache::builder().time_to_live(ms(10)).max_stale(ms(1000));
    let cache: Cache<u32, u32> = settings.build_with_clock("rates", &clock).unwrap();
    registry.insert_cache(&cache);
    let lookup = |answer: &str| cache.call(&1, || answer.parse()).unwrap();
    (0..4).for_each(|_| assert_eq!(*lookup("7"), 7));
    clock.advance(ms(20));
    assert!(lookup("down").is_stale());

    assert_has(
        &monitor,
        r#"
        seawall_cache_lookups_total{name="rates",outcome="hit"} 3
        seawall_cache_lookups_total{name="rates",outcome="miss"} 2
        seawall_cache_failed_loads_total{name="rates"} 1
        seawall_cache_stale_answers_total{name="rates"} 1
        seawall_cache_entries{name="rates"} 1
    "#,
    );
    let view = eventually("a strained card", || {
        lookup("down");
        Some(service.json("/dashboard/view?open=rates"))
            .filter(|it| it["cards"][0]["condition"] == "strained")
    });
    assert_eq!(view["cards"][0]["notes"]["serving stale answers"], 1);
    assert_eq!(view["opened"]["stages"][1][0]["kind"], "cache");
}
