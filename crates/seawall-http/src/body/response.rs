//! A response's body, which holds its call's permit until it ends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io, mem};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use seawall::{Permit, Verdict};

use super::parking::Parking;
use super::{Prefetched, Silence};
use crate::boxed::BoxError;
use crate::error::TransportFault;
use crate::grpc;
use crate::rules::{Classifier, Rules};

/// Only a wait watches the deadline, so a body that is always ready yields after this many frames.
const MOST_FRAMES_WITHOUT_WAIT: u8 = 64;
/// How far a client's own timer for the caller's deadline may be ahead of the pipeline's.
pub const TIMER_SKEW: Duration = Duration::from_millis(20);

/// The body of a guarded response. The call keeps its slot until this ends.
///
/// A preset cuts it only if it falls silent. A timeout that you set covers all of it.
///
/// | The body | The call counts as |
/// |---|---|
/// | is read to its end, or is dropped unread | what its status or its gRPC trailers say |
/// | breaks off, falls silent, or goes on past the deadline | a failure, and is not retried |
/// | is dropped during a wait for more | cancelled |
/// | is served to a reader who takes nothing for 10 s, or until the deadline | neither, and its slot is freed |
///
/// A timeout is an [`io::Error`] of the kind `TimedOut`. A response that is not a success has been
/// recorded by the time that its head is returned, and only the deadline still covers its body.
pub struct ResponseBody<B> {
    frames: Prefetched<B>,
    watch: Option<Box<Watch>>,
    /// Has the watch of a body that is served, whenever the reader has the turn.
    parking: Option<Parking>,
    is_grpc: bool,
}

/// What remains of a call once its head has been returned.
pub struct Watch {
    pub permit: Permit,
    /// What the head said.
    pub verdict: Verdict,
    pub silence: Silence,
    /// For gRPC, whose trailers have the last word: the rules, and whether the call is hurried.
    pub grpc: Option<(Rules, bool)>,
    /// The body is ours, and its reader is remote.
    pub is_served: bool,
    /// The client enforces the caller's deadline by itself, just ahead of the permit.
    pub has_own_timer: bool,
    pub is_waiting: bool,
    pub frames_since_wait: u8,
}

impl<B> ResponseBody<B> {
    pub(crate) fn new(frames: Prefetched<B>, mut watch: Option<Box<Watch>>) -> Self {
        Self {
            frames,
            is_grpc: watch.as_ref().is_some_and(|it| it.grpc.is_some()),
            parking: watch.take_if(|it| it.is_served).map(Parking::new),
            watch,
        }
    }
}

/// An empty body.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::new(Prefetched::default(), None)
    }
}

impl Watch {
    /// The verdict, if `frame` is the last.
    fn judge(
        &self,
        frame: Option<&Result<Frame<Bytes>, BoxError>>,
        is_last: bool,
    ) -> Option<Verdict> {
        let classifier = (self.grpc.as_ref())
            .map(|(rules, is_hurried)| Classifier::new(rules).hurried(*is_hurried));
        let trailers = match frame {
            Some(Err(_))
                if self.has_own_timer
                    && self
                        .permit
                        .deadline()
                        .remaining()
                        .is_some_and(|it| it <= TIMER_SKEW) =>
            {
                return Some(Verdict::ignore());
            }
            Some(Err(error)) => return Some(verdict_on(TransportFault::of(&**error))),
            Some(Ok(frame)) if frame.is_data() && !is_last => return None,
            Some(Ok(frame)) => frame.trailers_ref(),
            None => None,
        };
        Some(match classifier {
            Some(classifier) => (trailers.and_then(|trailers| classifier.trailers(trailers)))
                .unwrap_or_else(|| verdict_on(TransportFault::Broken)),
            None => self.verdict,
        })
    }

