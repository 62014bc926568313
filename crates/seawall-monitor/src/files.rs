//! The monitor's settings and reload counts that come from configuration files.

use std::fmt::Debug;

use seawall::PolicyKind;

use crate::HealthRole;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "axum_0_8", derive(serde::Serialize, serde::Deserialize))]
pub struct Reloads {
    pub applied: u64,
    pub failed: u64,
    pub is_failing: bool,
    /// The file and line of the first error. Its message may quote a secret, and so is left out.
    #[cfg(feature = "axum_0_8")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_at: Option<String>,
}

/// Hides `seawall-config` from the rest of the crate, since that dependency is optional.
pub trait ConfigFiles: Debug + Send + Sync {
    /// `None` if the files do not cover the pipeline.
    fn health(&self, pipeline: &str, kind: PolicyKind) -> Option<HealthRole>;
    #[cfg(feature = "axum_0_8")]
    fn events_kept(&self, policy: &str, kind: PolicyKind) -> Option<usize>;
    #[cfg(feature = "axum_0_8")]
    fn subscribes_for_events(&self, limiter: &str) -> Option<bool>;
    fn tags(&self, kind: PolicyKind) -> Vec<(String, String)>;
    /// `None` if they are not watched.
    fn reloads(&self) -> Option<Reloads>;
}

#[cfg(feature = "config")]
mod config {
    use std::sync::Arc;

    use seawall_config::{Config, MonitoringConfig, Watcher};

    use super::{ConfigFiles, HealthRole, PolicyKind, Reloads};
    use crate::MonitorSettings;

    #[derive(Debug)]
    enum Source {
        Loaded(Config),
        Watched(Watcher),
    }

    /// # Settings from files
    impl MonitorSettings {
        /// Follows the keys `register-health-indicator`, `allow-health-indicator-to-fail`,
        /// `event-consumer-buffer-size`, `subscribe-for-events` and `tags`. A [`health`](Self::health) role that is set in code wins.
        pub fn config(mut self, config: &Config) -> Self {
            self.files = Some(Arc::new(Source::Loaded(config.clone())));
            self
        }

        /// Like [`config`](Self::config) through every reload, and shows how the reloads went. The
        /// monitor keeps the watch going.
        pub fn watcher(mut self, watcher: &Watcher) -> Self {
            self.files = Some(Arc::new(Source::Watched(watcher.clone())));
            self
        }
    }

    impl Source {
        fn config(&self) -> Config {
            match self {
                Self::Loaded(config) => config.clone(),
                Self::Watched(watcher) => watcher.config(),
            }
        }

        /// The monitoring keys of the first of `names` that the files declare, or else of their
        /// defaults.
        fn monitoring<'a>(
            &self,
            names: impl IntoIterator<Item = &'a str>,
            kind: PolicyKind,
        ) -> Option<MonitoringConfig> {
            let config = self.config();
            let declared = names.into_iter().find_map(|name| config.pipeline(name));
            Some(declared.or(config.defaults())?.monitoring(kind))
        }
    }

    impl ConfigFiles for Source {
        fn health(&self, pipeline: &str, kind: PolicyKind) -> Option<HealthRole> {
            let said = self.monitoring([pipeline], kind)?;
            let is_listed = said.register_health_indicator;
            Some(match (is_listed, said.allow_health_indicator_to_fail) {
                (false, _) => HealthRole::Hidden,
                (true, false) => HealthRole::Listed,
                (true, true) => HealthRole::Critical,
            })
        }

        #[cfg(feature = "axum_0_8")]
        fn events_kept(&self, policy: &str, kind: PolicyKind) -> Option<usize> {
            self.monitoring(crate::inventory::possible_owners(policy), kind)?
                .event_consumer_buffer_size
        }

        #[cfg(feature = "axum_0_8")]
        fn subscribes_for_events(&self, limiter: &str) -> Option<bool> {
            self.monitoring([limiter], PolicyKind::RateLimiter)?
                .subscribe_for_events
        }

        fn tags(&self, kind: PolicyKind) -> Vec<(String, String)> {
            let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
            self.config().tags(kind).map(owned).collect()
        }

        fn reloads(&self) -> Option<Reloads> {
            let Self::Watched(watcher) = self else {
                return None;
            };
            let totals = watcher.metrics();
            Some(Reloads {
                applied: totals.applied,
                failed: totals.failed,
                is_failing: totals.last_error.is_some(),
                #[cfg(feature = "axum_0_8")]
                error_at: totals.last_error.as_ref().and_then(place_of),
            })
        }
    }

    #[cfg(feature = "axum_0_8")]
    fn place_of(error: &seawall_config::ConfigError) -> Option<String> {
        let mut problems = error.diagnostics().iter();
        let first = problems.find(|it| it.severity() == seawall_config::Severity::Error)?;
        let file = std::path::Path::new(first.file()?).file_name()?.display();
        Some(match first.line() {
            Some(line) => format!("{file}, line {line}"),
            None => file.to_string(),
        })
    }
}
