use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;

use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, KeyedPipelines, KeyedSettings, Pipeline, RateLimiter,
    Reason, Registry, Retry, RetryBudget, Stage, TestClock, WhenFull,
};

use crate::support::*;

type Hosts = KeyedPipelines<String>;

fn with(stage: impl Into<Stage>, max_keys: u32) -> KeyedSettings {
    let settings = KeyedPipelines::builder().max_keys(max_keys);
    settings.pipeline(Pipeline::builder().stage(stage))
}

fn build(settings: KeyedSettings, clock: &TestClock) -> Hosts {
    settings.build_with_clock("hosts", clock).unwrap()
}

fn touchy() -> seawall::CircuitBreakerSettings {
    let breaker = CircuitBreaker::builder().failure_threshold(1, 1);
    breaker.open_wait(secs(5)).half_open_limit(secs(60))
}

fn quota(limit: u32) -> seawall::RateLimiterSettings {
    RateLimiter::builder().limit(limit).period(secs(10))
}

fn ask(hosts: &Hosts, key: &str) -> Option<Reason> {
    reason(hosts.call(key, || Answer::Ok(7)))
}

fn trip(hosts: &Hosts, key: &str) {
    hosts.call(key, || Answer::Err(Trouble::Down)).unwrap_err();
}

fn breaker(hosts: &Hosts, key: &str) -> CircuitBreaker {
    hosts.pipeline(key).unwrap().circuit_breaker().unwrap()
}

/// Whether `key` keeps its pipeline through a flood of new keys.
fn survives(hosts: &Hosts, key: &str) -> bool {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    for _ in 0..50 {
        _ = hosts.pipeline(&NEXT.fetch_add(1, SeqCst).to_string());
    }
    hosts.get(key).is_some()
}

fn names<K>(hosts: &KeyedPipelines<K>) -> Vec<String> {
    hosts.pipelines().map(|it| it.name().to_owned()).collect()
}

#[test]
fn each_key_has_its_own_stages_and_all_share_a_borrowed_one() {
    let clock = TestClock::manual();
    let shared = quota(3).build_with_clock("all", &clock).unwrap();
    let stages = Pipeline::builder().stage(touchy()).stage(&shared);
    let settings = KeyedPipelines::builder().pipeline(stages);
    let hosts: Hosts = settings.build("hosts").unwrap();

    trip(&hosts, "a");
    assert_eq!(ask(&hosts.clone(), "a"), Some(Reason::BreakerOpen));
    assert_eq!(clock.block_on(hosts.run("b", answer)).unwrap(), 7);
    assert_eq!(ask(&hosts, "c"), None);
    assert_eq!(ask(&hosts, "d"), Some(Reason::RateLimited));
    assert_eq!(hosts.clock(), &*clock);
}

#[test]
fn a_million_one_off_keys_stay_within_the_cap() {
    let settings = KeyedPipelines::builder().pipeline(Pipeline::builder());
    let tenants: KeyedPipelines<u32> = settings.max_keys(100).build("tenants").unwrap();
    let flood = || (0..1_000_000).for_each(|key| drop(tenants.pipeline(&key)));
    let heap = allocation_counter::measure(flood);
    assert!(heap.bytes_max < 256 << 10, "{heap:?}");
    let metrics = tenants.metrics();
    assert_eq!((metrics.keys, metrics.evicted), (100, 999_900));
}

#[test]
fn a_flood_of_keys_resets_no_open_breaker_and_takes_no_more_memory() {
    let clock = TestClock::manual();
    let settings = with(touchy(), 100).build_with_clock("tenants", &clock);
    let tenants: KeyedPipelines<u32> = settings.unwrap();
    let _listener = tenants.events().notable().subscribe(|_| {});
    let breaker = |key| tenants.get(&key).unwrap().circuit_breaker().unwrap();
    for key in 0..90 {
        (tenants.call(&key, || Answer::Err(Trouble::Down))).unwrap_err();
    }
    let flood = |keys: std::ops::Range<u32>| keys.for_each(|key| drop(tenants.pipeline(&key)));
    flood(100..1000);

    let heap = allocation_counter::measure(|| flood(1000..21_000));
    assert!(heap.bytes_max < 64 << 10, "{heap:?}");
    let metrics = tenants.metrics();
    assert_eq!((metrics.keys, metrics.overflowed), (100, 0));
    assert_eq!((metrics.created, metrics.evicted), (20_990, 20_890));
    assert!((0..90).all(|key| breaker(key).state() == BreakerState::Open));
}

