//! Reads the tree in every format, and keeps all that was found.

use std::collections::BTreeMap;

use seawall::PolicyKind;

use crate::diagnostic::{ConfigError, Diagnostic, Diagnostics, Severity, quoted};
use crate::formats::{self, hystrix, native, resilience4j};
use crate::keys::{Reader, Setting};
use crate::layers::Snapshot;
use crate::registry::builder::Builder;
use crate::registry::{Config, Loader, PipelineConfig};
use crate::source::Place;
use crate::tables::effective::balancer_of;
use crate::tables::extras::Extras;
use crate::tables::store::{StoreConfig, stores_of};
use crate::tree::Placeholders;

/// The pipelines of some files and their problems, whether or not they are valid. A bad value is
/// left at its default.
///
/// It serialises as `seawall check --json` prints it.
#[derive(Clone, Debug)]
#[must_use = "the files may be invalid"]
pub struct CheckReport {
    pub(crate) named: BTreeMap<String, PipelineConfig>,
    pub(crate) undeclared: Option<PipelineConfig>,
    /// What some names get if they are asked for: Resilience4j's templates, and Hystrix's pools.
    pub(crate) on_demand: BTreeMap<String, PipelineConfig>,
    pub(crate) tags: Vec<(PolicyKind, String, String)>,
    /// Where each of the named pipelines is declared.
    pub(crate) places: BTreeMap<String, Place>,
    pub(crate) defaults_place: Option<Place>,
    pub(crate) extras: Extras,
    pub(crate) diagnostics: Vec<Diagnostic>,
    pub(crate) loader: Loader,
    pub(crate) snapshot: Snapshot,
}

impl CheckReport {
    pub(crate) fn read(loader: &Loader) -> Self {
        let mut diagnostics = Diagnostics::default();
        let (tree, snapshot) = loader.layers.read(&mut diagnostics);
        let mut report = Self {
            named: BTreeMap::new(),
            undeclared: None,
            on_demand: BTreeMap::new(),
            tags: Vec::new(),
            places: BTreeMap::new(),
            defaults_place: None,
            extras: Extras::default(),
            diagnostics: Vec::new(),
            loader: loader.clone(),
            snapshot,
        };
        let mut reader = Reader {
            diagnostics: &mut diagnostics,
            kinds: &loader.kinds,
            placeholders: Placeholders::new(&tree, &loader.layers.environment),
            strictness: Severity::Error,
        };
        let store = tree.child("seawall").and_then(|ours| ours.child("store"));
        let store = store.map(|node| StoreConfig::read(node, &loader.store, &mut reader));
        let store = store.unwrap_or_default();
        let mut builder = Builder::new(&store);
        for format in formats::ALL {
            if let Some(section) = tree.child(format.root) {
                reader.strictness = format.strictness;
                (format.read)(section, &mut reader, &mut |name, draft, reader| {
                    if let Some(name) = name.filter(|_| draft.is_on_demand) {
                        let pipeline = builder.template(format.root, draft, reader);
                        report
                            .on_demand
                            .extend(pipeline.map(|it| (name.to_owned(), it)));
                        return;
                    }
                    let place = draft.place.clone();
                    let pipeline = builder.pipeline(format.root, draft, reader);
                    report.add(name, pipeline, &place, reader.diagnostics);
                });
            }
        }
        if let Some(section) = tree.child(resilience4j::FORMAT.root) {
            report.tags = resilience4j::tags(section, &mut reader);
        }
        report.loader.store = store;
        if let Some(section) = tree.child(native::FORMAT.root) {
            reader.strictness = native::FORMAT.strictness;
            let has_pipeline =
                |name: &str| report.undeclared.is_some() || report.named.contains_key(name);
            report.extras = Extras::read(section, has_pipeline, &mut reader);
        }
        if report.loader.store.place.is_none() {
            report.extras.refuse_shared_caches(&mut diagnostics);
        }
        report.warn_of_unused_store(&mut diagnostics);
        formats::roots::check(&tree, !report.is_empty(), &mut diagnostics);
        report.diagnostics = diagnostics.into_sorted();
        report
    }

    fn add(
        &mut self,
        name: Option<&str>,
        pipeline: PipelineConfig,
        place: &Place,
        diagnostics: &mut Diagnostics,
    ) {
        let format = pipeline.format();
        let (winner, what) = match name {
            None => {
                self.defaults_place.get_or_insert_with(|| place.clone());
                let what = "what undeclared names get".to_owned();
                (self.undeclared.get_or_insert(pipeline), what)
            }
            Some(name) => {
                self.places.entry(name.to_owned()).or_insert(place.clone());
                let what = format!("the pipeline {}", quoted(name));
                (self.named.entry(name.to_owned()).or_insert(pipeline), what)
            }
        };
        if winner.format() != format {
            let message = format_args!("`{}` also sets {what}, and wins", winner.format());
            diagnostics.warn(place, message);
        }
    }

