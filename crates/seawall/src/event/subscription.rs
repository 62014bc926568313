//! Ways to receive events.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::emitter::Listener;
use super::{Emitter, Event, Level};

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
    emitter: &'a Arc<Emitter>,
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
        // An unbounded channel with a count of our own, because a bounded one allocates up front.
        let (sender, receiver) = mpsc::channel();
        let fill = Arc::new(Fill::default());
        let filling = Arc::clone(&fill);
        let _subscription =
            self.subscribe(move |event| filling.offer(event, &sender, capacity as u64));
        EventBuffer {
            receiver,
            fill,
            _subscription,
        }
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

/// A bounded queue of events, oldest first. Dropping it unsubscribes.
#[derive(Debug)]
#[must_use = "dropping a buffer unsubscribes it"]
pub struct EventBuffer {
    receiver: Receiver<Event>,
    fill: Arc<Fill>,
    _subscription: Subscription,
}

#[derive(Debug, Default)]
struct Fill {
    unread: AtomicU64,
    dropped: AtomicU64,
}

impl Fill {
    fn offer(&self, event: &Event, sender: &Sender<Event>, capacity: u64) {
        let make_room = |unread| (unread < capacity).then_some(unread + 1);
        let has_room = self
            .unread
            .fetch_update(Relaxed, Relaxed, make_room)
            .is_ok();
        if !has_room || sender.send(event.clone()).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }
}

impl EventBuffer {
    /// The oldest unread event, if there is one.
    pub fn try_next(&self) -> Option<Event> {
        self.take(self.receiver.try_recv().ok())
    }

    /// Blocks for the next event, for at most `wait` of real time. Returns at once if the source
    /// of the events is gone.
    pub fn next_within(&self, wait: Duration) -> Option<Event> {
        self.take(self.receiver.recv_timeout(wait).ok())
    }

    /// Takes the unread events.
    pub fn drain(&self) -> Vec<Event> {
        let unread = self.fill.unread.load(Relaxed);
        (0..unread).map_while(|_| self.try_next()).collect()
    }

    /// How many events have been dropped because the buffer was full.
    pub fn dropped(&self) -> u64 {
        self.fill.dropped.load(Relaxed)
    }

    fn take(&self, event: Option<Event>) -> Option<Event> {
        event.inspect(|_| {
            self.fill.unread.fetch_sub(1, Relaxed);
        })
    }
}
