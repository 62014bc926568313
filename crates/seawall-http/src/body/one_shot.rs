//! A body that can be read only once, and so stays at home until an attempt starts to send it.

use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};

use super::Upload;
use crate::boxed::BoxError;

/// What is known of an attempt that failed, beyond what its error says.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Evidence {
    #[default]
    None,
    /// Some of the request has gone out.
    Sent,
    /// The request's own body failed. Over HTTP/2, the error is only that of a reset stream.
    BodyFailed,
    /// A timeout that the caller put on this request has expired.
    #[cfg_attr(
        not(feature = "reqwest_0_13"),
        expect(dead_code, reason = "only reqwest has one")
    )]
    CallerLeft,
}

/// Each attempt gets a [loan](Self::lend), and the first one that is read takes the body.
pub struct OneShot<B> {
    home: Arc<Mutex<Result<B, Evidence>>>,
    taken: Option<B>,
    size_hint: SizeHint,
}

impl<B: Body> OneShot<B> {
    pub fn new(body: B) -> Self {
        Self {
            size_hint: body.size_hint(),
            home: Arc::new(Mutex::new(Ok(body))),
            taken: None,
        }
    }

    pub fn lend(&self) -> Self {
        Self {
            home: Arc::clone(&self.home),
            taken: None,
            size_hint: self.size_hint,
        }
    }

    /// To be called inside the attempt, whose calls then hear how the upload is going.
    pub fn lend_to_attempt(&self) -> Upload<Self> {
        Upload::new(self.lend(), None)
    }

    pub fn evidence(&self) -> Evidence {
        self.home().as_ref().err().copied().unwrap_or_default()
    }

    fn home(&self) -> MutexGuard<'_, Result<B, Evidence>> {
        self.home.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<B: Body<Error: Into<BoxError>> + Unpin> Body for OneShot<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        if self.taken.is_none() {
            let body = mem::replace(&mut *self.home(), Err(Evidence::Sent));
            self.taken = body.ok();
        }
        let Some(body) = &mut self.taken else {
            return Poll::Ready(Some(Err("an earlier attempt has read the body".into())));
        };
        Pin::new(body).poll_frame(context).map_err(|error| {
            *self.home() = Err(Evidence::BodyFailed);
            error.into()
        })
    }

    fn is_end_stream(&self) -> bool {
        self.taken.as_ref().is_some_and(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        (self.taken.as_ref()).map_or(self.size_hint, B::size_hint)
    }
}
