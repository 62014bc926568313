//! Work that outlives the caller who began it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::base::block_on;

/// Work for your executor, which several callers wait for: a batch, or a cache's load.
///
/// Seawall has no runtime, so it hands such work to a function of yours. That can be `tokio::spawn`,
/// `|task| smol::spawn(task).detach()`, or `|task| std::thread::spawn(|| task.wait())`.
///
/// If it is dropped or panics, its callers get [`Reason::Abandoned`](crate::Reason::Abandoned).
#[must_use = "a task does nothing until it is spawned"]
pub struct Task(Pin<Box<dyn Future<Output = ()> + Send>>);

impl Task {
    pub(crate) fn new(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Box::pin(work))
    }

    /// Runs it to its end on this thread.
    pub fn wait(self) {
        block_on(self);
    }
}

impl Future for Task {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().poll(context)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