#[test]
fn removed_keys_leave_nothing_behind() {
    let hosts = build(with(touchy(), 100), &TestClock::manual());
    let churn = || {
        for _ in 0..5000 {
            trip(&hosts, "a");
            assert_eq!(hosts.remove("a").unwrap().name(), "hosts[a]");
        }
    };
    trip(&hosts, "kept");
    churn();
    assert!(allocation_counter::measure(churn).bytes_current < 1024);
    assert!(hosts.remove("a").is_none());
    assert_eq!(names(&hosts), ["hosts[kept]"]);
}

#[test]
fn a_key_in_use_outlives_one_off_keys() {
    let hosts = build(with(touchy(), 4), &TestClock::manual());
    for key in 0..100 {
        ask(&hosts, "busy");
        ask(&hosts, &key.to_string());
    }
    assert_eq!(hosts.get("busy").unwrap().metrics().succeeded, 100);
    assert_eq!(hosts.metrics().calls.succeeded, 200);
    assert!(!survives(&hosts, "busy"));
}

#[test]
fn an_open_breaker_is_kept_until_its_wait_is_over() {
    let clock = TestClock::manual();
    let hosts = build(with(touchy(), 2), &clock);
    trip(&hosts, "a");
    clock.advance(secs(5));
    assert!(survives(&hosts, "a"));
    clock.advance(TICK);
    assert!(!survives(&hosts, "a"));
}

#[test]
fn a_trial_is_kept_and_a_deserted_breaker_is_not() {
    let clock = TestClock::manual();
    let hosts = build(with(touchy().automatic_half_open(true), 2), &clock);
    trip(&hosts, "a");
    clock.advance(secs(64));
    assert!(survives(&hosts, "a"));
    assert_eq!(breaker(&hosts, "a").state(), BreakerState::HalfOpen);
    clock.advance(secs(2));
    assert!(survives(&hosts, "a"));
    assert_eq!(breaker(&hosts, "a").state(), BreakerState::Open);
    clock.advance(secs(5));
    assert_eq!(breaker(&hosts, "a").state(), BreakerState::HalfOpen);
    assert!(!survives(&hosts, "a"));
}

#[test]
fn a_trial_without_a_limit_does_not_keep_an_abandoned_key_for_ever() {
    for is_automatic in [true, false] {
        let clock = TestClock::manual();
        let endless = touchy().half_open_limit(None).probes(2);
        let hosts = build(with(endless.automatic_half_open(is_automatic), 2), &clock);
        trip(&hosts, "a");
        clock.advance(secs(5) + TICK);
        if !is_automatic {
            assert_eq!(ask(&hosts, "a"), None);
        }
        clock.advance(secs(59));
        assert!(survives(&hosts, "a"));
        assert_eq!(breaker(&hosts, "a").state(), BreakerState::HalfOpen);
        clock.advance(secs(2));
        assert!(!survives(&hosts, "a"));
    }
}

#[test]
fn a_forced_breaker_is_kept_until_it_is_moved_again() {
    use BreakerState::{Disabled, ForcedOpen, MetricsOnly};
    for state in [ForcedOpen, Disabled, MetricsOnly] {
        let clock = TestClock::manual();
        let hosts = build(with(touchy(), 2), &clock);
        breaker(&hosts, "a").transition_to(state);
        clock.advance(secs(1_000_000));
        assert!(survives(&hosts, "a"));
        breaker(&hosts, "a").reset();
        assert!(!survives(&hosts, "a"));

        let born_so = build(with(touchy().initial_state(state), 2), &clock);
        ask(&born_so, "a");
        assert!(!survives(&born_so, "a"));
    }
}

