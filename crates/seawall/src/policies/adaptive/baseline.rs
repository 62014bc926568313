//! The latency without load, and how much queueing to allow on top of it.

use std::mem;

use super::round::Reading;

/// Clocks and schedulers make shorter delays meaningless.
const SHORTEST_DELAY: f64 = 2e6;
/// How far towards a timeout latency may go.
const SHARE_OF_TIMEOUT: f64 = 0.6;
/// About how many answers the spread rests on.
const MEMORY: f64 = 30.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Baseline {
    /// The least latency without load.
    pub floor: f64,
    /// What that was at the end of the last round.
    last_floor: f64,
    /// The mean difference between one answer and the next. That is about how far the mean lies
    /// above the floor, and a queue adds to both answers alike.
    spread: f64,
    previous: f64,
    /// A moving mean of the latency, and the least that it has been. Between the rare answers of one
    /// client among many, a queue moves enough to pass for a spread, and this bounds that.
    pub recent: f64,
    least_recent: f64,
    answers: f64,
    /// The mean latency before the floor was raised under overload.
    ///
    /// Queueing that other clients cause looks like a slower service. If each client then took the
    /// whole tolerance on top, they would drive one another up without end.
    before_doubt: f64,
    /// The latency at which calls were last seen to time out.
    timeout: f64,
    /// The floor was measured in a calm.
    pub is_confirmed: bool,
}

impl Baseline {
    pub fn new(latency: f64) -> Self {
        Self {
            floor: latency,
            last_floor: latency,
            spread: 0.0,
            previous: latency,
            recent: latency,
            least_recent: f64::INFINITY,
            answers: 0.0,
            before_doubt: f64::INFINITY,
            timeout: f64::INFINITY,
            is_confirmed: false,
        }
    }

    pub fn mean(&self) -> f64 {
        (self.floor + self.spread)
            .min(self.least_recent * 1.5)
            .max(self.floor)
    }

    /// The best estimate of the true mean, where [`mean`](Self::mean) errs on the high side.
    pub fn typical(&self) -> f64 {
        self.mean().min(self.least_recent)
    }

    fn above_floor(&self) -> f64 {
        self.mean() - self.floor
    }

    /// How long a round's calls had to queue.
    pub fn delay(&self, reading: Reading) -> f64 {
        (reading.least - self.floor).max(0.0)
    }

    pub fn allowed_delay(&self, tolerance: f64) -> f64 {
        let trusted = self
            .before_doubt
            .max(self.above_floor() * 0.75)
            .min(self.mean());
        let allowed =
            (trusted * (tolerance - 1.0)).min(self.timeout * SHARE_OF_TIMEOUT - self.mean());
        // With less room than this, chance alone would keep cutting the limit.
        let least =
            (self.floor / 4.0 + self.above_floor() / 2.0).min(self.mean() * (tolerance - 1.0));
        allowed.max(least).max(SHORTEST_DELAY)
    }

    /// About how far the least of so many answers lies above the floor when there is no queue.
    pub fn delay_by_chance(&self, answers: u32) -> f64 {
        self.above_floor() / f64::from(answers + 1)
    }

    /// How many answers it takes before their least is seldom so `delayed` by chance.
    pub fn answers_to_show(&self, delayed: f64) -> u32 {
        (6.0 * self.above_floor() / delayed).max(3.0).ceil() as u32
    }

    pub fn is_too_quick_for_an_answer(&self, latency: f64) -> bool {
        latency < (self.floor * 0.75).max(self.mean() / 4.0)
    }

    /// While a queue is growing, the differences between answers are not the service's own.
    pub fn observe(&mut self, latency: f64, is_steady: bool) {
        let difference = (latency - mem::replace(&mut self.previous, latency)).abs();
        self.floor = self.floor.min(latency);
        self.answers = (self.answers + 1.0).min(MEMORY);
        self.recent += (latency - self.recent) / self.answers.min(MEMORY / 2.0);
        if self.answers >= MEMORY / 4.0 {
            self.least_recent = self.least_recent.min(self.recent);
        }
        if is_steady {
            self.spread += (difference - self.spread) / MEMORY;
        }
    }

    /// Whether the floor has fallen by more than chance since this was last asked.
    pub fn has_dipped(&mut self) -> bool {
        let before = mem::replace(&mut self.last_floor, self.floor);
        self.floor < before * 0.8 - self.above_floor() / 2.0 - SHORTEST_DELAY
    }

    pub fn forget_dips(&mut self) {
        self.last_floor = self.floor;
    }

    /// The latency has levelled off, with this as its least.
    pub fn settle_at(&mut self, floor: f64) {
        (self.floor, self.last_floor, self.least_recent) = (floor, floor, self.recent);
        self.is_confirmed = true;
    }

    /// The service has not answered sooner than `floor` however little it was sent.
    pub fn raise_in_doubt(&mut self, floor: f64) {
        self.before_doubt = self.before_doubt.min(self.mean());
        self.settle_at(floor);
        self.is_confirmed = false;
    }

    pub fn note_timeout(&mut self, latency: f64) {
        self.timeout = latency;
    }

    /// The limit has gone, so there is no queue to mistake for the service's own latency.
    pub fn forget_overload(&mut self) {
        (self.before_doubt, self.timeout) = (f64::INFINITY, f64::INFINITY);
    }
}
