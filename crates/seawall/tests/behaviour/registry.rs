use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Barrier, OnceLock};
use std::thread;

use seawall::{
    BreakerState, CircuitBreaker, Pipeline, PipelineSettings, Reason, Registry, RegistrySettings,
    Retry, SettingsError, TestClock,
};

use crate::support::*;

fn attempts(count: u32) -> PipelineSettings {
    Pipeline::builder().stage(Retry::builder().max_attempts(count))
}

fn attempts_of(pipeline: &Pipeline) -> u32 {
    pipeline
        .retry()
        .unwrap()
        .settings()
        .get_max_attempts()
        .unwrap()
}

fn names(registry: &Registry) -> Vec<String> {
    registry
        .pipelines()
        .iter()
        .map(|pipeline| pipeline.name().to_owned())
        .collect()
}

fn culprits(error: &SettingsError) -> Vec<&str> {
    error
        .problems()
        .iter()
        .map(|problem| problem.policy())
        .collect()
}

#[test]
fn registry_creates_by_name() {
    both_ways(|way| {
        let opens_at = |failures| {
            Pipeline::builder().stage(CircuitBreaker::builder().failure_threshold(failures, 9))
        };
        let settings = Registry::builder()
            .defaults(opens_at(2))
            .pipeline("sms", opens_at(1));
        let registry = settings.build_with_clock(&way.clock).unwrap();
        let log = Log::of(registry.events());
        let fail_in = |name| {
            let pipeline = registry.clone().pipeline(name).unwrap();
            reason(call!(way, pipeline, fail))
        };

        let open = Some(Reason::BreakerOpen);
        assert_eq!(["sms"; 2].map(fail_in), [None, open]);
        assert_eq!(["email"; 3].map(fail_in), [None, None, open]);
        assert_eq!(registry.remove("email").unwrap().name(), "email");
        assert_eq!(fail_in("email"), None);

        let mut lines = log.lines();
        lines.retain(|line| line.starts_with("pipeline"));
        assert_eq!(
            lines,
            [
                "pipeline `email` was added to the registry",
                "pipeline `email` was removed from the registry",
                "pipeline `email` was added to the registry",
            ]
        );
    });
}

#[test]
fn declared_pipelines_exist_at_once_and_looking_creates_no_other() {
    let settings = Registry::builder()
        .pipeline("sms", attempts(1))
        .pipeline("email", attempts(2));
    let registry = settings
        .pipeline("sms", attempts(3))
        .defaults(attempts(4))
        .build()
        .unwrap();
    assert_eq!(attempts_of(&registry.get("sms").unwrap()), 3);
    assert_eq!((registry.get("fax"), registry.remove("fax")), (None, None));
    assert_eq!(names(&registry), ["email", "sms"]);
}

#[test]
fn an_undeclared_name_is_refused_when_there_are_no_defaults() {
    let refusal = |names: &str| {
        let declare = |all: RegistrySettings, name| all.pipeline(name, Pipeline::builder());
        let settings = names.split_whitespace().fold(Registry::builder(), declare);
        let registry = settings.build().unwrap();
        let error = registry.pipeline("smss").unwrap_err();
        assert!(registry.get("smss").is_none());
        error.to_string()
    };
    for (names, allowed) in [
        ("", "declared, and none is"),
        ("sms email", "one of `email`, `sms`"),
        (
            "a b c d e f g h i j k",
            "one of `a`, `b`, `c`, `d`, `e`, `f`, `g`, `h`, `i`, `j` and more",
        ),
    ] {
        let start = "there is no pipeline `smss`: without defaults, a name must be";
        assert_eq!(refusal(names), format!("{start} {allowed}"));
    }
}

#[test]
fn the_standard_registry_gives_each_name_its_own_standard_pipeline() {
    let registry = Registry::standard();
    let [sms, email] = ["sms", "email"].map(|name| registry.pipeline(name).unwrap());
    sms.circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::ForcedOpen);
    assert_eq!(email.prepare(succeed).call().unwrap(), 7);
    assert_eq!(email.policies().len(), 6);
}

