//! Ready-made pipelines.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use super::{PipelineSettings, Stage};
use crate::model::{HalfOpenExpiry, PolicyKind};
use crate::policies::{
    AdaptiveLimit, CircuitBreaker, Hedge, Pacer, Retry, RetryBudget, Timeout, TimeoutSettings,
    Window,
};

/// A ready-made list of stages, which needs to know nothing about the service.
///
/// ```
/// use seawall::Preset;
///
/// let search = Preset::Adaptive.settings().build("search")?;
/// assert!(search.adaptive_limit().is_some());
/// assert_eq!(Preset::from_name("hedged"), Some(Preset::Hedged));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Preset {
    /// [`Pipeline::standard`](crate::Pipeline::standard), for any dependency. It serves as many calls as
    /// it can.
    #[default]
    Standard,
    /// The standard pipeline with a default [`AdaptiveLimit`], which also keeps latency low under
    /// overload. It refuses some calls that the standard one would have served late.
    Adaptive,
    /// The standard pipeline with a default [`Hedge`] inside its retry, for a dependency that is
    /// now and then slow.
    Hedged,
}

impl Preset {
    /// Every preset.
    pub const ALL: &[Self] = &[Self::Standard, Self::Adaptive, Self::Hedged];

    /// Its name in files: `standard`, `adaptive` or `hedged`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Adaptive => "adaptive",
            Self::Hedged => "hedged",
        }
    }

    /// The preset with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.name() == name)
    }

    /// Its stages, to be changed and then built.
    pub fn settings(self) -> PipelineSettings {
        let standard = PipelineSettings::standard();
        match self {
            Self::Standard => standard,
            Self::Adaptive => standard.replace(Stage::giving_way(AdaptiveLimit::builder())),
            Self::Hedged => standard.insert_inside(PolicyKind::Retry, Hedge::builder()),
        }
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl PipelineSettings {
    /// The settings of [`Pipeline::standard`](crate::Pipeline::standard), to be changed and then built.
    ///
    /// ```
    /// use std::time::Duration;
    /// use seawall::{Bulkhead, PipelineSettings, PolicyKind, Stage, Timeout};
    ///
    /// let pipeline = PipelineSettings::standard()
    ///     .replace(Stage::labelled("attempt", Timeout::builder().duration(Duration::from_secs(1))))
    ///     .insert_inside(PolicyKind::CircuitBreaker, Bulkhead::builder().max_concurrent_calls(50))
    ///     .build("search")?;
    /// assert_eq!(pipeline.policies().len(), 7);
    /// # Ok::<(), seawall::SettingsError>(())
    /// ```
    pub fn standard() -> Self {
        // Clones share their larger settings, which are a fifth of an idle pipeline.
        static STAGES: LazyLock<PipelineSettings> =
            LazyLock::new(PipelineSettings::standard_stages);
        STAGES.clone()
    }

    fn standard_stages() -> Self {
        let breaker = CircuitBreaker::builder()
            // These three matter once a user sets a rate or a wait, which makes it an ordinary breaker.
            .window(Window::Time(Duration::from_secs(5)))
            .max_window(Duration::from_secs(60))
            .half_open_expiry(HalfOpenExpiry::ByResults)
            .outage_after(Duration::from_millis(500))
            .probe_interval(Duration::from_millis(250));
        Self::default()
            .stage(Stage::labelled("total", TimeoutSettings::of_preset()))
            .stage(Retry::builder().budget(RetryBudget::builder()))
            .stage(breaker)
            .stage(Stage::giving_way(Pacer::builder()))
            .stage(Stage::giving_way(
                AdaptiveLimit::builder().tolerance(3.0).oldest_first(true),
            ))
            .stage(Stage::labelled("attempt", Timeout::builder().adaptive()))
    }
}
