//! The search for the right limit. It is handed each call's result, and runs no user code.
//!
//! It *rests*, with no limit, until one of three things shows overload: latency that keeps rising,
//! nothing but timeouts, or a service that turns calls away at once. It then steers a limit, and
//! rests again after a calm, or if the limit has not helped.

use std::mem;

use super::AdaptiveLimitSettings;
use super::baseline::Baseline;
use super::control::Control;
use super::refusals::{Refusals, Tally};
use super::round::{Reading, Round, Throughput};
use super::trend::{Direction, Trend};
use crate::base::Nanos;
use crate::engine::Evidence;

/// The answers that a round needs at rest. Fewer may all be of a slow class.
const ANSWERS_PER_ROUND: u32 = 4;
/// Rest never ends for less queueing than this tolerance allows.
const LEAST_TOLERANCE_AT_REST: f64 = 3.0;
/// So many timeouts with no answer among them end a rest, and so many halve a limit.
const TIMEOUTS_IN_A_ROW: u32 = 8;
const TIMEOUTS_PER_ROUND: u32 = 2;
/// A failure is a timeout in all but name if it takes this many times the latency aimed for.
const SLOW_FAILURE: f64 = 1.5;
/// The time with room for every call after which it rests.
const CALM: Nanos = Nanos(5 * Nanos::SECOND.0);
/// The longest that calls are spaced, so that a service which has recovered is found.
pub(super) const LONGEST_GAP: Nanos = Nanos(2 * Nanos::SECOND.0);

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub sent_at: Nanos,
    pub now: Nanos,
    pub evidence: Evidence,
    /// The part of its time that a limit nested in the call has taken on.
    pub nested_delay: Nanos,
    /// How many calls it stands for. At rest, not every answer is looked at.
    pub weight: u32,
    /// The calls that are waiting for an answer.
    pub running: u32,
}

#[derive(Debug, Default)]
pub(super) struct Search {
    pub settings: AdaptiveLimitSettings,
    /// It has none at rest. Boxed, as most pipelines never have one.
    control: Option<Box<Control>>,
    trend: Trend,
    baseline: Option<Baseline>,
    round: Round,
    /// The last round that had answers.
    pub reading: Option<Reading>,
    throughput: Throughput,
    silence: Silence,
    refusals: Refusals,
    last_crowded: Nanos,
}

/// The timeouts among the calls sent since the newest one that was answered.
#[derive(Debug, Default)]
struct Silence {
    after: Nanos,
    timeouts: u32,
    holds_for: Nanos,
}

/// # What it has found
impl Search {
    /// It is `None` at rest.
    pub fn limit(&self) -> Option<f64> {
        Some(self.control.as_ref()?.limit)
    }

    /// The mean latency without load.
    pub fn baseline(&self) -> Option<f64> {
        Some(self.baseline?.typical())
    }

    /// The mean latency that it aims for.
    pub fn target(&self) -> Option<f64> {
        let baseline = self.baseline?;
        Some(baseline.mean() + baseline.allowed_delay(self.settings.tolerance))
    }

    /// How much longer than without load an attempt has taken, if that is more than chance.
    pub fn delay_of(&self, latency: Nanos) -> Nanos {
        let Some(baseline) = self.baseline else {
            return latency;
        };
        let delay = latency - Nanos(baseline.mean() as u64);
        match delay.0 as f64 > baseline.allowed_delay(self.settings.tolerance) {
            true => delay,
            false => Nanos::ZERO,
        }
    }

    /// Whether nothing is being answered.
    pub fn is_silent(&self) -> bool {
        self.silence.timeouts >= TIMEOUTS_PER_ROUND
    }

    /// Whether a call that is `allowed` so long is known to gain nothing from passing the limit.
    pub fn is_sure_of(&self, allowed: Nanos) -> bool {
        match self.is_silent() && self.settings.initial_limit.is_none() {
            true => allowed <= self.silence.holds_for,
            false => self.control.as_ref().is_none_or(|it| it.is_proven),
        }
    }

