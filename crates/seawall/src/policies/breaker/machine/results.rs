//! The changes that the results of calls bring about.

use super::Machine;
use crate::base::Nanos;
use crate::engine::Evidence;
use crate::model::BreakerState::{Closed, HalfOpen, Open};
use crate::observe::EventKind;
use crate::policies::breaker::window::Sample;

impl Machine {
    /// Hears of every attempt, also from an earlier `generation`. This may change the state.
    pub fn weigh(&mut self, evidence: Evidence, latency: Nanos, generation: u64) {
        let (is_current, interval) = (
            generation == self.generation,
            self.settings.probe_interval(),
        );
        if self.outage.next_probe.is_some() {
            self.outage.note(evidence, latency, self.now);
            if evidence == Evidence::Answered {
                self.enter(Closed);
            }
        } else if let (Closed, Some(silence)) = (self.state, self.settings.outage_after) {
            if is_current || evidence == Evidence::Answered {
                self.outage.note(evidence, latency, self.now);
            }
            let may_open = interval.is_some() || self.outage.holds_for_all();
            if may_open
                && evidence != Evidence::None
                && self.outage.has_lasted(silence.into(), self.now)
            {
                let outage = std::mem::take(&mut self.outage);
                self.enter(Open);
                self.outage = outage;
                self.outage.next_probe = interval.map(|interval| self.now + interval.into());
            }
        } else if matches!(self.state, Open | HalfOpen) && generation > self.recovery.0 {
            self.count_probe(evidence, latency);
        }
    }

    fn count_probe(&mut self, evidence: Evidence, latency: Nanos) {
        let (settings, successes) = (&self.settings, &mut self.recovery.1);
        match evidence {
            _ if settings.has_set_half_open_limit || settings.ramp_up.is_some() => {}
            Evidence::Answered if latency <= settings.slow_call_duration.into() => *successes += 1,
            Evidence::None | Evidence::Abandoned { .. } => {}
            _ => *successes = 0,
        }
        if *successes >= settings.probes {
            self.enter(Closed);
        }
    }

    /// A call of this generation ended without a result that counts.
    pub fn release(&mut self) {
        self.trial.probes_taken = self.trial.probes_taken.saturating_sub(1);
    }

    /// A call of this generation ended with a result that counts.
    pub fn record(&mut self, sample: Sample) {
        self.results.add(self.now, sample, 1);
        self.results.expire(self.now, &self.settings);
        if self.state == HalfOpen {
            self.trial.finished.add(sample, 1);
            return self.judge_trial();
        }
        if self.settings.outage_after.is_some() {
            return;
        }
        // A success is better evidence than the older failures that it would complete.
        if sample == Sample::default() && self.results.is_stretched(self.now) {
            return;
        }
        let counts = self.counts();
        let exceeded = self.settings.exceeded(counts);
        if exceeded.failures && !self.announced.failures {
            self.announced.failures = true;
            let rate = counts.percent(counts.failed);
            self.announce(EventKind::FailureRateExceeded { rate });
        }
        if exceeded.slow_calls && !self.announced.slow_calls {
            self.announced.slow_calls = true;
            let rate = counts.percent(counts.slow);
            self.announce(EventKind::SlowCallRateExceeded { rate });
        }
        if exceeded.any() && self.state == Closed {
            self.enter(Open);
        }
    }

    pub(super) fn judge_trial(&mut self) {
        if self.is_ramping() {
            if self.settings.exceeded(self.counts()).any() {
                self.end_trial(false);
            }
        } else if let Some(has_recovered) = self.settings.has_recovered(self.trial.finished) {
            self.end_trial(has_recovered);
        }
    }

    pub(super) fn end_trial(&mut self, has_recovered: bool) {
        self.enter(if has_recovered { Closed } else { Open });
    }
}
