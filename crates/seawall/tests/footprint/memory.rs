//! What a pipeline keeps on the heap.

use std::sync::Arc;

use allocation_counter::measure;
use seawall::{Admission, Gate, GateRequest, Pipeline};

const PIPELINES: i64 = 100;

/// Averaged over many, so that it leaves out what the process sets up once.
fn bytes_of_each(make: impl Fn() -> Pipeline) -> i64 {
    let mut kept = Vec::with_capacity(PIPELINES as usize + 1);
    kept.push(make());
    let heap = measure(|| kept.extend((0..PIPELINES).map(|_| make()))).bytes_current;
    heap / PIPELINES + size_of::<Pipeline>() as i64
}

fn call(pipeline: &Pipeline) {
    pipeline.call(|| Ok::<_, String>(())).unwrap();
}

#[test]
fn an_idle_standard_pipeline_takes_at_most_3_kib() {
    let called_once = || {
        let pipeline = Pipeline::standard("orders");
        call(&pipeline);
        pipeline
    };
    let bytes = [
        bytes_of_each(|| Pipeline::standard("orders")),
        bytes_of_each(called_once),
    ];
    println!("{bytes:?} bytes");
    assert!(bytes.iter().all(|bytes| (1..=3072).contains(bytes)));
}

#[test]
fn a_pipeline_that_is_dropped_leaves_nothing_behind() {
    let live_a_life = || {
        let pipeline = Pipeline::standard("orders");
        (0..300).for_each(|_| call(&pipeline));
        let more = pipeline.settings().gate(Open);
        pipeline.reconfigure(more).unwrap();
        call(&pipeline);
    };
    live_a_life();
    assert_eq!(measure(live_a_life).bytes_current, 0);
}

struct Open;

impl Gate for Open {
    fn admit(&self, _: &GateRequest) -> Admission {
        Admission::granted()
    }
}

#[test]
fn a_first_stage_goes_with_its_pipeline_and_a_later_one_with_its_last_call() {
    let (first, later) = (Arc::new(Open), Arc::new(Open));
    let through = |gate| Pipeline::builder().gate(Arc::clone(gate));
    let pipeline = through(&first).build("orders").unwrap();
    pipeline.reconfigure(through(&later)).unwrap();
    let permit = pipeline.try_acquire().unwrap();

    pipeline.reconfigure(Pipeline::builder()).unwrap();
    assert_eq!(Arc::strong_count(&later), 2);
    drop(permit);
    assert_eq!(Arc::strong_count(&later), 1);
    drop(pipeline);
    assert_eq!(Arc::strong_count(&first), 1);
}
