//! The body that a tower client is given for each attempt.

use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty};

use super::{OneShot, Prefetched, Upload};
use crate::boxed::BoxError;

/// No more of a body is read ahead once this much is held.
const MOST_BUFFERED: usize = 1024 * 1024;

type Stream = Prefetched<UnsyncBoxBody<Bytes, BoxError>>;

/// The body of the requests that a [`ClientLayer`](crate::ClientLayer) passes to the client inside
/// it. Callers send a body of any type, and never make one of these.
pub struct RequestBody(Loan);

enum Loan {
    Whole(Prefetched<Empty<Bytes>>),
    Stream(Box<Upload<OneShot<Stream>>>),
}

thread_local! {
    static DEFAULTS: Cell<u64> = const { Cell::new(0) };
}

/// An empty body, for a layer further in that follows a redirect.
impl Default for RequestBody {
    fn default() -> Self {
        DEFAULTS.set(DEFAULTS.get() + 1);
        Self(Loan::Whole(Prefetched::default()))
    }
}

impl RequestBody {
    /// Polls an attempt, and says whether a layer further in has started a request of its own. Such
    /// a layer has no other way to get a body.
    pub(crate) fn observe_follow_up<T>(poll: impl FnOnce() -> T) -> (T, bool) {
        let before = DEFAULTS.get();
        (poll(), DEFAULTS.get() != before)
    }
}

/// What attempts get their bodies from.
pub enum Source {
    Whole(Prefetched<Empty<Bytes>>),
    Stream(OneShot<Stream>),
}

impl Default for Source {
    fn default() -> Self {
        Self::Whole(Prefetched::default())
    }
}

impl Source {
    /// Reads as much as needs no wait, since the rest may depend on the response.
    pub async fn new<B>(body: B) -> Self
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        if body.is_end_stream() {
            return Self::default();
        }
        let mut body = Prefetched::new(body.map_err(Into::into).boxed_unsync());
        poll_fn(|context| {
            // The limit lags by a frame: one that is in memory already costs nothing to keep.
            let mut held = 0;
            while body.has_more() && held <= MOST_BUFFERED {
                held = body.length();
                if body.poll_fetch(context).is_pending() {
                    break;
                }
            }
            Poll::Ready(())
        })
        .await;
        (body.try_copy()).map_or_else(|| Self::Stream(OneShot::new(body)), Self::Whole)
    }

    pub fn lend(&self) -> RequestBody {
        RequestBody(match self {
            Self::Whole(body) => Loan::Whole(body.try_copy().expect("it is whole")),
            Self::Stream(body) => Loan::Stream(Box::new(body.lend_to_attempt())),
        })
    }

    pub fn one_shot(&self) -> Option<OneShot<Stream>> {
        match self {
            Self::Whole(_) => None,
            Self::Stream(body) => Some(body.lend()),
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match &mut self.0 {
            Loan::Whole(body) => Pin::new(body).poll_frame(context),
            Loan::Stream(body) => Pin::new(body).poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Loan::Whole(body) => body.is_end_stream(),
            Loan::Stream(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Loan::Whole(body) => body.size_hint(),
            Loan::Stream(body) => body.size_hint(),
        }
    }
}

impl fmt::Debug for RequestBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}
