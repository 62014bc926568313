//! A body of which the start, or the whole, has been read already.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};

use crate::boxed::BoxError;

pub struct Prefetched<B> {
    /// Most bodies are never read ahead, and this keeps their responses small.
    held: Option<Box<Held>>,
    rest: Option<B>,
}

#[derive(Default)]
struct Held {
    chunks: VecDeque<Bytes>,
    length: usize,
    /// What follows the chunks, once there is no `rest`.
    ending: Option<Result<HeaderMap, BoxError>>,
}

impl<B> Default for Prefetched<B> {
    fn default() -> Self {
        Self {
            held: None,
            rest: None,
        }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Prefetched<B> {
    pub fn new(body: B) -> Self {
        Self {
            held: None,
            rest: (!body.is_end_stream()).then_some(body),
        }
    }

    /// Reads one more frame, if there is one.
    pub fn poll_fetch(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let Some(rest) = &mut self.rest else {
            return Poll::Ready(());
        };
        let frame = ready!(Pin::new(&mut *rest).poll_frame(context));
        let held = self.held.get_or_insert_default();
        match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(chunk))) => {
                held.length += chunk.len();
                held.chunks.extend((!chunk.is_empty()).then_some(chunk));
                if !rest.is_end_stream() {
                    return Poll::Ready(());
                }
            }
            Some(Ok(Err(frame))) => held.ending = frame.into_trailers().ok().map(Ok),
            Some(Err(error)) => held.ending = Some(Err(error.into())),
            None => {}
        }
        self.rest = None;
        Poll::Ready(())
    }

    /// How many bytes it holds.
    pub fn length(&self) -> usize {
        self.held.as_ref().map_or(0, |held| held.length)
    }

    pub fn has_more(&self) -> bool {
        self.rest.is_some()
    }

    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.ending()?.as_ref().ok()
    }

    pub fn take_error(&mut self) -> Option<BoxError> {
        let ending = &mut self.held.as_mut()?.ending;
        ending.take_if(|ending| ending.is_err())?.err()
    }

    /// A copy, if the body has been read to a good end.
    pub fn try_copy<Other>(&self) -> Option<Prefetched<Other>> {
        let is_whole = !self.has_more() && !matches!(self.ending(), Some(Err(_)));
        let copy = |held: &Held| Held {
            chunks: held.chunks.clone(),
            length: held.length,
            ending: self.trailers().cloned().map(Ok),
        };
        is_whole.then(|| Prefetched {
            held: self.held.as_deref().map(copy).map(Box::new),
            rest: None,
        })
    }

    fn ending(&self) -> Option<&Result<HeaderMap, BoxError>> {
        self.held.as_ref()?.ending.as_ref()
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for Prefetched<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(held) = &mut self.held {
            if let Some(chunk) = held.chunks.pop_front() {
                held.length -= chunk.len();
                return Poll::Ready(Some(Ok(Frame::data(chunk))));
            }
            if let Some(ending) = held.ending.take() {
                return Poll::Ready(Some(ending.map(Frame::trailers)));
            }
        }
        match &mut self.rest {
            Some(rest) => Pin::new(rest).poll_frame(context).map_err(Into::into),
            None => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.length() == 0
            && self.ending().is_none()
            && self.rest.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match (&self.rest, self.ending()) {
            (Some(rest), _) => rest.size_hint(),
            // With a known length, HTTP/1 would drop the trailers, or pass a broken body as whole.
            (None, Some(_)) => SizeHint::new(),
            (None, None) => SizeHint::with_exact(0),
        };
        let (mut hint, held) = (SizeHint::new(), self.length() as u64);
        hint.set_lower(rest.lower().saturating_add(held));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(held));
        }
        hint
    }
}
