//! An adaptive limit that comes and goes, while callers wait, give up and hold streams.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{join_all, select};
use seawall::{AdaptiveLimit, Clock, Verdict};

#[test]
fn every_slot_comes_back_whether_or_not_there_was_a_limit_when_it_was_taken() {
    let (limit, clock) = (
        AdaptiveLimit::builder().build("search").unwrap(),
        Clock::system(),
    );
    let (changes, free_at) = (
        limit.events().notable().buffer(1),
        Mutex::new(Duration::ZERO),
    );
    let one_worker = || {
        let mut free_at = free_at.lock().unwrap();
        *free_at = (*free_at).max(clock.elapsed()) + Duration::from_micros(300);
        clock
            .sleep(free_at.saturating_sub(clock.elapsed()))
            .map(Ok::<_, String>)
    };
    let caller = async |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        clock.sleep(Duration::from_micros(seed * 200)).await;
        for _ in 0..10 {
            let call = limit
                .prepare(|_| one_worker())
                .run_held()
                .map(|held| held.map(|((), permit)| permit.finish(Verdict::success())));
            let patience = clock.sleep(Duration::from_millis(random.u64(1..300)));
            select(Box::pin(call), Box::pin(patience)).await;
        }
    };
    thread::scope(|scope| {
        for first in 0..4 {
            scope.spawn(move || block_on(join_all((first..400).step_by(4).map(caller))));
        }
    });
    let metrics = limit.metrics();
    assert_eq!((metrics.running, metrics.waiting), (0, 0));
    assert!(
        changes.try_next().is_some(),
        "the load never brought a limit: {metrics:?}"
    );
}
