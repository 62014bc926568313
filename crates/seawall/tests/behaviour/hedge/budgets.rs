//! What keeps hedging from doubling the load.

use seawall::{PolicyKind, Retry, RetryBudget, RetryBudgetSettings, StopReason};

use super::*;

fn only(extra_attempts: u32) -> RetryBudgetSettings {
    let budget = RetryBudget::builder().window(secs(3600));
    budget.percent(0.0).minimum(extra_attempts)
}

#[test]
fn a_spent_budget_leaves_the_first_attempt_running() {
    let scene = Scene::new(Pipeline::builder().stage(after(10).max_attempts(3).budget(only(0))));
    let log = Log::of(scene.pipeline.events());
    assert_eq!(
        (scene.play(SLOW_THEN_QUICK).unwrap(), scene.now()),
        (1, 1000)
    );
    assert_eq!(scene.totals(), [1, 0, 0, 1]);
    assert_eq!(log.phrases(), ["had nothing left for another attempt"]);
}

#[test]
fn by_default_an_outage_adds_ten_attempts_and_a_fifth() {
    let scene = Scene::new(hedged(1));
    for _ in 0..1000 {
        scene.play(&[(2, DOWN); 2]).unwrap_err();
    }
    assert_eq!(scene.totals(), [1000, 210, 0, 790]);
}

#[test]
fn it_shares_the_budget_of_the_pipelines_retry_which_counts_a_call_once() {
    for place in [0, 1] {
        let scene = Scene::new(hedged(10).insert(place, Retry::builder().budget(only(1))));
        let error = scene.play(&[(50, DOWN); 2]).unwrap_err();
        assert_eq!(error.stop_reason(), Some(StopReason::BudgetSpent));
        let budget = scene.pipeline.retry().unwrap().budget().unwrap().metrics();
        assert_eq!((budget.window_calls, budget.granted), (1, 1));
        assert_eq!(scene.hedge().budget().metrics(), budget);
    }
}

#[test]
fn a_budget_that_it_is_given_comes_before_the_retrys() {
    let retry = Retry::builder().budget(only(0));
    let scene = Scene::new(
        Pipeline::builder()
            .stage(retry)
            .stage(after(10).budget(only(1))),
    );
    assert_eq!(scene.play(SLOW_THEN_QUICK).unwrap(), 2);
    assert_eq!(scene.play(SLOW_THEN_QUICK).unwrap(), 1);
}

#[test]
fn hedges_can_share_a_budget() {
    let clock = TestClock::manual();
    let budget = only(1).build_with_clock("shared", &clock).unwrap();
    for hedges in [1, 0] {
        let pipeline = Pipeline::builder().stage(after(10).budget(&budget));
        let pipeline = pipeline.build("p").unwrap();
        (clock.block_on(pipeline.run(|| answer_after(&clock, ms(50))))).unwrap();
        assert_eq!(pipeline.hedge().unwrap().metrics().hedges, hedges);
    }
}

#[test]
fn new_settings_do_not_refill_its_budget() {
    let scene = Scene::new(Pipeline::builder().stage(after(10).budget(only(1))));
    assert_eq!(scene.play(SLOW_THEN_QUICK).unwrap(), 2);
    let hedge = scene.hedge();
    hedge.reconfigure(hedge.settings().delay(ms(20))).unwrap();
    assert_eq!(scene.play(SLOW_THEN_QUICK).unwrap(), 1);
    assert_eq!(hedge.metrics().delay, ms(20));
}

#[test]
fn it_goes_back_to_its_own_budget_when_the_retry_is_removed() {
    let scene = Scene::new(hedged(10).stage(Retry::builder().budget(only(0))));
    assert_eq!(scene.play(SLOW_THEN_QUICK).unwrap(), 1);
    let settings = scene.pipeline.settings().without(PolicyKind::Retry);
    scene.pipeline.reconfigure(settings).unwrap();
    assert_eq!(scene.play(SLOW_THEN_QUICK).unwrap(), 2);
}
