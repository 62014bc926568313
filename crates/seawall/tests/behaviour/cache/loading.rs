use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{io, thread};

use seawall::{Bulkhead, Pipeline, PolicyKind, Reason, Retry, Timeout};

use super::*;

#[test]
fn cache_loads_once_and_expires() {
    let (cache, clock) = build(settings());
    let log = Log::of(cache.events());
    let callers: Vec<_> = (0..100).map(|own| start(&cache, Ok(own))).collect();
    clock.advance(secs(1));
    assert!(callers.into_iter().all(|caller| value(caller) == 0));
    assert_eq!(
        log.phrases(),
        [
            vec!["had no fresh value"; 100],
            vec!["saw a success after 1.0s"]
        ]
        .concat()
    );

    clock.advance(secs(10) - TICK);
    assert_eq!(ask(&cache, "tea", 1), 0);
    assert_eq!(log.lines(), ["cache `prices` had a value, 10.0s old"]);
    assert_eq!(cache.metrics().loads, 1);

    clock.advance(TICK);
    assert_eq!(ask(&cache, "tea", 1), 1);
    let metrics = cache.metrics();
    assert_eq!((metrics.hits, metrics.misses, metrics.loads), (1, 101, 2));
}

#[test]
fn blocking_and_async_callers_share_one_load() {
    let (cache, _) = build(settings());
    let load = || {
        wait_until(|| cache.metrics().misses == 8);
        Answer::Ok(7)
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(*cache.call("tea", load).unwrap(), 7));
            let call = cache.run("tea", async move || load());
            scope.spawn(|| assert_eq!(*futures::executor::block_on(call).unwrap(), 7));
        }
    });
    assert_eq!(cache.metrics().loads, 1);
}

#[test]
fn racing_threads_load_each_key_exactly_once() {
    let cache: Cache<u32, u32> = Cache::builder()
        .build_with_clock("n", &TestClock::manual())
        .unwrap();
    let loads = AtomicU32::new(0);
    let read_all = || {
        for key in 0..2000 {
            let load = || {
                loads.fetch_add(1, SeqCst);
                thread::yield_now();
                Answer::Ok(key)
            };
            assert_eq!(*cache.call(&key, load).unwrap(), key);
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(read_all))));
    let metrics = cache.metrics();
    assert_eq!(
        (loads.into_inner(), metrics.hits + metrics.misses),
        (2000, 8000)
    );
}

#[test]
fn a_load_holds_up_no_other_key_and_may_ask_for_one() {
    let (cache, _) = build(settings());
    let _slow = start(&cache, Ok(1));
    let sum = cache.call("both", || Answer::Ok(ask(&cache, "milk", 2) + 3));
    assert_eq!(*sum.unwrap(), 5);
}

#[test]
fn a_failed_load_runs_once_reaches_every_waiter_and_is_not_kept() {
    let (cache, clock) = build(settings());
    let log = Log::of(cache.events().notable());
    let callers = [1, 2, 3].map(|own| start(&cache, Err(Trouble::Numbered(own))));
    clock.advance(secs(1));
    for caller in callers {
        let error = caller.finish().unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "a call through cache `prices` failed: error 1"
        );
        assert_eq!(error.cloned().into_inner(), Ok(Trouble::Numbered(1)));
    }
    assert_eq!(log.phrases(), ["saw a failure after 1.0s: error 1"]);
    assert_eq!(
        (cache.metrics().loads, cache.metrics().failed_loads),
        (1, 1)
    );
    assert_eq!(ask(&cache, "tea", 7), 7);
}

#[test]
fn an_error_that_cannot_be_cloned_keeps_its_cause() {
    let (cache, _) = build(settings());
    let failed = cache.call("tea", || {
        Err(anyhow::Error::new(io::Error::other("unplugged")))
    });
    let error = anyhow::Error::new(failed.unwrap_err());
    assert!(error.root_cause().is::<io::Error>());
}

#[test]
fn a_waiter_with_another_type_of_error_loads_for_itself() {
    let (cache, clock) = build(settings());
    let leader = start(&cache, Err(Trouble::Down));
    let other = Task::waiting(cache.run("tea", async || Err("closed")));
    clock.advance(secs(1));
    leader.finish().unwrap_err();
    assert_eq!(
        other.finish().unwrap_err().cloned().into_inner(),
        Ok("closed")
    );
}

#[test]
fn one_waiter_takes_over_from_a_leader_that_is_dropped() {
    let (cache, clock) = build(settings());
    let [leader, mut second, gone, mut fourth] = [1, 2, 3, 4].map(|own| start(&cache, Ok(own)));
    drop((gone, leader));
    assert!(second.step().is_none() && fourth.step().is_none());
    clock.advance(secs(1));
    assert_eq!([fourth, second].map(value), [4, 4]);
    assert_eq!(cache.metrics().loads, 2);
}

#[test]
fn a_waiter_takes_over_from_a_leader_that_panics() {
    let (cache, _) = build(settings());
    let mut waiter = None;
    assert_panics(|| {
        cache.call("tea", || -> Answer {
            waiter = Some(Task::waiting(cache.run("tea", answer)));
            panic!("the loader broke")
        })
    });
    assert_eq!(value(waiter.unwrap()), 7);
}

#[test]
fn an_impatient_leader_fails_nobody_else() {
    let (cache, clock) = build(settings());
    let pipeline = Pipeline::builder()
        .build_with_clock("shop", &clock)
        .unwrap();
    let impatient = pipeline.prepare(|_| hang()).within(secs(1));
    let leader = Task::waiting(impatient.cached(&cache, "tea").run());
    let waiter = Task::waiting(cache.run("tea", answer));
    clock.advance(secs(1));
    assert_eq!(reason(leader.finish()), Some(Reason::DeadlineExceeded));
    assert_eq!(value(waiter), 7);
}

