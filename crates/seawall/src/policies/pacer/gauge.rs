//! What is left of one of a provider's quotas, between its reports. It is handed the time.

use crate::base::Nanos;
use crate::model::{Allowance, Name};

/// Providers give times in whole seconds, so any of them may be out by this much.
const ROUNDING: Nanos = Nanos::SECOND;
/// How long a count is not used once reports have contradicted it.
const SPLIT_FOR: Nanos = Nanos(60 * Nanos::SECOND.0);

#[derive(Debug)]
pub(super) struct Gauge {
    name: Name,
    pub unit: Option<Name>,
    stated_limit: Option<u64>,
    /// The most that it has been seen to hold.
    capacity: f64,
    /// What the latest report said.
    reported: f64,
    /// What the provider last said, less what it is known not to have counted then.
    left: f64,
    /// What has been sent from request `counted_from` on, and not been answered.
    in_flight: f64,
    counted_from: u64,
    /// Reports on requests before this one are out of date.
    trusted_from: u64,
    /// Requests from this one on were sent after the latest report had come.
    newer_from: u64,
    refill: Refill,
    reach: Reach,
}

#[derive(Debug)]
enum Refill {
    /// All at once. Until a report has come from the new window, it is only `presumed` to have begun.
    Window {
        resets_at: Nanos,
        length: Nanos,
        is_presumed: bool,
        /// Until then only one request goes, in case the provider's window has not quite ended.
        on_trial_until: Nanos,
    },
    /// So many permits a nanosecond.
    Smooth { rate: f64, as_of: Nanos },
}

/// Which calls the count holds for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    /// All its reports have come from this part of the scope, which has a gauge of its own.
    Part(u32),
    Whole,
    /// The scope has several quotas, or some calls that have none.
    Split {
        until: Nanos,
    },
}

/// A request that has been answered.
#[derive(Clone, Copy)]
pub(super) struct Answered {
    pub request: u64,
    /// What it took of this quota.
    pub amount: u32,
    pub sent_at: Nanos,
    /// The number that the next request will get.
    pub next_request: u64,
    pub now: Nanos,
}

impl Gauge {
    /// `part` is the narrower scope that the request went on to, if there is one.
    pub fn new(report: &Allowance, part: Option<u32>, answered: Answered) -> Self {
        let refill = match report.limit.filter(|_| report.is_smooth) {
            Some(limit) => Refill::Smooth {
                rate: limit as f64 / ROUNDING.0 as f64,
                as_of: answered.now,
            },
            None => Refill::Window {
                resets_at: answered.now,
                length: Nanos::ZERO,
                is_presumed: true,
                on_trial_until: Nanos::ZERO,
            },
        };
        let mut gauge = Self {
            name: report.name.clone(),
            unit: report.unit.clone(),
            stated_limit: report.limit,
            capacity: 1.0,
            reported: 0.0,
            left: 0.0,
            in_flight: 0.0,
            counted_from: answered.next_request,
            trusted_from: 0,
            newer_from: 0,
            refill,
            reach: part.map_or(Reach::Whole, Reach::Part),
        };
        gauge.believe(report, answered);
        gauge
    }

    pub fn is_about(&self, report: &Allowance) -> bool {
        self.name == report.name && self.unit == report.unit
    }

    pub fn holds_for_whole_scope(&self) -> bool {
        self.reach == Reach::Whole
    }

    /// Whether a new gauge would know as much.
    pub fn has_lapsed(&self, now: Nanos) -> bool {
        match (self.reach, &self.refill) {
            (Reach::Split { until }, _) => now >= until,
            (_, Refill::Window { resets_at, .. }) => now >= *resets_at,
            (_, Refill::Smooth { rate, as_of }) => {
                self.left + rate * (now - *as_of).0 as f64 >= self.capacity
            }
        }
    }

    pub fn has_been_split_long_enough(&self, now: Nanos) -> bool {
        matches!(self.reach, Reach::Split { until } if now >= until)
    }

    pub fn advance(&mut self, now: Nanos, next_request: u64) {
        match &mut self.refill {
            Refill::Smooth { rate, as_of } => {
                self.left = (self.left + *rate * (now - *as_of).0 as f64).min(self.capacity);
                *as_of = now.max(*as_of);
            }
            Refill::Window {
                resets_at,
                length,
                is_presumed,
                on_trial_until,
            } if now >= *resets_at => {
                if self.left - self.in_flight < 1.0 {
                    *on_trial_until = now + length.scale(0.25).min(ROUNDING);
                }
                (*resets_at, *is_presumed) = (now + *length, true);
                (self.left, self.in_flight) = (self.capacity, 0.0);
                (self.counted_from, self.trusted_from) = (next_request, next_request);
            }
            Refill::Window { .. } => {}
        }
    }

