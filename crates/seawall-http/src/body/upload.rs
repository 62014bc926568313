//! A request's body that tells its call how it is going.
//!
//! Time spent waiting for whoever supplies the body is not the server's or the handler's, and an
//! upload that flows is not cut short.

use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use seawall::Deadline;

use super::Silence;
use crate::boxed::BoxError;

pub struct Upload<B> {
    body: B,
    call: Deadline,
    silence: Option<Silence>,
}

impl<B> Upload<B> {
    /// To be called inside the attempt.
    pub fn new(body: B, silence: Option<Silence>) -> Self {
        Self {
            body,
            call: Deadline::current(),
            silence,
        }
    }
}

impl<B: Body<Error: Into<BoxError>> + Unpin> Body for Upload<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        let polled = Pin::new(&mut self.body)
            .poll_frame(context)
            .map_err(Into::into);
        if polled.is_ready() {
            self.call.note_input();
            self.silence.iter_mut().for_each(Silence::reset);
            return polled;
        }
        self.call.note_waiting_for_input();
        match &mut self.silence {
            Some(silence) => silence
                .poll_too_long(context)
                .map(|error| Some(Err(error.into()))),
            None => Poll::Pending,
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