    /// Whether the last round had next to no queue. One client can have all its calls served while
    /// the service is overloaded by others.
    pub fn has_seen_idle_service(&self) -> bool {
        (self.baseline.zip(self.reading))
            .is_some_and(|(it, reading)| it.delay(reading) < it.floor / 4.0 + it.delay_by_chance(1))
    }

    pub fn is_recovering(&self) -> bool {
        self.control.as_ref().is_some_and(|it| it.is_recovering())
    }

    pub fn left_after(&self) -> Option<Nanos> {
        self.control.as_ref()?.left_after
    }

    /// The slots that recent refusals still take up.
    pub fn lingering(&self, now: Nanos) -> u32 {
        self.control.as_ref().map_or(0, |it| {
            it.lingering(now, self.answer_latency()).round() as u32
        })
    }

    fn answer_latency(&self) -> f64 {
        self.baseline.map_or(1.0, |it| it.recent)
    }

    fn lowest(&self) -> f64 {
        let latency = self.target().unwrap_or(LONGEST_GAP.0 as f64 / 20.0);
        (self.settings.min_limit).map_or(latency / (latency + LONGEST_GAP.0 as f64), f64::from)
    }
}

/// # What it is told
impl Search {
    /// Keeps what it has learned. Before that, a new initial limit takes effect.
    pub fn reconfigure(&mut self, settings: AdaptiveLimitSettings) {
        self.settings = settings;
        if self.reading.is_none() || self.control.is_none() {
            self.rest();
        }
        self.keep_in_bounds();
    }

    pub fn note_arrival(&mut self, now: Nanos) {
        let latency = self.answer_latency();
        if let Some(control) = &mut self.control {
            control.demand.add(1, now, latency);
        }
        let calm = CALM.max(Nanos(self.target().unwrap_or_default() as u64) * 10);
        if self.control.is_some()
            && now > self.last_crowded + calm
            && self.settings.initial_limit.is_none()
        {
            self.rest();
        }
    }

    pub fn note_crowding(&mut self, now: Nanos) {
        (self.round.is_crowded, self.last_crowded) = (true, now);
    }

    pub fn note_leaving(&mut self, waited: Nanos) {
        if let Some(control) = &mut self.control {
            control.left_after = Some(waited);
        }
    }

    pub fn record(&mut self, sample: Sample) {
        // Two limits that both reacted to one slow dependency would each take the other's queue for the
        // service's. And the outer one, such as a server's, would shed calls that do not need that dependency.
        let whole = sample.now - sample.sent_at;
        let floor = self.baseline.map_or(whole, |it| Nanos(it.floor as u64));
        let waited = (whole - sample.nested_delay).max(floor.min(whole));
        if sample.evidence != Evidence::Answered && sample.nested_delay * 2 > whole {
            return;
        }
        let latency = waited.0.max(1) as f64;
        let usual = self
            .baseline
            .map(|it| Nanos(it.floor.max(it.mean() / 2.0) as u64));
        let is_slow = self
            .target()
            .is_some_and(|target| latency > target * SLOW_FAILURE);
        let is_quick = self
            .baseline
            .is_some_and(|it| it.is_too_quick_for_an_answer(latency));
        match sample.evidence.unless_impatient(waited, usual) {
            Evidence::Answered => self.record_answer(sample, latency),
            Evidence::TimedOut | Evidence::Abandoned { .. } => self.record_timeout(sample, latency),
            Evidence::Failed if is_slow => self.record_timeout(sample, latency),
            Evidence::Failed if self.refusals.is_refusal(is_quick) => self.count_result(sample, 0),
            // It was not kept waiting, so there is no queue.
            Evidence::Failed => self.silence.timeouts = 0,
            Evidence::None => {}
        }
        self.keep_in_bounds();
    }

