//! Copies of a request for its attempts, and whether an attempt is known to have gone out.

use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;
use reqwest::{Body, Request};

use super::hops::Hops;
use crate::body::{Evidence, OneShot};
use crate::client::departure::{Departure, Tag};

pub struct Replay {
    request: Request,
    /// The request's own timeout is the caller's deadline, and so covers all the attempts.
    expires: Option<Instant>,
    stream: Option<Box<OneShot<Body>>>,
}

/// What shows that an attempt was sent, although its error says that no connection was made.
#[derive(Default)]
pub struct Witness {
    /// reqwest drops a body in memory as a redirect turns its POST into a GET, and a stream as soon
    /// as it has been sent.
    departure: Departure,
    has_left: bool,
    expires: Option<Instant>,
    /// For the methods whose body a redirect keeps.
    hops: Option<Hops>,
    stream: Option<Box<OneShot<Body>>>,
}

impl Replay {
    pub fn new(mut request: Request) -> Self {
        let stream = request.body_mut().take_if(|body| body.as_bytes().is_none());
        Self {
            expires: request
                .timeout()
                .and_then(|it| Instant::now().checked_add(*it)),
            request,
            stream: stream.map(OneShot::new).map(Box::new),
        }
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn is_replayable(&self) -> bool {
        self.stream.is_none()
    }

    pub fn copy(&self, writes: bool) -> (Request, Witness) {
        // A copy made from the parts would be cheaper, but would lack the request's private extensions.
        let mut copy = self.request.try_clone().expect("any stream was taken out");
        let mut witness = Witness {
            expires: self.expires,
            ..Witness::default()
        };
        if let Some(expires) = self.expires {
            *copy.timeout_mut() = Some(expires.saturating_duration_since(Instant::now()));
        }
        if let Some(stream) = &self.stream {
            witness.stream = Some(Box::new(stream.lend()));
            // A stream that is known to be empty is sent without being read.
            let tag = witness.departure.watch();
            *copy.body_mut() = Some(Body::wrap(stream.lend_to_attempt().map_err(move |error| {
                let _carried = &tag;
                error
            })));
        } else if writes {
            witness.hops = (copy.method() != Method::POST).then(Hops::default);
            let tagged = Tagged {
                body: copy.body_mut().take().unwrap_or_default(),
                _tag: witness.departure.watch(),
            };
            *copy.body_mut() = Some(Bytes::from_owner(tagged).into());
        }
        (copy, witness)
    }
}

impl Witness {
    pub fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        attempt: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let polled = match &mut self.hops {
            Some(hops) => hops.poll(context, attempt),
            None => attempt(context),
        };
        if polled.is_pending() {
            self.has_left =
                self.departure.is_gone() || self.hops.as_ref().is_some_and(|it| it.is_redirected);
        }
        polled
    }

    /// For an attempt that has been answered. A stream leaves whether or not it is redirected.
    pub fn is_redirected(&self) -> bool {
        self.has_left && self.stream.is_none()
    }

    pub fn evidence(&self, is_timeout: bool) -> Evidence {
        if is_timeout && self.expires.is_some_and(|it| it <= Instant::now()) {
            return Evidence::CallerLeft;
        }
        match self
            .stream
            .as_deref()
            .map(OneShot::evidence)
            .unwrap_or_default()
        {
            Evidence::None if self.has_left => Evidence::Sent,
            evidence => evidence,
        }
    }
}

struct Tagged {
    body: Body,
    _tag: Tag,
}

impl AsRef<[u8]> for Tagged {
    fn as_ref(&self) -> &[u8] {
        self.body.as_bytes().unwrap_or_default()
    }
}
