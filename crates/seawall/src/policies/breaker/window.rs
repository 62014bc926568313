//! The results by which a breaker judges.

use std::collections::VecDeque;

use super::Window;
use super::settings::Values;
use crate::base::{Buckets, Nanos};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Sample {
    pub is_failed: bool,
    pub is_slow: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub calls: u64,
    pub failed: u64,
    pub slow: u64,
    pub slow_failed: u64,
}

impl Counts {
    pub fn add(&mut self, sample: Sample, times: u64) {
        self.calls += times;
        self.failed += u64::from(sample.is_failed) * times;
        self.slow += u64::from(sample.is_slow) * times;
        self.slow_failed += u64::from(sample.is_slow && sample.is_failed) * times;
    }

    pub fn percent(self, count: u64) -> f64 {
        count as f64 * 100.0 / self.calls as f64
    }
}

#[derive(Debug)]
pub(super) enum Results {
    Latest(Latest),
    Recent(Buckets<4>),
}

/// Stores only the calls that went badly, so neither time nor memory depends on its size.
#[derive(Debug, Default)]
pub(super) struct Latest {
    size: u64,
    recorded: u64,
    /// By their numbers, counted from 0.
    bad: VecDeque<(u64, Sample)>,
    counts: Counts,
}

impl Latest {
    fn add(&mut self, sample: Sample, times: u64) {
        if sample != Sample::default() {
            let numbers = self.recorded..self.recorded + times;
            self.bad.extend(numbers.map(|number| (number, sample)));
        }
        self.recorded += times;
        self.counts.add(sample, times);
        self.counts.calls = self.counts.calls.min(self.size);
        let oldest = self.recorded - self.counts.calls;
        while let Some((_, evicted)) = self.bad.pop_front_if(|bad| bad.0 < oldest) {
            self.counts.failed -= u64::from(evicted.is_failed);
            self.counts.slow -= u64::from(evicted.is_slow);
            self.counts.slow_failed -= u64::from(evicted.is_slow && evicted.is_failed);
        }
    }
}

fn bucket_layout(span: Nanos) -> (Nanos, u64) {
    if span.0.is_multiple_of(Nanos::SECOND.0) {
        (Nanos::SECOND, span.0 / Nanos::SECOND.0)
    } else {
        (Nanos(span.0.div_ceil(10)), 10)
    }
}

impl Results {
    pub fn new(window: Window) -> Self {
        match window {
            Window::Calls(size) => Self::Latest(Latest {
                size: size.into(),
                ..Latest::default()
            }),
            Window::Time(span) => {
                let (width, count) = bucket_layout(span.into());
                Self::Recent(Buckets::new(width, count))
            }
        }
    }

    pub fn add(&mut self, at: Nanos, sample: Sample, times: u64) {
        match self {
            Self::Latest(latest) => latest.add(sample, times),
            Self::Recent(buckets) => {
                let Sample { is_failed, is_slow } = sample;
                let counted = [true, is_failed, is_slow, is_failed && is_slow];
                buckets.add(at, counted.map(|is_counted| u64::from(is_counted) * times));
            }
        }
    }

    pub fn expire(&mut self, now: Nanos, settings: &Values) {
        if let Self::Recent(buckets) = self {
            let longest = settings.max_window.unwrap_or_default().into();
            buckets.expire_keeping(now, settings.minimum_calls.into(), longest);
        }
    }

    /// Whether it reaches back further than usual, for want of calls.
    pub fn is_stretched(&self, now: Nanos) -> bool {
        matches!(self, Self::Recent(buckets) if buckets.is_stretched(now))
    }

    /// Until this moment, the counts change only by what is added.
    pub fn steady_until(&self, now: Nanos) -> Nanos {
        match self {
            Self::Latest(_) => Nanos::NEVER,
            Self::Recent(buckets) => buckets.end_of_bucket(now),
        }
    }

    pub fn counts(&self) -> Counts {
        match self {
            Self::Latest(latest) => latest.counts,
            Self::Recent(buckets) => {
                let [calls, failed, slow, slow_failed] = buckets.totals();
                Counts {
                    calls,
                    failed,
                    slow,
                    slow_failed,
                }
            }
        }
    }

    /// Keeps what fits. Between the two kinds of window, only the proportions carry over.
    pub fn reshape(&mut self, window: Window, now: Nanos) {
        let Counts {
            calls,
            failed,
            slow,
            slow_failed,
        } = self.counts();
        match (&mut *self, window) {
            (Self::Latest(latest), Window::Calls(size)) => {
                latest.size = size.into();
                latest.add(Sample::default(), 0);
            }
            (Self::Recent(buckets), Window::Time(span)) => {
                let (width, count) = bucket_layout(span.into());
                buckets.reshape(width, count);
            }
            _ => {
                *self = Self::new(window);
                let kept = match window {
                    Window::Calls(size) => calls.min(size.into()),
                    Window::Time(_) => calls,
                };
                let share = |count| {
                    (u128::from(count) * u128::from(kept) / u128::from(calls.max(1))) as u64
                };
                let (failed, slow) = (share(failed), share(slow));
                // Rounding down must not leave more bad calls than calls.
                let both = share(slow_failed).max((failed + slow).saturating_sub(kept));
                for (is_failed, is_slow, times) in [
                    (true, true, both),
                    (true, false, failed - both),
                    (false, true, slow - both),
                    (false, false, kept + both - failed - slow),
                ] {
                    self.add(now, Sample { is_failed, is_slow }, times);
                }
            }
        }
    }
}
