//! A job that has timed out runs on, and nothing may take it for gone.

use seawall::{
    AdaptiveLimit, Attempt, Bulkhead, Hedge, Pipeline, PipelineSettings, Reason, Retry, StopReason,
    TestClock,
};

use super::{Latch, sized};
use crate::support::*;

struct Scene {
    clock: TestClock,
    latch: Latch,
    pipeline: Pipeline,
}

impl Scene {
    fn new(stages: PipelineSettings) -> Self {
        let clock = TestClock::manual();
        let pipeline = stages
            .stage(sized(4, 4, 0))
            .build_with_clock("p", &clock)
            .unwrap();
        Self {
            clock,
            latch: Latch::default(),
            pipeline,
        }
    }

    fn job(&self) -> impl Fn(Attempt) -> Answer + Send + Sync + 'static {
        let latch = self.latch.clone();
        move |attempt| Ok(latch.pass(attempt.number()))
    }

    /// Lets the first job start and time out. The call may go on after that.
    fn time_out<'a>(&self, call: impl Future<Output = Guarded> + 'a) -> Task<'a, Guarded> {
        let call = Task::waiting(call);
        self.latch.await_arrivals(1);
        self.clock.advance(secs(1));
        call
    }

    fn next_call(&self) -> Option<Reason> {
        reason(self.pipeline.call_once(|| Answer::Ok(7)))
    }
}

fn retried() -> PipelineSettings {
    Pipeline::builder().stage(Retry::builder().wait(ms(100)))
}

#[test]
fn a_retry_does_not_start_beside_a_job_that_has_timed_out() {
    let scene = Scene::new(retried().timeout(secs(1)));
    let call = scene.time_out(scene.pipeline.offload(scene.job()).run());
    let error = scene.clock.block_on(call.into_future()).unwrap_err();
    assert_eq!(
        (error.reason(), error.attempts()),
        (Some(Reason::TimedOut), 1)
    );
    assert_eq!(
        error.stop_reason(),
        Some(StopReason::Refused(Reason::StillRunning))
    );
    assert_eq!(scene.latch.arrived(), [1]);
    scene.latch.open();
}

#[test]
fn a_retry_goes_ahead_if_the_job_ends_during_the_backoff() {
    let scene = Scene::new(retried().stage(Bulkhead::builder()).timeout(secs(1)));
    let mut call = scene.time_out(scene.pipeline.offload(scene.job()).run());
    assert!(call.step().is_none());
    scene.latch.open();
    wait_until(|| scene.pipeline.bulkhead().unwrap().metrics().running == 0);
    scene.clock.advance(ms(100));
    assert_eq!(futures::executor::block_on(call.into_future()).unwrap(), 2);
}

#[test]
fn a_retry_further_out_does_not_start_beside_it_either() {
    for is_declared_repeatable in [false, true] {
        let scene = Scene::new(Pipeline::builder().timeout(secs(1)));
        let outer = retried().build_with_clock("outer", &scene.clock).unwrap();
        let call = outer.prepare(async |_| {
            let nested = scene.pipeline.offload(scene.job()).run();
            nested.await.map_err(|_| Trouble::Down)
        });
        let call = if is_declared_repeatable {
            call.repeatable(true)
        } else {
            call
        };
        let error = scene
            .clock
            .block_on(scene.time_out(call.run()).into_future())
            .unwrap_err();
        assert_eq!(
            (error.inner(), scene.latch.arrived()),
            (Some(&Trouble::Down), vec![1])
        );
        scene.latch.open();
    }
}

#[test]
fn a_job_keeps_its_slot_until_it_ends() {
    let bulkhead = || Bulkhead::builder().max_concurrent_calls(1);
    let limit = AdaptiveLimit::builder().max_limit(1);
    for (stages, refusal) in [
        (
            Pipeline::builder().stage(bulkhead()).timeout(secs(1)),
            Reason::BulkheadFull,
        ),
        (
            Pipeline::builder().timeout(secs(1)).stage(bulkhead()),
            Reason::BulkheadFull,
        ),
        (
            Pipeline::builder().stage(limit).timeout(secs(1)),
            Reason::Overloaded,
        ),
    ] {
        let scene = Scene::new(stages);
        let call = scene.time_out(scene.pipeline.offload(scene.job()).run());
        assert_eq!(reason(call.finish()), Some(Reason::TimedOut));
        assert_eq!(scene.next_call(), Some(refusal));
        scene.latch.open();
        wait_until(|| scene.next_call().is_none());
    }
}

#[test]
fn a_job_keeps_its_slot_when_its_caller_leaves_or_a_hedge_wins() {
    let running = |scene: &Scene| scene.pipeline.bulkhead().unwrap().metrics().running;
    let scene = Scene::new(Pipeline::builder().stage(Bulkhead::builder()));
    drop(scene.time_out(scene.pipeline.offload(scene.job()).run()));
    assert_eq!(running(&scene), 1);
    scene.latch.open();
    wait_until(|| running(&scene) == 0);

    let scene = Scene::new(
        Pipeline::builder()
            .stage(Bulkhead::builder())
            .stage(Hedge::builder()),
    );
    let slow = scene.job();
    let job = move |attempt: Attempt| {
        if attempt.number() == 1 {
            slow(attempt)
        } else {
            Ok(2)
        }
    };
    let call = scene.time_out(scene.pipeline.offload(job).run());
    assert_eq!(futures::executor::block_on(call.into_future()).unwrap(), 2);
    assert_eq!(running(&scene), 1);
    scene.latch.open();
    wait_until(|| running(&scene) == 0);
}

#[test]
fn a_retry_that_may_overlap_is_still_held_to_the_bulkhead() {
    let scene = Scene::new(
        retried()
            .stage(Bulkhead::builder().max_concurrent_calls(1))
            .timeout(secs(1)),
    );
    let call = scene.time_out(scene.pipeline.offload(scene.job()).overlapping(true).run());
    let error = scene.clock.block_on(call.into_future()).unwrap_err();
    assert_eq!(
        error.stop_reason(),
        Some(StopReason::Refused(Reason::BulkheadFull))
    );
    assert_eq!(scene.latch.arrived(), [1]);
    scene.latch.open();
}
