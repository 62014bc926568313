//! Who gets a slot, who waits and who is refused. It is handed the time and the calls that are running.

use super::queue::{Queue, Waiter};
use super::reserve::Reserve;
use super::search::{LONGEST_GAP, Sample, Search};
use super::settings::AdaptiveLimitSettings;
use super::shedding::Shedding;
use crate::base::Nanos;
use crate::engine::{CallContext, Flag};
use crate::policies::Granted;

/// How long a call with no deadline may wait, unless the user has said.
const WAIT_WITHOUT_DEADLINE: Nanos = Nanos::SECOND;
/// Up to this, even a limit that keeps latency low serves waiters in turn. A fixed number of callers
/// would otherwise starve each other, although the service can answer them all.
const LONGEST_FAIR_WAIT: Nanos = Nanos(500 * Nanos::MILLISECOND.0);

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

/// What became of a waiter that stopped waiting.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Withdrawn {
    HadSlot,
    LetThrough,
    Unserved,
}

#[derive(Debug, Default)]
pub(super) struct Admission {
    pub search: Search,
    pub queue: Queue,
    pub shedding: Shedding,
    reserve: Reserve,
    /// Under a limit below one, no call starts before this.
    pub next_start: Nanos,
    last_start: Nanos,
    /// When answers came again after a silence, and how many calls from before that are still
    /// running. They may have been lost, so they no longer count.
    written_off: (Nanos, u32),
}

/// # Slots
impl Admission {
    /// How many calls may wait for an answer at once.
    pub fn limit(&self) -> u32 {
        let most = self.settings().get_max_limit();
        self.search
            .limit()
            .map_or(most, |limit| (limit.round() as u32).max(1))
    }

    pub fn decide(&mut self, call: &CallContext, load: Load, now: Nanos) -> Decision {
        self.search.note_arrival(now);
        self.shedding.note_arrival(now);
        // With the oldest first, calls wait long anyway whenever the pressure is low.
        if self.queue.is_empty()
            && self.search.has_seen_idle_service()
            && !self.settings().oldest_first
        {
            self.shedding.end_if_lapsed(now);
        }
        self.written_off.1 = self.written_off.1.min(load.running);
        let (priority, allowed) = (call.options.priority, call.time_allowed(now));
        let kept = self.reserve.kept_from(priority, self.limit(), now);
        // Only a breaker's probe, or a caller more patient than any so far, may end a silence.
        let is_exempt = call.options.is(Flag::Probe)
            || (self.search.is_silent() && !self.search.is_sure_of(allowed));
        if (self.queue.is_empty() && self.has_room(load, kept, now))
            || (is_exempt && self.may_pass_limit(load))
        {
            self.note_start(now);
            return Decision::Admit;
        }
        if !self.has_room(load, kept, now) {
            self.search.note_crowding(now);
        }
        let (patience, places) = (
            self.patience(call, allowed, now),
            self.settings().get_max_waiting(),
        );
        if patience == Nanos::ZERO {
            let is_first_try = call.attempts == 0 && call.options.may_wait;
            return match is_first_try && self.gives_benefit_of_doubt(allowed) {
                true => Decision::Admit,
                false => Decision::Refuse,
            };
        }
        if self.queue.len() >= places - self.reserve.kept_from(priority, places, now) {
            self.shedding.begin(Nanos::NEVER, now);
            return Decision::Refuse;
        }
        let place = self.queue.join(priority, allowed, now);
        Decision::Wait { place, patience }
    }

    pub fn record(&mut self, sample: Sample) {
        let was_silent = self.search.is_silent();
        self.search.record(sample);
        if sample.sent_at < self.written_off.0 {
            self.written_off.1 = self.written_off.1.saturating_sub(1);
        }
        let Some(limit) = self.search.limit() else {
            return;
        };
        match self.search.is_silent() {
            // With no protection, these calls would be failing too.
            true if self.search.is_sure_of(Nanos::NEVER) => {
                self.shedding.begin(Nanos::NEVER, sample.now)
            }
            false if was_silent && self.settings().initial_limit.is_none() => {
                self.written_off = (sample.now, sample.running)
            }
            _ => {}
        }
        if limit < 1.0 {
            // One call of a slow class must not make the pause many times as long.
            let usual = self
                .search
                .reading
                .map_or(Nanos::NEVER, |it| Nanos(it.least as u64) * 2);
            let latency = (sample.now - sample.sent_at).min(usual.max(self.target()));
            self.next_start = sample.now + self.gap(latency);
        }
    }

    /// Drops what belongs to a limit that the search no longer has.
    pub fn follow_search(&mut self) {
        match self.search.limit() {
            None => {
                (self.next_start, self.written_off) = Default::default();
                self.shedding.end();
            }
            Some(1.0..) => self.next_start = Nanos::ZERO,
            Some(_) => {}
        }
    }

    fn has_room(&self, load: Load, kept: u32, now: Nanos) -> bool {
        let waiting_for_answer = load
            .running
            .saturating_sub(load.streaming + self.written_off.1);
        let taken = waiting_for_answer.saturating_add(self.search.lingering(now));
        let is_within_limit = taken.saturating_add(kept) < self.limit() && now >= self.next_start;
        // Calls that never end must not keep a healthy service shut out for good.
        let is_overdue =
            now - self.last_start > LONGEST_GAP.max(self.target() * 4) && self.may_pass_limit(load);
        (is_within_limit || is_overdue)
            && load.running.saturating_add(kept) < self.settings().get_max_limit()
    }

