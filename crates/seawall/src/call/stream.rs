//! Guards a stream from its first item to its end.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};

use super::permit::IntoPermit;
use super::{Call, Permit};
use crate::engine::Attempt;
use crate::model::{Cause, Error, Fault, Name, PolicyKind, Verdict, Viewer, view};

impl<P: IntoPermit, O> Call<'_, P, O> {
    /// Opens a stream of results, and guards it until it ends.
    ///
    /// An attempt opens the stream and waits for its first item, so a failure up to there is
    /// retried or hedged like any other. After that nothing is repeated. See [`GuardedStream`].
    ///
    /// # Errors
    ///
    /// The last error from opening the stream or from its first item, or the rejection of a policy.
    pub async fn run_stream<F, S, T, E, Via>(self) -> Result<GuardedStream<S, T, E>, Error<E>>
    where
        O: FnMut(Attempt) -> F,
        F: Future<Output = Result<S, E>>,
        S: Stream<Item = Result<T, E>>,
        E: Fault<Via>,
    {
        let identity = self.stages.owner();
        let call = self.map_operation(|mut open| move |attempt| with_first_item(open(attempt)));
        let ((first, rest), permit) = call.run_held::<_, _, E, Via>().await?;
        let mut stream = GuardedStream {
            first: first.map(Box::new),
            reporter: (identity.kind, identity.name.clone()),
            attempts: permit.attempts(),
            viewer: view::<E, Via>,
            open: Some((rest, permit)),
        };
        if stream.first.is_none() {
            stream.close(None);
        }
        Ok(stream)
    }
}

async fn with_first_item<S, T, E>(
    opening: impl Future<Output = Result<S, E>>,
) -> Result<(Option<T>, Pin<Box<S>>), E>
where
    S: Stream<Item = Result<T, E>>,
{
    let mut stream = Box::pin(opening.await?);
    let first = poll_fn(|context| stream.as_mut().poll_next(context)).await;
    Ok((first.transpose()?, stream))
}

/// A stream that holds its place in a policy or a pipeline until it ends.
///
/// It keeps its bulkhead slot and its deadline, and its one outcome is recorded when it ends, fails
/// or is dropped. Its first error is its last item: it is never started again after an item has
/// been delivered, because the reader would see that item twice.
///
/// ```
/// use futures::{TryStreamExt, stream};
/// use seawall::Bulkhead;
///
/// # async fn query() -> std::io::Result<impl futures::Stream<Item = std::io::Result<u32>>> {
/// #     Ok(stream::iter([1, 2, 3].map(Ok)))
/// # }
/// # futures::executor::block_on(async {
/// let connections = Bulkhead::builder().build("database")?;
/// let rows = connections.prepare(|_| query()).run_stream().await?;
/// assert_eq!(connections.metrics().running, 1);
///
/// assert_eq!(rows.try_collect::<Vec<_>>().await?, [1, 2, 3]);
/// assert_eq!(connections.metrics().running, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// # }).unwrap();
/// ```
///
/// # Defaults
///
/// A preset cuts a stream only if it falls silent. A timeout that you set covers the whole stream,
/// and is noticed whenever the reader has to wait. An [`idle_timeout`](Self::idle_timeout) replaces it.
///
/// # Cancellation
///
/// Dropping it drops the inner stream and frees every permit, and counts as a cancelled call.
#[must_use = "a stream holds its permits until it ends or is dropped"]
pub struct GuardedStream<S, T, E> {
    first: Option<Box<T>>,
    open: Option<(Pin<Box<S>>, Permit)>,
    reporter: (PolicyKind, Name),
    attempts: u32,
    viewer: Viewer<E>,
}

impl<S, T, E> GuardedStream<S, T, E> {
    /// Replaces the deadline with a limit on each wait for an item. Breakers then judge the call's
    /// speed by its first item.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        if let Some((_, permit)) = &mut self.open {
            permit.set_idle_timeout(limit);
        }
        self
    }

    fn close(&mut self, error: Option<&E>) {
        if let Some((stream, permit)) = self.open.take() {
            drop(stream);
            match error {
                Some(error) => permit.report(Some((self.viewer)(error)), None),
                None => permit.finish(Verdict::success()),
            }
        }
    }

    fn error(&self, cause: Cause<E>) -> Error<E> {
        Error {
            reporter: matches!(cause, Cause::Failed(_)).then(|| self.reporter.clone()),
            cause,
            attempts: self.attempts,
            may_have_taken_effect: true,
            has_written: false,
            stop_reason: None,
            fallback_error: None,
            viewer: self.viewer,
        }
    }
}

impl<S: Stream<Item = Result<T, E>>, T, E> Stream for GuardedStream<S, T, E> {
    type Item = Result<T, Error<E>>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if let Some(first) = this.first.take() {
            return Poll::Ready(Some(Ok(*first)));
        }
        let Some((stream, permit)) = &mut this.open else {
            return Poll::Ready(None);
        };
        Poll::Ready(match permit.scope(|| stream.as_mut().poll_next(context)) {
            Poll::Ready(Some(Ok(item))) => {
                permit.made_progress();
                Some(Ok(item))
            }
            Poll::Ready(Some(Err(error))) => {
                this.close(Some(&error));
                Some(Err(this.error(Cause::Failed(error))))
            }
            Poll::Ready(None) => {
                this.close(None);
                None
            }
            Poll::Pending => {
                let rejection = ready!(permit.poll_overdue(context));
                if let Some((stream, mut permit)) = this.open.take() {
                    drop(stream);
                    permit.expire(&rejection);
                }
                Some(Err(this.error(Cause::Rejected(rejection))))
            }
        })
    }
}

impl<S: Stream<Item = Result<T, E>>, T, E> FusedStream for GuardedStream<S, T, E> {
    fn is_terminated(&self) -> bool {
        self.first.is_none() && self.open.is_none()
    }
}

impl<S, T, E> fmt::Debug for GuardedStream<S, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GuardedStream")
            .field(&self.reporter.1)
            .finish()
    }
}
