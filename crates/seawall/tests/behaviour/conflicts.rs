//! The verdicts and the verb that a database needs.

use seawall::{
    BreakerState, Clock, Deadline, Hedge, Pipeline, PipelineSettings, PolicyKind, Retry,
    StopReason, TestClock, Timeout, Verdict,
};

use crate::support::*;

fn by_trouble(result: &Answer) -> Option<Verdict> {
    match result {
        Err(Trouble::Invalid) => Some(Verdict::conflict()),
        Err(Trouble::Numbered(_)) => Some(Verdict::failure().in_doubt()),
        _ => None,
    }
}

fn standard(clock: &Clock) -> Pipeline {
    PipelineSettings::standard()
        .build_with_clock("shop", clock)
        .unwrap()
}

#[test]
fn conflicts_are_retried_quickly_and_cost_the_dependency_nothing() {
    both_ways(|way| {
        let pipeline = standard(&way.clock);
        let log = Log::of(pipeline.events());
        let script = |attempt: seawall::Attempt| match attempt.number() {
            ..=40 => Err(Trouble::Invalid),
            41 | 42 => Err(Trouble::Down),
            last => Ok(last),
        };
        assert_eq!(
            call!(way, pipeline, script, classify(by_trouble)).unwrap(),
            43
        );

        let waits = log.waits();
        assert!(
            waits[0] <= ms(2) && waits[..40].iter().all(|it| *it <= ms(100)),
            "{waits:?}"
        );
        assert!(waits[40] <= ms(150), "a failure starts its own backoff");
        assert_eq!(
            pipeline
                .retry()
                .unwrap()
                .budget()
                .unwrap()
                .metrics()
                .granted,
            2
        );
        let breaker = pipeline.circuit_breaker().unwrap().metrics();
        assert_eq!((breaker.state, breaker.failed), (BreakerState::Closed, 2));
    });
}

#[test]
fn conflicts_end_at_a_hundred_or_at_the_attempts_that_were_set() {
    both_ways(|way| {
        for (settings, attempts) in [
            (Retry::builder(), 100),
            (Retry::builder().max_attempts(4), 4),
        ] {
            let retry = settings.build_with_clock("shop", &way.clock).unwrap();
            let error =
                call!(way, retry, |_| Err(Trouble::Invalid), classify(by_trouble)).unwrap_err();
            assert_eq!(
                (error.attempts(), error.may_have_taken_effect()),
                (attempts, false)
            );
        }
    });
}

#[test]
fn an_attempt_in_doubt_is_repeated_only_by_a_repeatable_call() {
    let clock = TestClock::sleepless();
    let (inner, outer) = (standard(&clock), standard(&clock));
    let write = || inner.prepare(fail_with_number).classify(by_trouble);

    let error = outer.call(|| write().call()).unwrap_err();
    assert_eq!(
        (error.attempts(), error.inner().unwrap().attempts()),
        (1, 1)
    );
    assert_eq!(error.stop_reason(), Some(StopReason::NotRepeatable));
    assert_eq!(write().repeatable(true).call().unwrap_err().attempts(), 3);
}

#[test]
fn a_claimed_write_ends_the_retries_unless_it_is_withdrawn() {
    both_ways(|way| {
        let pipeline = standard(&way.clock);
        let error = call!(way, pipeline, |attempt| {
            let claim = Deadline::current().claim_write().unwrap();
            if attempt.number() == 1 {
                claim.withdraw();
            }
            fail(attempt)
        });
        let error = error.unwrap_err();
        assert_eq!(
            (error.attempts(), error.stop_reason()),
            (2, Some(StopReason::NotRepeatable))
        );
    });
}

struct Repository {
    pipeline: Pipeline,
    queries: Vec<String>,
}

impl Repository {
    /// It fails, then hangs, and then answers.
    async fn query(&mut self, sql: &str) -> Answer {
        self.queries.push(sql.to_owned());
        yield_now().await;
        match self.queries.len() {
            1 => Err(Trouble::Down),
            2 => hang().await,
            _ => Ok(7),
        }
    }

    async fn count(&mut self, sql: &str) -> Guarded {
        let pipeline = self.pipeline.clone();
        pipeline
            .run_mut(self, async |mut this| this.query(sql).await)
            .await
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_can_borrow_a_connection_mutably() {
    let stages = PipelineSettings::standard()
        .insert_inside(PolicyKind::Retry, Hedge::builder().delay(ms(1)))
        .stage(Timeout::builder().duration(secs(1)));
    let pipeline = stages.build_with_clock("shop", &Clock::tokio(0)).unwrap();
    let mut repository = Repository {
        pipeline,
        queries: Vec::new(),
    };

    let task = tokio::spawn(async move {
        let sql = String::from("SELECT 7");
        (
            repository.count(&sql).await.unwrap(),
            repository.queries.len(),
        )
    });
    assert_eq!(task.await.unwrap(), (7, 3));
}
