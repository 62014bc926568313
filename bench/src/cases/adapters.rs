//! Glue for the peers that wrap a service instead of a closure.

use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use seatbelt::{RecoveryInfo, ResilienceContext};
use tick::Clock;

use crate::operation::Outcome;
use crate::subject::{Subject, share};

/// The context for seatbelt's layers. They share a clock, because each clock runs a ticking task.
pub fn seatbelt_context() -> ResilienceContext<u64, Outcome> {
    static CLOCK: LazyLock<Clock> = LazyLock::new(Clock::new_tokio);
    ResilienceContext::new(&*CLOCK)
}

/// Tells seatbelt that every error is a failure worth retrying.
pub fn seatbelt_recovery(outcome: &Outcome) -> RecoveryInfo {
    match outcome {
        Ok(_) => RecoveryInfo::never(),
        Err(_) => RecoveryInfo::retry(),
    }
}

/// Calls seatbelt through its own service trait, which unlike its tower support does not box.
pub fn seatbelt(service: impl layered::Service<u64, Out = Outcome> + 'static) -> Subject {
    let service = share(service);
    Subject::future("seatbelt", move |input| service.execute(input))
}

/// Clones the service once per thread, not per call as `oneshot` would. Clones share the policy.
pub fn tower_resilience(service: impl tower::Service<u64> + Clone + Sync + 'static) -> Subject {
    Subject::future_per_thread("tower-resilience", move || {
        let mut service = service.clone();
        move |input| {
            let readiness = service.poll_ready(&mut Context::from_waker(Waker::noop()));
            assert!(
                matches!(readiness, Poll::Ready(Ok(()))),
                "a service without backpressure is always ready",
            );
            service.call(input)
        }
    })
}

/// Finishes a future that has nothing to wait for, while setting a subject up.
pub fn poll_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("the future has nothing to wait for"),
    }
}