    /// No call passes a limit that the user has asked for.
    fn may_pass_limit(&self, load: Load) -> bool {
        self.settings().initial_limit.is_none() && load.running < self.settings().get_max_limit()
    }

    fn note_start(&mut self, now: Nanos) {
        self.last_start = now;
        self.shedding.note_served();
    }

    /// The pause after a call of this latency that keeps to a limit below one.
    fn gap(&self, latency: Nanos) -> Nanos {
        let idle_share = self
            .search
            .limit()
            .map_or(0.0, |limit| (1.0 / limit - 1.0).max(0.0));
        latency.scale(idle_share).min(LONGEST_GAP)
    }

    fn target(&self) -> Nanos {
        Nanos(self.search.target().unwrap_or_default() as u64)
    }

    fn settings(&self) -> &AdaptiveLimitSettings {
        &self.search.settings
    }
}

/// # Waiting
impl Admission {
    /// Hands the free slots to waiters, and returns how many it took.
    pub fn serve(&mut self, mut load: Load, now: Nanos, granted: &mut Granted) -> u32 {
        let before = load.running;
        while self.has_room(load, 0, now)
            && let Some(waiter) = self
                .next_to_serve(now)
                .and_then(|place| self.queue.remove(place))
        {
            granted.0.extend(waiter.waker);
            load.running += 1;
            self.note_start(now);
        }
        if !self.queue.is_empty() && !self.has_room(load, 0, now) {
            self.search.note_crowding(now);
        }
        load.running - before
    }

    /// A waiter has run out of patience, or has been dropped.
    pub fn withdraw(
        &mut self,
        place: u64,
        is_dropped: bool,
        now: Nanos,
    ) -> (Withdrawn, Option<Waiter>) {
        let is_oldest = self.queue.is_oldest(place);
        let Some(waiter) = self.queue.remove(place) else {
            return (Withdrawn::HadSlot, None);
        };
        if !is_dropped && self.gives_benefit_of_doubt(waiter.allowed) {
            return (Withdrawn::LetThrough, Some(waiter));
        }
        let waited = now - waiter.since;
        match is_oldest && waited > self.target() {
            true if is_dropped => {
                self.search.note_leaving(waited);
                self.shedding.begin(waited, now);
            }
            true => self.shedding.begin(waiter.allowed, now),
            false => self.shedding.note_unserved(now),
        }
        (Withdrawn::Unserved, Some(waiter))
    }

    fn next_to_serve(&self, now: Nanos) -> Option<u64> {
        let ([oldest, newest], settings) = (self.queue.ends()?, self.settings());
        let is_fair = settings.oldest_first || now - oldest.1.since <= LONGEST_FAIR_WAIT;
        if !settings.has_automatic_wait()
            || self.search.limit().is_none()
            || (is_fair && !self.shedding.has_begun())
        {
            return Some(oldest.0);
        }
        // Under overload a fresh call will soon want the slot, and it would be answered sooner.
        let is_stale = self.shedding.applies_to(newest.1.allowed)
            && now - newest.1.since > self.brief_wait() * 2
            && self.is_overloaded();
        (settings.oldest_first || !is_stale).then_some(newest.0)
    }

    fn patience(&self, call: &CallContext, allowed: Nanos, now: Nanos) -> Nanos {
        let settings = self.settings();
        if !call.options.may_wait {
            return Nanos::ZERO;
        }
        if !settings.has_automatic_wait() {
            return allowed.min(settings.get_max_wait().into());
        }
        // A retry would only add to the queue. And a mere experiment may delay calls, but not lose them.
        if call.attempts > 0 || (self.are_waiters_leaving(now) && !self.search.is_sure_of(allowed))
        {
            return Nanos::ZERO;
        }
        let latency =
            Nanos(self.search.reading.map_or(0.0, |it| it.mean) as u64).max(self.target());
        let left_for_service = Nanos(allowed.0 / 4).max(latency * 2);
        let spare = allowed
            .finite()
            .map_or(WAIT_WITHOUT_DEADLINE, |it| it - left_for_service);
        if !(self.search.is_silent() || self.shedding.applies_to(allowed))
            || !self.search.is_sure_of(allowed)
        {
            return spare;
        }
        spare.min(match (self.is_overloaded(), self.search.is_recovering()) {
            (true, false) => self.brief_wait(),
            _ if settings.oldest_first => spare,
            (true, true) => self.brief_wait() * 2,
            (false, _) => self.brief_wait() * 24,
        })
    }

    /// Callers can have deadlines that we are not told of. One who has stayed clearly longer than the
    /// last to leave shows that not all of them do.
    fn are_waiters_leaving(&self, now: Nanos) -> bool {
        let longest = (self.queue.ends()).map_or(Nanos::ZERO, |[oldest, _]| now - oldest.1.since);
        self.search
            .left_after()
            .is_some_and(|it| longest <= it.scale(1.5))
    }

    fn is_overloaded(&self) -> bool {
        self.search.is_silent() || self.shedding.is_under_pressure()
    }

    /// About as long as it takes for a slot to come free.
    fn brief_wait(&self) -> Nanos {
        self.target().scale(0.7).max(self.gap(self.target()))
    }

    /// Until a limit has been seen to help, it only delays calls.
    fn gives_benefit_of_doubt(&self, allowed: Nanos) -> bool {
        self.settings().has_automatic_wait() && !self.search.is_sure_of(allowed)
    }
}
