//! Seawall's policies from files, with live reload and checks.
//!
//! ```
//! use seawall_config::Config;
//!
//! let file = "
//! seawall:
//!   pipelines:
//!     partner:
//!       rate-limiter: {limit-for-period: 50, limit-refresh-period: 1s, timeout-duration: 0s}
//!       retry: {max-attempts: 3, wait-duration: 100ms}
//! ";
//! let config = Config::loader().text("seawall.yml", file).load()?; // or Config::load("seawall.yml")
//! let partner = config.registry()?.pipeline("partner")?;
//! assert_eq!(partner.call(|| "42".parse::<u32>())?, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Files are YAML, TOML, JSON or `.properties`. Beside `seawall`, they may hold the sections of
//! Resilience4j, Firefly, Riptide and Hystrix, with Spring's profiles, placeholders and environment
//! overrides.
//!
//! - [`Loader`] says which files to read, and what the error names in them mean.
//! - [`Config`] builds a registry, and a [`Watcher`] keeps that in step with the files.
//! - Every problem is a [`Diagnostic`] with its file, line and key.
//! - [`Analysis`] gives a pipeline's worst case, and [`EffectiveSettings`] a policy's keys and values.
//!
//! | Feature | Adds |
//! |---|---|
//! | `redis` | The keys `store` and `shared`, through which a fleet shares its policies |
//! | `simulate` | `ScenarioFile`, which reads the scenarios of `seawall-simulate` |

// On docs.rs, each item says which feature it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]

// The layers, lowest first. Each imports only from those before it, and never through the
// re-exports at the end.

// A file's text, places in it, and the limits on input.
mod source;
// Errors and warnings, with their snippets.
mod diagnostic;
// The parsers of YAML, TOML, JSON and `.properties`.
mod syntax;
// The tree of keys, and the placeholders in its values.
mod tree;
// The names of error kinds and of Java classes.
mod kinds;
// How a key is described, and how a mapping of keys is read.
mod keys;
// Our own keys for each policy, and their links to the core's settings.
mod tables;
// Our format and four others, each read into drafts in our own keys.
mod formats;
// Files, profiles and variables, merged into one tree. That takes each format's keys.
mod layers;
// A pipeline's worst case, and the settings that defeat each other.
mod analysis;
// Loading, and giving the result to a registry.
mod registry;
// The watcher.
mod reload;
// The scenario files of the simulator.
#[cfg(feature = "simulate")]
mod scenario_file;

#[cfg(all(test, feature = "redis", feature = "simulate"))]
mod released;

pub use analysis::{Analysis, Finding};
pub use diagnostic::{ConfigError, Diagnostic, Severity};
pub use formats::schema::json_schema;
pub use keys::{Setting, SettingValue};
pub use registry::{CheckReport, Config, Latest, Loader, PipelineConfig, Section};
pub use reload::{ReloadMetrics, Watcher};
#[cfg(feature = "simulate")]
pub use scenario_file::ScenarioFile;
pub use tables::{EffectiveSettings, HttpConfig, MonitoringConfig, UrlResolution};