    /// What a name gets: its own settings, those of its Hystrix group, or the defaults.
    pub(crate) fn resolve(&self, name: &str) -> Option<&PipelineConfig> {
        let own = self.named.get(name).or(self.on_demand.get(name));
        let of_group = || self.hystrix_pool(hystrix::group_of(name));
        own.or_else(of_group).or(self.undeclared.as_ref())
    }

    /// The default command with this pool, if undeclared names are Hystrix's commands.
    fn hystrix_pool(&self, name: &str) -> Option<&PipelineConfig> {
        let is_hystrix = |it: &&PipelineConfig| it.format() == hystrix::FORMAT.root;
        self.undeclared.as_ref().filter(is_hystrix)?;
        self.on_demand.get(name).filter(is_hystrix)
    }

    fn warn_of_unused_store(&self, diagnostics: &mut Diagnostics) {
        let store = &self.loader.store;
        let is_local = |(_, it): (_, &PipelineConfig)| stores_of(it.settings()).is_empty();
        if store.handle().is_some()
            && self.caches().next().is_none()
            && self.pipelines().all(is_local)
        {
            let message = "no policy has `shared: true`, so each node keeps to limits of its own";
            diagnostics.warn(store.place.as_ref(), message);
        }
    }

    /// The settings of the store, with its address in place of its URLs and without its password.
    /// They are empty if there is none.
    pub fn store_settings(&self) -> &[Setting] {
        &self.loader.store.settings
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.named.is_empty() && self.undeclared.is_none() && self.extras.is_empty()
    }

    /// The place of some declaration, or `None` if the files declare nothing.
    pub(crate) fn first_place(&self) -> Option<&Place> {
        let named = [
            &self.places,
            &self.extras.cache_places,
            &self.extras.keyed_places,
        ];
        let mut places = named.into_iter().flat_map(BTreeMap::values);
        self.defaults_place.as_ref().or(places.next())
    }

    /// Whether the two differ only in how they are written.
    pub(crate) fn is_equivalent_to(&self, other: &Self) -> bool {
        let shown = |report: &Self| {
            let mut json = serde_json::to_value(report).unwrap_or_default();
            json["on-demand"] = serde_json::to_value(&report.on_demand).unwrap_or_default();
            json["diagnostics"] = report.diagnostics.iter().map(Diagnostic::message).collect();
            json
        };
        // The JSON leaves out base URLs and passwords, so those are compared separately.
        let mut pairs = self.pipelines().zip(other.pipelines());
        pairs.all(|((_, one), (_, other))| {
            one.http() == other.http()
                && balancer_of(one.settings()) == balancer_of(other.settings())
        }) && self.loader.store.handle() == other.loader.store.handle()
            && self.tags == other.tags
            && shown(self) == shown(other)
    }

    /// Whether no problem is an error, or a warning that the loader denies.
    pub fn is_valid(&self) -> bool {
        let is_allowed = |problem: &Diagnostic| {
            problem.severity() == Severity::Warning && !self.loader.denies_warnings
        };
        self.diagnostics.iter().all(is_allowed)
    }

    /// Every problem, in the order of their files and lines.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// The declared pipelines by name, and then what undeclared names get, as `default`. If a
    /// Resilience4j instance has that name as well, it is listed as `instances.default`.
    pub fn pipelines(&self) -> impl Iterator<Item = (&str, &PipelineConfig)> {
        let named = self
            .named
            .iter()
            .map(|(name, pipeline)| match name.as_str() {
                "default" if self.undeclared.is_some() => ("instances.default", pipeline),
                name => (name, pipeline),
            });
        named.chain(self.undeclared.iter().map(|pipeline| ("default", pipeline)))
    }

    /// What undeclared names get, if they are not refused.
    pub fn defaults(&self) -> Option<&PipelineConfig> {
        self.undeclared.as_ref()
    }

    /// The effective settings of each cache. What undeclared names get is `default`.
    pub fn caches(&self) -> impl Iterator<Item = (&str, Vec<Setting>)> {
        self.extras.caches()
    }

    /// The effective limits of the keyed pipelines that the files name.
    pub fn keyed(&self) -> impl Iterator<Item = (&str, Vec<Setting>)> {
        self.extras.keyed()
    }

    /// The configuration, if it is valid.
    ///
    /// # Errors
    ///
    /// Every problem, if any is an error.
    pub fn into_config(self) -> Result<Config, ConfigError> {
        match self.is_valid() {
            true => Ok(Config::new(self)),
            false => Err(ConfigError {
                diagnostics: self.diagnostics,
            }),
        }
    }
}
