//! Edits of a file that is being watched.

use std::fs;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use seawall::{BreakerState, EventKind, Pipeline, Reason, Registry, TestClock};
use seawall_config::{ConfigError, Loader, Watcher};

use crate::support::{Folder, loader};

const HANG_GUARD: Duration = Duration::from_secs(60);

fn with_attempts(attempts: u32) -> String {
    format!("seawall.pipelines:\n  a.retry.max-attempts: {attempts}\n  other.bulkhead: {{}}")
}

struct Watched {
    registry: Registry,
    handle: Pipeline,
    watcher: Watcher,
    reloads: Receiver<Result<(), ConfigError>>,
}

impl Watched {
    fn start(loader: Loader) -> Self {
        let config = loader.load().unwrap();
        let registry = config.registry_with_clock(&TestClock::manual()).unwrap();
        let (sender, reloads) = mpsc::channel();
        let watcher = config.watch(&registry, move |reload| {
            drop(sender.send(reload.map(drop).map_err(Clone::clone)))
        });
        let handle = registry.pipeline("a").unwrap();
        Self {
            registry,
            handle,
            watcher: watcher.unwrap(),
            reloads,
        }
    }

    fn next(&self) -> Result<(), ConfigError> {
        self.reloads.recv_timeout(HANG_GUARD).expect("a reload")
    }

    fn attempts(&self) -> u32 {
        self.handle
            .retry()
            .unwrap()
            .settings()
            .get_max_attempts()
            .unwrap()
    }
}

#[test]
fn reload_keeps_state() {
    let file = |limit: u32, wait: &str| {
        format!(
            "seawall.pipelines:
  a.circuit-breaker: {{minimum-number-of-calls: 1, wait-duration-in-open-state: {wait}}}
  b.rate-limiter: {{limit-for-period: {limit}, limit-refresh-period: 1h}}"
        )
    };
    let folder = Folder::new();
    let watched = Watched::start(loader().file(folder.write("app.yml", file(1, "1m"))));
    let (breaker, limiter) = (
        watched.handle.circuit_breaker().unwrap(),
        watched.registry.pipeline("b").unwrap(),
    );
    assert!(watched.handle.call(|| Err::<(), _>("down")).is_err());
    limiter.call(|| Ok::<_, &str>(())).unwrap();

    folder.write("app.yml", file(5, "2m"));
    watched.next().unwrap();

    assert_eq!(breaker.settings().get_open_wait(), Duration::from_secs(120));
    assert_eq!(limiter.rate_limiter().unwrap().settings().get_limit(), 5);
    assert_eq!(breaker.state(), BreakerState::Open);
    let refused = limiter.call(|| Ok::<_, &str>(())).unwrap_err();
    assert_eq!(refused.rejection().unwrap().reason(), Reason::RateLimited);
}

#[test]
fn reload_keeps_a_breakers_window_and_its_listeners() {
    let file = |calls: u32| format!("seawall.pipelines.a.circuit-breaker.minimum-calls: {calls}");
    let folder = Folder::new();
    let watched = Watched::start(loader().file(folder.write("app.yml", file(9))));
    let breaker = watched.handle.circuit_breaker().unwrap();
    let (sender, heard) = mpsc::channel();
    let _listener = (breaker.events()).subscribe(move |_| sender.send(()).unwrap());
    let fail = || assert!(watched.handle.call(|| Err::<(), _>("down")).is_err());
    fail();
    fail();

    folder.write("app.yml", file(3));
    watched.watcher.reload().unwrap();
    heard.try_iter().for_each(drop);
    assert_eq!(breaker.state(), BreakerState::Closed);

    fail();
    assert_eq!(breaker.state(), BreakerState::Open);
    assert!(heard.try_recv().is_ok());
}

#[test]
fn a_limit_that_shrinks_lets_running_calls_finish_and_starts_no_more() {
    let file = |calls: u32| format!("seawall.pipelines.a.bulkhead.max-concurrent-calls: {calls}");
    let folder = Folder::new();
    let watched = Watched::start(loader().file(folder.write("app.yml", file(3))));
    let has_room = || watched.handle.call(|| Ok::<_, &str>(())).is_ok();
    let while_running = |work: &dyn Fn()| {
        let call = watched.handle.call(|| {
            work();
            Ok::<_, &str>(())
        });
        call.unwrap();
    };
    while_running(&|| {
        while_running(&|| {
            assert!(has_room());
            folder.write("app.yml", file(1));
            watched.watcher.reload().unwrap();
            assert!(!has_room());
        });
        assert!(!has_room());
    });
    assert!(has_room());
}

#[test]
fn an_edit_of_only_a_cache_or_a_key_limit_is_a_reload() {
    let file = |entries: u32, keys: u32| {
        let extras =
            format!("\nseawall.caches.a.max-entries: {entries}\nseawall.keyed.a.max-keys: {keys}");
        with_attempts(2) + &extras
    };
    let folder = Folder::new();
    let watched = Watched::start(loader().file(folder.write("app.yml", file(1, 1))));
    let cache = watched.registry.cache::<u8, u8>("a").unwrap();
    let keyed = watched.registry.keyed::<u8>("a").unwrap();
    for (entries, keys) in [(2, 1), (2, 3)] {
        folder.write("app.yml", file(entries, keys));
        watched.next().unwrap();
        assert_eq!(
            (cache.metrics().max_entries, keyed.metrics().max_keys),
            (entries, keys)
        );
    }
}

