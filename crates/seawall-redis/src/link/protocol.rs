//! What each kind of policy implements to talk to the store, and the messages that it exchanges.

use std::time::{Duration, Instant};
use std::vec;

use seawall::fleet::Claim;

use super::{FOREVER, LinkState};
use crate::connection::Script;

/// The state machine that keeps one policy in step with the store. It does no I/O of its own.
pub(crate) trait Protocol: Send + 'static {
    /// The kind of policy, as it stands in the names of its keys.
    const KIND: &str;
    /// The longest gap between its requests. Renewing the lease may make that shorter.
    const HEARTBEAT: Duration = FOREVER;

    /// The last part of each key that its script uses.
    fn keys(&self) -> Vec<String>;

    /// Whether it holds nothing and waits for nothing. A link that stays so renews its lease less often.
    fn is_idle(&self, link: &LinkState) -> bool;

    /// For an idle link that still has to hear news: fields of its first key, with the values that
    /// it knows. Reading those at each heartbeat costs the store far less than a script.
    fn watched_fields(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// When to send the next request, if it cannot wait for the next heartbeat.
    fn next_request_at(&self, link: &LinkState) -> Option<Instant>;

    /// Builds the next request. Only one is in flight at a time.
    fn next_request(&mut self, link: &mut LinkState) -> Request;

    fn handle_reply(&mut self, reply: &mut Reply, link: &mut LinkState);

    /// The link has just become degraded. No call may be left waiting for the store.
    fn on_degraded(&mut self, _link: &mut LinkState) {}

    /// While the link is degraded: when `serve_alone` has something to do.
    fn next_turn_alone(&self, _link: &LinkState) -> Option<Instant> {
        None
    }

    /// Serves the queue without the store.
    fn serve_alone(&mut self, _link: &mut LinkState) {}

    /// A queued call was admitted, but its caller had gone before it learned of that.
    fn cancel_admission(&mut self, _claim: &Claim, _link: &mut LinkState) {}
}

pub(crate) struct Request {
    pub script: &'static Script,
    pub numbers: Vec<u64>,
}

/// A script's result: a list of numbers, which are read in order.
pub(crate) struct Reply(vec::IntoIter<i64>);

impl Reply {
    pub(super) fn new(numbers: Vec<i64>) -> Self {
        Self(numbers.into_iter())
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.0.next()
    }

    pub fn number(&mut self) -> u64 {
        self.signed().map_or(0, |number| number.max(0) as u64)
    }

    pub fn flag(&mut self) -> bool {
        self.number() != 0
    }

    pub fn span(&mut self) -> Duration {
        Duration::from_micros(self.number()).min(FOREVER)
    }
}
