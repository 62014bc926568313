//! Any stage's description, for the tools that show and check pipelines.

use std::borrow::Cow;
use std::time::Duration;

use super::{Policy, StageSource};
use crate::model::PolicyKind;
use crate::policies::{CustomGate, Describe, Explain, PolicyStatus, SettingList, each_policy};

/// What a stage's settings amount to, whatever its policy. `seawall check` and the dashboard read this.
///
/// ```
/// use std::time::Duration;
/// use seawall::PipelineSettings;
///
/// let standard = PipelineSettings::standard();
/// let retry = standard.get_stages()[1].source().describe();
/// assert!(retry.settings().contains(&("max_attempts", Some("3".to_owned()))));
/// // Three attempts, and waits of at most 150 and 300 ms.
/// assert_eq!(retry.worst_case(Some(Duration::from_secs(1))), Some(Duration::from_millis(3450)));
/// ```
#[derive(Clone, Debug)]
pub struct Description<'a>(Cow<'a, StageSource>);

impl StageSource {
    /// Describes these settings, or the current ones of the policy that is shared.
    pub fn describe(&self) -> Description<'_> {
        match self {
            Self::Shared(policy) => policy.describe(),
            own => Description(Cow::Borrowed(own)),
        }
    }
}

impl Policy {
    /// Describes its current settings.
    pub fn describe(&self) -> Description<'static> {
        Description(Cow::Owned(self.source()))
    }
}

impl Description<'_> {
    /// The longest that a call can spend in the stage, given the longest that it can spend in what is
    /// inside. `None` is no limit. It assumes that a gate of the user's does not wait.
    pub fn worst_case(&self, inside: Option<Duration>) -> Option<Duration> {
        self.explain(inside, &mut |_| {})
    }

    /// The arithmetic behind [`worst_case`](Self::worst_case), if the stage can change that time.
    pub fn arithmetic(&self, inside: Option<Duration>) -> Option<String> {
        let mut line = None;
        self.explain(inside, &mut |sum| line = Some(sum.to_string()));
        line
    }
}

macro_rules! descriptions {
    ($($accessor:ident: $handle:ident($settings:ident) $(with $permits:ident)?,)*) => {
        macro_rules! ask {
            ($source:expr, $method:ident $arguments:tt) => {
                match &*$source {
                    $(StageSource::$handle(it) => ask!(@ crate::policies::$handle, it, $method $arguments),)*
                    StageSource::Gate(_) | StageSource::Shared(_) => ask!(@ CustomGate, &(), $method $arguments),
                }
            };
            (@ $policy:ty, $it:expr, $method:ident ()) => { <$policy>::$method($it) };
            (@ $policy:ty, $it:expr, $method:ident ($a:expr, $b:expr)) => { <$policy>::$method($it, $a, $b) };
        }

        impl Policy {
            /// What it is doing now.
            pub fn status(&self) -> PolicyStatus {
                match self {
                    $(Self::$handle(policy) => policy.status(),)*
                    Self::Gate(gate) => gate.status(),
                }
            }
        }

        impl PolicyKind {
            /// The kinds of built-in policy that can be stages.
            pub const STAGES: &[Self] = &[$(Self::$handle),*];
        }
    };
}

each_policy!(descriptions);

impl Description<'_> {
    /// Every setting, by the name of its setter, with its value as text unless it is not in use.
    pub fn settings(&self) -> Vec<(&'static str, Option<String>)> {
        let SettingList(settings) = ask!(self.0, list());
        settings
    }

    /// How many times the stage can start what is inside it for one call. It is `None` if no count
    /// limits that.
    pub fn max_attempts(&self) -> Option<u32> {
        ask!(self.0, max_attempts())
    }

    fn explain(&self, inside: Option<Duration>, explain: Explain<'_>) -> Option<Duration> {
        ask!(self.0, worst_case(inside, explain))
    }
}
