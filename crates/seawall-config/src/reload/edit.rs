//! The warnings that come from comparing the files before and after an edit.

use std::collections::{BTreeMap, HashSet};

use seawall::{Pipeline, Registry, Stage};

use crate::diagnostic::{Diagnostic, Diagnostics, Severity, quoted};
use crate::registry::{Config, PipelineConfig};
use crate::source::Place;
use crate::tree::closest;

const LEFT: &str = "its handles keep their old settings, but it has left the registry and its \
                    metrics, and its name is refused until it is declared again";
const FOLLOWS: &str = "its handles now get the defaults, or what code has declared for that name";
const UNDECLARED: &str = "unless code has defaults, undeclared names are now refused, and those \
                          in use keep their old settings but have left the registry and its metrics";

type Places = BTreeMap<String, Place>;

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
    edit.check_files();
    edit.check_pipelines(running);
    edit.check_store();
    edit.diagnostics.into_sorted()
}

/// Drops the line from a place in the old text, as it would point at something else in the new one.
pub(super) fn file_of(place: &Place) -> Place {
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

    fn check_files(&mut self) {
        for (old, new) in self.before.0.snapshot.paired_with(&self.after.0.snapshot) {
            if new.is_none() {
                let message = "this file is no longer read, so what it set no longer holds";
                self.diagnostics.warn(&Place::new(old, None), message);
            }
        }
    }

    /// A name that has lost its declaration has a warning of its own, and one that has never had any shares
    /// that of the defaults.
    fn check_pipelines(&mut self, running: &[Pipeline]) {
        let (old, new) = (&self.before.0, &self.after.0);
        if let Some(pair) = old.defaults().zip(new.defaults()) {
            self.compare("the defaults", pair, new.defaults_place.as_ref());
        }
        for name in running.iter().map(Pipeline::name) {
            let place = new.places.get(name);
            if (place.is_some() || old.on_demand.contains_key(name))
                && let Some(pair) = old.resolve(name).zip(new.resolve(name))
            {
                self.compare(&format!("the pipeline {}", quoted(name)), pair, place);
            }
        }
    }

    fn compare(
        &mut self,
        what: &str,
        (old, new): (&PipelineConfig, &PipelineConfig),
        place: Option<&Place>,
    ) {
        for stage in old.core_stages() {
            let is_same =
                |other: &&Stage| (other.kind(), other.label()) == (stage.kind(), stage.label());
            let policy = match stage.label() {
                Some(label) => format!("the {} `{label}`", stage.kind()),
                None => format!("the {}", stage.kind()),
            };
            match new.core_stages().find(is_same) {
                None => self
                    .diagnostics
                    .warn(place, format_args!("{policy} is removed from {what}")),
                Some(other) if other.group() != stage.group() && !keeps_state(stage) => {
                    let message = format_args!(
                        "{policy} of {what} has changed its group, and leaves its state behind"
                    );
                    self.diagnostics.warn(place, message);
                }
                Some(_) => {}
            }
        }
        let connect_timeout = |it: &PipelineConfig| it.http()?.connect_timeout;
        if connect_timeout(old) != connect_timeout(new) {
            let message = format_args!(
                "the new `http.connect-timeout` of {what} reaches a client from `NamedClient::from_config`; one \
                 that code has built keeps its connector until it is built again"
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

/// What a rate limiter has spent goes with it, unless that is in a store, under its earlier name.
fn keeps_state(stage: &Stage) -> bool {
    matches!(stage.source(), seawall::StageSource::RateLimiter(limiter) if limiter.get_shared().is_none())
}
