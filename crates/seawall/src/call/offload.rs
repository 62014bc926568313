//! A blocking operation whose attempts run on a thread pool, and so look like async ones.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Call;
use crate::base::Mutex;
use crate::engine::{
    Attempt, Blocking, CallContext, CallFuture, CallOptions, Callbacks, Classifier, Flag,
    Operation, StageList, Waits,
};
use crate::model::{Error, Rejection};
use crate::nesting::Enclosing;
use crate::pipeline::Pipeline;
use crate::policies::{SubmittedJob, ThreadPool};
use crate::time::{Clock, Deadline};

/// The operation of a [`Call`] that comes from [`offload`](Pipeline::offload).
pub struct Offloaded<T, E> {
    pool: ThreadPool,
    work: Arc<dyn Fn(Attempt) -> Result<T, E> + Send + Sync>,
}

/// One attempt of an [`Offloaded`] operation.
#[derive(Debug)]
pub struct Submission<T>(Result<SubmittedJob<T>, Rejection>);

impl<T> Future for Submission<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let task = self.0.as_mut().expect("a refused attempt is not polled");
        task.poll_result(context)
    }
}

impl<T: Send + 'static, E: Send + 'static> Operation<Submission<Result<T, E>>> for Offloaded<T, E> {
    const MAY_BE_REFUSED: bool = true;

    fn start(&mut self, call: &CallContext, clock: &Clock) -> Submission<Result<T, E>> {
        let (work, attempt) = (Arc::clone(&self.work), Attempt::new(call, clock));
        let deadline = Deadline {
            inherited: call.inherited,
            clock: clock.clone(),
            enclosing: Enclosing::current(),
        };
        Submission(self.pool.submit_by(deadline, move || work(attempt)))
    }

    fn refusal(started: &Submission<Result<T, E>>) -> Option<Rejection> {
        started.0.as_ref().err().cloned()
    }

    fn withdraw(mut started: Pin<&mut Submission<Result<T, E>>>) -> bool {
        started.0.as_mut().is_ok_and(SubmittedJob::withdraw)
    }
}

impl<T: Send + 'static, E: Send + 'static> Blocking<T, E> for Offloaded<T, E> {
    fn call<G: StageList, C: Classifier<T, E>, W: Waits<T, E>>(
        stages: &G,
        options: CallOptions,
        callbacks: Callbacks<'_, Self, C, W, E>,
    ) -> Result<T, Error<E>> {
        (stages.owner().clock).block_for(CallFuture::new(stages, options, callbacks))
    }
}

impl<T, E> fmt::Debug for Offloaded<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Offloaded").field(&self.pool).finish()
    }
}

fn offload<P, T, E>(
    stages: &P,
    pool: ThreadPool,
    work: impl Fn(Attempt) -> Result<T, E> + Send + Sync + 'static,
) -> Call<'_, P, Offloaded<T, E>> {
    let options = CallOptions::DEFAULT.with(Flag::Offloaded);
    let work = Arc::new(work);
    Call::new(stages, options, Offloaded { pool, work })
}

/// The operation is taken only when it starts, so it can be offered to the pool again after a refusal.
fn once<R>(operation: impl FnOnce(Attempt) -> R + Send) -> impl Fn(Attempt) -> R + Send + Sync {
    let operation = Mutex::new(Some(operation));
    move |attempt| {
        let operation = operation.lock().take();
        operation.expect("no stage repeats it")(attempt)
    }
}

/// # Offloading blocking work
impl Pipeline {
    /// Like [`prepare`](Self::prepare), for a blocking operation that is to run on a [`ThreadPool`]:
    /// the outermost among the stages, or else the [global](ThreadPool::global) one.
    ///
    /// End it with [`call`](Call::call) to block this thread, or with [`run`](Call::run) to await it.
    /// Either way a timeout frees the caller on time, and a [`Hedge`](crate::Hedge) can run attempts
    /// side by side. The deadline and the span follow each attempt, and its panic reaches the caller.
    ///
    /// ```
    /// use seawall::{PipelineSettings, ThreadPool};
    ///
    /// # fn look_up(_: &str) -> std::io::Result<u32> { Ok(7) }
    /// let directory = PipelineSettings::standard().stage(ThreadPool::builder()).build("directory")?;
    /// let name = String::from("ada");
    /// let id = directory.offload(move |_| look_up(&name)).call()?;
    ///
    /// # futures::executor::block_on(async {
    /// let id = directory.offload(|_| look_up("grace")).run_or(0).await;
    /// # assert_eq!(id, 7);
    /// # });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// Wherever the pool stands among the stages, an attempt is submitted once it has passed them
    /// all, so its time in the queue counts against every timeout. No pool stage holds it up before.
    ///
    /// # Cancellation
    ///
    /// An attempt that is timed out, dropped or outrun never starts if it is still queued. If it is
    /// running it cannot be interrupted, and may still take effect. Until it ends it keeps its slot
    /// in the pool and in any bulkhead or adaptive limit, and a retry that comes due gives up,
    /// unless attempts may [overlap](Call::overlapping).
    pub fn offload<T: Send + 'static, E: Send + 'static>(
        &self,
        operation: impl Fn(Attempt) -> Result<T, E> + Send + Sync + 'static,
    ) -> Call<'_, Self, Offloaded<T, E>> {
        let pool = self.thread_pool();
        let pool = pool.unwrap_or_else(|| ThreadPool::global().clone());
        offload(self, pool, operation)
    }

    /// Like [`offload`](Self::offload), for an operation that this call must not repeat.
    pub fn offload_once<T: Send + 'static, E: Send + 'static>(
        &self,
        operation: impl FnOnce(Attempt) -> Result<T, E> + Send + 'static,
    ) -> Call<'_, Self, Offloaded<T, E>> {
        self.offload(once(operation)).once()
    }
}

/// # Offloading blocking work
impl ThreadPool {
    /// Like [`prepare`](Self::prepare), for a blocking operation that is to run on the pool's
    /// threads. See [`Pipeline::offload`].
    pub fn offload<T: Send + 'static, E: Send + 'static>(
        &self,
        operation: impl Fn(Attempt) -> Result<T, E> + Send + Sync + 'static,
    ) -> Call<'_, Self, Offloaded<T, E>> {
        offload(self, self.clone(), operation)
    }

    /// Like [`offload`](Self::offload), for an operation that this call must not repeat.
    pub fn offload_once<T: Send + 'static, E: Send + 'static>(
        &self,
        operation: impl FnOnce(Attempt) -> Result<T, E> + Send + 'static,
    ) -> Call<'_, Self, Offloaded<T, E>> {
        self.offload(once(operation)).once()
    }
}
