//! Ways to receive events.

use std::fmt;
use std::sync::{Arc, Weak};

use super::emitter::{Emitter, Listener};
use super::{Event, EventBuffer, Level};

/// The events of a policy, a pipeline or a registry.
///
/// A pipeline's include those of its stages, and a registry's those of its pipelines, present and
/// future. While nobody is subscribed, no event is built.
///
/// ```
/// use seawall::{BreakerState, CircuitBreaker};
///
/// let breaker = CircuitBreaker::builder().build("payments")?;
/// let _log = breaker.events().notable().subscribe(|event| eprintln!("{event}"));
/// let recent = breaker.events().buffer(100);
///
/// breaker.transition_to(BreakerState::ForcedOpen);
/// let line = recent.try_next().map(|event| event.to_string());
/// assert_eq!(line.as_deref(), Some("circuit breaker `payments` went from closed to forced open"));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is heard until `subscribe` or `buffer` is called"]
pub struct Events<'a> {
    pub(super) emitter: &'a Arc<Emitter>,
    up_to: Level,
}

impl<'a> Events<'a> {
    pub(crate) fn new(emitter: &'a Arc<Emitter>) -> Self {
        let up_to = Level::Routine;
        Self { emitter, up_to }
    }

    /// Leaves out the events of calls that go well, which then stay as cheap as with no listener.
    pub fn notable(mut self) -> Self {
        self.up_to = Level::Notable;
        self
    }

    /// Calls `listener` with each event until the subscription is dropped.
    ///
    /// It runs on the thread that caused the event and under none of our locks, so it may call
    /// back in, and it delays that call for as long as it takes; use [`buffer`](Self::buffer) for
    /// slow work. If it panics, the call and the other listeners carry on. Events from different
    /// threads can arrive out of order.
    pub fn subscribe(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Subscription {
        let listener = Arc::new(Listener {
            up_to: self.up_to,
            hear: Box::new(listener),
        });
        self.emitter.attach(&listener);
        Subscription {
            emitter: Arc::downgrade(self.emitter),
            listener: Arc::downgrade(&listener),
        }
    }

    /// Keeps up to `capacity` unread events. Further ones are dropped and counted, so a slow
    /// reader never delays a call.
    pub fn buffer(self, capacity: usize) -> EventBuffer {
        EventBuffer::new(self, capacity)
    }
}

/// Keeps a listener subscribed until it is dropped.
#[must_use = "dropping a subscription unsubscribes its listener; `detach` keeps it"]
pub struct Subscription {
    emitter: Weak<Emitter>,
    listener: Weak<Listener>,
}

impl Subscription {
    /// Keeps the listener for as long as the thing that it listens to exists.
    pub fn detach(mut self) {
        self.emitter = Weak::new();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let (Some(emitter), Some(listener)) = (self.emitter.upgrade(), self.listener.upgrade()) {
            emitter.detach(&listener);
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
