//! A body of which the start, or the whole, has been read already.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};

use crate::BoxError;

pub struct Prefetched<B> {
    chunks: VecDeque<Bytes>,
    length: usize,
    /// What follows the chunks, once there is no `rest`.
    ending: Option<Result<Box<HeaderMap>, BoxError>>,
    rest: Option<B>,
}

impl<B> Default for Prefetched<B> {
    fn default() -> Self {
        Self {
            chunks: VecDeque::new(),
            length: 0,
            ending: None,
            rest: None,
        }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Prefetched<B> {
    pub fn new(body: B) -> Self {
        Self {
            rest: (!body.is_end_stream()).then_some(body),
            ..Self::default()
        }
    }

    /// Reads one more frame, if there is one.
    pub fn poll_fetch(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let Some(rest) = &mut self.rest else {
            return Poll::Ready(());
        };
        match ready!(Pin::new(&mut *rest).poll_frame(context)).map(|it| it.map(Frame::into_data)) {
            Some(Ok(Ok(chunk))) => {
                self.length += chunk.len();
                self.chunks.extend((!chunk.is_empty()).then_some(chunk));
                if !rest.is_end_stream() {
                    return Poll::Ready(());
                }
            }
            Some(Ok(Err(frame))) => self.ending = frame.into_trailers().ok().map(Box::new).map(Ok),
            Some(Err(error)) => self.ending = Some(Err(error.into())),
            None => {}
        }
        self.rest = None;
        Poll::Ready(())
    }

    /// How many bytes it holds.
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn has_more(&self) -> bool {
        self.rest.is_some()
    }

    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.ending.as_ref()?.as_deref().ok()
    }

    pub fn take_error(&mut self) -> Option<BoxError> {
        self.ending.take_if(|ending| ending.is_err())?.err()
    }

    /// A copy, if the body has been read to a good end.
    pub fn try_copy<Other>(&self) -> Option<Prefetched<Other>> {
        let is_whole = !self.has_more() && !matches!(self.ending, Some(Err(_)));
        is_whole.then(|| Prefetched {
            chunks: self.chunks.clone(),
            length: self.length,
            ending: self.trailers().cloned().map(Box::new).map(Ok),
            rest: None,
        })
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for Prefetched<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(chunk) = self.chunks.pop_front() {
            self.length -= chunk.len();
            return Poll::Ready(Some(Ok(Frame::data(chunk))));
        }
        match &mut self.rest {
            Some(rest) => Pin::new(rest).poll_frame(context).map_err(Into::into),
            None => Poll::Ready(self.ending.take().map(|end| Ok(Frame::trailers(*end?)))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.chunks.is_empty()
            && self.ending.is_none()
            && self.rest.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match (&self.rest, &self.ending) {
            (Some(rest), _) => rest.size_hint(),
            // With a known length, HTTP/1 would drop the trailers, or pass a broken body as whole.
            (None, Some(_)) => SizeHint::new(),
            (None, None) => SizeHint::with_exact(0),
        };
        let (mut hint, held) = (SizeHint::new(), self.length as u64);
        hint.set_lower(rest.lower().saturating_add(held));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(held));
        }
        hint
    }
}
