//! A bulkhead's link: slots leased from the store, and renewed while their calls run.
//!
//! While the fleet has plenty of room, a node keeps a freed slot for a moment, and its next call
//! needs no round trip. Otherwise the slot goes back at once, and waiting nodes take turns.

use std::time::{Duration, Instant};

use seawall::BulkheadSettings;
use seawall::fleet::{Answer, BulkheadLink, Claim, Ruling};

use crate::WhenUnreachable;
use crate::link::{Decision, FOREVER, Link, Party, Question, Reply, Scene, script};

/// How often a node that holds idle slots looks at whether to give them back.
const REVIEW: Duration = Duration::from_millis(50);
/// How often the node that has waited longest asks for a slot. Those behind it ask less often.
const POLL: Duration = Duration::from_millis(10);

pub(crate) struct Slots {
    limit: u64,
    max_waiting: usize,
    running: u64,
    /// The slots that it may use until `owned_until`.
    owned: u64,
    owned_until: Instant,
    /// What the store believes it to own.
    told: u64,
    /// The most that have run at once since `reviewed_at`.
    peak: u64,
    reviewed_at: Instant,
    fleet: Fleet,
    /// The last place in the line that the message under way asks for, and how many it needs.
    asked: (u64, u64),
}

/// What the store said in its latest reply.
#[derive(Default)]
struct Fleet {
    in_use: u64,
    /// Some node has lately gone short.
    is_wanted: bool,
    /// It could not meet this node's need, and is not asked again before this.
    full_until: Option<Instant>,
}

impl Slots {
    pub fn new(settings: &BulkheadSettings) -> Self {
        let now = Instant::now();
        Self {
            limit: settings.get_max_concurrent_calls().into(),
            max_waiting: settings.get_max_waiting() as usize,
            running: 0,
            owned: 0,
            owned_until: now,
            told: 0,
            peak: 0,
            reviewed_at: now,
            fleet: Fleet::default(),
            asked: (0, 0),
        }
    }

    fn share(&self, scene: &Scene) -> u64 {
        self.limit / u64::from(scene.nodes)
    }

    /// How many calls may run without a word from the store.
    fn capacity(&self, scene: &Scene) -> u64 {
        if !scene.is_degraded {
            let is_valid = scene.now < self.owned_until;
            return u64::from(is_valid) * self.owned.min(self.limit);
        }
        match scene.settings().when_unreachable {
            WhenUnreachable::Share => self.share(scene).max(1).min(self.limit),
            WhenUnreachable::Refuse => 0,
            WhenUnreachable::Admit => u64::MAX,
        }
    }

    fn is_roomy(&self) -> bool {
        !self.fleet.is_wanted && self.fleet.in_use <= self.limit / 2
    }

    fn is_full(&self, now: Instant) -> bool {
        self.running >= self.limit || self.fleet.full_until.is_some_and(|until| now < until)
    }

    fn decide(&mut self, patience: Duration, scene: &mut Scene) -> Decision {
        let (now, capacity) = (scene.now, self.capacity(scene));
        if scene.line.is_empty() && self.running < capacity {
            self.start_call();
            return Decision::Made(Ruling::Granted);
        }
        let asks = !scene.is_degraded && !self.is_full(now);
        let may_wait = !patience.is_zero() && (capacity > 0 || !scene.is_degraded);
        let mut places = if may_wait { self.max_waiting } else { 0 };
        if asks {
            places = places.saturating_add((self.limit - self.running) as usize);
        }
        if scene.line.len() >= places {
            return Decision::Made(Ruling::Refused(None));
        }
        let until = now + patience.min(FOREVER);
        Decision::Queued(scene.line.join(1, until, asks.then_some(now)))
    }

    fn start_call(&mut self) {
        self.running += 1;
        self.peak = self.peak.max(self.running);
    }

    fn serve_line(&mut self, scene: &mut Scene) {
        while self.running < self.capacity(scene)
            && let Some((place, _)) = scene.line.first()
        {
            scene.line.answer(place, Ruling::Granted);
            self.start_call();
        }
    }

    /// The calls up to `last` have had all that they will get without waiting for a slot.
    fn turn_away(&self, last: u64, scene: &mut Scene) {
        let (now, mut waiting) = (scene.now, 0);
        scene.line.review(|place, waiter| {
            if place > last {
                return None;
            }
            let is_new = waiter.unheard_since.take().is_some();
            let stays = now < waiter.until && (!is_new || waiting < self.max_waiting);
            waiting += usize::from(stays);
            (!stays).then_some(Ruling::Refused(None))
        });
    }

