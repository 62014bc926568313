//! Caches that follow a registry's settings.

use std::any::type_name;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::mem;

use super::{Contents, Registry, RegistrySettings};
use crate::base::AfterUnlock;
use crate::cache::{AnyStore, Cache, CacheSettings, CacheStore};
use crate::model::{Checker, Name, PolicyKind, SettingsError};

#[derive(Clone, Debug, Default)]
pub(super) struct Declared {
    named: BTreeMap<Name, CacheSettings>,
    defaults: Option<CacheSettings>,
}

pub(super) struct Entry {
    pub cache: Cache,
    /// It was built from the registry's settings, and follows them.
    is_managed: bool,
}

impl Declared {
    pub fn check(&self, checker: &mut Checker<'_>) {
        let named = self.named.iter().map(|(name, it)| (name.as_str(), it));
        for (name, settings) in named.chain(self.defaults.iter().map(|it| ("defaults", it))) {
            checker.include(settings.check(name));
        }
    }

    fn resolve(&self, name: &str) -> Option<CacheSettings> {
        self.named.get(name).or(self.defaults.as_ref()).cloned()
    }
}

/// # Caches
///
/// Caches have names of their own, apart from those of the pipelines.
impl RegistrySettings {
    /// Declares a cache. It replaces one of the same name.
    pub fn cache(mut self, name: &str, settings: CacheSettings) -> Self {
        self.caches.named.insert(name.into(), settings);
        self
    }

    /// The settings of every cache that is not declared. Without them, such a name is refused.
    pub fn cache_defaults(mut self, settings: CacheSettings) -> Self {
        self.caches.defaults = Some(settings);
        self
    }
}

/// # Caches
impl Registry {
    /// The cache of this name, which takes the types that it is first asked for with. New settings
    /// for the registry reach it, and its entries stay.
    ///
    /// ```
    /// use seawall::{Cache, Registry};
    ///
    /// let registry = Registry::builder().cache("ports", Cache::builder().max_entries(100)).build()?;
    /// let ports = registry.cache::<String, u16>("ports")?;
    ///
    /// assert_eq!(*ports.call("https", || "443".parse())?, 443);
    /// assert_eq!(registry.caches()[0].metrics().entries, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name is not declared and there are no defaults for caches, or it has other types.
    /// Also if it is [shared](CacheSettings::shared), and has not been given its store.
    pub fn cache<K, V>(&self, name: &str) -> Result<Cache<K, V>, SettingsError>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        self.typed_cache(name, None)
    }

    /// Like [`cache`](Self::cache), with its entries in `store`. One that has a store keeps that.
    ///
    /// # Errors
    ///
    /// As for `cache`, and if it is already in use without a store.
    pub fn cache_with_store<K, V>(
        &self,
        name: &str,
        store: impl CacheStore<K, V>,
    ) -> Result<Cache<K, V>, SettingsError>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        self.typed_cache(name, Some(Box::new(store)))
    }

    /// All its caches, in the order of their names.
    pub fn caches(&self) -> Vec<Cache> {
        let contents = self.read();
        let entries = contents.caches.values();
        entries.map(|entry| entry.cache.clone()).collect()
    }

    /// Adds a cache that was built elsewhere, and returns the one whose name it takes over. New
    /// settings for the registry leave it alone, unless they declare that name.
    pub fn insert_cache<K, V>(&self, cache: &Cache<K, V>) -> Option<Cache> {
        self.add_cache(&mut self.write(), cache.erased(), false)
    }

    fn typed_cache<K, V>(
        &self,
        name: &str,
        store: Option<Box<dyn AnyStore<K, V>>>,
    ) -> Result<Cache<K, V>, SettingsError>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        let has_store = if store.is_some() { " in a store" } else { "" };
        let cache = self.erased_cache(name)?;
        cache
            .settings()
            .check_store(name, store.is_some() || cache.is_filled())?;
        cache.typed(store).ok_or_else(|| {
            let (key, value) = (type_name::<K>(), type_name::<V>());
            let asked = format_args!("`{key}` to `{value}`{has_store}");
            SettingsError::other_type(PolicyKind::Cache, name, asked)
        })
    }

    fn erased_cache(&self, name: &str) -> Result<Cache, SettingsError> {
        let existing = |contents: &Contents| Some(contents.caches.get(name)?.cache.clone());
        if let Some(cache) = existing(&self.read()) {
            return Ok(cache);
        }
        let mut contents = self.write();
        let cache = existing(&contents).or_else(|| self.create_cache(&mut contents, name));
        cache.ok_or_else(|| {
            SettingsError::undeclared(
                PolicyKind::Cache,
                name,
                contents.settings.caches.named.keys(),
            )
        })
    }

    fn create_cache(&self, contents: &mut Contents, name: &str) -> Option<Cache> {
        let settings = contents.settings.caches.resolve(name)?;
        let cache = Cache::create(name, &self.0.clock, settings);
        self.add_cache(contents, cache.clone(), true);
        Some(cache)
    }

    fn add_cache(&self, contents: &mut Contents, cache: Cache, is_managed: bool) -> Option<Cache> {
        let replaced = self.take_cache(contents, cache.name());
        self.0.emitter.adopt(|| cache.events());
        (contents.caches).insert(cache.name().into(), Entry { cache, is_managed });
        replaced
    }

    fn take_cache(&self, contents: &mut Contents, name: &str) -> Option<Cache> {
        let Entry { cache, .. } = contents.caches.remove(name)?;
        self.0.emitter.disown(&cache.identity().emitter);
        Some(cache)
    }

    /// Brings the caches into line with settings that have just been taken.
    pub(super) fn apply_to_caches(&self, contents: &mut Contents) -> AfterUnlock {
        let settings = contents.settings.clone();
        let declared = &settings.caches;
        let (mut after_unlock, mut refused) = (Vec::new(), Vec::new());
        for (name, entry) in &contents.caches {
            if entry.is_managed || declared.named.contains_key(name) {
                match declared.resolve(name) {
                    Some(settings) => after_unlock.push(entry.cache.adopt(settings)),
                    None => refused.push(name.clone()),
                }
            }
        }
        for name in refused {
            let cache = self.take_cache(contents, &name);
            contents.retired_caches.extend(cache.map(|it| (name, it)));
        }
        let mut unused = Vec::new();
        for (name, cache) in mem::take(&mut contents.retired_caches) {
            match declared.resolve(&name) {
                _ if contents.caches.contains_key(&name) => unused.push(cache),
                Some(settings) => {
                    after_unlock.push(cache.adopt(settings));
                    self.add_cache(contents, cache, true);
                }
                None if cache.has_other_handles() => {
                    drop(contents.retired_caches.insert(name, cache))
                }
                None => unused.push(cache),
            }
        }
        for name in declared.named.keys() {
            if !contents.caches.contains_key(name) {
                self.create_cache(contents, name);
            }
        }
        Box::new(|| {
            after_unlock.into_iter().for_each(|work| work());
            drop(unused);
        })
    }
}
