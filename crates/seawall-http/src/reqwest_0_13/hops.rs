//! Notices that reqwest has started another request within one attempt, to follow a redirect.
//!
//! After a 301 or a 302, reqwest sends a PATCH, a PUT or a DELETE on with the same body. If the next
//! host is down, the error is that of a request that was never sent, and nothing in it says that the
//! first host has answered. The one sign that can be seen from outside is that reqwest's redirect
//! layer wakes its own task before it goes on. Anything else that does so is mistaken for a
//! redirect, which errs towards not repeating the request.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

thread_local! {
    static WAKES: Cell<u64> = const { Cell::new(0) };
}

/// Counts on the thread that wakes, so that a wake-up from another thread is not seen by the poll.
struct Counting(Waker);

impl Wake for Counting {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        WAKES.set(WAKES.get() + 1);
        self.0.wake_by_ref();
    }
}

#[derive(Default)]
pub struct Hops {
    waker: Option<Arc<Counting>>,
    pub is_redirected: bool,
}

impl Hops {
    pub fn poll<T>(
        &mut self,
        context: &Context<'_>,
        attempt: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        // No answer can have come by the end of the first poll.
        let is_first = self.waker.is_none();
        self.waker.take_if(|it| !it.0.will_wake(context.waker()));
        let waker = self
            .waker
            .get_or_insert_with(|| Arc::new(Counting(context.waker().clone())));
        let before = WAKES.get();
        let polled = attempt(&mut Context::from_waker(&Arc::clone(waker).into()));
        self.is_redirected |= !is_first && polled.is_pending() && WAKES.get() != before;
        polled
    }
}
