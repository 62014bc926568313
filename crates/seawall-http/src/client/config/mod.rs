//! Clients that take their settings from an entry in a configuration file.

mod following;

use std::sync::Arc;

use seawall::{Registry, SettingsError};
use seawall_config::{Config, HttpConfig};

use crate::client::{ClientLayer, Settings};
use crate::rules::{Rules, Statuses, Triggers};
pub(crate) use following::Following;

/// The entry that a layer follows.
#[derive(Debug)]
pub(crate) struct Entry {
    name: Arc<str>,
    /// The layer before the entry's keys, which has the value for a key that a reload takes out.
    beneath: ClientLayer,
    /// The layer just after them. What code has changed since then holds until a reload changes that key.
    first: ClientLayer,
    reloaded: Following<ClientLayer>,
}

/// A clone is about to be changed, and so cannot use what was made from the original.
impl Clone for Entry {
    fn clone(&self) -> Self {
        Self {
            name: Arc::clone(&self.name),
            beneath: self.beneath.clone(),
            first: self.first.clone(),
            reloaded: self.reloaded.afresh(),
        }
    }
}

impl Entry {
    /// `layer` with the keys that reloads have changed, or `None` if there has been none.
    pub fn reloaded(&self, layer: &ClientLayer) -> Option<ClientLayer> {
        self.reloaded.get(|config, last| {
            let layer = layer.clone().with(|settings| settings.entry = None);
            match config.pipeline(&self.name) {
                Some(entry) => {
                    let new = self.beneath.clone().with_keys(entry.http());
                    layer.with(|settings| {
                        take_changes(settings, self.first.settings(), new.settings())
                    })
                }
                // Its pipeline keeps its settings too.
                None => last.cloned().unwrap_or(layer),
            }
        })
    }
}

fn take_changes(settings: &mut Settings, old: &Settings, new: &Settings) {
    macro_rules! each {
        ($($($field:ident).+),*) => {$(
            if old.$($field).+ != new.$($field).+ {
                settings.$($field).+.clone_from(&new.$($field).+);
            }
        )*};
    }
    each!(
        connect_timeout,
        read_timeout,
        idle_timeout,
        triggers,
        unprocessed
    );
    each!(
        upkeep.plan.dns_refresh,
        upkeep.plan.health_check,
        upkeep.plan.health_interval
    );
}

impl ClientLayer {
    /// A layer for the entry of this name: the registry's pipeline, and the entry's
    /// [HTTP settings](Self::configure).
    ///
    /// ```
    /// use seawall_config::Config;
    /// use seawall_http::{ClientLayer, Rules};
    ///
    /// let file = "
    /// seawall.pipelines.shop:
    ///   preset: standard
    ///   http: {connect-timeout: 500ms, retry-default-statuses: false}
    /// ";
    /// let config = Config::loader().text("seawall.yml", file).load()?;
    /// let layer = ClientLayer::from_config(&config, &config.registry()?, "shop")?
    ///     .rules(Rules::default().retry_on(503)); // the only status that is retried
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the registry has no such pipeline, and no defaults.
    pub fn from_config(
        config: &Config,
        registry: &Registry,
        name: &str,
    ) -> Result<Self, SettingsError> {
        Ok(Self::new(registry.pipeline(name)?).configure(config, name))
    }

    /// Takes the timeouts, the lookups, the checks and the triggers of the entry of this name, or else of the defaults.
    ///
    /// The triggers hold under any [`Rules`], also those of one request. Without
    /// `transient-fault-detection` no transport fault is retried, and without
    /// `retry-default-statuses` only the statuses that the rules name are. A Riptide entry has
    /// both off, unless it turns on the first.
    ///
    /// They follow a [watch](Config::watch) of `config`. Only the connect timeout is fixed when a client is built.
    pub fn configure(self, config: &Config, name: &str) -> Self {
        let beneath = self.with(|settings| settings.entry = None);
        let first = beneath.clone().with_keys(http_settings(config, name));
        let entry = Entry {
            name: name.into(),
            beneath,
            first: first.clone(),
            reloaded: Following::new(config.latest()),
        };
        first.with(|settings| settings.entry = Some(entry))
    }

    fn with_keys(self, http: Option<&HttpConfig>) -> Self {
        let Some(http) = http else {
            return self;
        };
        let mut layer = match http.health_check.as_deref() {
            Some(path) if path.starts_with('/') => self.health_check(path),
            Some(grpc) => self.grpc_health_check(grpc.strip_prefix("grpc:").unwrap_or_default()),
            None => self,
        };
        if http.health_check.is_some() {
            layer = layer.health_interval(http.health_interval);
        }
        if let Some(interval) = http.dns_refresh {
            layer = layer.dns_refresh(interval);
        }
        layer.with(|settings| {
            settings.connect_timeout = http.connect_timeout.or(settings.connect_timeout);
            settings.read_timeout = http.read_timeout.or(settings.read_timeout);
            settings.idle_timeout = http.idle_timeout.or(settings.idle_timeout);
            settings.triggers = triggers(http);
            settings.unprocessed = http.unprocessed_statuses.clone();
        })
    }
}

impl Rules {
    /// The default rules with the [triggers](ClientLayer::configure) of the entry of this name, for
    /// a client that uses a [`Classifier`](crate::Classifier). They are read now.
    pub fn from_config(config: &Config, name: &str) -> Self {
        let Some(http) = http_settings(config, name) else {
            return Self::default();
        };
        Self::default()
            .retry_transport_faults(http.transient_fault_detection)
            .retry_default_statuses(http.retry_default_statuses)
            .unprocessed_on(Statuses::from_iter(http.unprocessed_statuses.clone()))
    }
}

pub(crate) fn http_settings<'a>(config: &'a Config, name: &str) -> Option<&'a HttpConfig> {
    config.pipeline(name)?.http()
}

fn triggers(http: &HttpConfig) -> Triggers {
    Triggers {
        transport_faults: http.transient_fault_detection,
        default_statuses: http.retry_default_statuses,
    }
}