#[test]
fn a_waiter_whose_own_time_is_up_does_not_take_over() {
    let (cache, clock) = build(settings());
    let pipeline = Pipeline::builder().stage(Timeout::builder().duration(secs(1)));
    let pipeline = pipeline.build_with_clock("shop", &clock).unwrap();
    let leader = Task::waiting(cache.run("tea", hang));
    let waiter = Task::waiting(pipeline.run(|| cache.run("tea", answer)));
    drop(leader);
    clock.advance(secs(1));
    waiter.finish().unwrap_err();
    assert_eq!(cache.metrics().loads, 1);
}

#[test]
fn the_pipelines_own_timeout_reaches_every_waiter() {
    let (cache, clock) = build(settings());
    let timeout = Timeout::builder()
        .duration(secs(1))
        .build_with_clock("shop", &clock)
        .unwrap();
    let call = || timeout.prepare(|_| hang()).cached(&cache, "tea").run();
    let callers = [call(), call()].map(Task::waiting);
    clock.advance(secs(1));
    assert_eq!(
        callers.map(|it| reason(it.finish())),
        [Some(Reason::TimedOut); 2]
    );
    assert_eq!(cache.metrics().loads, 1);
}

#[test]
fn a_waiter_stops_at_its_own_limit_an_inherited_deadline_or_the_longest_wait() {
    let (cache, clock) = build(settings().max_wait(secs(5)));
    let timeout = Timeout::builder()
        .duration(secs(2))
        .build_with_clock("page", &clock)
        .unwrap();
    let _stuck = Task::waiting(cache.run("tea", hang));

    let call = timeout.prepare(|_| answer()).within(secs(1));
    let limited = clock.block_on(call.cached(&cache, "tea").run());
    assert_eq!(
        (reason(limited), clock.elapsed()),
        (Some(Reason::DeadlineExceeded), secs(1))
    );

    thread::scope(|scope| {
        let nested = scope.spawn(|| timeout.call(|| Ok::<_, ()>(reason(ask_in_outage(&cache)))));
        wait_until(|| clock.next_timer() == Some(secs(2)));
        clock.advance(secs(2));
        assert_eq!(
            nested.join().unwrap().unwrap(),
            Some(Reason::DeadlineExceeded)
        );
    });

    let error = clock.block_on(cache.run("tea", answer)).unwrap_err();
    assert_eq!(
        (error.to_string(), clock.elapsed()),
        ("cache `prices` timed out".into(), secs(8))
    );
    assert_eq!(
        (error.attempts(), error.rejection().unwrap().policy_kind()),
        (0, PolicyKind::Cache)
    );
}

#[test]
fn the_time_spent_waiting_counts_against_a_load_that_is_taken_over() {
    let (cache, clock) = build(settings());
    let pipeline = Pipeline::builder()
        .build_with_clock("shop", &clock)
        .unwrap();
    let leader = Task::waiting(cache.run("tea", hang));
    let left =
        pipeline.prepare(async |attempt| Answer::Ok(attempt.remaining().unwrap().as_secs() as u32));
    let waiter = Task::waiting(left.within(secs(5)).cached(&cache, "tea").run());
    clock.advance(secs(2));
    drop(leader);
    assert_eq!(value(waiter), 3);
}

#[test]
fn retries_make_one_load_and_a_hit_passes_no_stage() {
    let clock = TestClock::sleepless();
    let cache: Prices = settings().build_with_clock("prices", &clock).unwrap();
    let stages = Pipeline::builder()
        .stage(Retry::builder())
        .stage(Bulkhead::builder());
    let pipeline = stages.build_with_clock("shop", &clock).unwrap();
    assert_eq!(
        *pipeline
            .prepare(succeed_at(3))
            .cached(&cache, "tea")
            .call()
            .unwrap(),
        3
    );

    let log = Log::of(pipeline.events());
    assert_eq!(
        *pipeline
            .prepare(unreachable)
            .cached(&cache, "tea")
            .call()
            .unwrap(),
        3
    );
    assert_eq!((log.lines().len(), cache.metrics().loads), (0, 1));
}

#[test]
fn a_listener_may_call_back_in() {
    let (cache, _) = build(settings());
    let (inner, heard) = (cache.clone(), Arc::new(AtomicU32::new(0)));
    let count = Arc::clone(&heard);
    let _listener = cache.events().subscribe(move |event| {
        if matches!(event.kind(), seawall::EventKind::Succeeded { .. }) {
            count.fetch_add(ask(&inner, "tea", 0), SeqCst);
            inner.invalidate_blocking("tea").unwrap();
        }
    });
    assert_eq!((ask(&cache, "tea", 7), heard.load(SeqCst)), (7, 7));
    assert_eq!(cache.metrics().entries, 0);
}

#[tokio::test]
async fn a_cached_call_that_borrows_can_be_spawned() {
    let task = tokio::spawn(async {
        let (cache, _) = build(settings());
        let (pipeline, key) = (Pipeline::standard("shop"), "tea".to_owned());
        let call = pipeline
            .prepare(async |_| Answer::Ok(key.len() as u32))
            .classify(|_| None);
        let price = call.cached(&cache, &key).run_or(0).await;
        cache.invalidate(&key).await.unwrap();
        price + *cache.run(key.as_str(), answer).await.unwrap()
    });
    assert_eq!(task.await.unwrap(), 10);
}