    /// When a call can have `amount`, if that is later than now. So many like it stand `ahead` of it.
    pub fn due(&self, amount: u32, ahead: usize, now: Nanos) -> Option<Nanos> {
        // The provider has to be the one to refuse a call that can never fit.
        let needed = f64::from(amount).clamp(1.0, self.capacity) * (ahead + 1) as f64;
        match self.refill {
            _ if !self.holds_for_whole_scope() => None,
            Refill::Smooth { rate, .. } => (needed > self.left)
                .then(|| now + Nanos(((needed - self.left) / rate).ceil() as u64)),
            Refill::Window {
                resets_at,
                length,
                on_trial_until,
                ..
            } => match needed - (self.left - self.in_flight) {
                short if short > 0.0 => {
                    Some(resets_at + length * ((short / self.capacity).ceil() as u64 - 1))
                }
                _ => Some(on_trial_until).filter(|until| now < *until && self.in_flight > 0.0),
            },
        }
    }

    pub fn note_sent(&mut self, amount: u32) {
        self.in_flight += f64::from(amount);
        if let Refill::Smooth { .. } = self.refill {
            self.left -= f64::from(amount);
        }
    }

    /// The request has ended, and `is_spent` unless it was never sent or its answer has a report.
    pub fn note_ended(&mut self, request: u64, amount: u32, is_spent: bool) {
        if request >= self.counted_from {
            let amount = f64::from(amount).min(self.in_flight);
            self.in_flight -= amount;
            if let (Refill::Window { .. }, true) = (&self.refill, is_spent) {
                self.left -= amount;
            }
        }
    }

    pub fn note_unsent(&mut self, request: u64, amount: u32) {
        if let (Refill::Smooth { .. }, true) = (&self.refill, request >= self.counted_from) {
            self.left += f64::from(amount);
        }
        self.note_ended(request, amount, false);
    }

    /// A request was served, and its answer says nothing of this quota.
    pub fn note_silence(&mut self, now: Nanos) {
        self.reach = Reach::Split {
            until: now + SPLIT_FOR,
        };
    }

    pub fn hear(&mut self, report: &Allowance, part: Option<u32>, answered: Answered) {
        let is_elsewhere = part.is_some_and(|part| self.reach != Reach::Part(part));
        if report.limit != self.stated_limit || (is_elsewhere && self.is_too_high(report, answered))
        {
            return self.note_silence(answered.now);
        }
        if is_elsewhere
            && matches!(self.reach, Reach::Part(_))
            && (report.remaining as f64) < self.reported
        {
            self.reach = Reach::Whole;
        }
        self.believe(report, answered);
    }

    /// Whether it has more left than this count can, even if the requests arrived out of order.
    fn is_too_high(&self, report: &Allowance, answered: Answered) -> bool {
        let may_have_reset = matches!(self.refill, Refill::Window { resets_at, is_presumed, .. } if is_presumed || answered.now + ROUNDING >= resets_at);
        let overlapping = (answered.next_request - answered.request - 1) as f64 + self.in_flight;
        // What the other calls took of a unit is not known well enough.
        self.unit.is_none()
            && !may_have_reset
            && report.remaining as f64 > self.left + 2.0 * overlapping
    }

    fn believe(&mut self, report: &Allowance, answered: Answered) {
        let Answered {
            request,
            amount,
            sent_at,
            next_request,
            now,
        } = answered;
        let remaining = report.remaining as f64;
        self.reported = remaining;
        self.capacity = report
            .limit
            .map_or(self.capacity.max(remaining + 1.0), |it| it.max(1) as f64);
        // A time that was rounded down to nothing has not come yet.
        let resets_in = Some(Nanos::from(report.resets_in)).filter(|it| *it > Nanos::ZERO);
        match &mut self.refill {
            Refill::Smooth { rate, as_of } if request >= self.trusted_from => {
                if let Some(resets_in) = resets_in.filter(|_| remaining < self.capacity) {
                    // What remains has been rounded down, so a report only puts bounds on the rate.
                    let (missing, time) = (self.capacity - remaining, resets_in.0 as f64);
                    *rate = rate.clamp((missing - 1.0) / time, missing / time);
                }
                // It was true when the request arrived. Since then the quota has been filling, and
                // later requests have taken from it.
                let later = (next_request - request - 1) as f64 * f64::from(amount.max(1));
                self.left = (remaining + *rate * (now - sent_at).0 as f64
                    - later.min(self.in_flight))
                .min(self.capacity);
                (*as_of, self.trusted_from) = (now, request);
            }
            Refill::Smooth { .. } => {}
            Refill::Window {
                resets_at,
                length,
                is_presumed,
                on_trial_until,
            } => {
                let resets_in = resets_in.unwrap_or(ROUNDING);
                *length = resets_in.max(*length);
                let is_next_in_count = !*is_presumed && remaining <= self.left;
                if request >= self.trusted_from
                    && (*is_presumed || is_next_in_count || request >= self.newer_from)
                {
                    // Each report rounds the same moment up, so the earliest is the closest.
                    let ends = now + resets_in;
                    let is_same_window = is_next_in_count && ends <= *resets_at + ROUNDING;
                    *resets_at = if is_same_window {
                        ends.min(*resets_at)
                    } else {
                        ends
                    };
                    (*is_presumed, *on_trial_until) = (false, Nanos::ZERO);
                    (self.left, self.newer_from) = (remaining, next_request);
                }
            }
        }
    }
}
