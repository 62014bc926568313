//! The async runtime, and Ctrl-C.

use anyhow::Context;
use tokio::runtime::Runtime;
use tokio::signal::ctrl_c;

/// Runs a command's work, and abandons any tasks that it leaves behind.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = Runtime::new().context("cannot start the runtime")?;
    let result = runtime.block_on(work);
    // Dropping it would wait for any name lookup or simulation that is still running.
    runtime.shutdown_background();
    result
}

/// Gives `None` if Ctrl-C comes first.
///
/// Ctrl-C is caught before `work` is first polled, and never again ends the process by itself.
pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        Ok(()) = ctrl_c() => None,
        output = work => Some(output),
    }
}

/// The same for work that blocks. If Ctrl-C comes first, it goes on until the process ends.
pub async fn block_unless_interrupted<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let ended = unless_interrupted(async { tokio::task::spawn_blocking(work).await }).await?;
    Some(ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
}
