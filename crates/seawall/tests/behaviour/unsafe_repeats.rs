//! Calls that may be repeated after some failures only.

use seawall::{CircuitBreaker, Pipeline, Reason, Retry, TestClock};

use crate::support::{Trouble, hang, secs};

#[test]
fn a_call_can_forbid_retries_of_its_timeouts_and_of_nothing_else() {
    let clock = TestClock::manual();
    let listing = Retry::builder()
        .retry_on(Reason::TimedOut)
        .retry_on(Trouble::Down.kind());
    for retry in [Retry::builder(), listing] {
        let pipeline = Pipeline::builder()
            .stage(retry.max_attempts(5))
            .stage(CircuitBreaker::builder())
            .timeout(secs(1))
            .build_with_clock("payments", &clock)
            .unwrap();
        let call = pipeline.prepare(async |attempt| match attempt.number() {
            1 => Err(Trouble::Down),
            _ => hang().await,
        });
        let error = clock
            .block_on(call.retry_timeouts(false).run())
            .unwrap_err();
        assert_eq!(
            (error.reason(), error.attempts()),
            (Some(Reason::TimedOut), 2)
        );
        assert_eq!(pipeline.circuit_breaker().unwrap().metrics().failed, 2);
    }
}