    /// Ready with the error, and with a verdict unless the permit has recorded its own.
    fn poll_timeout(&mut self, context: &mut Context<'_>) -> Poll<(io::Error, Option<Verdict>)> {
        self.frames_since_wait = 0;
        let is_new_wait = !mem::replace(&mut self.is_waiting, true);
        if self.is_served
            && is_new_wait
            && self.permit.deadline().remaining() == Some(Duration::ZERO)
        {
            // The time ran out in a remote reader's hands, which must not open the breaker for others.
            return Poll::Ready((io::ErrorKind::TimedOut.into(), Some(Verdict::ignore())));
        }
        if let Poll::Ready(rejection) = self.permit.poll_expiry(context) {
            return Poll::Ready((io::Error::new(io::ErrorKind::TimedOut, rejection), None));
        }
        let error = ready!(self.silence.poll_too_long(context));
        Poll::Ready((error, Some(verdict_on(TransportFault::TimedOut))))
    }

    fn made_progress(&mut self) {
        self.is_waiting = false;
        self.frames_since_wait = self.frames_since_wait.saturating_add(1);
        self.permit.made_progress();
        self.silence.reset();
    }
}

fn verdict_on(fault: TransportFault) -> Verdict {
    Classifier::new(&Rules::default()).fault(fault)
}

type Next = Option<Result<Frame<Bytes>, BoxError>>;

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> ResponseBody<B> {
    /// Ends the body. A gRPC server says why in its trailers.
    fn cut(&mut self, error: io::Error, is_served: bool) -> Next {
        self.frames = Prefetched::default();
        Some(match is_served && self.is_grpc {
            true => Ok(Frame::trailers(grpc::trailers(grpc::DEADLINE_EXCEEDED))),
            false => Err(error.into()),
        })
    }

    fn poll_watched(&mut self, context: &mut Context<'_>) -> Poll<Next> {
        let Some(watch) = &mut self.watch else {
            return Pin::new(&mut self.frames).poll_frame(context);
        };
        let polled =
            if watch.frames_since_wait >= MOST_FRAMES_WITHOUT_WAIT && self.frames.has_more() {
                context.waker().wake_by_ref();
                Poll::Pending
            } else {
                Pin::new(&mut self.frames).poll_frame(context)
            };
        let (frame, verdict) = match polled {
            Poll::Ready(frame) => {
                watch.made_progress();
                match watch.judge(frame.as_ref(), self.frames.is_end_stream()) {
                    None => return Poll::Ready(frame),
                    Some(verdict) if verdict.is_success() => (frame, Some(verdict)),
                    // What goes wrong after the deadline is its doing, and it may be the caller's.
                    Some(_) if watch.permit.poll_expiry(context).is_ready() => (frame, None),
                    verdict => (frame, verdict),
                }
            }
            Poll::Pending => {
                let (error, verdict) = ready!(watch.poll_timeout(context));
                let is_served = watch.is_served;
                (self.cut(error, is_served), verdict)
            }
        };
        if let (Some(watch), Some(verdict)) = (self.watch.take(), verdict) {
            watch.permit.finish(verdict);
        }
        Poll::Ready(frame)
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Next> {
        let this = self.get_mut();
        let Some(parking) = this.parking.take() else {
            return this.poll_watched(context);
        };
        this.watch = this.watch.take().or_else(|| parking.take());
        if this.watch.is_none() && parking.has_deadline() {
            return Poll::Ready(this.cut(io::ErrorKind::TimedOut.into(), true));
        }
        let polled = this.poll_watched(context);
        let is_watched = this.watch.is_some();
        if let Some(watch) = this.watch.take_if(|_| polled.is_ready()) {
            parking.park(watch);
        }
        this.parking = is_watched.then_some(parking);
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.frames.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.frames.size_hint()
    }
}

impl<B> Drop for ResponseBody<B> {
    fn drop(&mut self) {
        // The connection is let go before the slot is handed on.
        self.frames = Prefetched::default();
        self.watch = self.watch.take().or_else(|| self.parking.take()?.take());
        // A reader that wanted only the head has had a good answer. One that gave up waiting has not.
        if let Some(watch) = self.watch.take_if(|watch| !watch.is_waiting) {
            watch.permit.finish(watch.verdict);
        }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
