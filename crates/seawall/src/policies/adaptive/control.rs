//! Moves a limit that is in force.
//!
//! Every cut is an experiment. If the trouble eases, the load was causing it. If it does not, sending
//! less helps nobody, and the search accepts the trouble as normal.

use super::round::Throughput;
use crate::base::Nanos;

/// The limit grows by this share at first, and by twice as much in each good round that follows.
const FIRST_STEP: f64 = 0.04;
const MOST_DOUBLINGS: i32 = 5;
/// So many rounds in a row with next to no queue show that there is room to spare.
const CLEAR_ROUNDS_OF_RECOVERY: i32 = 2;
/// Trouble that falls to such a share of its worst has eased.
const QUEUEING_EASED: f64 = 0.7;
const REFUSALS_EASED: f64 = 0.4;
/// Cuts for queueing have failed once they have gone on for so many rounds, and to such a depth.
const FAILED_AFTER: (i32, f64) = (3, 0.25);
const ROUNDS_TO_FIRST_PROBE: u32 = 16;
const MOST_FAILURES: i32 = 5;

#[derive(Debug, Default)]
pub(super) struct Control {
    /// Below one, calls are spaced out.
    pub limit: f64,
    /// A cut has been seen to help, or the user has asked for a limit.
    pub is_proven: bool,
    /// The calls that arrive, whether or not they get through.
    pub demand: Throughput,
    /// How long the last caller who left the head of the queue had waited.
    pub left_after: Option<Nanos>,
    /// How many refusals were lingering, and when.
    lingering: (f64, Nanos),
    good_rounds: i32,
    clear_rounds: i32,
    /// Its trouble is the least latency of a round.
    queueing: Option<Descent>,
    /// Its trouble is the share of calls that the service turned away.
    refusals: Option<Descent>,
    /// How many descents have failed. Each makes the next go on for longer, as it may have been
    /// other clients that kept the queue, and they all have to give way at once.
    failures: i32,
    /// The good rounds that showed some queue above a floor which may be too high itself.
    unconfirmed_rounds: u32,
    /// The limit to go back to, if a probe finds nothing.
    before_probe: Option<f64>,
    /// The limit that was enough before a sudden silence, which may be an outage and no overload.
    before_silence: f64,
    /// It began with a silence, and no round has shown a queue since.
    pub has_seen_only_silence: bool,
}

/// A run of cuts that have not helped yet.
#[derive(Clone, Copy, Debug)]
struct Descent {
    from: f64,
    worst: f64,
    rounds: i32,
}

impl Control {
    pub fn proven(limit: f64) -> Self {
        Self {
            limit,
            is_proven: true,
            ..Self::default()
        }
    }

    pub fn against_silence(limit: f64) -> Self {
        Self {
            before_silence: limit,
            has_seen_only_silence: true,
            ..Self::proven(limit)
        }
    }

    /// A first cut from the calls that were `running`, whose `least` latency showed a queue.
    pub fn against_queueing(limit: f64, running: f64, least: f64) -> Self {
        Self {
            limit,
            queueing: Some(Descent::new(running, least)),
            ..Self::default()
        }
    }

    /// A first cut to somewhat less than the service was answering.
    pub fn against_refusals(answering: f64, share: f64) -> Self {
        Self {
            limit: answering * 0.85,
            refusals: Some(Descent::new(answering, share)),
            ..Self::default()
        }
    }

    pub fn is_recovering(&self) -> bool {
        self.clear_rounds >= CLEAR_ROUNDS_OF_RECOVERY
    }

    /// A client that is getting all its calls through gives way a little sooner. Otherwise the one
    /// whose baseline happened to be the highest would starve all the others.
    pub fn share_of_tolerance(&self, target: f64) -> f64 {
        let served = self.limit / self.demand.calls_at(target).max(self.limit);
        1.0 - served * 0.4
    }

    pub fn is_judging_refusals(&self) -> bool {
        self.refusals.is_some()
    }

    /// A refusal frees its slot at once, and that slot alone would send the service all the excess.
    /// So it counts as running for about the `latency` of an answer.
    pub fn lingering(&self, now: Nanos, latency: f64) -> f64 {
        let (count, at) = self.lingering;
        count * (-((now - at).0 as f64) / latency).exp()
    }

    pub fn linger(&mut self, now: Nanos, latency: f64) {
        self.lingering = (self.lingering(now, latency) + 1.0, now);
    }

    /// A share that is only just tolerable may be so by chance.
    pub fn have_refusals_eased(&self, share: f64) -> bool {
        self.refusals
            .is_none_or(|it| share < it.worst * REFUSALS_EASED)
    }

    pub fn end_refusals(&mut self) {
        self.is_proven |= self.refusals.take().is_some();
    }

