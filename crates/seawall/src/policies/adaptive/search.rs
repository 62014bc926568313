//! The search for the right limit. It is handed each call's latency, and runs no user code.
//!
//! While calls stay within the [baseline's](Baseline) target, the limit grows; when they do not, it is
//! cut. A *probe* halves the limit until latency stops falling, to measure the baseline afresh.

use super::AdaptiveLimitSettings;
use super::baseline::Baseline;
use super::round::{Reading, Round, Sample};

/// A cut goes at least this far, so that clients of one service all see it ease.
const BACK_OFF: f64 = 0.85;
/// Latency that halving the limit leaves above this share has stopped falling.
const FLAT: f64 = 0.85;
/// The rounds of overload between probes. The gap doubles while they confirm the baseline.
const SHORTEST_GAP: u32 = 16;
const LONGEST_GAP: u32 = 128;

#[derive(Debug)]
pub(super) struct Search {
    pub settings: AdaptiveLimitSettings,
    limit: f64,
    pub baseline: Baseline,
    /// In nanoseconds.
    pub latency: Option<f64>,
    round: Round,
    /// The cuts that have so far failed to bring latency back.
    descent: Option<Descent>,
    probe: Option<Probe>,
    gap: u32,
    rounds_to_probe: u32,
}

/// A run of rounds at ever lower limits.
#[derive(Clone, Copy, Debug)]
struct Descent {
    from: f64,
    /// The best that any of them achieved, in calls a nanosecond.
    throughput: f64,
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    descent: Descent,
    last_latency: f64,
    may_raise_baseline: bool,
}

impl Search {
    pub fn new(settings: AdaptiveLimitSettings) -> Self {
        Self {
            limit: settings.get_initial_limit().into(),
            settings,
            baseline: Baseline::default(),
            latency: None,
            round: Round::default(),
            descent: None,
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
        match (self.probe.take(), self.target()) {
            (Some(probe), _) => self.continue_probe(probe, reading),
            (None, Some(target)) => self.steer(target, reading),
            (None, None) if reading.is_mostly_failures() && reading.crowded_share > 0.0 => {
                self.set_limit(self.limit / 2.0);
            }
            (None, None) => {}
        }
        self.baseline.observe(reading);
    }

    fn target(&self) -> Option<f64> {
        self.baseline.target(self.settings.tolerance)
    }

    fn steer(&mut self, target: f64, reading: Reading) {
        let headroom = target / reading.latency;
        if headroom * self.baseline.margin(reading) < 1.0 {
            if reading.crowded_share > 0.0 || reading.failed_share > 0.1 {
                self.cut(headroom, reading);
            } else if self.baseline.is_in_doubt() {
                // Unused slots would let it ride out a queue that the other clients give way to.
                self.set_limit(self.limit.min(reading.peak.into()));
            }
            return;
        }
        self.descent = None;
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
        let cut_from = self.descend(reading).from;
        if self.limit <= cut_from / 2.0 || self.is_at_minimum() {
            self.start_probe(reading, true);
        } else if self.limit < cut_from && self.baseline.is_in_doubt() {
            // The queue is probably shared, and only a deep cut makes a dip in that.
            self.set_limit(self.limit / 2.0);
        } else {
            self.set_limit(self.limit * headroom.clamp(0.5, BACK_OFF));
        }
    }

    /// The descent so far, which starts here if there is none.
    fn descend(&mut self, reading: Reading) -> Descent {
        *self.descent.get_or_insert(Descent {
            from: self.limit,
            throughput: self.limit.min(reading.peak.into()) / reading.latency,
        })
    }

    fn start_probe(&mut self, reading: Reading, may_raise_baseline: bool) {
        let probe = Probe {
            descent: self.descend(reading),
            last_latency: f64::INFINITY,
            may_raise_baseline,
        };
        self.continue_probe(probe, reading);
    }

    fn continue_probe(&mut self, mut probe: Probe, reading: Reading) {
        let is_flat = reading.latency > probe.last_latency * FLAT && !reading.is_mostly_failures();
        probe.descent.throughput = probe.descent.throughput.max(self.limit / reading.latency);
        probe.last_latency = reading.latency;
        if is_flat || self.is_at_minimum() {
            self.end_probe(probe, reading);
        } else {
            self.set_limit(self.limit / 2.0);
            self.probe = Some(probe);
        }
    }

    fn end_probe(&mut self, probe: Probe, reading: Reading) {
        self.descent = None;
        let (Some(known), Some(target)) = (self.baseline.latency(), self.target()) else {
            return;
        };
        if reading.is_mostly_failures() {
            return;
        }
        let found = reading.latency;
        let has_risen = probe.may_raise_baseline && found > target;
        match has_risen {
            true => self.baseline.raise_to(found),
            false => self.baseline.probed(found),
        }
        self.gap = match has_risen || found < known * FLAT {
            true => SHORTEST_GAP,
            false => (self.gap * 2).clamp(SHORTEST_GAP, LONGEST_GAP),
        };
        self.rounds_to_probe = self.gap;
        // By Little's law, this many calls keep up that throughput within the target.
        let fitting = probe.descent.throughput * self.target().unwrap_or(target) * BACK_OFF;
        self.set_limit(fitting.min(probe.descent.from));
    }

    fn is_at_minimum(&self) -> bool {
        self.limit() <= self.settings.min_limit
    }

    fn set_limit(&mut self, limit: f64) {
        let (min, max) = (self.settings.min_limit, self.settings.max_limit);
        self.limit = limit.clamp(min.into(), max.into());
    }
}
