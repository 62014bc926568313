//! Streams that are guarded from their first item to their end.

use std::cell::Cell;
use std::future::ready;
use std::sync::Arc;

use futures::stream::{self, BoxStream, FusedStream};
use futures::{StreamExt, TryStreamExt};
use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, Deadline, GuardedStream, Hedge, Pipeline, Reason,
    TestClock,
};

use crate::held::{books, build, guarded, touchy_breaker};
use crate::support::*;

type Source = BoxStream<'static, Answer>;

const DOWN: Answer = Err(Trouble::Down);

/// Each item comes so many seconds after it is asked for.
fn source(clock: &TestClock, items: &[(u64, Answer)]) -> Source {
    let clock = clock.clone();
    let arrive = move |(seconds, item)| {
        let wait = clock.sleep(secs(seconds));
        async move {
            wait.await;
            item
        }
    };
    stream::iter(items.to_vec()).then(arrive).boxed()
}

fn open(
    pipeline: &Pipeline,
    clock: &TestClock,
    items: &[(u64, Answer)],
) -> GuardedStream<Source, u32, Trouble> {
    let call = pipeline.prepare(|_| ready(Ok(source(clock, items))));
    clock.block_on(call.run_stream()).unwrap()
}

/// Reads it to its end.
fn read(clock: &TestClock, stream: &mut GuardedStream<Source, u32, Trouble>) -> Vec<String> {
    let show = |item: Guarded| item.map_or_else(|error| format!("{error:#}"), |it| it.to_string());
    clock.block_on(stream.map(show).collect())
}

#[test]
fn stream_holds_its_permit_to_the_end() {
    let settings = Pipeline::builder().stage(Bulkhead::builder());
    for (last, is_read, outcome) in [
        (Ok(2), true, [1, 0, 0]),
        (DOWN, true, [0, 1, 0]),
        (Ok(2), false, [0, 0, 1]),
    ] {
        let (pipeline, clock) = build(settings.clone().stage(CircuitBreaker::builder()));
        let mut stream = open(&pipeline, &clock, &[(1, Ok(1)), (1, last)]);
        assert_eq!(clock.block_on(stream.next()).unwrap().unwrap(), 1);
        assert_eq!(books(&pipeline), (1, [0; 3]));
        if is_read {
            assert_eq!(read(&clock, &mut stream).len(), 1);
            assert_eq!(books(&pipeline), (0, outcome));
        }
        drop(stream);
        assert_eq!(books(&pipeline), (0, outcome));
        let it = pipeline.metrics();
        assert_eq!([it.succeeded, it.failed, it.cancelled], outcome);
    }
}

#[test]
fn failures_up_to_the_first_item_are_retried() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let call = pipeline.prepare(async |attempt| match attempt.number() {
        1 => Err(Trouble::Down),
        2 => Ok(source(&clock, &[(0, DOWN), (0, Ok(9))])),
        _ => Ok(source(&clock, &[(0, Ok(1)), (0, Ok(2))])),
    });
    let mut stream = clock.block_on(call.run_stream()).unwrap();
    assert_eq!(read(&clock, &mut stream), ["1", "2"]);
    assert_eq!(books(&pipeline), (0, [1, 2, 0]));
}

#[test]
fn after_an_item_the_first_error_is_the_end_and_nothing_is_replayed() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let mut stream = open(&pipeline, &clock, &[(0, Ok(1)), (0, DOWN), (0, Ok(3))]);
    let failure = "a call through pipeline `p` failed: service is down";
    assert_eq!(read(&clock, &mut stream), ["1", failure]);
    assert!(stream.is_terminated() && read(&clock, &mut stream).is_empty());
    assert_eq!(pipeline.retry().unwrap().metrics().retries, 0);
}

#[test]
fn an_empty_stream_is_a_success_at_once() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let stream = open(&pipeline, &clock, &[]);
    assert_eq!(books(&pipeline), (0, [1, 0, 0]));
    assert!(read(&clock, &mut stream.idle_timeout(secs(1))).is_empty());
}

#[test]
fn a_refused_stream_is_never_opened() {
    let (pipeline, clock) = build(guarded(touchy_breaker().initial_state(BreakerState::Open)));
    let opened = Cell::new(false);
    let call = pipeline.prepare(async |_| {
        opened.set(true);
        Ok(source(&clock, &[]))
    });
    assert_eq!(
        reason(clock.block_on(call.run_stream())),
        Some(Reason::BreakerOpen)
    );
    assert!(!opened.get());
}

#[test]
fn a_hedge_races_for_the_first_item_only() {
    let hedge = Hedge::builder().delay(secs(1)).max_attempts(3);
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()).insert(0, hedge));
    let call = pipeline.prepare(async |attempt| match attempt.number() {
        1 => Ok(source(&clock, &[(5, Ok(9))])),
        _ => Ok(source(&clock, &[(0, Ok(1)), (5, Ok(2))])),
    });
    let mut stream = clock.block_on(call.run_stream()).unwrap();
    assert_eq!(read(&clock, &mut stream), ["1", "2"]);
    assert_eq!(books(&pipeline), (0, [1, 0, 1]));
}

