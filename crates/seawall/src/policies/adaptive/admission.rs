//! Who gets a slot, who waits and who is refused. It is handed the time and the calls that are running.

use std::task::Waker;

use super::queue::Queue;
use super::reserve::Reserve;
use super::search::{LONGEST_GAP, Sample, Search};
use crate::base::Nanos;
use crate::engine::{CallContext, Flag};
use crate::policies::Granted;

/// How long a call with no deadline may wait, unless the user has said.
const WAIT_WITHOUT_DEADLINE: Nanos = Nanos::SECOND;

#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    pub running: u32,
    /// Those of them whose answer has begun. They are past the service's queue, which is what the
    /// search limits, so only the user's maximum counts them.
    pub streaming: u32,
}

pub(super) enum Decision {
    Admit,
    Wait { place: u64, patience: Nanos },
    Refuse,
}

#[derive(Debug, Default)]
pub(super) struct Admission {
    pub search: Search,
    pub queue: Queue,
    reserve: Reserve,
    /// Under a limit below one, no call starts before this.
    pub next_start: Nanos,
    last_start: Nanos,
    /// The longest that a call was `allowed` which still went unserved. For callers no more
    /// patient than that, a long wait would only put off the refusal.
    hopeless: Option<Nanos>,
    pressure: Pressure,
    /// When answers came again after a silence, and how many calls from before that are still
    /// running. They may have been lost, so they no longer count.
    written_off: (Nanos, u32),
}

/// The calls that have arrived and been served in about the last second, or the last 16 calls.
#[derive(Debug, Default)]
struct Pressure {
    arrived: f64,
    served: f64,
    last_arrival: Nanos,
}

impl Pressure {
    fn note_arrival(&mut self, now: Nanos) {
        let kept = 1.0
            - (now - self.last_arrival)
                .duration()
                .as_secs_f64()
                .min(1.0 / 16.0);
        self.served = self.served.min(self.arrived) * kept;
        (self.arrived, self.last_arrival) = (self.arrived * kept + 1.0, now);
    }

    /// A service that is only nearly full has a queue now and then, and it can serve all of that.
    fn is_high(&self) -> bool {
        self.served < self.arrived * 0.88
    }
}

impl Admission {
    /// How many calls may wait for an answer at once.
    pub fn limit(&self) -> u32 {
        let most = self.search.settings.get_max_limit();
        self.search
            .limit()
            .map_or(most, |limit| (limit.round() as u32).max(1))
    }

    fn has_room(&self, load: Load, kept: u32, now: Nanos) -> bool {
        let counted = (load.running).saturating_sub(load.streaming + self.written_off.1);
        let is_within_limit = counted
            .saturating_add(kept)
            .saturating_add(self.search.lingering(now))
            < self.limit()
            && now >= self.next_start;
        // Calls that never end must not keep a healthy service shut out for good.
        let is_overdue = now - self.last_start > LONGEST_GAP.max(self.target() * 4)
            && self.search.settings.has_automatic_wait();
        (is_within_limit || is_overdue) && self.is_below_maximum(load, kept)
    }

    fn is_below_maximum(&self, load: Load, kept: u32) -> bool {
        load.running.saturating_add(kept) < self.search.settings.get_max_limit()
    }

    fn target(&self) -> Nanos {
        Nanos(self.search.target().unwrap_or_default() as u64)
    }

    pub fn decide(&mut self, call: &CallContext, load: Load, now: Nanos) -> Decision {
        self.search.note_arrival(now);
        self.pressure.note_arrival(now);
        let (priority, allowed) = (call.options.priority, call.time_allowed(now));
        let kept = self.reserve.kept_from(priority, self.limit(), now);
        // A probe is the breaker's only way to find out, and a more patient caller may be ours.
        let is_exempt = call.options.is(Flag::Probe)
            || (self.search.is_silent() && !self.search.is_sure_of(allowed));
        if (self.queue.is_empty() && self.has_room(load, kept, now))
            || (is_exempt
                && self.search.settings.initial_limit.is_none()
                && self.is_below_maximum(load, 0))
        {
            self.last_start = now;
            self.pressure.served += 1.0;
            return Decision::Admit;
        }
        self.search.note_crowding(now);
        let patience = self.patience(call, allowed);
        let places = self.search.settings.get_max_waiting();
        if patience == Nanos::ZERO {
            let is_first_try = call.attempts == 0 && call.options.may_wait;
            return if is_first_try && self.gives_benefit_of_doubt(allowed) {
                Decision::Admit
            } else {
                Decision::Refuse
            };
        }
        if self.queue.len() >= places - self.reserve.kept_from(priority, places, now) {
            self.hopeless = Some(Nanos::NEVER);
            return Decision::Refuse;
        }
        Decision::Wait {
            place: self.queue.join(priority),
            patience,
        }
    }

    /// Until a limit has been seen to help, it only delays calls.
    fn gives_benefit_of_doubt(&self, allowed: Nanos) -> bool {
        self.search.settings.has_automatic_wait() && !self.search.is_sure_of(allowed)
    }

