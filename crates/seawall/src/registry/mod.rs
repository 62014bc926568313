//! Pipelines by name.

#[cfg(feature = "macros")]
pub mod attribute;
#[cfg(feature = "cache")]
mod caches;
#[cfg(feature = "macros")]
mod installed;
mod keyed;
mod settings;

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::{fmt, mem};

#[cfg(feature = "macros")]
pub use installed::AlreadyInstalled;
pub use settings::RegistrySettings;

use crate::base::{AfterUnlock, Nanos};
use crate::engine::StageList;
use crate::model::{Checker, Name, PolicyKind, SettingsError};
use crate::observe::{Event, EventKind, Events, LazyEmitter, Level};
use crate::pipeline::{Groups, KeyedPipelines, Pipeline, PipelineSettings, Policy};
use crate::time::Clock;

/// An application's pipelines, by name. The same name always gives the same state.
///
/// ```
/// use seawall::{PipelineSettings, PolicyKind, RateLimiter, Registry};
///
/// let quota = RateLimiter::builder().limit(5);
/// let standard = PipelineSettings::standard();
/// let registry = Registry::builder()
///     .pipeline("sms", standard.clone().insert_inside(PolicyKind::CircuitBreaker, quota))
///     .defaults(standard)
///     .build()?;
/// let _log = registry.events().notable().subscribe(|event| eprintln!("{event}"));
///
/// assert!(registry.pipeline("sms")?.rate_limiter().is_some());
/// assert!(registry.pipeline("email")?.rate_limiter().is_none());
/// assert_eq!(registry.pipelines().len(), 2);
/// # Ok::<(), seawall::SettingsError>(())
/// ```
///
/// It keeps every pipeline until that is removed, so its names should come from the program and
/// not from its input. Clones share their pipelines.
#[derive(Clone)]
pub struct Registry(Arc<Shared>);

struct Shared {
    clock: Clock,
    emitter: Arc<LazyEmitter>,
    contents: RwLock<Contents>,
    /// How many pipelines have left it.
    removals: AtomicU64,
}

struct Contents {
    settings: Arc<RegistrySettings>,
    entries: BTreeMap<Name, Entry>,
    /// Those whose names new settings have refused. They come back if later settings allow them.
    retired: BTreeMap<Name, Entry>,
    groups: Groups,
    #[cfg(feature = "cache")]
    caches: BTreeMap<Name, caches::Entry>,
    #[cfg(feature = "cache")]
    retired_caches: BTreeMap<Name, crate::cache::Cache>,
}

struct Entry {
    pipeline: Pipeline,
    /// It was built from the registry's settings, and follows them.
    is_managed: bool,
    keyed: Option<KeyedPipelines>,
    /// Keys of another type would never be equal, and so would get a second quota.
    key_type: Option<TypeId>,
}

impl Registry {
    /// The default settings, to be changed and then built.
    pub fn builder() -> RegistrySettings {
        RegistrySettings::default()
    }

    /// A registry in which every name is a [standard pipeline](Pipeline::standard), and every
    /// cache has the default settings.
    pub fn standard() -> Self {
        let settings = Self::builder().defaults(PipelineSettings::standard());
        #[cfg(feature = "cache")]
        let settings = settings.cache_defaults(crate::cache::Cache::builder());
        Self::empty(&Clock::system(), settings)
    }

    /// The pipeline of this name, which is created if need be.
    ///
    /// # Errors
    ///
    /// If the name is not declared and there are no defaults, or the factory's settings are bad.
    pub fn pipeline(&self, name: &str) -> Result<Pipeline, SettingsError> {
        loop {
            let contents = self.read();
            if let Some(entry) = contents.entries.get(name) {
                return Ok(entry.pipeline.clone());
            }
            let consulted = Arc::clone(&contents.settings);
            drop(contents);
            let settings = consulted.resolve(name, &self.0.clock)?;
            let settings = settings.ok_or_else(|| {
                SettingsError::undeclared(PolicyKind::Pipeline, name, consulted.declared.keys())
            })?;

            let mut contents = self.write();
            if Arc::ptr_eq(&contents.settings, &consulted) && !contents.entries.contains_key(name) {
                let (pipeline, after_unlock) = self.create(&mut contents, name, settings, false);
                drop(contents);
                after_unlock();
                return Ok(pipeline);
            }
        }
    }

    /// The pipeline of this name, if it exists. This never creates one.
    pub fn get(&self, name: &str) -> Option<Pipeline> {
        Some(self.read().entries.get(name)?.pipeline.clone())
    }

    /// All its pipelines, in the order of their names.
    pub fn pipelines(&self) -> Vec<Pipeline> {
        let contents = self.read();
        contents
            .entries
            .values()
            .map(|entry| entry.pipeline.clone())
            .collect()
    }

