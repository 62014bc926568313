//! Shows what a [`Registry`](seawall::Registry) of pipelines is doing: Resilience4j's Actuator routes
//! and Prometheus series, and a live dashboard.
//!
//! ```
//! use seawall_monitor::axum_0_8::Routes;
//!
//! let registry = seawall::Registry::standard();
//! // Now open /actuator/dashboard, or scrape /actuator/prometheus.
//! let app: axum::Router = axum::Router::new().merge(Routes::all(&registry));
//! ```
//!
//! A [`Monitor`] takes the settings: labels, the health check, and which events to keep. No route
//! shows an error's message unless [`error_messages`](MonitorSettings::error_messages) is on.
//! `docs/monitoring.md` in the repository lists every route, series and limit.
//!
//! # Features
//!
//! | Feature | What it adds |
//! |---|---|
//! | `axum_0_8`, on by default | the routes, the dashboard and the events that they show |
//! | `config` | settings and reload counts from the files of `seawall-config` |
//! | `metrics_0_25` | every meter, through the `metrics` crate |
//! | `opentelemetry_0_33` | every meter, through an OpenTelemetry meter provider |
//! | `prometheus_0_14` | a collector for a registry of the `prometheus` crate |
//! | `prometheus_client_0_26` | a collector for a registry of the `prometheus-client` crate |

// On docs.rs, each item says which feature it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "axum_0_8")]
mod actuator;
#[cfg(feature = "axum_0_8")]
pub mod axum_0_8;
#[cfg(feature = "axum_0_8")]
pub mod dashboard;
#[cfg(feature = "axum_0_8")]
mod feed;
mod files;
mod health;
mod inventory;
#[cfg(feature = "axum_0_8")]
mod journal;
mod meters;
#[cfg(feature = "metrics_0_25")]
pub mod metrics_0_25;
mod monitor;
#[cfg(feature = "opentelemetry_0_33")]
pub mod opentelemetry_0_33;
#[cfg(feature = "prometheus_0_14")]
pub mod prometheus_0_14;
#[cfg(feature = "prometheus_client_0_26")]
pub mod prometheus_client_0_26;
#[cfg(feature = "axum_0_8")]
mod recorder;
mod route;
mod settings;

pub use monitor::Monitor;
pub use route::{ParseRouteError, Route};
pub use settings::{HealthRole, MonitorError, MonitorSettings};

/// Cuts text from outside the monitor to 500 bytes, so that what is kept of it has a bound.
#[cfg(feature = "axum_0_8")]
fn shorten(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(500)) {
        (whole, "") => whole.to_owned(),
        (start, _) => format!("{start}…"),
    }
}

/// No user code runs under our locks, so none is left half-updated.
#[cfg(any(feature = "axum_0_8", feature = "opentelemetry_0_33"))]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
