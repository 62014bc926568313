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

use crate::base::AfterUnlock;
use crate::engine::StageList;
use crate::model::{Checker, Name, PolicyKind, SettingsError};
use crate::observe::{Event, EventKind, Events, LazyEmitter, Level};
use crate::pipeline::{KeyedPipelines, Pipeline, PipelineSettings};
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
    #[cfg(feature = "cache")]
    caches: BTreeMap<Name, caches::Entry>,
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
            let pipeline = Pipeline::create(name, &self.0.clock, settings);

            let mut contents = self.write();
            if Arc::ptr_eq(&contents.settings, &consulted) && !contents.entries.contains_key(name) {
                let after_unlock = self.add(&mut contents, &pipeline, true);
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
        let removed = self.take(&mut contents, pipeline.name());
        let added = self.add(&mut contents, pipeline, false);
        drop(contents);
        let removed = removed.map(finish_removal);
        added();
        removed
    }

    /// Forgets a pipeline. Handles to it keep working, and its name starts afresh.
    pub fn remove(&self, name: &str) -> Option<Pipeline> {
        let removed = self.take(&mut self.write(), name);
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
    /// pipelines that it created. One whose name the new settings refuse is removed.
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
        #[cfg(feature = "cache")]
        let of_caches = self.apply_to_caches(&mut contents);
        drop(contents);
        after_unlock
            .into_iter()
            .chain(of_keys)
            .for_each(|work| work());
        #[cfg(feature = "cache")]
        of_caches();
        drop(replaced);
        Ok(())
    }

    fn apply(
        &self,
        contents: &mut Contents,
        name: &str,
        stages: Option<PipelineSettings>,
    ) -> AfterUnlock {
        let is_declared = contents.settings.declared.contains_key(name);
        let entry = (contents.entries.get(name)).filter(|entry| entry.is_managed || is_declared);
        match (entry, stages) {
            (Some(entry), Some(stages)) => entry.adopt(stages),
            (Some(_), None) => {
                let removed = self.take(contents, name);
                Box::new(|| drop(removed.map(finish_removal)))
            }
            (None, Some(stages)) if is_declared => self.add(
                contents,
                &Pipeline::create(name, &self.0.clock, stages),
                true,
            ),
            (None, unused) => Box::new(|| drop(unused)),
        }
    }

    fn empty(clock: &Clock, settings: RegistrySettings) -> Self {
        Self(Arc::new(Shared {
            clock: clock.clone(),
            emitter: Arc::default(),
            removals: AtomicU64::new(0),
            contents: RwLock::new(Contents {
                settings: Arc::new(settings),
                entries: BTreeMap::new(),
                #[cfg(feature = "cache")]
                caches: BTreeMap::new(),
            }),
        }))
    }

    fn add(&self, contents: &mut Contents, pipeline: &Pipeline, is_managed: bool) -> AfterUnlock {
        self.0.emitter.adopt(|| pipeline.events());
        let announcement = self.announcement(pipeline, EventKind::Added);
        let (name, pipeline) = (pipeline.owner().name.clone(), pipeline.clone());
        contents.entries.insert(
            name,
            Entry {
                pipeline,
                is_managed,
                keyed: None,
                key_type: None,
            },
        );
        announcement
    }

    fn take(&self, contents: &mut Contents, name: &str) -> Option<(Pipeline, AfterUnlock)> {
        let Entry {
            pipeline, keyed, ..
        } = contents.entries.remove(name)?;
        self.0.removals.fetch_add(1, Relaxed);
        self.0.emitter.disown(&pipeline.owner().emitter);
        if let Some(keyed) = &keyed {
            self.0.emitter.disown(&keyed.identity().emitter);
        }
        let announce = self.announcement(&pipeline, EventKind::Removed);
        let after_unlock = Box::new(|| {
            announce();
            drop(keyed);
        });
        Some((pipeline, after_unlock))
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

impl Entry {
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

fn finish_removal((pipeline, announce): (Pipeline, AfterUnlock)) -> Pipeline {
    announce();
    pipeline
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registry").field(&self.pipelines()).finish()
    }
}
