//! Copies of a request for its attempts, and whether an attempt is known to have gone out.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use reqwest::{Body, Request};

use crate::body::{Evidence, OneShot};

pub struct Replay {
    request: Request,
    stream: Option<Box<OneShot<Body>>>,
}

/// What shows that an attempt was sent, although its error says that no connection was made.
pub enum Witness {
    Unneeded,
    Stream(Box<OneShot<Body>>),
    /// reqwest follows redirects out of our sight, and a POST that was answered with one has taken
    /// effect even if the next host is down. It drops the body as it turns that POST into a GET,
    /// and then yields; until it has a connection, it keeps the body.
    Redirect {
        body: Weak<()>,
        is_followed: bool,
    },
}

impl Replay {
    pub fn new(mut request: Request) -> Self {
        let stream = request.body_mut().take_if(|body| body.as_bytes().is_none());
        Self {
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

    pub fn copy(&self, is_idempotent: bool) -> (Request, Witness) {
        let mut copy = self.request.try_clone().expect("any stream was taken out");
        let witness = match &self.stream {
            Some(stream) => {
                *copy.body_mut() = Some(Body::wrap(stream.lend()));
                Witness::Stream(Box::new(stream.lend()))
            }
            None if is_idempotent => Witness::Unneeded,
            None => {
                let watched = Watched(copy.body_mut().take().unwrap_or_default(), Arc::new(()));
                let body = Arc::downgrade(&watched.1);
                *copy.body_mut() = Some(Bytes::from_owner(watched).into());
                Witness::Redirect {
                    body,
                    is_followed: false,
                }
            }
        };
        (copy, witness)
    }
}

impl Witness {
    /// To be called whenever the attempt has yielded.
    pub fn look(&mut self) {
        if let Self::Redirect { body, is_followed } = self {
            *is_followed = body.strong_count() == 0;
        }
    }

    pub fn evidence(&self) -> Evidence {
        match self {
            Self::Stream(stream) => stream.evidence(),
            Self::Redirect {
                is_followed: true, ..
            } => Evidence::Sent,
            Self::Redirect { .. } | Self::Unneeded => Evidence::None,
        }
    }
}

struct Watched(Body, Arc<()>);

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes().unwrap_or_default()
    }
}