#[test]
fn the_deadline_covers_the_whole_stream() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let mut stream = open(&pipeline, &clock, &[(4, Ok(1)), (4, Ok(2)), (4, Ok(3))]);
    let expired = "timeout `p` expired: no answer came in time";
    assert_eq!(read(&clock, &mut stream), ["1", "2", expired]);
    assert_eq!(
        (clock.elapsed(), books(&pipeline)),
        (secs(10), (0, [0, 1, 0]))
    );
    assert_eq!(clock.next_timer(), None);
}

#[test]
fn the_source_inherits_the_deadline_unless_an_idle_timeout_replaces_it() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let time_left = || Ok::<_, Trouble>(Deadline::current().remaining());
    let call = pipeline.prepare(|_| ready(Ok(stream::repeat_with(time_left))));
    let mut stream = clock.block_on(call.run_stream()).unwrap();
    clock.advance(secs(1));
    let items = clock.block_on(stream.by_ref().take(2).try_collect::<Vec<_>>());
    assert_eq!(items.unwrap(), [Some(secs(10)), Some(secs(9))]);
    let item = clock.block_on(stream.idle_timeout(secs(1)).try_next());
    assert_eq!(item.unwrap(), Some(None));
}

#[test]
fn an_idle_timeout_limits_each_wait_and_not_the_whole() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let items = [(4, Ok(1)), (4, Ok(2)), (4, Ok(3)), (4, Ok(4)), (6, Ok(5))];
    let mut stream = open(&pipeline, &clock, &items).idle_timeout(secs(5));
    let expired = "pipeline `p` timed out: no answer came in time";
    assert_eq!(read(&clock, &mut stream), ["1", "2", "3", "4", expired]);
    assert_eq!(
        (clock.elapsed(), books(&pipeline)),
        (secs(21), (0, [0, 1, 0]))
    );
}

#[test]
fn a_slow_reader_is_not_an_idle_stream_or_a_slow_call() {
    let (pipeline, clock) = build(guarded(touchy_breaker()));
    let mut stream = open(&pipeline, &clock, &[(1, Ok(1)); 3]).idle_timeout(secs(2));
    while clock.block_on(stream.try_next()).unwrap().is_some() {
        clock.advance(secs(60));
    }
    assert_eq!(books(&pipeline), (0, [1, 0, 0]));
    assert_eq!(
        pipeline.circuit_breaker().unwrap().state(),
        BreakerState::Closed
    );
}

#[test]
fn a_source_that_panics_is_dropped_and_leaks_no_permit() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let connection = Arc::new(());
    let call = pipeline.prepare(|_| {
        let connection = Arc::clone(&connection);
        let item = move |index| Ok::<_, Trouble>([Arc::strong_count(&connection)][index]);
        ready(Ok(stream::iter(0..2).map(item)))
    });
    let stream = clock.block_on(call.run_stream()).unwrap();
    assert_panics(|| clock.block_on(stream.count()));
    assert_eq!(
        (Arc::strong_count(&connection), books(&pipeline)),
        (1, (0, [0, 0, 1]))
    );
}

#[tokio::test]
async fn a_stream_can_be_opened_in_one_task_and_read_in_another() -> anyhow::Result<()> {
    let opening = tokio::spawn(async {
        let pipeline = Pipeline::builder().stage(Hedge::builder()).build("p")?;
        let key = String::from("abc");
        let call = pipeline.prepare(async |_| Ok(stream::iter(0..key.len()).map(Ok::<_, Trouble>)));
        anyhow::Ok(call.run_stream().await?)
    });
    let reading = tokio::spawn(opening.await??.try_collect::<Vec<_>>());
    assert_eq!(reading.await??, [0, 1, 2]);
    Ok(())
}

#[test]
fn a_source_that_runs_out_of_time_is_gone_before_its_slot_is_free() {
    struct Connection<'a>(&'a Bulkhead, &'a Cell<u32>);

    impl Drop for Connection<'_> {
        fn drop(&mut self) {
            self.1.set(self.0.metrics().running);
        }
    }

    let (pipeline, clock) = build(Pipeline::builder().stage(Bulkhead::builder()));
    let (bulkhead, held_at_close) = (pipeline.bulkhead().unwrap(), Cell::new(0));
    let call = pipeline.prepare(|_| {
        let connection = Connection(&bulkhead, &held_at_close);
        let rows = source(&clock, &[(0, Ok(1)), (9, Ok(2))]);
        ready(Ok(rows.inspect(move |_| {
            let _in_use = &connection;
        })))
    });
    let rows = clock.block_on(call.within(secs(1)).run_stream()).unwrap();
    let error = clock.block_on(rows.try_collect::<Vec<_>>()).unwrap_err();
    assert_eq!(error.reason(), Some(Reason::DeadlineExceeded));
    assert_eq!((held_at_close.get(), bulkhead.metrics().running), (1, 0));
}
