//! A bulkhead's link: slots leased from the store, and renewed while their calls run.
//!
//! While the fleet has plenty of room, a node keeps a freed slot for a moment, and its next call
//! needs no round trip. Otherwise the slot goes back at once, and waiting nodes take turns.

use std::time::{Duration, Instant};

use seawall::BulkheadSettings;
use seawall::fleet::{Answer, BulkheadLink, Claim, Ruling};

use crate::WhenUnreachable;
use crate::link::{Decision, FOREVER, Link, LinkState, Protocol, Reply, Request, script};

/// How often a node that holds idle slots looks at whether to give them back.
const REVIEW_INTERVAL: Duration = Duration::from_millis(50);
/// How often the node that has waited longest asks for a slot. Those behind it ask less often.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct BulkheadProtocol {
    limit: u64,
    max_waiting: usize,
    running: u64,
    /// The slots that it may use until `owned_until`.
    owned: u64,
    owned_until: Instant,
    /// The number of slots that the store has on record for this node.
    reported: u64,
    /// The most that have run at once since `reviewed_at`.
    peak: u64,
    reviewed_at: Instant,
    fleet: FleetUsage,
    /// The id of the last call that the request in flight covers, and the slots that it asks for.
    in_flight: (u64, u64),
}

/// What the store said in its latest reply.
#[derive(Default)]
struct FleetUsage {
    in_use: u64,
    /// Some node has lately been given fewer slots than it asked for.
    is_contended: bool,
    /// The store could not give this node all it needed, and is not asked again before this time.
    full_until: Option<Instant>,
}

impl BulkheadProtocol {
    pub fn new(settings: &BulkheadSettings) -> Self {
        let now = Instant::now();
        Self {
            limit: settings.get_max_concurrent_calls().into(),
            max_waiting: settings.get_max_waiting() as usize,
            running: 0,
            owned: 0,
            owned_until: now,
            reported: 0,
            peak: 0,
            reviewed_at: now,
            fleet: FleetUsage::default(),
            in_flight: (0, 0),
        }
    }

    fn share(&self, link: &LinkState) -> u64 {
        self.limit / u64::from(link.nodes)
    }

    /// How many calls may run without asking the store.
    fn capacity(&self, link: &LinkState) -> u64 {
        if !link.is_degraded {
            let is_valid = link.now < self.owned_until;
            return u64::from(is_valid) * self.owned.min(self.limit);
        }
        match link.settings().when_unreachable {
            WhenUnreachable::Share => self.share(link).max(1).min(self.limit),
            WhenUnreachable::Refuse => 0,
            WhenUnreachable::Admit => u64::MAX,
        }
    }

    fn has_spare_capacity(&self) -> bool {
        !self.fleet.is_contended && self.fleet.in_use <= self.limit / 2
    }

    fn is_full(&self, now: Instant) -> bool {
        self.running >= self.limit || self.fleet.full_until.is_some_and(|until| now < until)
    }

    fn decide(&mut self, claim: &Claim, link: &mut LinkState) -> Decision {
        let max_wait = claim.patience();
        let (now, capacity) = (link.now, self.capacity(link));
        if link.queue.is_empty() && self.running < capacity {
            self.start_call();
            return Decision::Made(Ruling::Granted);
        }
        let asks_store = !link.is_degraded && !self.is_full(now);
        let may_wait = !max_wait.is_zero() && (capacity > 0 || !link.is_degraded);
        let mut queue_capacity = if may_wait { self.max_waiting } else { 0 };
        if asks_store {
            queue_capacity = queue_capacity.saturating_add((self.limit - self.running) as usize);
        }
        if link.queue.len() >= queue_capacity {
            return Decision::Made(Ruling::Refused(None));
        }
        let until = now + max_wait.min(FOREVER);
        Decision::Queued(link.queue.join(claim, until, asks_store.then_some(now)))
    }

    fn start_call(&mut self) {
        self.running += 1;
        self.peak = self.peak.max(self.running);
    }

    fn serve_queue(&mut self, link: &mut LinkState) {
        while self.running < self.capacity(link)
            && let Some((id, _)) = link.queue.first()
        {
            link.queue.answer(id, Ruling::Granted);
            self.start_call();
        }
    }

    /// The store has answered for the calls up to the id `last`. Those still without a slot are
    /// refused, unless `max_wait` and `max_waiting` let them wait for one.
    fn refuse_unserved(&self, last: u64, link: &mut LinkState) {
        let (now, mut waiting) = (link.now, 0);
        link.queue.review(|id, waiter| {
            if id > last {
                return None;
            }
            let is_new = waiter.awaits_store_since.take().is_some();
            let stays = now < waiter.until && (!is_new || waiting < self.max_waiting);
            waiting += usize::from(stays);
            (!stays).then_some(Ruling::Refused(None))
        });
    }

    fn end_call(&mut self, link: &mut LinkState) {
        self.running = self.running.saturating_sub(1);
        self.fleet.full_until = None;
        let is_within_share = self.owned <= self.share(link) && self.fleet.in_use <= self.limit;
        if self.has_spare_capacity() || is_within_share || link.is_degraded {
            self.serve_queue(link);
        }
        if !self.has_spare_capacity() {
            self.give_back_above(0);
        }
    }

