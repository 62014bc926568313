//! The warnings that come from comparing the files before and after an edit.

use std::collections::{BTreeMap, HashSet};

use seawall::{BreakerState, Pipeline, Registry, StageSource};

use crate::diagnostic::{ConfigError, Diagnostic, Diagnostics, Severity, quoted};
use crate::registry::{Config, PipelineConfig};
use crate::source::Place;
use crate::tree::closest;

const LEFT: &str = "its handles keep their old settings, but it has left the registry and its \
                    metrics, and its name is now refused";
const FOLLOWS: &str = "its handles now get the defaults, or what code has declared for that name";
const UNDECLARED: &str = "unless code has defaults, undeclared names are now refused, and those \
                          in use keep their old settings but have left the registry and its metrics";

type Places = BTreeMap<String, Place>;

/// The error for files that have lost all their policies. It includes their warnings, which may
/// show the cause.
pub(crate) fn emptied(before: &Config, after: &Config) -> ConfigError {
    let message = "the files no longer hold any policies, so the earlier ones stay";
    let file = before.0.first_place().map(file_of);
    let mut diagnostics = vec![Diagnostic::new(Severity::Error, file.as_ref(), message)];
    let causes = after.warnings().iter().filter(|it| it.file().is_some());
    diagnostics.extend(causes.cloned());
    ConfigError { diagnostics }
}

/// `running` are the pipelines that `registry` had before it was given `after`.
pub(crate) fn warnings(
    before: &Config,
    after: &Config,
    running: &[Pipeline],
    registry: &Registry,
) -> Vec<Diagnostic> {
    let mut edit = Edit {
        before,
        after,
        diagnostics: Diagnostics::default(),
    };
    edit.check_declarations(running, registry);
    edit.check_defaults();
    (running.iter()).for_each(|pipeline| edit.check_keys_read_once(pipeline.name()));
    edit.check_store();
    edit.diagnostics.into_sorted()
}

/// Drops the line from a place in the old text, as it would point at something else in the new one.
fn file_of(place: &Place) -> Place {
    Place::new(place.source(), None)
}

struct Edit<'a> {
    before: &'a Config,
    after: &'a Config,
    diagnostics: Diagnostics,
}

impl Edit<'_> {
    fn check_declarations(&mut self, running: &[Pipeline], registry: &Registry) {
        let (old, new) = (&self.before.0, &self.after.0);
        let consequence = |stays| if stays { FOLLOWS } else { LEFT };
        let running: HashSet<_> = running.iter().map(Pipeline::name).collect();
        let of_pipeline =
            |name: &str| consequence(!running.contains(name) || registry.get(name).is_some());
        self.check_names("the pipeline", &old.places, &new.places, of_pipeline);

        let (old, new, caches) = (&old.extras, &new.extras, registry.caches());
        let caches: HashSet<_> = caches.iter().map(|cache| cache.name()).collect();
        let of_cache = |name: &str| match name {
            "default" => UNDECLARED,
            name => consequence(caches.contains(name)),
        };
        self.check_names("the cache", &old.cache_places, &new.cache_places, of_cache);
        for name in caches
            .iter()
            .filter(|name| old.is_shared_cache(name) != new.is_shared_cache(name))
        {
            let message = format_args!(
                "the change to `shared` does not move the entries of the cache {} if it is in use; restart",
                quoted(name)
            );
            self.diagnostics.warn(new.cache_places.get(*name), message);
        }
        let (old, new) = (&old.keyed_places, &new.keyed_places);
        self.check_names("the `keyed` entry", old, new, of_pipeline);
    }

    fn check_names(
        &mut self,
        what: &str,
        old: &Places,
        new: &Places,
        consequence: impl Fn(&str) -> &'static str,
    ) {
        let added = new.keys().filter(|name| !old.contains_key(*name));
        let added: Vec<_> = added.map(String::as_str).collect();
        for (name, was_at) in old.iter().filter(|(name, _)| !new.contains_key(*name)) {
            if self.diagnostics.is_full(Severity::Warning) {
                return;
            }
            let (place, hint) = match closest(name, added.iter().copied()) {
                Some(near) => {
                    let hint = format!("; is {} a misspelling of it?", quoted(near));
                    (new[near].clone(), hint)
                }
                None => (file_of(was_at), String::new()),
            };
            let (name, consequence) = (quoted(name), consequence(name));
            let message = format_args!("{what} {name} is no longer declared: {consequence}{hint}");
            self.diagnostics.warn(&place, message);
        }
    }

    fn check_defaults(&mut self) {
        if let (Some(was_at), None) = (&self.before.0.defaults_place, self.after.defaults()) {
            let message = format_args!("the defaults are no longer declared: {UNDECLARED}");
            self.diagnostics.warn(&file_of(was_at), message);
        }
    }

    fn check_keys_read_once(&mut self, name: &str) {
        let Some((old, new)) = self.before.pipeline(name).zip(self.after.pipeline(name)) else {
            return;
        };
        let report = &self.after.0;
        let place = report.places.get(name).or(report.defaults_place.as_ref());
        let keys = changed_http_keys(old, new);
        if !keys.is_empty() {
            let message = format_args!(
                "the change to `http.{}` of {} does not reach a client that is already built; \
                 build it again from the new configuration, or restart",
                keys.join("`, `http."),
                quoted(name)
            );
            self.diagnostics.warn(place, message);
        }
        if (initial_state(old).zip(initial_state(new))).is_some_and(|(old, new)| old != new) {
            let message = format_args!(
                "the change to `initial-state` of {} does not move a breaker that is already \
                 built; call its `transition_to`, or restart",
                quoted(name)
            );
            self.diagnostics.warn(place, message);
        }
    }

    fn check_store(&mut self) {
        let (old, new) = (&self.before.0.loader.store, &self.after.0.loader.store);
        if old.handle().is_some() && old.handle() != new.handle() {
            let place = new.place.clone().or(old.place.as_ref().map(file_of));
            let message = "the change to `store` reaches the files' own policies, but not a cache \
                           or a policy that code gave `Config::store`; build that again from the \
                           new configuration, or restart";
            self.diagnostics.warn(place.as_ref(), message);
        }
    }
}

fn changed_http_keys(old: &PipelineConfig, new: &PipelineConfig) -> Vec<&'static str> {
    if old.http() == new.http() {
        return Vec::new();
    }
    let [old, new] = [old, new].map(|it| it.http().cloned().unwrap_or_default());
    let (before, after) = (old.settings(), new.settings());
    let gone = before
        .iter()
        .filter(|old| after.iter().all(|new| new.key() != old.key()));
    let shown = (after.iter().filter(|it| !before.contains(it)))
        .chain(gone)
        .map(|it| it.key());
    let hidden = (old.base_url != new.base_url).then_some("base-url");
    hidden.into_iter().chain(shown).collect()
}

fn initial_state(pipeline: &PipelineConfig) -> Option<BreakerState> {
    pipeline
        .core_stages()
        .find_map(|stage| match stage.source() {
            StageSource::CircuitBreaker(breaker) => Some(breaker.get_initial_state()),
            _ => None,
        })
}