    fn end_call(&mut self, scene: &mut Scene) {
        self.running = self.running.saturating_sub(1);
        self.fleet.full_until = None;
        let is_within_share = self.owned <= self.share(scene) && self.fleet.in_use <= self.limit;
        if self.is_roomy() || is_within_share || scene.is_degraded {
            self.serve_line(scene);
        }
        if !self.is_roomy() {
            self.give_back_above(0);
        }
    }

    fn give_back_above(&mut self, kept: u64) {
        self.owned = self.owned.min(kept.max(self.running));
    }

    /// How many more slots its calls need.
    fn lacking(&self, scene: &Scene) -> u64 {
        let wanted = self.running + scene.line.len() as u64;
        u64::from(!scene.is_degraded) * wanted.min(self.limit).saturating_sub(self.owned)
    }
}

impl Party for Slots {
    const KIND: &str = "bulkhead";
    const KEYS: &[&str] = &["holders", "line", "wanted"];

    fn due(&self, scene: &Scene) -> Option<Instant> {
        let has_unheard = (scene.line.last()).is_some_and(|(_, last)| last.unheard_since.is_some());
        let has_lapsed = !scene.line.is_empty() && scene.now >= self.owned_until;
        if self.owned != self.told || has_unheard || has_lapsed {
            return Some(scene.now);
        }
        if self.lacking(scene) > 0 {
            return Some(self.fleet.full_until.unwrap_or(scene.now));
        }
        // It may be in the store's line for calls that have since left.
        let is_stale = self.fleet.full_until.is_some();
        (self.owned > self.running || is_stale).then_some(scene.asked_at + REVIEW)
    }

    fn ask(&mut self, scene: &mut Scene) -> Question {
        if scene.now >= self.owned_until || scene.is_leaving {
            self.owned = self.running;
        } else if !self.is_roomy() {
            self.give_back_above(0);
        } else if scene.now >= self.reviewed_at + REVIEW {
            self.give_back_above(self.peak);
            (self.peak, self.reviewed_at) = (self.running, scene.now);
        }
        let needed = self.lacking(scene);
        let most = if scene.is_settling() {
            self.share(scene).max(1)
        } else {
            self.limit
        };
        let waits = needed > 0 && scene.line.iter().any(|(_, call)| call.until > scene.now);
        self.told = self.owned;
        self.asked = (scene.line.last().map_or(0, |(place, _)| place), needed);
        Question {
            script: script!("slots.lua"),
            numbers: vec![self.limit, self.owned, needed, most, waits.into()],
        }
    }

    fn hear(&mut self, reply: &mut Reply, scene: &mut Scene) {
        let (granted, in_use, ahead) = (reply.number(), reply.number(), reply.number());
        let (last_asked, needed) = self.asked;
        // A slot that was freed meanwhile is as good as one more.
        let is_short = granted < needed && self.owned == self.told;
        self.fleet = Fleet {
            in_use,
            is_wanted: reply.flag(),
            full_until: is_short.then(|| scene.now + POLL * (1 + ahead.min(99) as u32)),
        };
        self.told += granted;
        // A degraded link goes on admitting calls while it asks.
        self.owned = (self.owned + granted).max(self.running);
        self.owned_until = scene.asked_at + scene.settings().lease;
        self.serve_line(scene);
        if self.is_full(scene.now) {
            self.turn_away(u64::MAX, scene);
        } else if granted >= needed {
            self.turn_away(last_asked, scene);
        }
        if !self.is_roomy() {
            self.give_back_above(0);
        }
    }

    fn lose_store(&mut self, scene: &mut Scene) {
        self.owned_until = scene.now;
        self.serve_line(scene);
        self.turn_away(u64::MAX, scene);
    }

    fn take_back(&mut self, scene: &mut Scene) {
        self.end_call(scene);
    }
}

impl BulkheadLink for Link<Slots> {
    fn take(&self, claim: &Claim) -> Answer {
        self.admit(|slots, scene| slots.decide(claim.patience(), scene))
    }

    fn give_back(&self) {
        self.with(Slots::end_call);
    }

    fn reconfigure(&self, settings: &BulkheadSettings) {
        let new = Slots::new(settings);
        self.with_policy_locked(|slots, scene| {
            if new.limit < slots.limit {
                slots.owned = slots.owned.min(slots.running);
            }
            (slots.limit, slots.max_waiting) = (new.limit, new.max_waiting);
            slots.fleet.full_until = None;
            slots.serve_line(scene);
        });
    }

    fn available(&self) -> u32 {
        self.with(|slots, scene| {
            let here = slots.capacity(scene).min(slots.limit);
            let others = slots.fleet.in_use.saturating_sub(slots.told);
            let anywhere = u64::from(!scene.is_degraded) * slots.limit.saturating_sub(others);
            here.max(anywhere).saturating_sub(slots.running) as u32
        })
    }
}