#[test]
fn it_hands_its_clock_to_what_it_creates() {
    let clock = TestClock::sleepless();
    let slow = Pipeline::builder().stage(Retry::builder().wait(secs(3600)));
    let settings = Registry::builder()
        .pipeline("sms", slow.clone())
        .defaults(slow);
    let registry = settings.build_with_clock(&clock).unwrap();
    for name in ["sms", "email"] {
        registry
            .pipeline(name)
            .unwrap()
            .prepare(fail)
            .call()
            .unwrap_err();
    }
    assert_eq!(registry.clock().elapsed(), secs(4 * 3600));
}

#[test]
fn threads_that_race_for_a_new_name_get_one_pipeline() {
    let all_in_factory = Barrier::new(4);
    let factory = move |_: &str| {
        all_in_factory.wait();
        attempts(2)
    };
    let registry = Registry::builder().factory(factory).build().unwrap();
    let log = Log::of(registry.events());
    let pipelines = thread::scope(|scope| {
        let racers = [(); 4].map(|()| scope.spawn(|| registry.pipeline("sms").unwrap()));
        racers.map(|racer| racer.join().unwrap())
    });
    assert!(
        pipelines
            .iter()
            .all(|pipeline| *pipeline == registry.get("sms").unwrap())
    );
    assert_eq!(log.lines().len(), 1);
}

#[test]
fn a_factory_that_fails_or_panics_creates_nothing() {
    let factory = |name: &str| attempts(name.parse().unwrap());
    let registry = Registry::builder().factory(factory).build().unwrap();
    assert_eq!(culprits(&registry.pipeline("0").unwrap_err()), ["0"]);
    assert_panics(|| registry.pipeline("many"));
    assert_eq!(attempts_of(&registry.pipeline("5").unwrap()), 5);
    assert_eq!(names(&registry), ["5"]);
}

#[test]
fn its_factory_and_its_listeners_may_call_back_in() {
    let (slot, heard) = (
        Arc::new(OnceLock::<Registry>::new()),
        Arc::new(AtomicU32::new(0)),
    );
    let inside = Arc::downgrade(&slot);
    let count = move || inside.upgrade().unwrap().get().unwrap().pipelines().len() as u32;
    let (in_listener, noted) = (count.clone(), Arc::clone(&heard));
    let registry = Registry::builder()
        .factory(move |_| attempts(count() + 1))
        .build()
        .unwrap();
    let registry = slot.get_or_init(|| registry);
    let _listening = registry
        .events()
        .subscribe(move |_| noted.store(in_listener(), SeqCst));

    let sms = registry.pipeline("sms").unwrap();
    assert_eq!((attempts_of(&sms), heard.swap(9, SeqCst)), (1, 1));
    registry.reconfigure(registry.settings()).unwrap();
    assert_eq!((attempts_of(&sms), heard.swap(9, SeqCst)), (2, 1));
    registry.remove("sms");
    assert_eq!(heard.load(SeqCst), 0);
}

#[test]
fn a_removed_pipeline_keeps_working_but_is_no_longer_heard() {
    let registry = Registry::builder().defaults(attempts(1)).build().unwrap();
    let sms = registry.pipeline("sms").unwrap();
    registry.remove("sms");
    let log = Log::of(registry.events());
    assert_eq!(sms.prepare(succeed).call().unwrap(), 7);
    assert!(log.lines().is_empty());
}

#[test]
fn an_inserted_pipeline_takes_over_its_name() {
    let registry = Registry::builder().defaults(attempts(1)).build().unwrap();
    let (old, new) = (
        registry.pipeline("sms").unwrap(),
        attempts(5).build("sms").unwrap(),
    );
    let log = Log::of(registry.events());
    assert_eq!(registry.insert(&new), Some(old));
    registry
        .pipeline("sms")
        .unwrap()
        .prepare(succeed)
        .call()
        .unwrap();
    assert_eq!(new.metrics().succeeded, 1);
    assert_eq!(
        log.phrases(),
        [
            "was removed from the registry",
            "was added to the registry",
            "started a call",
            "succeeded after 1 attempt"
        ]
    );
}

