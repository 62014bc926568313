//! The one tokio runtime whose timer all threads share, as they would in a service.

use std::future::poll_fn;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::coop::unconstrained;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .build()
        .expect("the runtime starts");
    // A timer that becomes the earliest wakes tokio's driver with a system call. A busy service
    // nearly always has an earlier one pending; without this, every call here would pay for that.
    runtime.spawn(async {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    });
    runtime
});

/// Runs a future on this thread, which sleeps while it is pending.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

/// Runs `body` on this thread as a single poll of a task of the runtime.
///
/// Timers really register with tokio and clone a real, reference-counted waker. The task never
/// returns to the executor, whose scheduling would cost more than most policies. So it also never
/// gets a fresh cooperative budget, and tokio's timers and locks would stall if it had one.
pub fn in_task<T>(mut body: impl FnMut(&mut Context<'_>) -> T) -> T {
    RUNTIME.block_on(unconstrained(poll_fn(|cx| Poll::Ready(body(cx)))))
}