#[test]
fn spent_permits_are_kept_until_they_are_earned_back() {
    let in_debt = quota(2).max_wait(secs(60));
    for (limiter, spent, back_after) in [
        (quota(2), 1, 10),
        (in_debt.borrowing(true), 5, 30),
        (quota(2).smooth_burst(2), 1, 5),
    ] {
        let clock = TestClock::manual();
        let hosts = build(with(limiter, 2).when_full(WhenFull::Share), &clock);
        let limiter = hosts.pipeline("a").unwrap().rate_limiter().unwrap();
        drop(limiter.reserve(spent).unwrap());
        clock.advance(secs(back_after) - TICK);
        assert!(survives(&hosts, "a"));
        clock.advance(TICK);
        assert!(!survives(&hosts, "a"));
    }
}

#[test]
fn a_spent_retry_budget_is_kept() {
    let clock = TestClock::sleepless();
    let budget = RetryBudget::builder().minimum(1).percent(1.0);
    let hosts = build(with(Retry::builder().budget(budget), 2), &clock);
    trip(&hosts, "a");
    assert!(survives(&hosts, "a"));
    clock.advance(secs(12));
    assert!(!survives(&hosts, "a"));
}

#[test]
fn calls_in_flight_keep_their_slots() {
    let one = Bulkhead::builder().max_concurrent_calls(1);
    let hosts = build(with(one, 2), &TestClock::manual());
    let call = Task::waiting(hosts.run("a", hang));
    assert!(survives(&hosts, "a"));
    assert_eq!(ask(&hosts, "a"), Some(Reason::BulkheadFull));
    drop(call);

    let permit = hosts.get("a").unwrap().bulkhead().unwrap().try_acquire();
    assert!(survives(&hosts, "a"));
    drop(permit);
    assert!(!survives(&hosts, "a"));
}

#[test]
fn a_job_that_has_outlived_its_caller_keeps_its_thread() {
    let hosts = build(
        with(seawall::ThreadPool::builder(), 2),
        &TestClock::manual(),
    );
    let pool = hosts.pipeline("a").unwrap().thread_pool().unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let _task = pool.submit(move || released.recv()).unwrap();
    assert!(survives(&hosts, "a"));
    drop(release);
    wait_until(|| !survives(&hosts, "a"));
}

#[test]
fn a_throttle_is_kept_while_it_sheds_calls() {
    let clock = TestClock::manual();
    let hosts = build(with(seawall::AdaptiveThrottle::builder(), 2), &clock);
    (0..200).for_each(|_| trip(&hosts, "a"));
    assert!(survives(&hosts, "a"));
    clock.advance(secs(3600));
    assert!(!survives(&hosts, "a"));
}

#[test]
fn a_shared_stage_protects_no_key() {
    let clock = TestClock::manual();
    let shared = touchy().build_with_clock("all", &clock).unwrap();
    let hosts = build(with(&shared, 2), &clock);
    trip(&hosts, "a");
    assert!(!survives(&hosts, "a"));
    assert_eq!(ask(&hosts, "a"), Some(Reason::BreakerOpen));
}

#[test]
fn new_keys_share_an_overflow_pipeline_while_every_key_is_protected() {
    let clock = TestClock::manual();
    let hosts = build(with(quota(1), 2).when_full(WhenFull::Share), &clock);
    let log = Log::of(hosts.events().notable());
    let limited = Some(Reason::RateLimited);
    let answers = ["a", "b", "c", "d", "a"].map(|key| ask(&hosts, key));
    assert_eq!(answers, [None, None, None, limited, limited]);
    assert_eq!(names(&hosts), ["hosts:overflow", "hosts[a]", "hosts[b]"]);
    assert_eq!(hosts.metrics().overflowed, 2);
    let line = "keyed pipeline `hosts` sent a key to its overflow pipeline";
    assert_eq!(log.lines()[..2], [line, line]);

    clock.advance(secs(10));
    assert_eq!(hosts.pipeline("d").unwrap().name(), "hosts[d]");
}

