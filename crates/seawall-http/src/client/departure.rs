//! Notices that a request has gone out, when its attempt may yet end in another request's error.
//!
//! A client can follow redirects out of our sight, and a POST that was answered with one has taken
//! effect even if the next host is down. A request that finds no connection is dropped as its
//! attempt fails. So one that is gone while its attempt is still pending has been sent.

use std::sync::{Arc, Weak};

/// To be put into the part of a request that its client lets go of once it has been sent.
pub struct Tag {
    _alive: Option<Arc<()>>,
}

/// A copy does not count, as a layer that follows redirects keeps one for the next hop.
impl Clone for Tag {
    fn clone(&self) -> Self {
        Self { _alive: None }
    }
}

/// The default one watches nothing.
#[derive(Default)]
pub struct Departure(Option<Weak<()>>);

impl Departure {
    pub fn watch(&mut self) -> Tag {
        let alive = Arc::new(());
        self.0 = Some(Arc::downgrade(&alive));
        Tag {
            _alive: Some(alive),
        }
    }

    pub fn is_gone(&self) -> bool {
        self.0.as_ref().is_some_and(|tag| tag.strong_count() == 0)
    }
}
