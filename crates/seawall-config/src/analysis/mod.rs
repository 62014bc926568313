//! What a pipeline's settings add up to.

mod findings;

use std::time::Duration;

use seawall::{PipelineSettings, Stage, StageSource};

pub use findings::Finding;
pub(crate) use findings::Reported;

use crate::tables;

/// A longest time, or `None` if there is none.
type Bound = Option<Duration>;

/// The worst that one call through a pipeline can do, and the settings that defeat each other.
///
/// ```
/// use std::time::Duration;
/// use seawall::PipelineSettings;
/// use seawall_config::Analysis;
///
/// let analysis = Analysis::of(&PipelineSettings::standard());
/// assert_eq!(analysis.worst_case(), Some(Duration::from_secs(10)));
/// assert_eq!(analysis.max_requests(), Some(3));
/// assert!(analysis.findings().is_empty());
/// ```
///
/// It assumes that timeouts can interrupt the operation, that the callee asks for no longer wait
/// than the backoff's, that a balancer soon finds an endpoint unreachable, and that gates of the user's do not wait.
#[derive(Clone, Debug)]
pub struct Analysis {
    worst_case: Bound,
    without_deadline: Bound,
    max_requests: Option<u64>,
    arithmetic: Vec<String>,
    findings: Vec<Finding>,
}

impl Analysis {
    /// For an operation that may take any time.
    pub fn of(settings: &PipelineSettings) -> Self {
        Self::with_attempt_limit(settings, None)
    }

    /// For an operation that ends within `limit` by itself, as a client with timeouts of its own does.
    pub fn with_attempt_limit(
        settings: &PipelineSettings,
        limit: impl Into<Option<Duration>>,
    ) -> Self {
        Self::of_stages(settings.get_stages().iter(), limit.into())
    }

    pub(crate) fn of_stages<'a>(stages: impl Iterator<Item = &'a Stage>, limit: Bound) -> Self {
        let stages: Vec<_> = stages.collect();
        let sources: Vec<_> = (stages.iter())
            .map(|stage| tables::settings_of(stage.source()))
            .collect();
        let repeats =
            |source: &StageSource| matches!(source, StageSource::Retry(_) | StageSource::Hedge(_));
        let outermost_repeat = sources.iter().position(repeats).unwrap_or(sources.len());
        let is_deadline = |index: usize| {
            matches!(sources[index], StageSource::Timeout(_))
                && index < outermost_repeat
                && stages[index].label() != Some("attempt")
        };

        let mut arithmetic = vec![match limit {
            Some(limit) => format!("the operation takes up to {limit:?}"),
            None => "the operation may take any time".to_owned(),
        }];
        let (mut worst_case, mut without_deadline) = (limit, limit);

        for (index, source) in sources.iter().enumerate().rev() {
            let stage = source.describe();
            let sum = stage.arithmetic(worst_case);
            arithmetic.extend(sum.map(|sum| format!("{}: {sum}", tables::name_of(source))));
            worst_case = stage.worst_case(worst_case);
            if !is_deadline(index) {
                without_deadline = stage.worst_case(without_deadline);
            }
        }
        Self {
            worst_case,
            without_deadline,
            max_requests: requests(&sources),
            arithmetic,
            findings: findings::find(&sources, limit),
        }
    }

    /// The longest that a call can take, or `None` if nothing limits it.
    pub fn worst_case(&self) -> Option<Duration> {
        self.worst_case
    }

    /// The same without the timeouts that span the whole call.
    pub fn worst_case_without_deadline(&self) -> Option<Duration> {
        self.without_deadline
    }

    /// The most attempts that one call can cause, or `None` if no count limits them.
    pub fn max_requests(&self) -> Option<u64> {
        self.max_requests
    }

    /// How the worst case comes about: a line for the operation, and one for each stage that adds to
    /// it or cuts it, from the inside out.
    pub fn arithmetic(&self) -> &[String] {
        &self.arithmetic
    }

    /// The settings that defeat each other.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

fn requests(sources: &[StageSource]) -> Option<u64> {
    sources.iter().try_fold(1_u64, |requests, source| {
        requests.checked_mul(source.describe().max_attempts()?.into())
    })
}
