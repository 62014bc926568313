//! Active health checks.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use super::Balancer;
use crate::base::Nanos;
use crate::model::Endpoint;

/// A failed check stands for so many intervals. So an endpoint is not left out if checks stop.
const STANDS_FOR: u64 = 3;

impl Balancer {
    /// Makes one round of health checks, which lasts for `interval`. Call it in a loop, on any executor.
    ///
    /// Every endpoint is probed at once, and one that has not answered by the end has failed. Two
    /// failures in a row take an endpoint out of service, and one pass lets it ramp up again. A pass
    /// does not end an ejection that its calls have caused. If all fail, all go on getting calls.
    ///
    /// ```no_run
    /// use std::time::Duration;
    /// use seawall::Balancer;
    ///
    /// # async fn ping(_: &str) -> std::io::Result<()> { Ok(()) }
    /// async fn watch(replicas: Balancer) {
    ///     loop {
    ///         let probe = async |endpoint: seawall::Endpoint| ping(endpoint.name()).await.is_ok();
    ///         replicas.check_health(Duration::from_secs(2), probe).await;
    ///     }
    /// }
    /// ```
    pub async fn check_health<F: Future<Output = bool>>(
        &self,
        interval: Duration,
        mut probe: impl FnMut(Endpoint) -> F,
    ) {
        let endpoints = self.metrics().endpoints.into_iter().map(|it| it.endpoint);
        let mut pending = Vec::from_iter(endpoints.map(|it| (it.clone(), Box::pin(probe(it)))));
        let mut end = pin!(self.0.identity.clock.sleep(interval));
        poll_fn(|context| {
            pending.retain_mut(|(endpoint, probe)| match probe.as_mut().poll(context) {
                Poll::Ready(has_passed) => {
                    self.report_health(endpoint, has_passed, interval);
                    false
                }
                Poll::Pending => true,
            });
            end.as_mut().poll(context)
        })
        .await;
        for (endpoint, _) in pending {
            self.report_health(&endpoint, false, interval);
        }
    }

    /// Gives the result of a health check that you make every `interval` yourself, such as on a
    /// thread. [`metrics`](Self::metrics) lists the endpoints.
    pub fn report_health(&self, endpoint: &Endpoint, has_passed: bool, interval: Duration) {
        let now = self.0.identity.clock.now();
        self.update(|table| {
            if let Some(slot) = table.slot_of(endpoint) {
                table.note_check(
                    slot,
                    has_passed,
                    now + Nanos::from(interval) * STANDS_FOR,
                    now,
                );
            }
        });
    }
}
