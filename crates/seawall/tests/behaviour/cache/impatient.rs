//! Callers who leave before the load is over.

use std::time::Duration;

use futures::future::join_all;
use seawall::{Cache, Clock, PipelineSettings, Reason};
use tokio::time::{sleep, timeout};

use super::*;

fn on_tokio() -> Prices {
    settings()
        .build_with_clock("prices", &Clock::tokio(0))
        .unwrap()
}

async fn slow_load() -> Answer {
    sleep(ms(800)).await;
    Ok(7)
}

/// Starts a caller after each `gap`, and gives whether each got the value.
async fn arrive<F>(callers: u32, gap: Duration, call: impl Fn() -> F) -> Vec<bool>
where
    F: Future<Output = bool> + Send + 'static,
{
    let start = |number| {
        let call = call();
        tokio::spawn(async move {
            sleep(gap * number).await;
            call.await
        })
    };
    join_all((0..callers).map(start))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_load_outlives_impatient_callers() {
    for (gap, first_served) in [(ms(10), 31), (ms(700), 1), (secs(2), 1)] {
        let cache = on_tokio();
        let served = arrive(4.max(ms(990).div_duration_f64(gap) as u32), gap, || {
            let cache = cache.clone();
            async move {
                timeout(ms(495), cache.run_spawned("tea", tokio::spawn, slow_load))
                    .await
                    .is_ok()
            }
        });
        let served = served.await;
        assert!(
            !served[first_served - 1] && served[first_served..].iter().all(|it| *it),
            "{served:?}"
        );
        assert_eq!(cache.metrics().loads, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_callers_deadline_does_not_reach_a_spawned_load() {
    let cache = on_tokio();
    let pipeline = PipelineSettings::standard()
        .build_with_clock("shop", cache.clock())
        .unwrap();
    let ask = || {
        let (cache, pipeline) = (cache.clone(), pipeline.clone());
        tokio::spawn(async move {
            pipeline
                .prepare(|_| slow_load())
                .within(ms(500))
                .cached(&cache, "tea")
                .run_spawned(tokio::spawn)
                .await
        })
    };
    assert_eq!(reason(ask().await.unwrap()), Some(Reason::DeadlineExceeded));
    assert_eq!(*ask().await.unwrap().unwrap(), 7);
    assert_eq!(
        (pipeline.metrics().succeeded, pipeline.metrics().cancelled),
        (1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_spawned_load_that_hangs_fails_or_is_dropped_frees_its_key() {
    let cache = on_tokio();
    let hanging = cache.run_spawned("tea", tokio::spawn, hang);
    assert!(timeout(secs(1), hanging).await.is_err());
    sleep(secs(30)).await;
    assert_eq!(
        reason(cache.run_spawned("tea", drop, answer).await),
        Some(Reason::Abandoned)
    );
    let failed = cache.run_spawned("tea", tokio::spawn, async || Answer::Err(Trouble::Down));
    assert_eq!(
        failed.await.unwrap_err().cloned().inner(),
        Some(&Trouble::Down)
    );
    assert_eq!(
        *cache
            .run_spawned("tea", tokio::spawn, answer)
            .await
            .unwrap(),
        7
    );
}

#[tokio::test(start_paused = true)]
async fn callers_who_time_out_start_no_storm_of_loads() {
    for (gap, most_loads) in [
        (Duration::ZERO, 2),
        (Duration::from_micros(20), 5),
        (ms(1), 25),
    ] {
        let cache = on_tokio();
        let served = arrive(10_000, gap, || {
            let cache = cache.clone();
            async move { timeout(ms(500), cache.run("tea", slow_load)).await.is_ok() }
        });
        assert!(!served.await.contains(&true));
        assert!(
            cache.metrics().loads <= most_loads,
            "{:?} at {gap:?}",
            cache.metrics()
        );
        assert_eq!(*cache.run("tea", answer).await.unwrap(), 7);
    }
}

#[test]
fn the_caller_with_the_most_time_left_takes_over_and_no_other_is_woken() {
    let (cache, clock): (Prices, _) = build(Cache::builder());
    let within = |limit, value| {
        Task::waiting(
            seawall::Deadline::after(limit, &clock)
                .wrap(cache.run("tea", async move || Answer::Ok(value))),
        )
    };
    let leader = start(&cache, Ok(1));
    let (hurried, patient, newest) = (within(ms(100), 2), within(secs(5), 3), within(ms(200), 4));

    drop(leader);
    assert!(!hurried.is_woken() && !newest.is_woken());
    assert_eq!([patient, hurried, newest].map(value), [3; 3]);
}
