//! The monitor of one registry.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use seawall::{Event, EventKind, Pipeline, Registry, Subscription};

use crate::inventory::{Inventory, PolicyFilter};
#[cfg(feature = "axum_0_8")]
use crate::recorder::Recorder;
use crate::{MonitorSettings, meters};

/// Times the calls of a registry's pipelines, present and future, and keeps their recent events.
///
/// Everything else is read from the policies' own counters when somebody asks. Clones share their
/// events, and listening ends with the last of them.
///
/// ```
/// use seawall::Registry;
/// use seawall_monitor::{HealthRole, Monitor};
///
/// let registry = Registry::standard();
/// let monitor = Monitor::builder()
///     .label("application", "shop")
///     .health("database", HealthRole::Critical)
///     .build(&registry)?;
///
/// registry.pipeline("database")?.call(|| "7".parse::<u32>())?;
/// let series = r#"seawall_calls_total{application="shop",name="database",outcome="succeeded"} 1"#;
/// assert!(monitor.prometheus().contains(series));
/// assert!(monitor.is_healthy());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Monitor(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub registry: Registry,
    pub settings: MonitorSettings,
    pub started: SystemTime,
    #[cfg(feature = "axum_0_8")]
    pub recorder: Recorder,
    _subscription: Subscription,
}

impl Monitor {
    /// The default settings, to be changed and then built.
    pub fn builder() -> MonitorSettings {
        MonitorSettings::default()
    }

    /// Starts to watch `registry`, with the default settings.
    pub fn new(registry: &Registry) -> Self {
        Self::start(Self::builder(), registry)
    }

    /// Every series, in version 0.0.4 of Prometheus's text format.
    ///
    /// Serve it as `text/plain; version=0.0.4; charset=utf-8`, as Prometheus 3 fails a scrape whose
    /// media type it does not know.
    pub fn prometheus(&self) -> String {
        meters::text(&self.meters(), &self.0.settings.labels)
    }

    pub(crate) fn start(settings: MonitorSettings, registry: &Registry) -> Self {
        let shared = Arc::new_cyclic(|this: &Weak<Shared>| {
            let (this, mut events) = (this.clone(), registry.events());
            if !settings.success_events {
                events = events.notable();
            }
            Shared {
                _subscription: events.subscribe(move |event| {
                    if let Some(shared) = this.upgrade() {
                        shared.on_event(event);
                    }
                }),
                registry: registry.clone(),
                settings,
                started: SystemTime::now(),
                #[cfg(feature = "axum_0_8")]
                recorder: Recorder::start(),
            }
        });
        for pipeline in registry.pipelines() {
            shared.watch(&pipeline);
        }
        Self(shared)
    }

    pub(crate) fn inventory(&self) -> Inventory {
        #[cfg(feature = "axum_0_8")]
        {
            self.0.forget_evicted_keys();
            self.0.renew_subscriptions();
        }
        Inventory::of(&self.0.registry, self.0.settings.keys_shown, None)
    }

    pub(crate) fn inventory_with(&self, filter: PolicyFilter<'_>) -> Inventory {
        Inventory::of(&self.0.registry, self.0.settings.keys_shown, Some(filter))
    }

    /// An inventory that has the policy published as `name`, even if its key is not among those
    /// shown.
    #[cfg(feature = "axum_0_8")]
    pub(crate) fn inventory_including(&self, name: &str) -> Inventory {
        self.inventory_with(&|_, policy| seawall::redacted_name(policy.name()) == name)
    }
}

impl Shared {
    fn watch(self: &Arc<Self>, pipeline: &Pipeline) {
        pipeline.measure_latency();
        #[cfg(feature = "axum_0_8")]
        self.subscribe_for_events(pipeline);
    }

    fn on_event(self: &Arc<Self>, event: &Event) {
        if !matches!(event.kind(), EventKind::Added { .. }) {
            #[cfg(feature = "axum_0_8")]
            self.record(event);
        } else if let Some(pipeline) = self.registry.get(event.policy()) {
            self.watch(&pipeline);
        }
    }
}

impl From<&Registry> for Monitor {
    fn from(registry: &Registry) -> Self {
        Self::new(registry)
    }
}

impl From<&Monitor> for Monitor {
    fn from(monitor: &Monitor) -> Self {
        monitor.clone()
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Monitor").field(&self.0.settings).finish()
    }
}