    /// A round is within the tolerance, and `is_clear` if it shows next to no queue.
    pub fn note_good_round(&mut self, is_clear: bool) {
        self.is_proven |= self.queueing.take().is_some() && self.refusals.is_none();
        self.clear_rounds = if is_clear {
            self.clear_rounds.saturating_add(1)
        } else {
            0
        };
    }

    /// `headroom` is the factor by which latency could rise to the `target`. A step in proportion to
    /// the demand brings the clients of one service towards equal shares, where one in proportion to
    /// the limit would let some starve.
    pub fn grow(&mut self, headroom: f64, target: f64) {
        let demand = self.demand.calls_at(target);
        let doublings = self
            .good_rounds
            .saturating_add((self.clear_rounds - 1).max(0));
        let step = FIRST_STEP * 2_f64.powi(doublings.min(MOST_DOUBLINGS));
        let by_limit = self.limit * step.min((headroom - 1.0).max(step / 4.0));
        let by_demand = demand * step * 0.8 * (1.0 - 1.0 / headroom);
        self.limit += by_limit.max(by_demand.min(self.limit.max(1.0) * (headroom - 1.0)));
        self.good_rounds = self.good_rounds.saturating_add(1);
    }

    /// Now and then cuts deep for a round, to find out if the floor has a queue in it. The gaps double.
    pub fn probe_if_due(&mut self) {
        self.unconfirmed_rounds = self.unconfirmed_rounds.saturating_add(1);
        if self.unconfirmed_rounds >= ROUNDS_TO_FIRST_PROBE
            && self.unconfirmed_rounds.is_power_of_two()
        {
            let limit = self.limit;
            self.cut(0.25);
            self.before_probe = Some(limit);
        }
    }

    /// Goes straight back, as growing back in ever larger steps would overshoot. Returns `false` if
    /// the last round was no probe.
    pub fn end_probe(&mut self) -> bool {
        (self.before_probe.take().map(|limit| self.limit = limit)).is_some()
    }

    /// Answers are coming again, and the limit may be far too low.
    pub fn recover(&mut self) {
        self.limit = self.limit.max(std::mem::take(&mut self.before_silence));
        (self.good_rounds, self.clear_rounds) = (MOST_DOUBLINGS, CLEAR_ROUNDS_OF_RECOVERY);
    }

    /// Goes back to the smallest step.
    pub fn hold(&mut self) {
        (self.good_rounds, self.clear_rounds) = (0, 0);
    }

    /// There is no doubt about the trouble, and nothing to compare it with.
    pub fn halve(&mut self) {
        self.note_good_round(false);
        self.cut(0.5);
    }

    /// Cuts the limit for a round whose `least` latency shows a queue. Returns `false`, with the limit
    /// back where it was, if cuts have been found not to help.
    pub fn cut_for_queueing(&mut self, factor: f64, least: f64, lowest: f64) -> bool {
        let descent = Descent::update(
            &mut self.queueing,
            self.limit,
            least,
            QUEUEING_EASED,
            &mut self.is_proven,
        );
        let (rounds, depth) = FAILED_AFTER;
        if descent.rounds > rounds * (1 + self.failures)
            && self.limit <= (descent.from * depth).max(lowest)
        {
            (self.limit, self.queueing) = (descent.from, None);
            self.failures = (self.failures + 1).min(MOST_FAILURES);
            return false;
        }
        self.cut(factor.min(0.9_f64.powi(descent.rounds)).max(0.5));
        true
    }

    /// Cuts the limit for a tally with this `share` of refusals. If cuts have been found not to help,
    /// returns the worst share. A flaky service is common, so that is decided soon.
    pub fn cut_for_refusals(&mut self, share: f64) -> Option<f64> {
        let descent = Descent::update(
            &mut self.refusals,
            self.limit,
            share,
            REFUSALS_EASED,
            &mut self.is_proven,
        );
        if descent.rounds > if self.is_proven { 8 } else { 2 } {
            return Some(descent.worst);
        }
        self.cut((1.0 - share).clamp(0.8, 0.95));
        None
    }

    fn cut(&mut self, factor: f64) {
        self.hold();
        (self.limit, self.before_probe) = (self.limit * factor, None);
    }
}

impl Descent {
    fn new(from: f64, worst: f64) -> Self {
        Self {
            from,
            worst,
            rounds: 0,
        }
    }

    /// Counts a bad round. If the trouble has eased, the cuts so far have helped and count no more.
    fn update(
        descent: &mut Option<Self>,
        limit: f64,
        trouble: f64,
        eased: f64,
        has_helped: &mut bool,
    ) -> Self {
        *has_helped |= descent.take_if(|it| trouble < it.worst * eased).is_some();
        let descent = descent.get_or_insert(Self::new(limit, trouble));
        (descent.worst, descent.rounds) = (descent.worst.max(trouble), descent.rounds + 1);
        *descent
    }
}