    /// Adds a pipeline that was built elsewhere, and returns the one whose name it takes over.
    /// New settings for the registry leave it alone, unless they declare that name.
    pub fn insert(&self, pipeline: &Pipeline) -> Option<Pipeline> {
        let mut contents = self.write();
        let retired = contents.retired.remove(pipeline.name());
        let removed = self.take(&mut contents, pipeline.name());
        let added = self.add(&mut contents, Entry::new(pipeline.clone(), false));
        drop(contents);
        drop(retired);
        let removed = removed.map(finish_removal);
        added();
        removed
    }

    /// Forgets a pipeline. Handles to it keep working, and its name starts afresh.
    pub fn remove(&self, name: &str) -> Option<Pipeline> {
        let mut contents = self.write();
        let (retired, removed) = (
            contents.retired.remove(name),
            self.take(&mut contents, name),
        );
        drop(contents);
        drop(retired);
        removed.map(finish_removal)
    }

    /// Additions and removals, with the events of all its pipelines and caches.
    pub fn events(&self) -> Events<'_> {
        let contents = self.read();
        let children = contents.entries.values().flat_map(Entry::events);
        #[cfg(feature = "cache")]
        let children = children.chain(contents.caches.values().map(|entry| entry.cache.events()));
        (self.0.emitter).events(children)
    }

    /// The clock of the pipelines that it creates.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// Its current settings.
    pub fn settings(&self) -> RegistrySettings {
        RegistrySettings::clone(&self.read().settings)
    }

    /// Takes new settings while it is in use, and [passes them on](Pipeline::reconfigure) to the
    /// pipelines that it created. One whose name the new settings refuse is removed, and comes back with its
    /// handles and its state if later settings allow the name again.
    ///
    /// # Errors
    ///
    /// Every problem with the settings. Nothing is changed then.
    pub fn reconfigure(&self, settings: RegistrySettings) -> Result<(), SettingsError> {
        self.reconfigure_except(settings, [])
    }

    /// Like [`reconfigure`](Self::reconfigure), but neither changes nor announces the existing
    /// pipelines that are named in `unchanged`.
    ///
    /// # Errors
    ///
    /// Every problem with the settings. Nothing is changed then.
    pub fn reconfigure_except<'a>(
        &self,
        settings: RegistrySettings,
        unchanged: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), SettingsError> {
        let unchanged: BTreeSet<_> = unchanged.into_iter().collect();
        let mut checker = Checker::new(PolicyKind::Pipeline, "");
        settings.check(&mut checker, &self.0.clock);
        let mut resolved = BTreeMap::new();
        // The factory runs outside the lock, while other threads may add more names.
        let mut contents = loop {
            let contents = self.write();
            let managed = contents
                .entries
                .iter()
                .filter(|(_, entry)| entry.is_managed);
            let names = managed
                .map(|(name, _)| name)
                .chain(contents.retired.keys())
                .chain(settings.declared.keys());
            let missing: Vec<Name> = names
                .filter(|name| !resolved.contains_key(*name))
                .cloned()
                .collect();
            if missing.is_empty() {
                break contents;
            }
            drop(contents);
            for name in missing {
                let stages = settings.resolve(&name, &self.0.clock);
                let stages = stages.map_err(|error| checker.include(Err(error)));
                resolved.insert(name, stages.unwrap_or_default());
            }
        };
        for (name, stages) in &settings.declared {
            if let Some(Entry {
                pipeline,
                is_managed: false,
                ..
            }) = contents.entries.get(name)
                && stages.check(name, &self.0.clock).is_ok()
            {
                checker.include(stages.check(name, pipeline.clock()));
            }
        }
        checker.finish()?;
        let replaced = mem::replace(&mut contents.settings, Arc::new(settings));
        let changes = resolved.into_iter();
        let after_unlock: Vec<_> = changes
            .map(|(name, stages)| -> AfterUnlock {
                match unchanged.contains(&*name) && contents.entries.contains_key(&name) {
                    true => Box::new(|| drop(stages)),
                    false => self.apply(&mut contents, &name, stages),
                }
            })
            .collect();
        let of_keys = contents.apply_key_limits(&replaced);
        let unused = contents.take_unused(self.0.clock.now());
        #[cfg(feature = "cache")]
        let of_caches = self.apply_to_caches(&mut contents);
        drop(contents);
        after_unlock
            .into_iter()
            .chain(of_keys)
            .for_each(|work| work());
        #[cfg(feature = "cache")]
        of_caches();
        drop((replaced, unused));
        Ok(())
    }

    fn apply(
        &self,
        contents: &mut Contents,
        name: &str,
        stages: Option<PipelineSettings>,
    ) -> AfterUnlock {
        let is_declared = contents.settings.declared.contains_key(name);
        let entry = contents.entries.get(name);
        let follows = entry.is_some_and(|entry| entry.is_managed || is_declared);
        let is_wanted = entry.is_none() && (is_declared || contents.retired.contains_key(name));
        match stages {
            Some(mut stages) if follows => {
                let of_groups = contents.groups.fill(&mut stages, &self.0.clock, true);
                both(of_groups, contents.entries[name].adopt(stages))
            }
            Some(stages) if is_wanted => self.create(contents, name, stages, true).1,
            None if follows => {
                let (entry, announce) = self.take(contents, name).expect("it has just been seen");
                contents.retired.insert(name.into(), entry);
                announce
            }
            unused => Box::new(|| drop(unused)),
        }
    }

    /// Adds a managed pipeline, which is the retired one if there is one of that name.
    fn create(
        &self,
        contents: &mut Contents,
        name: &str,
        mut stages: PipelineSettings,
        are_new: bool,
    ) -> (Pipeline, AfterUnlock) {
        let mut after_unlock = contents.groups.fill(&mut stages, &self.0.clock, are_new);
        let entry = match contents.retired.remove(name) {
            Some(entry) => {
                after_unlock = both(after_unlock, entry.adopt(stages));
                if let Some(keyed) = &entry.keyed {
                    let limit = contents.settings.key_limit_of(name);
                    after_unlock = both(after_unlock, keyed.follow(|it| limit.over(it)));
                }
                entry
            }
            None => Entry::new(Pipeline::create(name, &self.0.clock, stages), true),
        };
        (
            entry.pipeline.clone(),
            both(after_unlock, self.add(contents, entry)),
        )
    }

    fn empty(clock: &Clock, settings: RegistrySettings) -> Self {
        Self(Arc::new(Shared {
            clock: clock.clone(),
            emitter: Arc::default(),
            removals: AtomicU64::new(0),
            contents: RwLock::new(Contents {
                settings: Arc::new(settings),
                entries: BTreeMap::new(),
                retired: BTreeMap::new(),
                groups: Groups::default(),
                #[cfg(feature = "cache")]
                caches: BTreeMap::new(),
                #[cfg(feature = "cache")]
                retired_caches: BTreeMap::new(),
            }),
        }))
    }

    fn add(&self, contents: &mut Contents, entry: Entry) -> AfterUnlock {
        self.0.emitter.adopt(|| entry.pipeline.events());
        if let Some(keyed) = &entry.keyed {
            self.0.emitter.adopt(|| keyed.events());
        }
        let announcement = self.announcement(&entry.pipeline, EventKind::Added);
        contents
            .entries
            .insert(entry.pipeline.owner().name.clone(), entry);
        announcement
    }

    fn take(&self, contents: &mut Contents, name: &str) -> Option<(Entry, AfterUnlock)> {
        let entry = contents.entries.remove(name)?;
        self.0.removals.fetch_add(1, Relaxed);
        self.0.emitter.disown(&entry.pipeline.owner().emitter);
        if let Some(keyed) = &entry.keyed {
            self.0.emitter.disown(&keyed.identity().emitter);
        }
        let announce = self.announcement(&entry.pipeline, EventKind::Removed);
        Some((entry, announce))
    }

    fn announcement(&self, pipeline: &Pipeline, kind: EventKind) -> AfterUnlock {
        let event = Event::new(pipeline.owner(), pipeline.clock().now(), kind.into());
        let emitter = Arc::clone(&self.0.emitter);
        Box::new(move || emitter.deliver(Level::Notable, || event))
    }

    fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.0
            .contents
            .read()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Contents> {
        self.0
            .contents
            .write()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents {
    /// Takes out the retired pipelines and the groups that nobody could tell from new ones.
    fn take_unused(&mut self, now: Nanos) -> (Vec<(Name, Entry)>, Vec<Policy>) {
        let is_unused =
            |_: &Name, it: &mut Entry| it.keyed.is_none() && it.pipeline.kept_until(now) <= now;
        let pipelines = self.retired.extract_if(.., is_unused).collect();
        let [current, retired] =
            [&self.entries, &self.retired].map(|it| it.values().map(|entry| &entry.pipeline));
        (pipelines, self.groups.take_unused(current, retired, now))
    }
}

impl Entry {
    fn new(pipeline: Pipeline, is_managed: bool) -> Self {
        Self {
            pipeline,
            is_managed,
            keyed: None,
            key_type: None,
        }
    }

    fn events(&self) -> impl Iterator<Item = Events<'_>> {
        let of_keys = self.keyed.as_ref().map(KeyedPipelines::events);
        [self.pipeline.events()].into_iter().chain(of_keys)
    }

    fn adopt(&self, stages: PipelineSettings) -> AfterUnlock {
        let of_keys =
            (self.keyed.as_ref()).map(|keyed| keyed.follow(|it| it.pipeline(stages.clone())));
        let own = self.pipeline.adopt(stages);
        Box::new(|| [own].into_iter().chain(of_keys).for_each(|work| work()))
    }
}

fn finish_removal((entry, announce): (Entry, AfterUnlock)) -> Pipeline {
    announce();
    entry.pipeline
}

fn both(first: AfterUnlock, second: AfterUnlock) -> AfterUnlock {
    Box::new(|| [first, second].into_iter().for_each(|work| work()))
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registry").field(&self.pipelines()).finish()
    }
}
