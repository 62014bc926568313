//! The future of a call that waits in a link's queue.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use seawall::Clock;
use seawall::fleet::Ruling;

use super::{Protocol, Shared};

/// The call leaves the queue when this is dropped.
pub(super) struct QueuedCall<P: Protocol> {
    pub shared: Arc<Shared<P>>,
    pub id: u64,
}

impl<P: Protocol> QueuedCall<P> {
    pub async fn wait(self) -> Ruling {
        let until = self.shared.with(|_, link| link.queue.until(self.id));
        let mut timer = pin!(async {
            match until {
                Some(until) => sleep_until(until).await,
                None => pending().await,
            }
        });
        let mut is_over = false;
        poll_fn(|context| {
            is_over = is_over || timer.as_mut().poll(context).is_ready();
            let mut waker = Some(context.waker().clone());
            let ruling =
                (self.shared).with(|_, link| link.queue.poll(self.id, link.now, &mut waker));
            ruling.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl<P: Protocol> Drop for QueuedCall<P> {
    fn drop(&mut self) {
        self.shared.with(|protocol, link| {
            if let Some(claim) = link.queue.leave(self.id) {
                protocol.cancel_admission(&claim, link);
            }
        });
    }
}

/// Sleeps without a runtime. It loops because the core's clock may run a little ahead of `Instant`.
async fn sleep_until(moment: Instant) {
    while let Some(left) = moment.checked_duration_since(Instant::now()) {
        Clock::system().sleep(left).await;
    }
}
