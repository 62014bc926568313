//! Retry, breaker, rate limiter, bulkhead and timeout, outermost first. The operation yields once.

use backon::Retryable as _;
use failsafe::futures::CircuitBreaker as _;
use seawall::{Pipeline, Retry};
use tokio::sync::Semaphore;
use tower::ServiceBuilder;
use tower_resilience::bulkhead::BulkheadLayer;
use tower_resilience::circuitbreaker::CircuitBreakerLayer;
use tower_resilience::ratelimiter::RateLimiterLayer;
use tower_resilience::retry::RetryLayer;
use tower_resilience::timelimiter::TimeLimiterLayer;

use super::{
    Case, Expect, NAME, SEAWALL, Target, VALID, adapters, breaker, bulkhead, limiter, retry,
    timeout,
};
use crate::operation::{Failure, yield_once};
use crate::subject::{Subject, share};

pub const CASE: Case = Case {
    name: "pipeline",
    expect: Expect::SuccessAfterYield,
    targets: &[
        Target {
            peers: &["assembled"],
            lead: [2.5, 4.0],
        },
        Target {
            peers: &["tower-resilience"],
            lead: [12.0, 10.0],
        },
    ],
    subjects: || vec![seawall(), assembled(), tower_resilience()],
};

/// The standard preset, beside the nearest that the single-purpose peers come to it.
pub const STANDARD: Case = Case {
    name: "standard",
    expect: Expect::SuccessAfterYield,
    targets: &[Target {
        peers: &["assembled"],
        lead: [1.0, 1.0],
    }],
    subjects: || vec![standard(), assembled_standard()],
};

fn standard() -> Subject {
    let ours = share(Pipeline::standard(NAME));
    Subject::future(SEAWALL, move |input| ours.run(move || yield_once(input)))
}

/// A timeout, a retry, a breaker and another timeout. It has no budget and no overload control.
fn assembled_standard() -> Subject {
    let breaker = share(breaker::failsafe());
    Subject::future("assembled", move |input| async move {
        let attempt = move || {
            breaker.call(async move {
                tokio::time::timeout(timeout::LIMIT, yield_once(input))
                    .await
                    .map_err(|_| Failure)?
            })
        };
        let call = tokio::time::timeout(timeout::LIMIT, attempt.retry(retry::backon()));
        call.await.map_err(|_| Failure)?.map_err(|_| Failure)
    })
}

fn seawall() -> Subject {
    let stages = Pipeline::builder()
        .stage(Retry::builder())
        .stage(breaker::seawall())
        .stage(limiter::seawall())
        .stage(bulkhead::seawall())
        .timeout(timeout::LIMIT);
    let ours = share(stages.build(NAME).expect(VALID));
    Subject::future(SEAWALL, move |input| ours.run(move || yield_once(input)))
}

/// The single-purpose peers, set up as in their own cases and nested by hand.
fn assembled() -> Subject {
    let breaker = share(breaker::failsafe());
    let limiter = share(limiter::governor());
    let semaphore = share(Semaphore::new(bulkhead::MAX_CONCURRENT_CALLS));
    Subject::future("assembled", move |input| {
        let attempt = move || {
            breaker.call(async move {
                limiter.check().map_err(|_| Failure)?;
                let _permit = semaphore.try_acquire().map_err(|_| Failure)?;
                tokio::time::timeout(timeout::LIMIT, yield_once(input))
                    .await
                    .map_err(|_| Failure)?
            })
        };
        attempt.retry(retry::backon())
    })
}

fn tower_resilience() -> Subject {
    let limiter = RateLimiterLayer::per_second(limiter::CALLS_PER_SECOND.get() as usize);
    // Its default of waiting without limit is cheaper than rejecting, which sets a timeout of zero.
    let bulkhead = BulkheadLayer::builder().max_concurrent_calls(bulkhead::MAX_CONCURRENT_CALLS);
    let timeout = TimeLimiterLayer::builder().timeout_duration(timeout::LIMIT);
    let service = ServiceBuilder::new()
        .layer(RetryLayer::builder().build())
        .layer(CircuitBreakerLayer::builder().build().expect(VALID))
        .layer(limiter.build().expect(VALID))
        .layer(bulkhead.build().expect(VALID))
        .layer(timeout.build())
        .service_fn(yield_once);
    adapters::tower_resilience(service)
}