#[test]
fn new_keys_can_be_refused_instead() {
    let clock = TestClock::manual();
    let hosts = build(with(quota(1), 1).when_full(WhenFull::Refuse), &clock);
    ask(&hosts, "a");
    clock.advance(secs(4));
    assert_eq!(
        hosts.pipeline("b").unwrap_err().to_string(),
        "keyed pipeline `hosts` has no room for another key; try again in 6.0s"
    );
    assert_eq!(ask(&hosts, "b"), Some(Reason::TooManyKeys));
    let refused = clock.block_on(hosts.run("b", hang));
    assert_eq!(reason(refused), Some(Reason::TooManyKeys));
    assert_eq!(hosts.metrics().rejected, 3);
    clock.advance(secs(6));
    assert_eq!(ask(&hosts, "b"), None);
}

#[test]
fn one_lapsed_key_is_found_at_once_among_many_protected_ones() {
    let clock = TestClock::manual();
    let hosts = build(with(touchy(), 1000).when_full(WhenFull::Refuse), &clock);
    for key in 0..1000 {
        breaker(&hosts, &key.to_string()).transition_to(match key {
            500 => BreakerState::Open,
            _ => BreakerState::ForcedOpen,
        });
    }
    assert_eq!(ask(&hosts, "new"), Some(Reason::TooManyKeys));
    clock.advance(secs(6));
    trip(&hosts, "new");
    assert!(hosts.get("500").is_none());

    // Nothing announces this, so it is found by going round, a few keys at a time.
    breaker(&hosts, "700").reset();
    let refusals = (0..1000).take_while(|_| ask(&hosts, "newer").is_some());
    assert!((1..=1000 / 16).contains(&refusals.count()));
}

#[test]
fn names_stay_short_distinct_and_on_one_line() {
    let hosts = build(with(touchy(), 10), &TestClock::manual());
    let name = |key: &str| hosts.pipeline(key).unwrap().name().to_owned();
    let long = "é".repeat(10_000);
    let keys = [
        &long,
        &format!("{long}!"),
        "a\nb",
        "a\\nb",
        &"\u{1b}".repeat(60),
    ];
    let all = keys.map(name);
    assert!(
        all.iter()
            .all(|it| it.len() <= 88 && !it.contains(char::is_control))
    );
    assert!(all[0].starts_with("hosts[ééé") && all[0] != all[1]);
    // A shared store's keys hold this hash, so it can never change.
    assert_eq!(all[2], "hosts[a\\nb~4916a18078ac2bb8]");
    assert_eq!(all[3], "hosts[a\\nb]");
    let imitation = &all[2]["hosts[".len()..all[2].len() - 1];
    assert_ne!(name(imitation), all[2]);
    assert_eq!(name("~ann"), "hosts[~ann]");
    assert_eq!(name(&"x".repeat(64)), format!("hosts[{}]", "x".repeat(64)));
}

#[test]
fn listeners_hear_every_key_until_it_is_evicted_and_may_call_back_in() {
    let hosts = build(with(touchy(), 1), &TestClock::manual());
    let early = breaker(&hosts, "a");
    let log = Log::of(hosts.events());
    let again = hosts.clone();
    let _nosy = hosts.events().subscribe(move |_| _ = again.metrics());

    breaker(&hosts, "b").transition_to(BreakerState::Open);
    early.transition_to(BreakerState::Open);
    let opened = "circuit breaker `hosts[b]` went from closed to open";
    assert_eq!(log.lines(), ["pipeline `hosts[a]` was evicted", opened]);
}

#[test]
fn listing_the_pipelines_protects_none() {
    let hosts = build(with(touchy(), 1), &TestClock::manual());
    ask(&hosts, "a");
    let listing = hosts.pipelines();
    assert!(!survives(&hosts, "a"));
    assert_eq!(listing.count(), 0);
}

