//! What is known about whether a provider refuses one scope. It is handed the time.
//!
//! Requests are numbered as they are sent. Only one that was sent after a refusal can say anything
//! about how far that refusal reaches.

use crate::base::Nanos;

/// A refusal comes quickly. A test that has gone this long without one is being served.
const LONGEST_TEST: Nanos = Nanos::SECOND;
/// How long a scope that was served is not doubted again. Where refusals are common and each
/// concerns one resource, testing after every one would slow all the other calls.
const CLEARED_FOR: Nanos = Nanos(60 * Nanos::SECOND.0);
/// The callers of a pause return over a fifth of its length, and at most over this.
const WIDEST_SPREAD: Nanos = Nanos(2 * Nanos::SECOND.0);

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Hold {
    #[default]
    None,
    /// A scope inside it has been refused. Calls to the others go one at a time, as tests.
    Doubted {
        until: Nanos,
        from_request: u64,
        /// The parts that have been refused so far, if they are known. They have holds of their own.
        refused: [Option<u32>; 2],
        has_failed_a_test: bool,
        /// The number of the test that is under way, and when it was sent.
        test: Option<(u64, Nanos)>,
    },
    Paused {
        until: Nanos,
        from_request: u64,
        spread: Nanos,
    },
    /// It has been served although something inside it was refused.
    Cleared { until: Nanos },
}

/// Why a call has to wait, and until when at the latest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Block {
    Test { until: Nanos },
    Pause { until: Nanos, spread: Nanos },
    Quota { until: Nanos },
}

/// A request that the provider has refused.
#[derive(Clone, Copy)]
pub(super) struct Refusal {
    pub request: u64,
    /// The number that the next request will get.
    pub next_request: u64,
    pub now: Nanos,
    pub wait: Nanos,
}

impl Block {
    pub fn until(self) -> Nanos {
        let (Self::Test { until } | Self::Pause { until, .. } | Self::Quota { until }) = self;
        until
    }
}

impl Hold {
    pub fn advance(&mut self, now: Nanos) {
        match *self {
            Self::Doubted { until, .. } | Self::Paused { until, .. } | Self::Cleared { until }
                if now >= until =>
            {
                *self = Self::None
            }
            Self::Doubted {
                test: Some((_, sent_at)),
                ..
            } if now >= sent_at + LONGEST_TEST => self.clear(now),
            _ => {}
        }
    }

    pub fn paused_until(&self) -> Option<Nanos> {
        match self {
            Self::Paused { until, .. } => Some(*until),
            _ => None,
        }
    }

    /// For a call that goes on to the narrower scope `part`, if that is known.
    pub fn block(&self, part: Option<u32>) -> Option<Block> {
        match *self {
            Self::Paused { until, spread, .. } => Some(Block::Pause { until, spread }),
            Self::Doubted {
                until,
                test: Some((_, sent_at)),
                ..
            } if self.is_tested_by(part) => Some(Block::Test {
                until: until.min(sent_at + LONGEST_TEST),
            }),
            _ => None,
        }
    }

    fn is_tested_by(&self, part: Option<u32>) -> bool {
        matches!(self, Self::Doubted { refused, .. } if part.is_none() || !refused.contains(&part))
    }

    pub fn note_sent(&mut self, part: Option<u32>, request: u64, now: Nanos) {
        if let (true, Self::Doubted { test, .. }) = (self.is_tested_by(part), self) {
            test.get_or_insert((request, now));
        }
    }

    /// The request has ended with no word on the quota.
    pub fn note_ended(&mut self, request: u64) {
        if let Self::Doubted { test, .. } = self {
            test.take_if(|(number, _)| *number == request);
        }
    }

    pub fn note_served(&mut self, request: u64, now: Nanos) {
        if let Self::Doubted { from_request, .. } | Self::Paused { from_request, .. } = *self
            && request >= from_request
        {
            self.clear(now);
        }
    }

    /// The request that was refused went to `part` of this scope.
    pub fn note_refusal_inside(&mut self, part: Option<u32>, refusal: Refusal) {
        let ends = refusal.now + refusal.wait;
        match self {
            Self::None => {
                let (from_request, refused) = (refusal.next_request, [part, None]);
                *self = Self::Doubted {
                    until: ends,
                    from_request,
                    refused,
                    has_failed_a_test: false,
                    test: None,
                };
            }
            Self::Doubted {
                until,
                refused,
                has_failed_a_test,
                test,
                ..
            } => {
                *until = ends.max(*until);
                if test
                    .take_if(|(number, _)| *number == refusal.request)
                    .is_some()
                {
                    refused[1] = part;
                    if std::mem::replace(has_failed_a_test, true) {
                        self.pause(refusal);
                    }
                }
            }
            Self::Paused { .. } | Self::Cleared { .. } => {}
        }
    }

    pub fn pause(
        &mut self,
        Refusal {
            next_request,
            now,
            wait,
            ..
        }: Refusal,
    ) {
        let (ends, spread) = (now + wait, wait.scale(0.2).min(WIDEST_SPREAD));
        match self {
            Self::Paused { until, .. } => *until = ends.max(*until),
            Self::Cleared { .. } => {}
            _ => {
                *self = Self::Paused {
                    until: ends,
                    from_request: next_request,
                    spread,
                }
            }
        }
    }

    fn clear(&mut self, now: Nanos) {
        *self = Self::Cleared {
            until: now + CLEARED_FOR,
        };
    }
}
