//! The search for the right limit. It is handed each call's latency, and runs no user code.
//!
//! The *baseline* is the latency without load. While calls stay within the tolerance of it, the
//! limit grows; when they do not, it is cut. A baseline that followed recent latency would creep
//! upwards under overload, so only an experiment can raise it: a *probe* halves the limit until
//! latency stops falling, and what is left then is not of our making.
//!
//! What is left may be of other clients' making, though. If each then allowed itself the whole
//! tolerance on top, they would drive one another up without end. So until the overload is over, a
//! higher baseline comes with a *ceiling* that leaves less room each time.

use super::AdaptiveLimitSettings;
use super::round::{Reading, Round, Sample};

/// A cut goes at least this far, so that clients of one service all see it ease.
const BACK_OFF: f64 = 0.85;
/// Latency that halving the limit leaves above this share has stopped falling.
const FLAT: f64 = 0.85;
/// The least room that a ceiling leaves above the baseline.
const LEAST_ROOM: f64 = 1.15;
/// So many rounds in a row with a slot for every call end an overload.
const CALM_ROUNDS: u32 = 16;
/// The rounds of overload between probes. The gap doubles while they confirm the baseline.
const SHORTEST_GAP: u32 = 16;
const LONGEST_GAP: u32 = 128;

#[derive(Debug)]
pub(super) struct Search {
    pub settings: AdaptiveLimitSettings,
    limit: f64,
    /// In nanoseconds, as is `latency`.
    pub baseline: Option<f64>,
    pub latency: Option<f64>,
    ceiling: f64,
    calm_rounds: u32,
    round: Round,
    /// The limit before the cuts that have so far failed to bring latency back.
    cut_from: Option<f64>,
    probe: Option<Probe>,
    gap: u32,
    rounds_to_probe: u32,
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    limit_before: f64,
    /// The best that any step achieved, in calls a nanosecond.
    throughput: f64,
    last_latency: f64,
    may_raise_baseline: bool,
}

impl Search {
    pub fn new(settings: AdaptiveLimitSettings) -> Self {
        Self {
            limit: settings.get_initial_limit().into(),
            settings,
            baseline: None,
            latency: None,
            ceiling: f64::INFINITY,
            calm_rounds: 0,
            round: Round::default(),
            cut_from: None,
            probe: None,
            gap: 0,
            rounds_to_probe: 0,
        }
    }

    pub fn limit(&self) -> u32 {
        self.limit.round() as u32
    }

    /// Keeps what it has learned. Before that, a new initial limit takes effect.
    pub fn reconfigure(&mut self, settings: AdaptiveLimitSettings) {
        self.settings = settings;
        self.set_limit(match self.latency {
            Some(_) => self.limit,
            None => self.settings.get_initial_limit().into(),
        });
    }

    /// A quick failure says nothing about how long an answer takes.
    pub fn learns_from_failure(&self, latency: f64) -> bool {
        self.target().is_none_or(|target| latency > target)
    }

    pub fn record(&mut self, sample: Sample) {
        let Some(reading) = self.round.add(sample) else {
            return;
        };
        self.latency = Some(reading.latency);
        self.calm_rounds = match reading.crowded_share > 0.0 {
            true => 0,
            false => self.calm_rounds.saturating_add(1),
        };
        if self.calm_rounds == CALM_ROUNDS {
            self.ceiling = f64::INFINITY;
        }
        match (self.probe.take(), self.target()) {
            (Some(probe), _) => self.continue_probe(probe, reading),
            (None, Some(target)) => self.steer(target, reading),
            (None, None) if reading.is_mostly_failures() && reading.crowded_share > 0.0 => {
                self.set_limit(self.limit / 2.0);
            }
            (None, None) => {}
        }
        if !reading.is_mostly_failures() {
            let at_most = reading.latency * reading.error;
            self.baseline = Some(self.baseline.map_or(at_most, |known| known.min(at_most)));
        }
    }

    fn target(&self) -> Option<f64> {
        Some((self.baseline? * self.settings.tolerance).min(self.ceiling))
    }

    fn steer(&mut self, target: f64, reading: Reading) {
        let headroom = target / reading.latency;
        if headroom * reading.error < 1.0 {
            if reading.crowded_share > 0.0 || reading.failed_share > 0.1 {
                self.cut(headroom, reading);
            }
            return;
        }
        self.cut_from = None;
        // Probing turns calls away, so it waits until that is happening anyway.
        let is_overloaded = reading.crowded_share > 0.2 && headroom * BACK_OFF < 1.25;
        if is_overloaded && self.rounds_to_probe == 0 {
            self.start_probe(reading, false);
        } else {
            self.rounds_to_probe -= u32::from(is_overloaded);
            self.grow(headroom, reading.peak);
        }
    }

    /// Quickly while there is much headroom, and never far past what calls have used.
    fn grow(&mut self, headroom: f64, peak: u32) {
        let by_headroom = self.limit * (headroom * BACK_OFF).min(2.0);
        let wanted = by_headroom.max(self.limit + self.limit.sqrt() / 2.0);
        let useful = peak
            .saturating_mul(3)
            .max(self.settings.get_initial_limit());
        self.set_limit(wanted.min(useful.into()).max(self.limit));
    }

    fn cut(&mut self, headroom: f64, reading: Reading) {
        let cut_from = *self.cut_from.get_or_insert(self.limit);
        if self.limit <= cut_from / 2.0 || self.is_at_minimum() {
            self.start_probe(reading, true);
        } else {
            self.set_limit(self.limit * headroom.clamp(0.5, BACK_OFF));
        }
    }

    fn start_probe(&mut self, reading: Reading, may_raise_baseline: bool) {
        let probe = Probe {
            limit_before: self.limit,
            throughput: 0.0,
            last_latency: f64::INFINITY,
            may_raise_baseline,
        };
        self.continue_probe(probe, reading);
    }

    fn continue_probe(&mut self, mut probe: Probe, reading: Reading) {
        let is_flat = reading.latency > probe.last_latency * FLAT && !reading.is_mostly_failures();
        probe.throughput = probe.throughput.max(self.limit / reading.latency);
        probe.last_latency = reading.latency;
        if is_flat || self.is_at_minimum() {
            self.end_probe(probe, reading);
        } else {
            self.set_limit(self.limit / 2.0);
            self.probe = Some(probe);
        }
    }

    fn end_probe(&mut self, probe: Probe, reading: Reading) {
        self.cut_from = None;
        let (Some(known), Some(target)) = (self.baseline, self.target()) else {
            return;
        };
        if reading.is_mostly_failures() {
            return;
        }
        let found = reading.latency;
        let has_risen = probe.may_raise_baseline && found > target;
        if has_risen {
            self.ceiling = found * (found / target).sqrt().max(LEAST_ROOM);
        }
        self.baseline = Some(if has_risen { found } else { found.min(known) });
        self.gap = match has_risen || found < known * FLAT {
            true => SHORTEST_GAP,
            false => (self.gap * 2).clamp(SHORTEST_GAP, LONGEST_GAP),
        };
        self.rounds_to_probe = self.gap;
        // By Little's law, this many calls keep up that throughput within the target.
        let fitting = probe.throughput * self.target().unwrap_or(target) * BACK_OFF;
        self.set_limit(fitting.min(probe.limit_before));
    }

    fn is_at_minimum(&self) -> bool {
        self.limit() <= self.settings.min_limit
    }

    fn set_limit(&mut self, limit: f64) {
        let (min, max) = (self.settings.min_limit, self.settings.max_limit);
        self.limit = limit.clamp(min.into(), max.into());
    }
}