#[test]
fn new_settings_leave_an_inserted_pipeline_alone_unless_they_declare_it() {
    let registry = Registry::builder().build().unwrap();
    let sms = attempts(5).build("sms").unwrap();
    registry.insert(&sms);
    registry
        .reconfigure(Registry::builder().defaults(attempts(2)))
        .unwrap();
    assert_eq!(attempts_of(&sms), 5);
    registry
        .reconfigure(Registry::builder().pipeline("sms", attempts(3)))
        .unwrap();
    assert_eq!(attempts_of(&sms), 3);
}

#[test]
fn new_settings_reach_existing_handles_and_keep_their_state() {
    let with_breaker = |count| attempts(count).stage(CircuitBreaker::builder());
    let settings = |count| {
        Registry::builder()
            .defaults(with_breaker(count))
            .pipeline("sms", with_breaker(count + 1))
    };
    let registry = settings(1).build().unwrap();
    let [sms, email] = ["sms", "email"].map(|name| registry.pipeline(name).unwrap());
    email
        .circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::ForcedOpen);

    registry.reconfigure(settings(5)).unwrap();
    assert_eq!([&sms, &email].map(attempts_of), [6, 5]);
    assert_eq!(
        reason(email.prepare(unreachable).call()),
        Some(Reason::BreakerOpen)
    );
}

#[test]
fn new_settings_add_the_names_that_they_declare_and_remove_those_that_they_refuse() {
    let registry = Registry::builder()
        .pipeline("sms", attempts(1))
        .build()
        .unwrap();
    let log = Log::of(registry.events());
    registry
        .reconfigure(Registry::builder().pipeline("email", attempts(1)))
        .unwrap();
    assert_eq!(names(&registry), ["email"]);
    assert_eq!(
        log.lines(),
        [
            "pipeline `email` was added to the registry",
            "pipeline `sms` was removed from the registry"
        ]
    );
}

#[test]
fn invalid_settings_report_every_problem_and_change_nothing() {
    let registry = Registry::builder().defaults(attempts(2)).build().unwrap();
    let [email, _] = ["email", "fax"].map(|name| registry.pipeline(name).unwrap());
    let log = Log::of(registry.events());

    let declared = Registry::builder()
        .pipeline("email", attempts(9))
        .pipeline("sms", attempts(0));
    let error = registry
        .reconfigure(declared.defaults(attempts(0)))
        .unwrap_err();
    assert_eq!(culprits(&error), ["defaults", "sms"]);

    let from_factory = Registry::builder()
        .pipeline("sms", attempts(0))
        .factory(|_| attempts(0));
    let error = registry.reconfigure(from_factory).unwrap_err();
    assert_eq!(culprits(&error), ["sms", "email", "fax"]);

    assert_eq!((attempts_of(&email), log.lines().len()), (2, 0));
    assert_eq!(attempts_of(&registry.pipeline("sms").unwrap()), 2);
}

#[test]
fn running_counts_each_call_from_its_start_to_whatever_end() {
    let clock = seawall::TestClock::manual();
    let stages = seawall::PipelineSettings::standard()
        .stage(seawall::Bulkhead::builder().max_concurrent_calls(2));
    let pipeline = stages.build_with_clock("pay", &clock).unwrap();
    let permits = [(); 2].map(|()| pipeline.try_acquire().unwrap());
    assert!(pipeline.try_acquire().is_err());
    assert_eq!(pipeline.metrics().running, 2);
    drop(permits);
    let seen = pipeline.call(|| Ok::<_, String>(pipeline.metrics().running));
    assert!(
        clock
            .block_on(pipeline.run(async || Err::<(), _>("down")))
            .is_err()
    );
    assert!(
        clock
            .block_on(pipeline.run(std::future::pending::<Result<(), String>>))
            .is_err()
    );
    assert_eq!((seen.unwrap(), pipeline.metrics().running), (1, 0));
}
