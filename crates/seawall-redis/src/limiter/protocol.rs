//! When a rate limiter sends a request, what it asks for, and how it applies the reply.

use std::mem;
use std::time::{Duration, Instant};

use seawall::fleet::{Claim, Ruling};

use super::{LimiterProtocol, costs};
use crate::link::{FOREVER, LinkState, Protocol, Reply, Request, micros, script};

const CALLS_PER_MESSAGE: usize = 1024;
/// While the store has no permits, calls are collected for this long to share one request.
const BATCH_DELAY: Duration = Duration::from_millis(10);
/// Waiting calls are asked for this often, in case another node has given permits back.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Nodes that wait for the same permits each ask up to this much late, so that none always wins.
const JITTER: Duration = Duration::from_millis(2);
/// How late a request for waiting calls is, with that, its timer and its way to the store.
const LATENESS: Duration = Duration::from_millis(5);

impl LimiterProtocol {
    /// The calls at the front that could be served at once, and those that have to hear from the store.
    fn calls_to_ask_about(&self, link: &LinkState) -> Vec<(u64, Claim)> {
        let mut room = Vec::from_iter(self.meters.iter().map(|it| Some(it.quota.capacity())));
        let calls = link.queue.iter().filter(|(_, call)| {
            let has_room = room.iter().all(Option::is_some);
            room.iter_mut()
                .zip(costs(&call.claim))
                .for_each(|(room, cost)| *room = room.and_then(|it| it.checked_sub(cost)));
            has_room || call.awaits_store_since.is_some()
        });
        calls
            .take(CALLS_PER_MESSAGE)
            .map(|(id, call)| (id, call.claim.clone()))
            .collect()
    }

    /// Returns when the first call that was not served can be.
    fn answer_calls(
        &mut self,
        calls: Vec<(u64, Claim)>,
        reply: &mut Reply,
        link: &mut LinkState,
    ) -> Option<Instant> {
        let (now, mut blocked_until) = (link.now, None);
        for (id, claim) in calls {
            let Some(wait) = reply.signed() else { break };
            let span = Duration::from_micros(wait.unsigned_abs()).min(FOREVER);
            match wait {
                // The permits go through the leases. There they expire if their period ended during
                // the round trip, and serve the next call if this one has left.
                0 => (self.meters.iter_mut().zip(costs(&claim)))
                    .for_each(|(meter, cost)| meter.add_to_lease(cost, now, now)),
                1.. => link.queue.answer(id, Ruling::Promised(span)),
                _ => {
                    let due = (now + span).max(*blocked_until.get_or_insert(now + span));
                    link.queue.keep_if(
                        id,
                        |call| due <= call.until && !claim.wants_promise(),
                        due - now,
                    );
                }
            }
        }
        blocked_until
    }
}

impl Protocol for LimiterProtocol {
    const KIND: &str = "limiter";

    fn keys(&self) -> Vec<String> {
        let parts = |prefix: &str| {
            ["period", "holders", "smooth", "cuts"].map(|part| format!("{prefix}{part}"))
        };
        self.meters
            .iter()
            .flat_map(|it| parts(&it.quota.key_prefix))
            .collect()
    }

    fn is_idle(&self, link: &LinkState) -> bool {
        link.queue.is_empty() && self.meters.iter().all(|it| it.is_idle())
    }

    fn next_request_at(&self, link: &LinkState) -> Option<Instant> {
        let now = link.now;
        if self.has_unsent_changes || self.drained_at.is_some() {
            return Some(now);
        }
        let Some((_, last)) = link.queue.last() else {
            return self
                .meters
                .iter()
                .filter_map(|it| it.next_request_at(link))
                .min();
        };
        let gap = match last.awaits_store_since {
            Some(_) => BATCH_DELAY.min(link.settings().timeout / 4),
            None => POLL_INTERVAL,
        };
        Some(self.asks_at.min(link.sent_at + gap))
    }

