//! A pacer's link: it publishes this node's pauses at once, and reads the fleet's while it has calls.

use std::collections::HashMap;
use std::mem;
use std::time::{Duration, Instant};

use seawall::fleet::PacerLink;

use crate::link::{FOREVER, Link, LinkState, Protocol, Reply, Request, micros, script};

/// How old its word of the fleet's pauses may be before a call makes it ask again.
const REFRESH_INTERVAL: Duration = Duration::from_millis(100);
/// As many as the store keeps.
const MOST_UNSENT: usize = 256;

#[derive(Default)]
pub(crate) struct PacerProtocol {
    /// When each of the fleet's pauses ends, as last heard.
    pauses: HashMap<u32, Instant>,
    /// This node's own, which the store has yet to hear. One that has ended is to be taken away.
    unsent: HashMap<u32, Instant>,
    has_had_calls: bool,
}

impl Protocol for PacerProtocol {
    const KIND: &str = "pacer";

    fn keys(&self) -> Vec<String> {
        vec!["pauses".to_owned()]
    }

    fn is_idle(&self, _: &LinkState) -> bool {
        !self.has_had_calls
    }

    fn next_request_at(&self, link: &LinkState) -> Option<Instant> {
        match self.unsent.is_empty() {
            true => self.has_had_calls.then(|| link.sent_at + REFRESH_INTERVAL),
            false => Some(link.now),
        }
    }

    fn next_request(&mut self, link: &mut LinkState) -> Request {
        self.has_had_calls = false;
        // A request that is likely to fail would lose them.
        let unsent = if link.is_degraded {
            HashMap::new()
        } else {
            mem::take(&mut self.unsent)
        };
        let numbers = unsent.into_iter().flat_map(|(scope, ends)| {
            [
                scope.into(),
                micros(ends.saturating_duration_since(link.now)),
            ]
        });
        Request {
            script: script!("pauses.lua"),
            numbers: numbers.collect(),
        }
    }

    fn handle_reply(&mut self, reply: &mut Reply, link: &mut LinkState) {
        self.pauses.clear();
        while let Some(scope) = reply.signed() {
            self.pauses
                .insert(scope as u32, link.sent_at + reply.span());
        }
    }
}

impl PacerLink for Link<PacerProtocol> {
    fn publish(&self, scope: u32, wait: Duration) {
        self.with(|pacer, link| {
            pacer.pauses.remove(&scope);
            if pacer.unsent.len() < MOST_UNSENT {
                pacer.unsent.insert(scope, link.now + wait.min(FOREVER));
            }
        });
    }

    fn paused_for(&self, scope: u32) -> Option<Duration> {
        self.with(|pacer, link| {
            pacer.has_had_calls = true;
            pacer.pauses.get(&scope)?.checked_duration_since(link.now)
        })
    }
}