#[test]
fn new_settings_reach_every_key_and_keep_its_state() {
    let hosts = build(with(touchy(), 4), &TestClock::manual());
    for key in ["a", "b"] {
        trip(&hosts, key);
        ask(&hosts, &key.to_uppercase());
    }
    let error = hosts.reconfigure(with(quota(0), 0)).unwrap_err();
    let culprits: Vec<_> = error.problems().iter().map(|it| it.setting()).collect();
    assert_eq!(culprits, ["max_keys", "limit"]);
    assert_eq!(hosts.metrics().keys, 4);

    hosts.reconfigure(with(touchy().probes(9), 1)).unwrap();
    assert_eq!(names(&hosts), ["hosts[a]", "hosts[b]"]);
    assert_eq!(ask(&hosts, "a"), Some(Reason::BreakerOpen));
    for key in ["a", "overflows"] {
        assert_eq!(breaker(&hosts, key).settings().get_probes(), 9);
    }

    hosts.reconfigure(with(quota(1), 1)).unwrap();
    assert_eq!(hosts.pipeline("c").unwrap().name(), "hosts[c]");
    assert_eq!(hosts.metrics().keys, 1);
}

#[test]
fn keyed_pipelines_follow_a_registry() {
    let declaring =
        |limit| Registry::builder().pipeline("hosts", with(quota(limit), 1).get_pipeline());
    let clock = TestClock::manual();
    let registry = declaring(1).build_with_clock(&clock).unwrap();
    assert!(registry.keyed::<String>("other").is_err());
    let hosts: Hosts = registry.keyed("hosts").unwrap();
    hosts.reconfigure(hosts.settings().max_keys(7)).unwrap();
    let log = Log::of(registry.events().notable());

    ask(&hosts, "a");
    assert_eq!(
        ask(&registry.keyed("hosts").unwrap(), "a"),
        Some(Reason::RateLimited)
    );
    assert!(log.lines()[0].starts_with("rate limiter `hosts[a]` rejected"));

    registry.reconfigure(declaring(2)).unwrap();
    clock.advance(secs(10));
    for key in ["a", "b"] {
        assert_eq!(
            [key; 3].map(|key| ask(&hosts, key).is_none()),
            [true, true, false]
        );
    }
    let listed = registry.keyed_pipelines();
    assert_eq!((listed.len(), listed[0].metrics().max_keys), (1, 7));
    assert_eq!(names(&listed[0]), ["hosts[a]", "hosts[b]"]);

    registry.reconfigure(Registry::builder()).unwrap();
    log.lines();
    assert_eq!(ask(&hosts, "a"), Some(Reason::RateLimited));
    assert!(registry.keyed_pipelines().is_empty() && log.lines().is_empty());
}

#[test]
fn a_registry_sets_and_changes_their_limit() {
    let plain = || Registry::builder().defaults(Pipeline::builder());
    let refusing = || KeyedPipelines::builder().when_full(WhenFull::Refuse);
    let limited = |keys| plain().keyed("hosts", refusing().max_keys(keys));
    let registry = limited(3).build().unwrap();
    let hosts: Hosts = registry.keyed("hosts").unwrap();
    let held = ["a", "b", "c"].map(|key| hosts.pipeline(key).unwrap());
    assert_eq!(ask(&hosts, "d"), Some(Reason::TooManyKeys));
    drop(held);

    registry.reconfigure(limited(0)).unwrap_err();
    registry.reconfigure_except(limited(1), ["hosts"]).unwrap();
    assert_eq!(hosts.metrics().keys, 1);
    registry.reconfigure(plain()).unwrap();
    assert_eq!(
        (hosts.metrics().max_keys, hosts.settings().get_when_full()),
        (20_000, WhenFull::Displace)
    );
}

#[test]
fn a_name_has_one_type_of_key() {
    let registry = Registry::standard();
    registry.keyed::<String>("hosts").unwrap();
    assert_eq!(
        registry.keyed::<&str>("hosts").unwrap_err().to_string(),
        "keyed pipeline `hosts`: `type` is `&str`, but must be as when it was first asked for"
    );
}

