//! How waits grow from one failure to the next.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::base::Nanos;
use crate::model::{Checker, Outcome};
use crate::policies::getters;

/// The waits between a retry's attempts, or the times for which a breaker stays open. It also works
/// [alone](Self::waits), as an iterator.
///
/// [`fixed`](Self::fixed), [`exponential`](Self::exponential) and
/// [`decorrelated`](Self::decorrelated) start from the policy's wait. The others name their own
/// waits, and setting a wait beside them is an error. Arithmetic saturates.
///
/// ```
/// use std::time::Duration;
/// use seawall::{Backoff, Jitter, Retry};
///
/// // About 0.2, 0.4, 0.8, 1.6, 2, 2 … seconds.
/// let retry = Retry::builder()
///     .unlimited_attempts()
///     .wait(Duration::from_millis(200))
///     .backoff(Backoff::exponential(2.0).max(Duration::from_secs(2)).jitter(Jitter::Fraction(0.25)))
///     .build("reconnect")?;
/// # Ok::<(), seawall::SettingsError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Backoff {
    shape: Shape,
    max: Option<Duration>,
    jitter: Option<Jitter>,
    whole_milliseconds: bool,
}

#[derive(Clone)]
enum Shape {
    Fixed,
    Exponential(f64),
    Decorrelated,
    Range(Duration, Duration),
    Cycle(Arc<[Duration]>),
    Custom(Arc<CustomWait>),
}

type CustomWait = dyn Fn(u32, &Outcome<'_>) -> Duration + Send + Sync;

/// Which sort of [`Backoff`] one is, named for the function that makes it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum BackoffShape {
    /// [`Backoff::fixed`].
    Fixed,
    /// [`Backoff::exponential`], with its factor.
    Exponential(f64),
    /// [`Backoff::decorrelated`].
    Decorrelated,
    /// [`Backoff::range`], with its bounds.
    Range(Duration, Duration),
    /// [`Backoff::cycle`], with its waits.
    Cycle(Vec<Duration>),
    /// [`Backoff::custom`].
    Custom,
}

/// Randomness in a wait, which keeps callers that failed together from returning together.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Jitter {
    /// Up to this fraction of the wait, from 0 to 1, either way.
    Fraction(f64),
    /// Up to this long, either way.
    Spread(Duration),
    /// Anything from zero to the wait.
    Full,
}

/// Where a sequence of waits has got to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    /// The policy's wait.
    pub first: Nanos,
    /// Which wait this is, from 1.
    pub number: u32,
    pub previous: Nanos,
}

impl Backoff {
    fn new(shape: Shape) -> Self {
        Self {
            shape,
            max: None,
            jitter: None,
            whole_milliseconds: false,
        }
    }

    /// The policy's wait, every time.
    pub fn fixed() -> Self {
        Self::new(Shape::Fixed)
    }

    /// The policy's wait, and then `factor` times the one before. The factor is at least 1.
    pub fn exponential(factor: f64) -> Self {
        Self::new(Shape::Exponential(factor))
    }

    /// A random wait between the policy's and three times the one before.
    pub fn decorrelated() -> Self {
        Self::new(Shape::Decorrelated)
    }

    /// A random wait between two bounds.
    pub fn range(shortest: Duration, longest: Duration) -> Self {
        Self::new(Shape::Range(shortest, longest))
    }

    /// These waits in turn, starting again after the last.
    pub fn cycle(waits: impl IntoIterator<Item = Duration>) -> Self {
        Self::new(Shape::Cycle(waits.into_iter().collect()))
    }

