use super::{check, spawn_with, succeed};
use crate::pipeline::{Pipeline, PipelineSettings};
use crate::policies::Bulkhead;
use crate::time::TestClock;

fn through(bulkhead: &Bulkhead) -> PipelineSettings {
    Pipeline::builder().stage(bulkhead)
}

fn bulkheads<const N: usize>() -> [Bulkhead; N] {
    let clock = TestClock::manual();
    [(); N].map(|()| (Bulkhead::builder().build_with_clock("model", &clock)).unwrap())
}

/// Fails if `Pipeline::succeed_all` reads the current list in place of the call's own.
#[test]
fn a_call_leaves_the_stages_that_it_entered() {
    check(|| {
        let all @ [first, second, third] = &bulkheads();
        let pipeline = through(first).build("model").unwrap();
        let changes = [through(second), through(third)];

        let operator = spawn_with(&pipeline, |pipeline| {
            changes.map(|settings| pipeline.reconfigure(settings).unwrap())
        });
        pipeline.call(succeed).unwrap();
        operator.join();

        let metrics = all.each_ref().map(Bulkhead::metrics);
        assert_eq!(metrics.each_ref().map(|each| each.available), [25; 3]);
        assert_eq!(metrics.iter().map(|each| each.admitted).sum::<u64>(), 1);
        assert_eq!(pipeline.metrics().succeeded, 1);
    });
}

/// Fails if `Pipeline::adopt` lets go of the layout before it replaces the list.
#[test]
fn after_rival_changes_calls_pass_the_stages_that_the_settings_show() {
    check(|| {
        let [first, second] = &bulkheads();
        let pipeline = through(first).build("model").unwrap();
        let rival = through(second);

        let operator = spawn_with(&pipeline, |pipeline| pipeline.reconfigure(rival).unwrap());
        pipeline.reconfigure(Pipeline::builder()).unwrap();
        operator.join();
        pipeline.call(succeed).unwrap();

        let shown = pipeline.settings().get_stages().len() as u64;
        let admitted = [first, second].map(|each| each.metrics().admitted);
        assert_eq!(admitted, [0, shown]);
    });
}

/// Fails if `Pipeline::events` lets go of the layout before it adopts the stages.
#[test]
fn the_first_listener_hears_a_stage_that_arrives_with_it() {
    check(|| {
        let [first, second] = &bulkheads();
        let pipeline = through(first).build("model").unwrap();
        let change = through(second);

        let operator = spawn_with(&pipeline, |pipeline| pipeline.reconfigure(change).unwrap());
        let events = pipeline.events().buffer(8);
        operator.join();
        events.drain();

        first.call(succeed).unwrap();
        assert!(events.drain().is_empty());
        second.call(succeed).unwrap();
        assert_eq!(events.drain().len(), 2);
    });
}
