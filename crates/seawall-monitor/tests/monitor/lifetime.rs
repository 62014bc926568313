//! What is dropped leaves nothing behind.

use seawall::TestClock;
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::Routes;

use crate::series::every_policy;
use crate::support::{Service, eventually, fail, registry};

#[test]
fn a_removed_pipeline_takes_its_series_and_its_card_with_it() {
    let (registry, pay) = registry(every_policy(), &TestClock::sleepless());
    let monitor = Monitor::new(&registry);
    let service = Service::start(Routes::all(&monitor));
    fail(&pay, "reset");
    let is_shown =
        || [monitor.prometheus(), service.get("/dashboard/view").1].map(|it| it.contains("\"pay"));
    eventually("its series and card", || {
        (is_shown() == [true; 2]).then_some(())
    });
    registry.remove("pay");
    eventually("neither", || (is_shown() == [false; 2]).then_some(()));
}

#[test]
#[cfg(target_os = "linux")]
fn the_dashboards_thread_ends_with_its_routes() {
    let threads = || {
        std::fs::read_dir("/proc/self/task")
            .unwrap()
            .map(|it| it.unwrap().path())
    };
    let earlier: Vec<_> = threads().collect();
    let registry = seawall::Registry::standard();
    let router = axum::Router::<()>::from(Routes::all(&registry));
    // Those of other tests may be among them, and end too.
    let ours = eventually("the thread", || {
        let ours = threads()
            .filter(|thread| !earlier.contains(thread))
            .filter(|thread| {
                std::fs::read_to_string(thread.join("comm"))
                    .is_ok_and(|it| it.trim() == "seawall-monitor")
            });
        Some(Vec::from_iter(ours)).filter(|ours| !ours.is_empty())
    });
    drop(router);
    eventually("its end", || {
        (!ours.iter().any(|thread| thread.exists())).then_some(())
    });
}
