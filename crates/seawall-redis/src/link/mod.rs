//! What the links of all policies have in common.
//!
//! Each has a [`Party`]: a state machine that is handed the time, decides on calls from what it
//! holds, and says when it has something to ask. A task on the store's thread asks for it, one
//! message at a time, so however many calls arrive meanwhile go into the next message together.

mod driver;
mod notifications;
mod protocol;
mod queue;
mod queued_call;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

use seawall::fleet::{Answer, Member, Ruling};
use tokio::sync::Notify;

pub(crate) use notifications::{Errand, Topic};
pub(crate) use protocol::Reply;
pub(crate) use queue::Line;

use crate::connection::Script;
use crate::node::Node;
use crate::{RedisStoreSettings, WhenUnreachable};
use queued_call::Place;

/// Longer spans are cut to this, which neither `Instant` nor Lua's numbers overflow on.
pub(crate) const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// How often a degraded link tries the store.
pub(crate) const RETRY: Duration = Duration::from_millis(250);

/// A script from its file, with the prelude before it.
macro_rules! script {
    ($file:literal) => {{
        static SCRIPT: std::sync::LazyLock<$crate::connection::Script> =
            std::sync::LazyLock::new(|| {
                let source = concat!(include_str!("../link/prelude.lua"), include_str!($file));
                $crate::connection::Script::new(source)
            });
        &*SCRIPT
    }};
}
pub(crate) use script;

/// One policy's side of its dealings with the store.
pub(crate) trait Party: Send + 'static {
    /// Its keys are named for its kind and its policy, and end in these parts.
    const KIND: &str;
    const KEYS: &[&str];
    /// The longest that it goes without news.
    const BEAT: Duration = FOREVER;

    /// When it next has something to ask, if that may be before the next beat.
    fn due(&self, scene: &Scene) -> Option<Instant>;

    fn ask(&mut self, scene: &mut Scene) -> Question;

    /// The reply to the latest question.
    fn hear(&mut self, reply: &mut Reply, scene: &mut Scene);

    /// The link has just become degraded. No call may be left waiting for the store.
    fn lose_store(&mut self, _scene: &mut Scene) {}

    /// A call was admitted just as its caller left.
    fn take_back(&mut self, _scene: &mut Scene) {}
}

pub(crate) struct Question {
    pub script: &'static Script,
    pub numbers: Vec<u64>,
}

/// All that a party knows besides its own state.
pub(crate) struct Scene {
    pub now: Instant,
    /// When the latest question was asked.
    pub asked_at: Instant,
    /// The last known size of the fleet.
    pub nodes: u32,
    pub is_degraded: bool,
    /// The policy has gone, and the next message is the last.
    pub is_leaving: bool,
    pub line: Line,
    pub errands: Vec<Errand>,
    settled_at: Instant,
    node: Arc<Node>,
    /// When the driver will look again, or `None` if it is not asleep or must not be woken.
    alarm: Option<Instant>,
}

impl Scene {
    pub fn settings(&self) -> &RedisStoreSettings {
        &self.node.settings
    }

    /// Whether it has just healed, and other nodes may still be using their shares unknown to the
    /// store. It then keeps to its own.
    pub fn is_settling(&self) -> bool {
        self.now < self.settled_at && self.settings().when_unreachable == WhenUnreachable::Share
    }
}

pub(crate) fn micros(span: Duration) -> u64 {
    span.min(FOREVER).as_micros() as u64
}

/// A party's decision on a call that has just arrived.
pub(crate) enum Decision {
    Made(Ruling),
    /// It has this place in the line.
    Queued(u64),
}

/// The policy's end. Dropping it gives back what the node holds.
pub(crate) struct Link<P: Party>(Arc<Shared<P>>);

struct Shared<P> {
    state: Mutex<(P, Scene)>,
    bell: Notify,
}

impl<P: Party> Shared<P> {
    /// Wakes the driver if `change` gave it something to do, and the calls that got their answers.
    fn with<R>(&self, change: impl FnOnce(&mut P, &mut Scene) -> R) -> R {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let (party, scene) = &mut *state;
        scene.now = Instant::now();
        let result = change(party, scene);
        let is_sooner = |alarm| party.due(scene).is_some_and(|due| due < alarm);
        let rings = scene.alarm.is_some_and(is_sooner);
        if rings {
            scene.alarm = None;
        }
        let answered = scene.line.take_wakers();
        drop(state);
        if rings {
            self.bell.notify_one();
        }
        wake_all(answered);
        result
    }
}

/// A waker that panics must end neither the driver nor the waking of the others.
fn wake_all(wakers: Vec<Waker>) {
    for waker in wakers {
        let _reported = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}

impl<P: Party> Link<P> {
    pub fn start(node: &Arc<Node>, member: Member, party: P) -> Self {
        let now = Instant::now();
        let scene = Scene {
            now,
            asked_at: now,
            nodes: node.settings.expected_nodes,
            is_degraded: false,
            is_leaving: false,
            line: Line::default(),
            errands: Vec::new(),
            settled_at: now,
            node: Arc::clone(node),
            alarm: None,
        };
        let shared = Arc::new(Shared {
            state: Mutex::new((party, scene)),
            bell: Notify::new(),
        });
        member.count_nodes(node.settings.expected_nodes);
        let driver = driver::Driver::new(Arc::clone(node), member, Arc::clone(&shared));
        node.runtime.spawn(driver.run());
        Self(shared)
    }

    pub fn with<R>(&self, change: impl FnOnce(&mut P, &mut Scene) -> R) -> R {
        self.0.with(change)
    }

    /// For when the policy is locked. The calls that get their answers are woken on the store's
    /// thread, since a waker may use the policy.
    pub fn with_policy_locked(&self, change: impl FnOnce(&mut P, &mut Scene)) {
        self.with(|party, scene| {
            change(party, scene);
            let answered = scene.line.take_wakers();
            scene.node.runtime.spawn(async { wake_all(answered) });
        });
    }

    pub fn admit(&self, decide: impl FnOnce(&mut P, &mut Scene) -> Decision) -> Answer {
        match self.with(decide) {
            Decision::Made(ruling) => ruling.into(),
            Decision::Queued(id) => {
                let shared = Arc::clone(&self.0);
                Answer::pending(Place { shared, id }.wait())
            }
        }
    }
}

impl<P: Party> Drop for Link<P> {
    fn drop(&mut self) {
        self.with(|_, scene| {
            scene.is_leaving = true;
            scene.node.farewells.send_modify(|owed| *owed += 1);
        });
        self.0.bell.notify_one();
    }
}