#[test]
fn stages_among_their_settings_declare_the_pipeline() {
    let settings = Registry::builder().keyed("hosts", with(quota(1), 8));
    let registry = settings.build_with_clock(&TestClock::manual()).unwrap();
    let hosts: Hosts = registry.keyed("hosts").unwrap();
    let answers = ["a", "a", "b"].map(|key| ask(&hosts, key));
    assert_eq!(answers, [None, Some(Reason::RateLimited), None]);
    assert_eq!(hosts.metrics().max_keys, 8);
}

#[test]
fn a_quota_is_exact_while_threads_force_evictions() {
    let hosts = build(
        with(quota(1), 8).when_full(WhenFull::Refuse),
        &TestClock::manual(),
    );
    let (admitted, start) = (AtomicU32::new(0), Barrier::new(4));
    thread::scope(|scope| {
        for thread in 0..4 {
            let (hosts, admitted, start) = (&hosts, &admitted, &start);
            scope.spawn(move || {
                start.wait();
                for round in 0..500 {
                    _ = hosts.pipeline(&format!("{thread}-{round}"));
                    let is_admitted = ask(hosts, &(round / 125).to_string()).is_none();
                    admitted.fetch_add(is_admitted.into(), SeqCst);
                }
            });
        }
    });
    assert_eq!(admitted.into_inner(), 4);
}

#[tokio::test]
async fn keyed_calls_can_be_spawned() {
    let hosts: Hosts = KeyedPipelines::builder().build("hosts").unwrap();
    let key = Arc::<str>::from("a");
    let call = tokio::spawn(async move { hosts.run(&*key, answer).await });
    assert_eq!(call.await.unwrap().unwrap(), 7);
}

#[test]
fn ten_thousand_tenants_each_get_a_quota_and_a_breaker_of_their_own() {
    let stages = Pipeline::builder().stage(touchy()).stage(quota(2));
    let hosts = build(
        KeyedPipelines::builder().pipeline(stages),
        &TestClock::manual(),
    );
    for expected in [None, None, Some(Reason::RateLimited)] {
        assert!((0..10_000).all(|tenant| ask(&hosts, &tenant.to_string()) == expected));
    }
    let metrics = hosts.metrics();
    assert_eq!(
        (metrics.keys, metrics.evicted, metrics.overflowed),
        (10_000, 0, 0)
    );
}

#[test]
fn through_a_flood_of_one_off_keys_each_new_tenant_gets_its_quota_exactly() {
    for limiter in [quota(1), quota(5), quota(5).smooth_burst(5)] {
        let (limit, clock) = (limiter.get_limit() as usize, TestClock::manual());
        let hosts = build(with(limiter, 50), &clock);
        let mut one_offs = (0..).map(|number| format!("flood {number}"));
        let mut served = [0; 100];
        for _ in 0..8 {
            for (tenant, served) in served.iter_mut().enumerate() {
                assert!(
                    one_offs
                        .by_ref()
                        .take(3)
                        .all(|key| ask(&hosts, &key).is_none())
                );
                *served += usize::from(ask(&hosts, &tenant.to_string()).is_none());
            }
        }
        assert_eq!((served, hosts.metrics().keys), ([limit; 100], 50));
        clock.advance(secs(10));
        assert_eq!(ask(&hosts, "0"), None);
    }
}

#[test]
fn a_key_with_an_open_breaker_is_not_displaced() {
    let stages = Pipeline::builder().stage(touchy()).stage(quota(5));
    let hosts = build(
        KeyedPipelines::builder().max_keys(1).pipeline(stages),
        &TestClock::manual(),
    );
    trip(&hosts, "a");
    assert!(survives(&hosts, "a"));
}

#[test]
fn moving_out_of_the_overflow_grants_no_second_quota() {
    let clock = TestClock::manual();
    let hosts = build(with(quota(3), 1).when_full(WhenFull::Share), &clock);
    let served = |key| (0..5).filter(|_| ask(&hosts, key).is_none()).count();
    assert_eq!(served("first"), 3);
    clock.advance(secs(5));
    assert_eq!(served("second"), 3);

    clock.advance(secs(5));
    assert_eq!((served("second"), hosts.get("second").is_some()), (0, true));
    clock.advance(secs(5));
    assert_eq!(served("second"), 3);
}
