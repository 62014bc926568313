//! The link between one shared policy and the store.
//!
//! Each link has a [`Protocol`], a state machine that decides on calls from the permits or slots
//! that it holds, and says when it needs the store. A driver task on the store's thread sends its
//! requests one at a time, so the calls that arrive meanwhile share the next one.

mod driver;
mod notifications;
mod protocol;
mod queue;
mod queued_call;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use seawall::fleet::{Answer, Member, Ruling};
use tokio::sync::Notify;

pub(crate) use notifications::Topic;
pub(crate) use protocol::{Protocol, Reply, Request};
pub(crate) use queue::WaitQueue;

use crate::node::Node;
use crate::{RedisStoreSettings, WhenUnreachable, lock};
use notifications::Notification;
use queued_call::QueuedCall;

/// Longer spans are cut to this, which neither `Instant` nor Lua's numbers overflow on.
pub(crate) const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// How often a degraded link tries the store.
pub(crate) const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// A node that the store has never counted takes the share of one among so many, unless it is told
/// how many to expect. It may be one of a fleet that is restarting.
const UNCOUNTED_NODES: u32 = 40;

/// A script from its files, with the prelude before them.
macro_rules! script {
    ($($file:literal),*) => {{
        static SCRIPT: std::sync::LazyLock<$crate::connection::Script> =
            std::sync::LazyLock::new(|| {
                let source = concat!(include_str!("../link/prelude.lua"), $(include_str!($file)),*);
                $crate::connection::Script::new(source)
            });
        &*SCRIPT
    }};
}
pub(crate) use script;

/// The part of a link's state that is the same for every kind of policy.
pub(crate) struct LinkState {
    pub now: Instant,
    /// When the latest request was sent.
    pub sent_at: Instant,
    /// The last known size of the fleet.
    pub nodes: u32,
    pub is_degraded: bool,
    /// The policy has been dropped, and the next request is the last.
    pub is_leaving: bool,
    pub queue: WaitQueue,
    notifications: Vec<Notification>,
    rejoined_at: Instant,
    node: Arc<Node>,
    /// When the driver's sleep ends, or `None` if it is awake or must not be woken early.
    wakes_at: Option<Instant>,
    /// When the queue is next served without the store, if that is planned.
    serves_alone_at: Option<Instant>,
}

impl LinkState {
    pub fn settings(&self) -> &RedisStoreSettings {
        &self.node.settings
    }

    /// Queues `work` to run outside the lock, on a thread where listeners may block.
    pub fn notify(&mut self, topic: Topic, work: impl FnOnce() + Send + 'static) {
        let work = Box::new(work);
        self.notifications.push(Notification { topic, work });
    }

    /// Whether the link has only just healed. Other nodes may still be using shares that the store
    /// does not know of, so this node keeps to its own share too.
    pub fn is_rejoining(&self) -> bool {
        self.now < self.rejoined_at && self.settings().when_unreachable == WhenUnreachable::Share
    }
}

pub(crate) fn micros(span: Duration) -> u64 {
    span.min(FOREVER).as_micros() as u64
}

/// A protocol's decision on a call that has just arrived.
pub(crate) enum Decision {
    Made(Ruling),
    /// The call waits in the queue under this id.
    Queued(u64),
}

/// The handle that the policy holds. Dropping it gives back the node's permits or slots.
pub(crate) struct Link<P: Protocol>(Arc<Shared<P>>);

struct Shared<P> {
    state: Mutex<(P, LinkState)>,
    wakeup: Notify,
}

impl<P: Protocol> Shared<P> {
    /// Runs `change` under the lock. Afterwards it wakes the calls that got their rulings, and the
    /// driver if a request is now due sooner.
    fn with<R>(self: &Arc<Self>, change: impl FnOnce(&mut P, &mut LinkState) -> R) -> R {
        let mut state = lock(&self.state);
        let (protocol, link) = &mut *state;
        link.now = Instant::now();
        let result = change(protocol, link);
        let is_sooner = |at| protocol.next_request_at(link).is_some_and(|due| due < at);
        let must_wake = link.wakes_at.is_some_and(is_sooner);
        if must_wake {
            link.wakes_at = None;
        }
        if link.is_degraded
            && let Some(at) = protocol.next_turn_alone(link)
            && link.serves_alone_at.is_none_or(|planned| at < planned)
        {
            link.serves_alone_at = Some(at);
            link.node.runtime.spawn(Arc::clone(self).serve_alone(at));
        }
        let answered = link.queue.take_wakers();
        drop(state);
        if must_wake {
            self.wakeup.notify_one();
        }
        wake_all(answered);
        result
    }

    /// The driver cannot do this, as it spends an outage waiting for the store.
    fn serve_alone(self: Arc<Self>, at: Instant) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            tokio::time::sleep_until(at.into()).await;
            self.with(|protocol, link| {
                if link
                    .serves_alone_at
                    .take_if(|planned| *planned == at)
                    .is_some()
                    && link.is_degraded
                {
                    protocol.serve_alone(link);
                }
            });
        })
    }
}

/// A panic in one waker must not end the driver, or keep the other calls asleep.
fn wake_all(wakers: Vec<Waker>) {
    for waker in wakers {
        let _reported = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}

impl<P: Protocol> Link<P> {
    pub fn start(node: &Arc<Node>, member: Member, protocol: P) -> Self {
        let now = Instant::now();
        let link = LinkState {
            now,
            sent_at: now,
            nodes: node.settings.expected_nodes.unwrap_or(UNCOUNTED_NODES),
            is_degraded: false,
            is_leaving: false,
            queue: WaitQueue::default(),
            notifications: Vec::new(),
            rejoined_at: now,
            node: Arc::clone(node),
            wakes_at: None,
            serves_alone_at: None,
        };
        let shared = Arc::new(Shared {
            state: Mutex::new((protocol, link)),
            wakeup: Notify::new(),
        });
        member.count_nodes(node.settings.expected_nodes.unwrap_or(1));
        let driver = driver::Driver::new(Arc::clone(node), member, Arc::clone(&shared));
        node.runtime.spawn(driver.run());
        Self(shared)
    }

    pub fn with<R>(&self, change: impl FnOnce(&mut P, &mut LinkState) -> R) -> R {
        self.0.with(change)
    }

    /// Like `with`, for a caller that holds the policy's own lock. A waker may use the policy, so
    /// calls are woken on the store's thread.
    pub fn with_policy_locked(&self, change: impl FnOnce(&mut P, &mut LinkState)) {
        self.with(|protocol, link| {
            change(protocol, link);
            let answered = link.queue.take_wakers();
            link.node.runtime.spawn(async { wake_all(answered) });
        });
    }

    pub fn admit(&self, decide: impl FnOnce(&mut P, &mut LinkState) -> Decision) -> Answer {
        match self.with(decide) {
            Decision::Made(ruling) => ruling.into(),
            Decision::Queued(id) => {
                let shared = Arc::clone(&self.0);
                Answer::pending(QueuedCall { shared, id }.wait())
            }
        }
    }
}

impl<P: Protocol> Drop for Link<P> {
    fn drop(&mut self) {
        self.with(|_, link| {
            link.is_leaving = true;
            link.node.releasing.send_modify(|count| *count += 1);
        });
        self.0.wakeup.notify_one();
    }
}
