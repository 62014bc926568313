//! What to load, and what the names in it mean.

use std::fmt;
use std::path::PathBuf;

use seawall::{ErrorKind, RegistrySettings};
use serde::{Deserialize, Deserializer};

use crate::diagnostic::ConfigError;
use crate::kinds::Kinds;
use crate::layers::{Input, Layers};
use crate::registry::{CheckReport, Config};
use crate::syntax::Raw;
use crate::tables::store::StoreConfig;
use crate::tree::Environment;

/// Says which files to load, and what the names in them mean.
///
/// Later files override earlier ones key by key. Above them come the files of the active profiles,
/// then the environment, then [`set`](Self::set).
///
/// ```
/// use std::io;
/// use seawall::ErrorKind;
/// use seawall_config::Config;
///
/// let refused = ErrorKind::matching("refused", |error: &io::Error| {
///     error.kind() == io::ErrorKind::ConnectionRefused
/// });
/// let config = Config::loader()
///     .text("seawall.yml", "seawall.pipelines.feed.retry: {retry-exceptions: [refused, timeout]}")
///     .error_kind(refused)
///     .load()?;
/// assert!(config.pipeline("feed").is_some());
/// # Ok::<(), seawall_config::ConfigError>(())
/// ```
#[derive(Clone)]
#[must_use = "a loader does nothing until it is asked to load"]
pub struct Loader {
    pub(crate) layers: Layers,
    pub(crate) kinds: Kinds,
    pub(crate) base: RegistrySettings,
    /// The store of the previous load, which a reload reuses if its settings have not changed.
    pub(crate) store: StoreConfig,
    pub(crate) denies_warnings: bool,
}

impl Loader {
    pub(crate) fn new() -> Self {
        let environment = Environment::of_process();
        Self {
            layers: Layers {
                environment,
                ..Layers::default()
            },
            kinds: Kinds::default(),
            base: RegistrySettings::default(),
            store: StoreConfig::default(),
            denies_warnings: false,
        }
    }

    /// Adds a `.yml`, `.yaml`, `.toml`, `.json` or `.properties` file. Any other name is read as YAML.
    /// A folder stands for the `application.*` and `seawall.*` files in it.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        self.input(Input::Path(path.into()))
    }

    /// Adds the text of a file with this name.
    pub fn text(self, name: &str, text: &str) -> Self {
        self.input(Input::Text(name.to_owned(), text.into()))
    }

    /// Adds settings that were deserialised with the application's own.
    pub fn section(self, section: Section) -> Self {
        self.input(Input::Section(section.0))
    }

    fn input(mut self, input: Input) -> Self {
        self.layers.inputs.push(input);
        self
    }

    /// Sets one dotted key above everything else, as a command line would.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.layers
            .overrides
            .push((key.to_owned(), value.to_owned()));
        self
    }

    /// Activates a profile, or several with commas between them, instead of those in
    /// `spring.profiles.active`. That switches on its documents, and `name-profile.*` beside each file.
    pub fn profile(mut self, name: &str) -> Self {
        self.layers.profiles.push(name.to_owned());
        self
    }

    /// Uses these variables for overrides and placeholders, instead of the process's.
    pub fn environment<N: Into<String>, V: Into<String>>(
        mut self,
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        self.layers.environment = Environment(variables.collect());
        self
    }

    /// Lets files list this kind by its name. It replaces a built-in kind of that name.
    pub fn error_kind(mut self, kind: ErrorKind) -> Self {
        let name = kind.name().to_owned();
        self.kinds.declare(&name, kind);
        self
    }

    /// Says which errors a Java exception, or a Java predicate of exceptions, stands for. A class that
    /// is declared several times stands for all those kinds.
    pub fn java_class(mut self, class: &str, kind: impl Into<ErrorKind>) -> Self {
        self.kinds.declare(class, kind.into());
        self
    }

    /// Leaves out a Java class or a kind that means nothing in this application. A list with nothing
    /// left in it is as if it were not set.
    pub fn waive(mut self, name: &str) -> Self {
        self.kinds.waive(name);
        self
    }

    /// Leaves out every unknown class and kind, each with a warning. This is for tools that read the
    /// files of an application which they are not part of.
    pub fn waive_all(mut self) -> Self {
        self.kinds.waives_all = true;
        self
    }

    /// Counts files with warnings as invalid, when they are loaded and when they are reloaded. A
    /// warning about an edit itself, such as one that removes a pipeline, does not stop a reload.
    pub fn deny_warnings(mut self) -> Self {
        self.denies_warnings = true;
        self
    }

    /// Registry settings from code, which the files add to and override pipeline by pipeline. Without
    /// this, a reload takes away what only the code had declared.
    pub fn on_top_of(mut self, base: RegistrySettings) -> Self {
        self.base = base;
        self
    }

    /// Reads everything.
    ///
    /// # Errors
    ///
    /// Every problem, if any is an error.
    pub fn load(&self) -> Result<Config, ConfigError> {
        self.check().into_config()
    }

    /// Reads as much as can be read, and says what is wrong with the rest.
    pub fn check(&self) -> CheckReport {
        CheckReport::read(self)
    }
}

/// What belongs beneath the key `seawall`, as a field of an application's own settings.
///
/// serde gives no positions, so its problems are reported by key alone.
///
/// ```
/// use seawall_config::{Config, Section};
///
/// #[derive(serde::Deserialize)]
/// struct Settings {
///     port: u16,
///     seawall: Section,
/// }
///
/// let json = r#"{"port": 80, "seawall": {"defaults": {"preset": "standard"}}}"#;
/// let settings: Settings = serde_json::from_str(json)?;
/// let registry = Config::loader().section(settings.seawall).load()?.registry()?;
/// assert!(registry.pipeline("anything")?.retry().is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A [`Config`] can be such a field too, if it names no error kinds of the application's.
#[derive(Clone)]
pub struct Section(Raw);

impl<'de> Deserialize<'de> for Section {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Raw::deserialize(deserializer).map(Self)
    }
}

/// Leaves out the texts and the environment, which may hold secrets.
impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").finish_non_exhaustive()
    }
}

impl fmt::Debug for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Section").finish_non_exhaustive()
    }
}