    fn next_request(&mut self, link: &mut LinkState) -> Request {
        let now = link.now;
        if !link.is_degraded {
            self.serve_from_leases(link);
        }
        // A drain that the store missed means nothing once its period is over.
        let is_current =
            |at: &Instant| !link.is_degraded || self.meters.iter().any(|it| it.is_in_period(*at));
        self.drained_at = self.drained_at.filter(is_current);
        let has_waited = link
            .queue
            .first()
            .is_some_and(|(_, first)| first.awaits_store_since.is_none());
        let lateness = u64::from(has_waited) * micros(LATENESS);
        let mut numbers = vec![
            self.drained_at.is_some().into(),
            self.borrows.into(),
            lateness,
            self.meters.len() as u64,
        ];
        numbers.extend(self.meters.iter_mut().flat_map(|it| it.next_request(link)));
        // Calls that wait during an outage are served from the node's share, even while this is on its way.
        let calls = if link.is_degraded {
            Vec::new()
        } else {
            self.calls_to_ask_about(link)
        };
        for (_, claim) in &calls {
            numbers.push(u64::from(claim.wants_promise()) * micros(claim.patience()));
            numbers.extend(costs(claim).take(self.meters.len()));
        }
        (self.asked_about, self.has_unsent_changes) = (Some(calls), false);
        self.asks_at = self.asks_at.max(now);
        Request {
            script: script!("periodic.lua", "smooth.lua", "limiter.lua"),
            numbers,
        }
    }

    fn handle_reply(&mut self, reply: &mut Reply, link: &mut LinkState) {
        let Some(calls) = self.asked_about.take() else {
            return;
        };
        for meter in &mut self.meters {
            self.has_unsent_changes |= meter.handle_reply(reply, link);
        }
        let blocked_until = self.answer_calls(calls, reply, link);
        self.drained_at = self.drained_at.filter(|at| *at > link.sent_at);
        if self.drained_at.is_some() {
            self.meters.iter_mut().for_each(|it| it.forget_permits());
        }
        self.serve_from_leases(link);
        self.asks_at = blocked_until.map_or(link.now, |due| due + JITTER.mul_f64(fastrand::f64()));
        // Those that came during the round trip need no trip of their own to be refused.
        let now = link.now;
        link.queue.review(|_, call| {
            let due = call
                .awaits_store_since
                .and_then(|_| self.due(&call.claim, 0, now));
            due.filter(|due| *due > call.until)
                .map(|due| Ruling::Refused(Some(due.saturating_duration_since(now))))
        });
    }

    fn on_degraded(&mut self, link: &mut LinkState) {
        self.meters.iter_mut().for_each(|it| it.begin_outage(link));
        let mut queue = mem::take(&mut link.queue);
        queue.review(|_, call| {
            call.awaits_store_since.take()?;
            match self.rule_alone(&call.claim, call.until, link) {
                Ruling::Refused(Some(wait))
                    if link.now + wait <= call.until && !call.claim.wants_promise() =>
                {
                    None
                }
                ruling => Some(ruling),
            }
        });
        (link.queue, self.asks_at) = (queue, link.now);
    }

    fn next_turn_alone(&self, link: &LinkState) -> Option<Instant> {
        (!link.queue.is_empty()).then_some(self.asks_at)
    }

    fn serve_alone(&mut self, link: &mut LinkState) {
        while let Some((id, first)) = link.queue.first() {
            match self.rule_alone(&first.claim, first.until, link) {
                Ruling::Refused(Some(wait)) if link.now + wait <= first.until => {
                    return self.asks_at = link.now + wait.min(POLL_INTERVAL);
                }
                ruling => link.queue.answer(id, ruling),
            }
        }
    }

    fn cancel_admission(&mut self, claim: &Claim, link: &mut LinkState) {
        if !link.is_degraded {
            (self.meters.iter_mut().zip(costs(claim)))
                .for_each(|(meter, cost)| meter.add_to_lease(cost, link.now, link.now));
            self.serve_from_leases(link);
        }
    }
}
