//! Waits for one future, for no longer than another takes.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

/// Gives `None` if `limit` ends first. If both are ready, `work` wins.
pub async fn unless<T>(
    limit: impl Future<Output = ()>,
    work: impl Future<Output = T>,
) -> Option<T> {
    let (mut limit, mut work) = (pin!(limit), pin!(work));
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => limit.as_mut().poll(context).map(|()| None),
    })
    .await
}