    fn patience(&self, call: &CallContext, allowed: Nanos) -> Nanos {
        let settings = &self.search.settings;
        if !call.options.may_wait {
            return Nanos::ZERO;
        }
        if !settings.has_automatic_wait() {
            return allowed.min(settings.get_max_wait().into());
        }
        // A retry would only add to the queue.
        if call.attempts > 0 {
            return Nanos::ZERO;
        }
        let latency =
            Nanos(self.search.reading.map_or(0.0, |it| it.mean) as u64).max(self.target());
        let left_for_service = Nanos(allowed.0 / 4).max(latency * 2);
        let spare = allowed
            .finite()
            .map_or(WAIT_WITHOUT_DEADLINE, |it| it - left_for_service);
        let is_hopeless = self.search.is_silent() || self.hopeless.is_some_and(|it| allowed <= it);
        if !is_hopeless || !self.search.is_sure_of(allowed) {
            return spare;
        }
        let brief = self.target().max(self.gap(self.target()));
        let is_shedding = self.search.is_silent() || self.pressure.is_high();
        spare.min(match (is_shedding, self.search.is_recovering()) {
            (true, false) => brief,
            _ if settings.oldest_first => spare,
            // With the newest first, a long wait would make a few calls very late.
            (true, true) => brief * 2,
            (false, _) => brief * 16,
        })
    }

    /// The pause after a call of this latency that keeps to a limit below one.
    fn gap(&self, latency: Nanos) -> Nanos {
        let idle_share = self
            .search
            .limit()
            .map_or(0.0, |limit| (1.0 / limit - 1.0).max(0.0));
        latency.scale(idle_share).min(LONGEST_GAP)
    }

    /// Hands the free slots to waiters, and returns how many it took.
    pub fn serve(&mut self, mut load: Load, now: Nanos, granted: &mut Granted) -> u32 {
        let settings = &self.search.settings;
        let is_newest_first =
            settings.has_automatic_wait() && (!settings.oldest_first || self.hopeless.is_some());
        let before = load.running;
        while !self.queue.is_empty() && self.has_room(load, 0, now) {
            granted.0.extend(self.queue.serve(is_newest_first));
            (load.running, self.last_start) = (load.running + 1, now);
            self.pressure.served += 1.0;
        }
        if !self.queue.is_empty() {
            self.search.note_crowding(now);
        }
        load.running - before
    }

    /// A waiter that arrived at `since` has run out of patience, or has been dropped.
    pub fn withdraw(
        &mut self,
        place: u64,
        since: Nanos,
        call: &CallContext,
        is_dropped: bool,
        now: Nanos,
    ) -> Withdrawn {
        let is_oldest = self.queue.is_oldest(place);
        let Some(waker) = self.queue.leave(place) else {
            return Withdrawn::HadSlot;
        };
        let allowed = if is_dropped {
            now - since
        } else {
            call.time_allowed(since)
        };
        if !is_dropped && self.gives_benefit_of_doubt(allowed) {
            return Withdrawn::LetThrough(waker);
        }
        if is_oldest && now - since > self.target() {
            self.note_unserved(allowed);
        }
        Withdrawn::Unserved(waker)
    }

    /// Waiting has been no use to a call that was `allowed` so long.
    pub fn note_unserved(&mut self, allowed: Nanos) {
        self.hopeless = self.hopeless.max(Some(allowed + Nanos(allowed.0 / 2)));
    }

    pub fn record(&mut self, sample: Sample) {
        let was_silent = self.search.is_silent();
        self.search.record(sample);
        if sample.sent_at < self.written_off.0 {
            self.written_off.1 = self.written_off.1.saturating_sub(1);
        }
        if was_silent && !self.search.is_silent() {
            self.written_off = (sample.now, sample.running);
        }
        let Some(limit) = self.search.limit() else {
            return self.forget_overload();
        };
        // With no protection, these calls would be failing too.
        if self.search.is_silent() && self.search.is_sure_of(Nanos::NEVER) {
            self.hopeless = Some(Nanos::NEVER);
        }
        let latency = sample.now - sample.sent_at;
        if limit < 1.0 {
            // One call of a slow class must not make the pause many times as long.
            let usual = self
                .search
                .reading
                .map_or(Nanos::NEVER, |it| Nanos(it.least as u64) * 2);
            self.next_start = sample.now + self.gap(latency.min(usual.max(self.target())));
        }
    }

    pub fn forget_overload(&mut self) {
        (self.hopeless, self.next_start, self.written_off) = Default::default();
    }
}

/// Each has the waiter's waker, which has to be dropped outside the lock.
pub(super) enum Withdrawn {
    HadSlot,
    LetThrough(#[expect(dead_code, reason = "it is only dropped")] Option<Waker>),
    Unserved(#[expect(dead_code, reason = "it is only dropped")] Option<Waker>),
}