    /// Whatever `wait` says, given the number of the attempt that failed and its outcome. For
    /// retries only. To see the value or the typed error, use
    /// [`Call::wait_with`](crate::Call::wait_with).
    pub fn custom(wait: impl Fn(u32, &Outcome<'_>) -> Duration + Send + Sync + 'static) -> Self {
        Self::new(Shape::Custom(Arc::new(wait)))
    }

    /// Caps every wait, jitter included. Waits at the cap stay spread out below it.
    pub fn max(mut self, cap: Duration) -> Self {
        self.max = Some(cap);
        self
    }

    /// Varies each wait at random. The variation does not feed into the next wait, unless that is
    /// [decorrelated](Self::decorrelated).
    pub fn jitter(mut self, jitter: Jitter) -> Self {
        self.jitter = Some(jitter);
        self
    }

    /// Rounds each exponential step down to whole milliseconds before the next is taken from it,
    /// as Resilience4j does. 1 ms times 1.5 then never grows. As in Resilience4j, the factor may
    /// also be between 0 and 1, which makes the waits shrink.
    pub fn whole_milliseconds(mut self) -> Self {
        self.whole_milliseconds = true;
        self
    }

    /// Which sort it is.
    pub fn get_shape(&self) -> BackoffShape {
        match &self.shape {
            Shape::Fixed => BackoffShape::Fixed,
            Shape::Exponential(factor) => BackoffShape::Exponential(*factor),
            Shape::Decorrelated => BackoffShape::Decorrelated,
            Shape::Range(shortest, longest) => BackoffShape::Range(*shortest, *longest),
            Shape::Cycle(waits) => BackoffShape::Cycle(waits.to_vec()),
            Shape::Custom(_) => BackoffShape::Custom,
        }
    }

    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.shape, Shape::Custom(_))
    }

    /// `names` are those of this setting and of the wait that it goes with.
    pub(crate) fn check(
        &self,
        checker: &mut Checker,
        names: [&'static str; 2],
        wait: Option<Duration>,
    ) {
        let [setting, wait_setting] = names;
        let mut require = |holds, allowed| checker.require(holds, setting, &self.shape, allowed);
        match &self.shape {
            Shape::Exponential(factor) if self.whole_milliseconds => require(
                factor.is_finite() && *factor > 0.0,
                "exponential with a finite factor above 0",
            ),
            Shape::Exponential(factor) => require(
                factor.is_finite() && *factor >= 1.0,
                "exponential with a finite factor of at least 1",
            ),
            Shape::Range(shortest, longest) => {
                require(shortest <= longest, "a range with its shortest wait first");
            }
            Shape::Cycle(waits) => require(!waits.is_empty(), "a cycle of at least one wait"),
            Shape::Fixed | Shape::Decorrelated | Shape::Custom(_) => {}
        }
        if let (Shape::Range(..) | Shape::Cycle(_) | Shape::Custom(_), Some(wait)) =
            (&self.shape, wait)
        {
            let allowed = format!(
                "left out, as `{setting}` is {:?} and names its own waits",
                self.shape
            );
            checker.require(false, wait_setting, wait, &allowed);
        }
        if let Some(jitter @ Jitter::Fraction(fraction)) = self.jitter {
            let holds = (0.0..=1.0).contains(&fraction);
            checker.require(holds, "jitter", jitter, "a fraction from 0 to 1");
        }
    }

    /// `random` gives uniform numbers in `0.0..1.0`.
    pub(crate) fn wait(
        &self,
        step: Step,
        outcome: Option<&Outcome<'_>>,
        mut random: impl FnMut() -> f64,
    ) -> Nanos {
        let cap = Nanos::from(self.max);
        let mut between = |low: Nanos, high: Nanos| {
            let (low, high) = (low.min(cap), high.min(cap));
            (low + (high - low).scale(random())).min(high)
        };
        let wait = match &self.shape {
            Shape::Fixed => step.first,
            Shape::Exponential(factor) => self.grow(step, *factor),
            Shape::Decorrelated => between(step.first, step.previous.max(step.first) * 3),
            Shape::Range(shortest, longest) => between((*shortest).into(), (*longest).into()),
            Shape::Cycle(waits) => waits[(step.number - 1) as usize % waits.len()].into(),
            Shape::Custom(wait) => {
                outcome.map_or(step.first, |seen| wait(step.number, seen).into())
            }
        };
        let wait = wait.min(cap);
        let spread = match self.jitter {
            None => return wait,
            Some(Jitter::Full) => return between(Nanos::ZERO, wait),
            Some(Jitter::Fraction(fraction)) => wait.scale(fraction),
            Some(Jitter::Spread(spread)) => spread.into(),
        };
        between(wait - spread, wait + spread)
    }

    /// The longest that this wait could be, whatever the earlier ones were.
    pub(crate) fn longest(&self, step: Step) -> Nanos {
        let previous = (step.first).scale(3_f64.powf((step.number - 1).into()).min(f64::MAX));
        self.wait(Step { previous, ..step }, None, || 1.0)
    }

    /// The longest or the shortest that the first `count` waits can add up to.
    pub(crate) fn total(&self, first: Nanos, count: u32, is_longest: bool) -> Nanos {
        /// This many waits are added one by one. The rest lie between the next and the last.
        const EXACT: u32 = 256;
        let extreme = f64::from(u8::from(is_longest));
        let wait = |number, previous| {
            self.wait(
                Step {
                    first,
                    number,
                    previous,
                },
                None,
                || extreme,
            )
        };
        let sum = |count: u32| {
            let next = |(total, previous), number| {
                let wait = wait(number, previous);
                (total + wait, wait)
            };
            (1..=count).fold((Nanos::ZERO, Nanos::ZERO), next)
        };
        match &self.shape {
            Shape::Custom(_) => Nanos::from(self.max) * u64::from(count * u32::from(is_longest)),
            Shape::Cycle(waits) => {
                let length = (waits.len() as u32).max(1);
                sum(waits.len() as u32).0 * u64::from(count / length) + sum(count % length).0
            }
            _ if count <= EXACT => sum(count).0,
            _ => {
                let (total, previous) = sum(EXACT);
                let next = wait(EXACT + 1, previous);
                // Rounding takes a step for each wait, so the last is worked out without it.
                let unrounded = Self {
                    whole_milliseconds: false,
                    ..self.clone()
                };
                let step = Step {
                    first,
                    number: count,
                    previous,
                };
                let last = if next == previous {
                    next
                } else {
                    unrounded.wait(step, None, || extreme)
                };
                total
                    + (if is_longest {
                        next.max(last)
                    } else {
                        next.min(last)
                    }) * u64::from(count - EXACT)
            }
        }
    }

    fn grow(&self, step: Step, factor: f64) -> Nanos {
        if !self.whole_milliseconds {
            // Capping the power keeps a first wait of zero from being multiplied by infinity.
            return step
                .first
                .scale(factor.powf((step.number - 1).into()).min(f64::MAX));
        }
        let enough = Nanos::from(self.max).0.div_ceil(Nanos::MILLISECOND.0);
        let mut milliseconds = step.first.0 / Nanos::MILLISECOND.0;
        for _ in 1..step.number {
            let next = (milliseconds as f64 * factor) as u64;
            if next == milliseconds || (factor > 1.0 && milliseconds >= enough) {
                break;
            }
            milliseconds = next;
        }
        Nanos::MILLISECOND * milliseconds
    }
}

getters!(Backoff {
    get_max => max: Option<Duration>,
    get_jitter => jitter: Option<Jitter>,
    get_whole_milliseconds => whole_milliseconds: bool,
});

/// Prints as `exponential(2), at most 30s, ± 50%`.
impl fmt::Display for Backoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.shape)?;
        if let Some(max) = self.max {
            write!(f, ", at most {max:?}")?;
        }
        match self.jitter {
            None => Ok(()),
            Some(Jitter::Fraction(fraction)) => write!(f, ", ± {:.0}%", fraction * 100.0),
            Some(Jitter::Spread(spread)) => write!(f, ", ± {spread:?}"),
            Some(Jitter::Full) => f.write_str(", with full jitter"),
        }
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed => f.write_str("fixed"),
            Self::Exponential(factor) => write!(f, "exponential({factor})"),
            Self::Decorrelated => f.write_str("decorrelated"),
            Self::Range(shortest, longest) => write!(f, "range({shortest:?}, {longest:?})"),
            Self::Cycle(waits) => write!(f, "cycle({waits:?})"),
            Self::Custom(_) => f.write_str("custom"),
        }
    }
}
