//! No edit, however it is written or undone, grants fresh quota or leaves a handle behind.

use std::time::Duration;

use seawall::{BreakerState, Pipeline, Registry, TestClock};
use seawall_config::{Config, ConfigError, Watcher};

use crate::support::{Folder, loader};

const QUOTA: &str =
    "rate-limiter: {limit-for-period: 10, limit-refresh-period: 1h, timeout-duration: 0s}";

pub struct Watched {
    folder: Folder,
    watcher: Watcher,
    pub registry: Registry,
    clock: TestClock,
}

impl Watched {
    pub fn new(text: &str) -> Self {
        let (folder, clock) = (Folder::new(), TestClock::manual());
        let config = loader().file(folder.write("app.yml", text)).load().unwrap();
        let registry = config.registry_with_clock(&clock).unwrap();
        let watcher = config.watch(&registry, |_| {}).unwrap();
        Self {
            folder,
            watcher,
            registry,
            clock,
        }
    }

    pub fn save(&self, text: &str) -> Result<Config, ConfigError> {
        self.folder.write("app.yml", text);
        self.watcher.reload()
    }

    pub fn get(&self, name: &str) -> Pipeline {
        self.registry.pipeline(name).unwrap()
    }
}

pub fn admitted(pipeline: &Pipeline, calls: usize) -> usize {
    (0..calls)
        .filter(|_| pipeline.call(|| Ok::<_, &str>(())).is_ok())
        .count()
}

#[test]
fn no_cut_of_the_file_changes_what_is_in_force() {
    let file = "seawall:\n  pipelines:\n    mail:\n      retry: {}\n    sms:\n      rate-limiter:\n        timeout-duration: 0s\n        limit-refresh-period: 1h\n        limit-for-period: 10\n";
    let watched = Watched::new(file);
    let sms = watched.get("sms");
    assert_eq!(admitted(&sms, 4), 4);
    for end in 0..file.len() - 1 {
        assert!(watched.save(&file[..end]).is_err(), "{:?}", &file[..end]);
    }
    let error = watched
        .save(&file[..file.len() - 2])
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("half written") && error.contains("app.yml"),
        "{error}"
    );
    // An edit further up, which has not been written to its end.
    let edited = file.replace("retry", "bulkhead");
    watched.save(&edited[..edited.len() - 2]).unwrap_err();
    assert_eq!(admitted(&sms, 100), 6);

    let without = file.split("    sms").next().unwrap();
    watched
        .save(&format!("{without}# No more texts.\n"))
        .unwrap();
    assert!(watched.registry.get("sms").is_none());
}

#[test]
fn a_stage_that_is_put_back_has_its_state_for_as_long_as_that_matters() {
    let [with, without] =
        [QUOTA, "bulkhead: {}"].map(|stage| format!("seawall.pipelines.sms: {{{stage}}}"));
    let watched = Watched::new(&with);
    let (sms, tenants) = (
        watched.get("sms"),
        watched.registry.keyed::<u8>("sms").unwrap(),
    );
    let both = || {
        [
            admitted(&sms, 100),
            admitted(&tenants.pipeline(&1).unwrap(), 100),
        ]
    };
    assert_eq!(both(), [10, 10]);
    for (wait, left) in [(0, 0), (1800, 0), (1801, 10)] {
        watched.save(&without).unwrap();
        watched.save(&without.replace("bulkhead", "retry")).unwrap();
        assert_eq!(both(), [100, 100]);
        watched.clock.advance(Duration::from_secs(wait));
        watched.save(&with).unwrap();
        assert_eq!(both(), [left, left]);
    }
}

#[test]
fn a_name_that_comes_back_is_the_same_pipeline_with_the_same_keys_and_cache() {
    let file = |limit: &str| {
        format!(
            "seawall:\n  caches.rates: {{}}\n  pipelines.sms: {{{}}}\n",
            QUOTA.replace("10", limit)
        )
    };
    for other in [
        "seawall.pipelines.mail.retry: {}",
        "seawall.defaults.retry: {}",
    ] {
        let watched = Watched::new(&file("10"));
        let (sms, tenants) = (
            watched.get("sms"),
            watched.registry.keyed::<u8>("sms").unwrap(),
        );
        let rates = watched.registry.cache::<u8, u8>("rates").unwrap();
        rates.call(&1, || "1".parse()).unwrap();
        assert_eq!(
            [
                admitted(&sms, 3),
                admitted(&tenants.pipeline(&1).unwrap(), 4)
            ],
            [3, 4]
        );
        watched.save(other).unwrap();
        watched.save(&other.replace("retry", "bulkhead")).unwrap();
        watched.save(&file("5")).unwrap();

        assert_eq!((watched.get("sms"), admitted(&sms, 100)), (sms.clone(), 2));
        let again = watched.registry.keyed::<u8>("sms").unwrap();
        assert_eq!(
            [&again, &tenants].map(|it| admitted(&it.pipeline(&1).unwrap(), 100)),
            [1, 0]
        );
        let again = watched.registry.cache::<u8, u8>("rates").unwrap();
        assert_eq!(*again.call(&1, || "2".parse()).unwrap(), 1);
    }
}

#[test]
fn a_pipeline_with_no_handles_keeps_its_spent_quota_while_it_is_missing() {
    let file = format!("seawall.pipelines.sms: {{{QUOTA}}}");
    let watched = Watched::new(&file);
    assert_eq!(admitted(&watched.get("sms"), 100), 10);
    for other in ["a", "b", "c"] {
        watched
            .save(&format!("seawall.pipelines.{other}.retry: {{}}"))
            .unwrap();
        assert!(watched.registry.pipeline("sms").is_err());
    }
    watched.save(&file).unwrap();
    assert_eq!(admitted(&watched.get("sms"), 100), 0);
}

#[test]
fn forcing_a_breaker_applies_and_other_edits_leave_an_operators_choice() {
    let file =
        |keys: &str| format!("hystrix.command.pay.circuitBreaker: {{enabled: true, {keys}}}");
    let watched = Watched::new(&file(""));
    let breaker = watched.get("pay").circuit_breaker().unwrap();
    for (keys, state) in [
        ("forceOpen: true", BreakerState::ForcedOpen),
        ("forceClosed: true", BreakerState::MetricsOnly),
        ("forceOpen: false", BreakerState::Closed),
    ] {
        watched.save(&file(keys)).unwrap();
        assert_eq!(breaker.state(), state);
    }
    breaker.transition_to(BreakerState::ForcedOpen);
    watched.save(&file("requestVolumeThreshold: 7")).unwrap();
    assert_eq!(breaker.state(), BreakerState::ForcedOpen);
}

#[test]
fn a_base_url_that_no_client_could_use_is_refused() {
    let file = |url: &str| format!("seawall.pipelines.a.http: {{base-url: '{url}'}}");
    let watched = Watched::new(&file("http://a.example"));
    for url in ["a.example", "http://a.example?key=hunter2"] {
        let error = watched.save(&file(url)).unwrap_err();
        assert!(
            error.diagnostics()[0]
                .message()
                .contains("must start with http://")
        );
    }
    watched.save(&file("HTTPS://b.example/v1")).unwrap();
}
