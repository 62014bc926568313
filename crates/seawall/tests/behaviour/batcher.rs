//! Single lookups that become one call.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use seawall::{Batcher, BatcherSettings, Clock, Deadline, PipelineSettings, Reason};

use crate::support::*;

type Squares = Batcher<u32, u32, Trouble>;
type Batches = Arc<Mutex<Vec<Vec<u32>>>>;

const MISSING: u32 = 13;
const BAD: u32 = 66;
const FAILS_ALL: u32 = 5000;
const PANICS: u32 = 6000;

/// A batch takes 100 ms, and is answered back to front, with a key that nobody asked for.
fn build(settings: BatcherSettings) -> (Squares, Batches, Clock) {
    let (clock, batches) = (Clock::tokio(0), Batches::default());
    let (pipeline, seen) = (
        PipelineSettings::standard()
            .build_with_clock("maths", &clock)
            .unwrap(),
        batches.clone(),
    );
    let load = move |keys: Vec<u32>| {
        let (pipeline, seen) = (pipeline.clone(), seen.clone());
        async move {
            let lookup = || async {
                seen.lock().unwrap().push(keys.clone());
                tokio::time::sleep(ms(100)).await;
                assert!(!keys.contains(&PANICS));
                let square = |key: u32| {
                    (
                        key,
                        if key == BAD {
                            Err(Trouble::Invalid)
                        } else {
                            Ok(key * key)
                        },
                    )
                };
                let found = keys
                    .iter()
                    .copied()
                    .rev()
                    .filter(|key| *key != MISSING)
                    .chain([9999]);
                (!keys.contains(&FAILS_ALL))
                    .then(|| Vec::from_iter(found.map(square)))
                    .ok_or(Trouble::Down)
            };
            pipeline.run(lookup).await
        }
    };
    let batcher =
        settings
            .max_delay(ms(10))
            .build_with_clock("squares", &clock, tokio::spawn, load);
    (batcher.unwrap(), batches, clock)
}

#[tokio::test(start_paused = true)]
async fn small_calls_are_batched() {
    let (squares, batches, _) = build(Batcher::builder());
    let callers = (0..1000).map(|number| {
        let (squares, key) = (squares.clone(), number * 7 % 600);
        tokio::spawn(async move { (key, squares.run(key).await) })
    });
    for (key, result) in join_all(Vec::from_iter(callers))
        .await
        .into_iter()
        .map(Result::unwrap)
    {
        match key {
            MISSING => assert_eq!(result.unwrap(), None),
            BAD => assert_eq!(
                result.unwrap_err().cloned().inner(),
                Some(&Trouble::Invalid)
            ),
            _ => assert_eq!(result.unwrap(), Some(key * key)),
        }
    }
    assert_eq!(
        Vec::from_iter(batches.lock().unwrap().iter().map(Vec::len)),
        [100; 6]
    );
    let metrics = squares.metrics();
    assert_eq!(
        (
            metrics.calls,
            metrics.merged,
            metrics.batches,
            metrics.waiting
        ),
        (1000, 400, 6, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_lone_call_waits_for_the_delay_and_a_full_batch_does_not() {
    let (squares, _, clock) = build(Batcher::builder().max_size(2));
    assert_eq!(squares.run(3).await.unwrap(), Some(9));
    assert_eq!(clock.elapsed(), ms(110));
    tokio::try_join!(squares.run(1), squares.run(2)).unwrap();
    assert_eq!(clock.elapsed(), ms(210));
}

#[tokio::test(start_paused = true)]
async fn a_batch_outlives_its_first_caller() {
    let (squares, batches, clock) = build(Batcher::builder());
    let (hurried, dropped, gone_early, patient) = tokio::join!(
        Deadline::after(ms(20), &clock).wrap(squares.run(1)),
        tokio::time::timeout(ms(20), squares.run(2)),
        tokio::time::timeout(ms(5), squares.run(3)),
        squares.run(4),
    );
    assert_eq!(reason(hurried), Some(Reason::DeadlineExceeded));
    assert!(dropped.is_err() && gone_early.is_err());
    assert_eq!(patient.unwrap(), Some(16));
    assert_eq!(*batches.lock().unwrap(), [[1, 2, 4]]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_has_been_sent_is_not_shared_with_a_later_caller() {
    let (squares, batches, _) = build(Batcher::builder());
    let later = async {
        tokio::time::sleep(ms(50)).await;
        squares.run(2).await
    };
    tokio::try_join!(squares.run(2), later).unwrap();
    assert_eq!(*batches.lock().unwrap(), [[2], [2]]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_fails_or_panics_fails_its_own_callers_and_frees_its_room() {
    let (squares, _, _) = build(Batcher::builder().max_size(2).max_waiting(6));
    let results = join_all([1, FAILS_ALL, 2, PANICS, 3, 4, 5, 4].map(|key| squares.run(key))).await;
    let seen = results
        .into_iter()
        .map(|it| it.map_err(|error| (error.attempts(), error.reason())));
    let (failed, lost, full) = (
        Err((3, None)),
        Err((0, Some(Reason::Abandoned))),
        Err((0, Some(Reason::BulkheadFull))),
    );
    assert_eq!(
        Vec::from_iter(seen),
        [
            failed,
            failed,
            lost,
            lost,
            Ok(Some(9)),
            Ok(Some(16)),
            full,
            Ok(Some(16))
        ]
    );
    assert_eq!(
        (squares.metrics().waiting, squares.metrics().rejected),
        (0, 1)
    );
}

#[test]
fn blocking_callers_need_no_runtime_and_a_dropped_task_frees_them() {
    let load = async |keys: Vec<u32>| {
        Ok::<_, seawall::Error<Trouble>>(keys.into_iter().map(|key| (key, Ok(key + 1))))
    };
    let settings = Batcher::builder().max_size(4).max_delay(PATIENCE);
    let on_threads = settings
        .clone()
        .build("next", |task| std::thread::spawn(|| task.wait()), load)
        .unwrap();
    std::thread::scope(|scope| {
        for key in 0..8 {
            let batcher = &on_threads;
            scope.spawn(move || assert_eq!(batcher.call(key).unwrap(), Some(key + 1)));
        }
    });
    assert_eq!(on_threads.metrics().batches, 2);

    let without_executor = settings.build("next", drop, load).unwrap();
    assert_eq!(reason(without_executor.call(1)), Some(Reason::Abandoned));
    assert_eq!(without_executor.metrics().waiting, 0);
}