    fn record_answer(&mut self, sample: Sample, latency: f64) {
        self.throughput
            .add(sample.weight, sample.now, self.answer_latency());
        if sample.sent_at >= self.silence.after {
            if let (true, Some(control)) = (self.is_silent(), &mut self.control) {
                control.recover();
            }
            self.silence = Silence {
                after: sample.sent_at,
                ..Silence::default()
            };
        }
        let baseline = self.baseline.get_or_insert(Baseline::new(latency));
        baseline.observe(latency, !self.trend.is_rising());
        if sample.sent_at >= self.round.from {
            let reading = self.round.add_answer(sample.sent_at, latency);
            match self.control {
                Some(_) => self.steer(reading, sample),
                None => self.watch(reading, sample),
            }
        }
        self.count_result(sample, sample.weight);
    }

    /// At rest, rounds follow each other by when their calls were sent. If each began only when the
    /// last had been answered, a growing queue would make them ever longer.
    fn watch(&mut self, reading: Reading, sample: Sample) {
        let Some(baseline) = &mut self.baseline else {
            return;
        };
        // Under a heavy overload, the calls of one moment take long to be answered.
        let answering = Nanos((sample.now - self.round.first_answered).0 / 2);
        let span = answering.max(self.round.last_sent - self.round.from);
        let length = Nanos(baseline.mean().max(reading.least / 4.0) as u64).max(Nanos::MILLISECOND);
        if self.round.answers < ANSWERS_PER_ROUND || span < length {
            return;
        }
        (self.reading, self.round) = (Some(reading), Round::starting_at(self.round.last_sent));
        let (delay, tolerance) = (
            baseline.delay(reading),
            self.settings.tolerance.max(LEAST_TOLERANCE_AT_REST),
        );
        match self
            .trend
            .add(reading, delay > baseline.mean(), sample.sent_at)
        {
            Direction::Level(floor) => baseline.settle_at(floor),
            Direction::KeepsRising if delay > baseline.allowed_delay(tolerance) => {
                // Half of what the service can take drains the queue, and shows the true floor.
                let limit = self.throughput.calls_at(baseline.mean()) / 2.0;
                self.start(
                    Control::against_queueing(limit, sample.running.into(), reading.least),
                    sample.now,
                );
            }
            Direction::KeepsRising | Direction::Unclear => {}
        }
    }

    fn steer(&mut self, reading: Reading, sample: Sample) {
        let lowest = self.lowest();
        let (Some(control), Some(baseline)) = (&mut self.control, &mut self.baseline) else {
            return;
        };
        // After a mere outage, a strict tolerance would take the usual spread of latency for a queue.
        let tolerance = match control.has_seen_only_silence {
            true => self.settings.tolerance.max(LEAST_TOLERANCE_AT_REST),
            false => self.settings.tolerance,
        };
        let (delay, allowed) = (baseline.delay(reading), baseline.allowed_delay(tolerance));
        let allowed = allowed * control.share_of_tolerance(baseline.mean() + allowed);
        // One quick answer shows that there is no queue.
        let is_conclusive =
            delay <= allowed || self.round.answers >= baseline.answers_to_show(allowed);
        if !is_conclusive || ((sample.now - self.round.from).0 as f64) < baseline.mean() {
            return;
        }
        let (round, target) = (
            mem::replace(&mut self.round, Round::starting_at(sample.now)),
            baseline.mean() + allowed,
        );
        let in_use = f64::from(sample.running);
        self.reading = Some(reading);
        if baseline.has_dipped() {
            // The old floor had a queue in it, and so may this one. All the clients of the service
            // see the dip, and together they drain it.
            return control.halve();
        } else if delay > allowed {
            control.has_seen_only_silence = false;
            if !control.cut_for_queueing(target / (baseline.mean() + delay), reading.least, lowest)
            {
                baseline.raise_in_doubt(reading.least);
                self.rest_unless_proven();
            }
            return;
        } else if control.end_probe() {
            return;
        }
        let delay = (delay - baseline.delay_by_chance(round.answers)).max(0.0);
        let headroom = target / (baseline.mean() + delay);
        control.note_good_round(delay < allowed / 4.0);
        if !baseline.is_confirmed && delay > allowed / 4.0 {
            control.probe_if_due();
        }
        // Close to the target, a large step after one lucky answer would overshoot it.
        if delay > allowed / 2.0 || round.has_refusals || control.is_judging_refusals() {
            control.hold();
        }
        match self.settings.initial_limit {
            _ if control.is_judging_refusals() => {}
            _ if round.is_crowded || control.limit < in_use * 2.0 => control.grow(headroom, target),
            Some(initial) if sample.now > self.last_crowded + CALM => {
                control.limit = (control.limit * 0.9).max(initial.into()).max(in_use * 2.0);
            }
            _ => {}
        }
    }

