//! Tells an outage, in which nothing succeeds, from a dependency that fails some of the time.

use std::time::Duration;

use crate::base::Nanos;
use crate::engine::Evidence;

/// A dependency that fails half of the time does so this often in a row once in a million calls.
const FAILURES: u32 = 20;
/// Fewer will do if they take this long. So quiet a caller loses little to a wrong opening, as
/// most of its calls are then probes.
const QUIET_FAILURES: (u32, Nanos) = (10, Nanos(5 * Nanos::SECOND.0));
/// An opening costs the calls of one latency, while its probe is on the way. So the outage has to
/// have lasted several.
const LATENCIES: u64 = 5;
/// Probes that time out add to a backlog, so their interval grows by up to this.
const LONGEST_BACKOFF: Nanos = Nanos(2 * Nanos::SECOND.0);

#[derive(Debug, Default)]
pub(super) struct Outage {
    usual: Usual,
    /// The attempts that have gone badly since the last success, and when the first of them ended.
    failures: u32,
    since: Nanos,
    /// The longest that any of them was waited for by a caller who then left.
    longest_abandoned: Nanos,
    /// Callers who allow more time than this have not been let down yet.
    holds_for: Nanos,
    /// The last of them got no answer at all.
    is_unanswered: bool,
    /// Set while the breaker is open and lets probes through.
    pub next_probe: Option<Nanos>,
}

/// How long an answer usually takes. It is a geometric mean, which a few very slow answers hardly
/// move, and a slow spell of a few seconds does not move it far either.
#[derive(Clone, Copy, Debug, Default)]
struct Usual {
    latency: Nanos,
    at: Nanos,
    answers: u32,
}

impl Usual {
    const MEMORY: Duration = Duration::from_secs(10);

    fn latency(&self) -> Option<Nanos> {
        (self.answers > 0).then_some(self.latency)
    }

    fn add(&mut self, latency: Nanos, now: Nanos) {
        let latency = latency.max(Nanos(1));
        let before = self.latency().unwrap_or(latency);
        self.answers = self.answers.saturating_add(1);
        let by_time = (now - self.at).duration().div_duration_f64(Self::MEMORY);
        let weight = by_time.min(0.2).max(1.0 / f64::from(self.answers));
        let ratio = latency.0 as f64 / before.0 as f64;
        (self.latency, self.at) = (before.scale(ratio.powf(weight)), now);
    }
}

impl Outage {
    pub fn note(&mut self, evidence: Evidence, latency: Nanos, now: Nanos) {
        match evidence.unless_impatient(latency, self.usual.latency()) {
            Evidence::None => {}
            Evidence::Answered => {
                self.usual.add(latency, now);
                self.end();
            }
            bad => {
                if self.failures == 0 {
                    self.since = now;
                }
                self.failures = self.failures.saturating_add(1);
                self.holds_for = self.holds_for.max(bad.holds_for());
                self.is_unanswered = bad != Evidence::Failed;
                if let Evidence::Abandoned { .. } = bad {
                    self.longest_abandoned = self.longest_abandoned.max(latency);
                }
            }
        }
    }

    pub fn end(&mut self) {
        *self = Self {
            usual: self.usual,
            ..Self::default()
        };
    }

    pub fn has_begun(&self) -> bool {
        self.failures > 0
    }

    /// Timeouts that all come at one moment are no outage: our own process may have stood still.
    /// Callers who left have to be outwaited, in case a more patient one is about to be answered.
    pub fn has_lasted(&self, silence: Nanos, now: Nanos) -> bool {
        let (span, (few, long)) = (now - self.since, QUIET_FAILURES);
        let needed = silence.max(self.usual.latency * LATENCIES);
        span >= needed.max(self.longest_abandoned)
            && (self.failures >= FAILURES || (self.failures >= few && span >= long))
    }

    /// Whether every caller is refused until the next probe, however long it would wait.
    pub fn holds_for_all(&self) -> bool {
        self.holds_for == Nanos::NEVER
    }

    /// Whether to let through a call that is `allowed` so long.
    pub fn admit(&mut self, allowed: Nanos, interval: Nanos, now: Nanos) -> bool {
        let is_due = self.next_probe.is_some_and(|due| due <= now);
        if is_due {
            let backoff = Nanos((now - self.since).0 / 32).min(LONGEST_BACKOFF);
            self.next_probe = Some(now + interval + backoff * u64::from(self.is_unanswered));
        }
        is_due || allowed > self.holds_for
    }
}