#[test]
fn an_invalid_edit_changes_nothing_and_the_watch_goes_on() {
    let folder = Folder::new();
    let path = folder.write("app.yml", with_attempts(2));
    let watched = Watched::start(loader().file(&path));
    let half_valid = with_attempts(9) + "\n  c.retry.max-attempts: 0";
    for (edit, message) in [
        (Some(&*half_valid), "app.yml:4"),
        (Some(""), "no longer hold"),
        (None, "cannot read"),
    ] {
        edit.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text))
            .unwrap();
        let error = watched.next().unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert!(error.to_string().contains("app.yml"), "{error}");
        assert_eq!(
            (watched.attempts(), watched.watcher.metrics().last_error),
            (2, Some(error))
        );
    }
    folder.write("app.yml", with_attempts(3));
    watched.next().unwrap();
    let metrics = watched.watcher.metrics();
    assert_eq!(
        (
            watched.attempts(),
            metrics.applied,
            metrics.failed,
            metrics.last_error
        ),
        (3, 1, 3, None)
    );
}

#[test]
fn it_survives_an_editors_rename() {
    let folder = Folder::new();
    let path = folder.write("app.yml", with_attempts(2));
    let watched = Watched::start(loader().file(&path));
    for attempts in [3, 4] {
        fs::rename(folder.write("app.yml.tmp", with_attempts(attempts)), &path).unwrap();
        watched.next().unwrap();
        assert_eq!(watched.attempts(), attempts);
    }
}

#[cfg(unix)]
#[test]
fn it_survives_a_config_maps_symlink_swap() {
    use std::os::unix::fs::symlink;

    let folder = Folder::new();
    let publish = |attempts| {
        let version = format!("..v{attempts}");
        fs::create_dir(folder.path(&version)).unwrap();
        folder.write(&format!("{version}/app.yml"), with_attempts(attempts));
        symlink(version, folder.path("..data_tmp")).unwrap();
        fs::rename(folder.path("..data_tmp"), folder.path("..data")).unwrap();
    };
    publish(2);
    symlink("..data/app.yml", folder.path("app.yml")).unwrap();
    let watched = Watched::start(loader().file(folder.path("app.yml")));
    for attempts in [3, 4] {
        publish(attempts);
        fs::remove_dir_all(folder.path(&format!("..v{}", attempts - 1))).unwrap();
        watched.next().unwrap();
        assert_eq!(watched.attempts(), attempts);
    }
}

#[test]
fn a_profiles_file_is_noticed_when_it_appears() {
    let folder = Folder::new();
    let watched = Watched::start(
        loader()
            .file(folder.write("app.yml", with_attempts(2)))
            .profile("prod"),
    );
    folder.write("app-prod.yml", with_attempts(5));
    watched.next().unwrap();
    assert_eq!(watched.attempts(), 5);
}

#[test]
fn only_what_has_changed_is_announced() {
    let folder = Folder::new();
    let watched = Watched::start(loader().file(folder.write("app.yml", with_attempts(2))));
    let (sender, changed) = mpsc::channel();
    let _listener = watched.registry.events().subscribe(move |event| {
        if matches!(event.kind(), EventKind::Reconfigured { .. }) {
            sender.send(event.policy().to_owned()).unwrap();
        }
    });

    folder.write("app.yml", format!("# A comment.\n{}", with_attempts(2)));
    watched.watcher.reload().unwrap();
    assert!(watched.reloads.try_recv().is_err() && changed.try_recv().is_err());
    assert_eq!(watched.watcher.metrics().applied, 0);

    folder.write("app.yml", with_attempts(3));
    watched.next().unwrap();
    let mut names: Vec<_> = changed.try_iter().collect();
    names.dedup();
    assert_eq!(names, ["a"]);
}

#[test]
fn undoing_an_invalid_edit_is_reported() {
    let folder = Folder::new();
    let watched = Watched::start(loader().file(folder.write("app.yml", with_attempts(2))));
    for (attempts, is_valid) in [(0, false), (2, true)] {
        folder.write("app.yml", with_attempts(attempts));
        assert_eq!(watched.next().is_ok(), is_valid);
    }
    assert_eq!(watched.watcher.metrics().last_error, None);
}

#[test]
fn a_wider_list_of_errors_is_a_change() {
    let file = |more| {
        format!("resilience4j.retry.instances.a.retry-exceptions: java.io.IOException{more}")
    };
    let folder = Folder::new();
    let watched = Watched::start(loader().file(folder.write("app.yml", file(""))));
    folder.write("app.yml", file(", java.util.concurrent.TimeoutException"));
    watched.next().unwrap();
    assert_eq!(
        watched
            .handle
            .retry()
            .unwrap()
            .settings()
            .get_retry_on()
            .len(),
        3
    );
}

#[test]
fn pipelines_come_and_go_and_the_codes_own_stay() {
    let folder = Folder::new();
    let base = Registry::builder().pipeline("from-code", Pipeline::builder());
    let watched = Watched::start(
        loader()
            .file(folder.write("app.yml", with_attempts(2)))
            .on_top_of(base),
    );
    folder.write("app.yml", with_attempts(2).replace("other", "new"));
    watched.next().unwrap();
    let pipelines = watched.registry.pipelines();
    assert_eq!(
        pipelines.iter().map(Pipeline::name).collect::<Vec<_>>(),
        ["a", "from-code", "new"]
    );
}

#[test]
fn dropping_the_watcher_ends_the_watch() {
    let folder = Folder::new();
    let watched = Watched::start(loader().file(folder.write("app.yml", with_attempts(2))));
    drop(watched.watcher);
    assert_eq!(
        watched.reloads.recv_timeout(HANG_GUARD),
        Err(mpsc::RecvTimeoutError::Disconnected)
    );
}
