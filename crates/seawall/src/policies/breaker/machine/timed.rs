//! The changes that time alone brings about: the end of a wait, a ramp or a trial, and calls that hang.

use super::Machine;
use crate::base::Nanos;
use crate::model::BreakerState::{Closed, HalfOpen, Open};
use crate::model::HalfOpenExpiry;
use crate::policies::breaker::window::Sample;

/// After this many timed transitions in one go, whole idle cycles are skipped unannounced.
const LONGEST_REPLAY: u32 = 1 << 16;

impl Machine {
    /// When something will next change with no call causing it.
    pub fn next_change(&self) -> Nanos {
        self.next_transition().min(self.next_hang())
    }

    pub(super) fn next_transition(&self) -> Nanos {
        match self.state {
            Open if self.settings.automatic_half_open == Some(true) => self.end_of_wait(),
            HalfOpen if self.is_ramping() => self.entered_at + self.settings.ramp_up.into(),
            HalfOpen => self.entered_at + self.longest_trial(),
            _ => Nanos::NEVER,
        }
    }

    pub(super) fn longest_trial(&self) -> Nanos {
        let ramp = self.settings.ramp_up.unwrap_or_default();
        Nanos::from(ramp) + self.settings.half_open_limit.into()
    }

    fn next_hang(&self) -> Nanos {
        let oldest = self.hanging.keys().next().copied().unwrap_or(Nanos::NEVER);
        oldest + self.settings.slow_call_duration.into() + Nanos(1)
    }

    pub(super) fn is_ramping(&self) -> bool {
        self.settings.ramp_up.is_some() && !self.trial.is_ramp_over
    }

    /// Makes each timed change take effect at its own time, however late it is noticed.
    pub fn advance(&mut self, now: Nanos) {
        let now = now.max(self.now);
        let mut replayed = 0;
        while let Some(due) = self.next_change().finite().filter(|due| *due <= now) {
            self.set_time(due.max(self.now));
            if due == self.next_hang() {
                self.count_hanging_call();
                continue;
            }
            self.make_timed_transition();
            replayed += 1;
            if replayed >= LONGEST_REPLAY && self.state == HalfOpen && self.entered_at == self.now {
                self.skip_idle_cycles(now);
            }
        }
        self.set_time(now);
    }

    /// From the start of a trial to the start of a later one. Exact if the wait has stopped changing.
    fn skip_idle_cycles(&mut self, now: Nanos) {
        let cycle = self.longest_trial() + self.opening.previous;
        let skipped = (now - self.now).0 / cycle.0;
        self.entered_at = self.now + cycle * skipped;
        self.set_time(self.entered_at);
    }

    pub(super) fn set_time(&mut self, now: Nanos) {
        self.now = now;
        self.results.expire(now, &self.settings);
    }

    fn count_hanging_call(&mut self) {
        if let Some(&started) = self.hanging.keys().next() {
            self.stop_watching(started);
            self.record(Sample {
                is_failed: false,
                is_slow: true,
            });
        }
    }

    fn make_timed_transition(&mut self) {
        if self.state == Open {
            self.enter(HalfOpen);
        } else if self.is_ramping() {
            self.trial.is_ramp_over = true;
            self.judge_trial();
        } else {
            let (counts, recovery) = (self.trial.finished, self.recovery);
            self.is_idle = counts.calls == 0 && self.trial.probes_taken == 0;
            self.end_trial(match self.settings.half_open_expiry {
                HalfOpenExpiry::Reopen => false,
                HalfOpenExpiry::Close => true,
                HalfOpenExpiry::ByResults => {
                    counts.calls > 0 && !self.settings.rates_exceeded(counts).any()
                }
            });
            if self.state != Closed {
                self.recovery = recovery;
            }
        }
    }
}
