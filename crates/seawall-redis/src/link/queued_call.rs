//! A call's wait in a link's line.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use seawall::Clock;
use seawall::fleet::Ruling;

use super::{Party, Shared};

/// The call leaves the line when this is dropped.
pub(super) struct Place<P: Party> {
    pub shared: Arc<Shared<P>>,
    pub id: u64,
}

impl<P: Party> Place<P> {
    pub async fn wait(self) -> Ruling {
        let until = self.shared.with(|_, scene| scene.line.until(self.id));
        let mut patience = pin!(async {
            match until {
                Some(until) => sleep_until(until).await,
                None => pending().await,
            }
        });
        let mut is_over = false;
        poll_fn(|context| {
            is_over = is_over || patience.as_mut().poll(context).is_ready();
            let mut waker = Some(context.waker().clone());
            let ruling =
                (self.shared).with(|_, scene| scene.line.poll(self.id, scene.now, &mut waker));
            ruling.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl<P: Party> Drop for Place<P> {
    fn drop(&mut self) {
        self.shared.with(|party, scene| {
            if scene.line.leave(self.id) {
                party.take_back(scene);
            }
        });
    }
}

/// Needs no runtime. The core's clock may run a little ahead of `Instant`.
async fn sleep_until(moment: Instant) {
    while let Some(left) = moment.checked_duration_since(Instant::now()) {
        Clock::system().sleep(left).await;
    }
}