    fn record_timeout(&mut self, sample: Sample, latency: f64) {
        // If later calls were answered, this one hung by itself.
        if sample.sent_at < self.silence.after {
            return;
        }
        self.silence.timeouts = self.silence.timeouts.saturating_add(1);
        self.silence.holds_for = self.silence.holds_for.max(sample.evidence.holds_for());
        self.round.timeouts += u32::from(sample.sent_at >= self.round.from);
        match &mut self.control {
            None if self.silence.timeouts >= TIMEOUTS_IN_A_ROW => {
                let limit = self.throughput.calls_at(self.baseline().unwrap_or(latency));
                self.start(Control::against_silence(limit.max(0.5)), sample.now);
            }
            Some(control)
                if self.round.timeouts.min(self.silence.timeouts) >= TIMEOUTS_PER_ROUND =>
            {
                control.halve();
                control.is_proven = true;
                self.round = Round::starting_at(sample.now);
            }
            _ => return,
        }
        if let Some(baseline) = &mut self.baseline {
            baseline.note_timeout(latency);
        }
    }

    /// Counts a refusal, or else so many answers.
    fn count_result(&mut self, sample: Sample, answers: u32) {
        let is_resting = self.control.is_none();
        if let (0, latency, Some(control)) = (answers, self.answer_latency(), &mut self.control) {
            self.round.has_refusals = true;
            control.linger(sample.now, latency);
        }
        match (
            self.refusals
                .count(answers, sample.sent_at, sample.now, is_resting),
            &mut self.control,
        ) {
            (Some(Tally::Outage), _) => self.rest_unless_proven(),
            (Some(Tally::Excess(share)), None) => {
                let answering = self.throughput.calls_at(self.answer_latency());
                self.start(Control::against_refusals(answering, share), sample.now);
            }
            (Some(Tally::Usual(share)), Some(control)) if control.have_refusals_eased(share) => {
                control.end_refusals()
            }
            (Some(Tally::Usual(share) | Tally::Excess(share)), Some(control)) => {
                if let Some(worst) = control.cut_for_refusals(share) {
                    self.refusals.accept(worst);
                    self.rest();
                }
            }
            _ => {}
        }
    }

    fn start(&mut self, control: Control, now: Nanos) {
        (self.control, self.last_crowded) = (Some(Box::new(control)), now);
        (self.round, self.trend) = (Round::starting_at(now), Trend::default());
        if let Some(baseline) = &mut self.baseline {
            baseline.forget_dips();
        }
    }

    fn rest_unless_proven(&mut self) {
        if self.control.as_ref().is_some_and(|it| !it.is_proven) {
            self.rest();
        }
    }

    /// A limit that the user has asked for never goes away.
    fn rest(&mut self) {
        self.control =
            (self.settings.initial_limit).map(|limit| Box::new(Control::proven(limit.into())));
        if let Some(baseline) = &mut self.baseline {
            baseline.forget_overload();
        }
    }

    fn keep_in_bounds(&mut self) {
        let (lowest, highest) = (self.lowest(), self.settings.get_max_limit().into());
        if let Some(control) = &mut self.control {
            control.limit = control.limit.max(lowest).min(highest);
        }
    }
}