    fn give_back_above(&mut self, kept: u64) {
        self.owned = self.owned.min(kept.max(self.running));
    }

    /// How many more slots its calls need.
    fn shortfall(&self, link: &LinkState) -> u64 {
        let wanted = self.running + link.queue.len() as u64;
        u64::from(!link.is_degraded) * wanted.min(self.limit).saturating_sub(self.owned)
    }
}

impl Protocol for BulkheadProtocol {
    const KIND: &str = "bulkhead";

    fn keys(&self) -> Vec<String> {
        ["holders", "line", "wanted"].map(String::from).into()
    }

    fn is_idle(&self, link: &LinkState) -> bool {
        self.owned == 0 && self.running == 0 && link.queue.is_empty()
    }

    fn next_request_at(&self, link: &LinkState) -> Option<Instant> {
        let awaits_store =
            (link.queue.last()).is_some_and(|(_, last)| last.awaits_store_since.is_some());
        let has_lapsed = !link.queue.is_empty() && link.now >= self.owned_until;
        if self.owned != self.reported || awaits_store || has_lapsed {
            return Some(link.now);
        }
        if self.shortfall(link) > 0 {
            return Some(self.fleet.full_until.unwrap_or(link.now));
        }
        // The store may still list this node as waiting, for calls that have since left.
        let is_stale = self.fleet.full_until.is_some();
        (self.owned > self.running || is_stale).then_some(link.sent_at + REVIEW_INTERVAL)
    }

    fn next_request(&mut self, link: &mut LinkState) -> Request {
        if link.now >= self.owned_until || link.is_leaving {
            self.owned = self.running;
        } else if !self.has_spare_capacity() {
            self.give_back_above(0);
        } else if link.now >= self.reviewed_at + REVIEW_INTERVAL {
            self.give_back_above(self.peak);
            (self.peak, self.reviewed_at) = (self.running, link.now);
        }
        let needed = self.shortfall(link);
        let most = if link.is_rejoining() {
            self.share(link).max(1)
        } else {
            self.limit
        };
        let waits = needed > 0 && link.queue.iter().any(|(_, call)| call.until > link.now);
        self.reported = self.owned;
        self.in_flight = (link.queue.last().map_or(0, |(id, _)| id), needed);
        Request {
            script: script!("slots.lua"),
            numbers: vec![self.limit, self.owned, needed, most, waits.into()],
        }
    }

    fn handle_reply(&mut self, reply: &mut Reply, link: &mut LinkState) {
        let (granted, in_use, ahead) = (reply.number(), reply.number(), reply.number());
        let (last_asked, needed) = self.in_flight;
        // A slot that was freed during the round trip makes up for one that was not granted.
        let is_short = granted < needed && self.owned == self.reported;
        self.fleet = FleetUsage {
            in_use,
            is_contended: reply.flag(),
            full_until: is_short.then(|| link.now + POLL_INTERVAL * (1 + ahead.min(99) as u32)),
        };
        self.reported += granted;
        // A degraded link admits calls during the round trip, so more may be running than it owns.
        self.owned = (self.owned + granted).max(self.running);
        self.owned_until = link.sent_at + link.settings().lease;
        self.serve_queue(link);
        if self.is_full(link.now) {
            self.refuse_unserved(u64::MAX, link);
        } else if granted >= needed {
            self.refuse_unserved(last_asked, link);
        }
        if !self.has_spare_capacity() {
            self.give_back_above(0);
        }
    }

    fn on_degraded(&mut self, link: &mut LinkState) {
        self.owned_until = link.now;
        self.serve_queue(link);
        self.refuse_unserved(u64::MAX, link);
    }

    fn cancel_admission(&mut self, _: &Claim, link: &mut LinkState) {
        self.end_call(link);
    }
}

impl BulkheadLink for Link<BulkheadProtocol> {
    fn take(&self, claim: &Claim) -> Answer {
        self.admit(|slots, link| slots.decide(claim, link))
    }

    fn give_back(&self) {
        self.with(BulkheadProtocol::end_call);
    }

    fn reconfigure(&self, settings: &BulkheadSettings) {
        let new = BulkheadProtocol::new(settings);
        self.with_policy_locked(|slots, link| {
            if new.limit < slots.limit {
                slots.owned = slots.owned.min(slots.running);
            }
            (slots.limit, slots.max_waiting) = (new.limit, new.max_waiting);
            slots.fleet.full_until = None;
            slots.serve_queue(link);
        });
    }

    fn available(&self) -> u32 {
        self.with(|slots, link| {
            let here = slots.capacity(link).min(slots.limit);
            let others = slots.fleet.in_use.saturating_sub(slots.reported);
            let anywhere = u64::from(!link.is_degraded) * slots.limit.saturating_sub(others);
            here.max(anywhere).saturating_sub(slots.running) as u32
        })
    }
}
