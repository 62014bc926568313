//! Notices a service that sheds load, by failing calls much sooner than it answers any.
//!
//! It looks like one that is flaky, until it is sent less. So this only counts, and the search tries.

use crate::base::Nanos;

/// A share is known well enough after so many refusals, or so many results.
const ENOUGH: (u32, u32) = (20, 150);
const FEWEST_RESULTS: u32 = 30;
/// A tally that takes longer would make an experiment hold calls up for too long.
const LONGEST_TALLY: Nanos = Nanos(1500 * Nanos::MILLISECOND.0);
/// How far above the usual share refusals must be to end a rest, and to cut a limit.
const EXCESS: (f64, f64) = (0.2, 0.15);

#[derive(Debug, Default)]
pub(super) struct Refusals {
    /// About what share of the latest failures were quick.
    quick_share: f64,
    /// The share of calls that the service turns away whatever it is sent.
    usual: f64,
    /// The tally is of calls that were sent since then.
    from: Nanos,
    answers: u32,
    refusals: u32,
    /// How often an answer has followed a refusal. In an outage that happens once.
    switches: u32,
    was_refusal: bool,
    /// The results in the tally that ended the rest. Later ones are as large, to be compared with it.
    size: u32,
}

pub(super) enum Tally {
    /// Next to nothing is answered, which is for the breaker.
    Outage,
    /// These two have the share of refusals.
    Usual(f64),
    Excess(f64),
}

impl Refusals {
    /// Where latency varies widely, some ordinary failures are quick too. Refusals nearly all are.
    pub fn is_refusal(&mut self, is_quick: bool) -> bool {
        self.quick_share += (f64::from(u8::from(is_quick)) - self.quick_share) / 8.0;
        is_quick && self.quick_share > 0.8
    }

    /// Sending less has not brought them down from this share.
    pub fn accept(&mut self, share: f64) {
        self.usual = share;
    }

    /// Counts a refusal, or else so many `answers`. Returns the tally if that completes it.
    pub fn count(
        &mut self,
        answers: u32,
        sent_at: Nanos,
        now: Nanos,
        is_resting: bool,
    ) -> Option<Tally> {
        if sent_at < self.from {
            return None;
        }
        self.answers = self.answers.saturating_add(answers);
        self.refusals += u32::from(answers == 0);
        self.switches +=
            u32::from(std::mem::replace(&mut self.was_refusal, answers == 0) && answers > 0);
        let results = self.answers.saturating_add(self.refusals);
        let is_complete = match is_resting || self.size == 0 {
            // Refusals come first, so answers need the time to come too.
            true => {
                results >= ENOUGH.1
                    || (self.refusals >= ENOUGH.0 && self.answers >= FEWEST_RESULTS - ENOUGH.0)
            }
            false => {
                results >= self.size && (self.answers >= FEWEST_RESULTS / 6 || results >= ENOUGH.1)
            }
        };
        if !is_complete {
            return None;
        }
        let share = f64::from(self.refusals) / f64::from(results);
        let (excess, is_timely) = (
            share - self.usual,
            now - self.from <= LONGEST_TALLY.scale(1.0 - share),
        );
        let tally = match is_resting {
            _ if self.answers < FEWEST_RESULTS / 6 => Tally::Outage,
            true if excess > EXCESS.0 && is_timely && self.switches >= 4 => Tally::Excess(share),
            false if excess > EXCESS.1 => Tally::Excess(share),
            _ => Tally::Usual(share),
        };
        if is_resting {
            self.size = results.min(ENOUGH.1);
        }
        // A share that is too small to end a rest is usual too, and must not count against a later limit.
        self.usual += match is_resting && share < EXCESS.0 {
            true => excess / 10.0,
            false => excess.min(0.0) / 100.0,
        };
        (self.from, self.answers, self.refusals, self.switches) = (now, 0, 0, 0);
        Some(tally)
    }
}
