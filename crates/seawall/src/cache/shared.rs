//! The part of a cache that does not depend on the types of its keys and values.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::contents::Contents;
use super::store::Reply;
use super::{CacheSettings, CacheStoreError};
use crate::base::{AfterUnlock, Counters, Live, Nanos};
use crate::model::{PolicyKind, View};
use crate::observe::{Described, EventKind, Identity, Level};
use crate::time::Clock;

/// A snapshot of a [`Cache`](crate::Cache). Every call is either a hit or a miss.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CacheMetrics {
    /// How many values it may keep in memory.
    pub max_entries: u32,
    /// The values in memory, expired ones included. It is zero with a store.
    pub entries: u32,
    /// The calls that found a fresh value.
    pub hits: u64,
    /// The calls that did not, and so began a load or waited for one.
    pub misses: u64,
    /// The loads that were begun.
    pub loads: u64,
    /// The loads that ended in an error or an unwanted value.
    pub failed_loads: u64,
    /// The misses that were answered with a stale value.
    pub stale: u64,
    /// The requests to its store that failed or timed out.
    pub store_errors: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Count {
    Hits,
    Misses,
    Loads,
    FailedLoads,
    Stale,
    StoreErrors,
}

pub(super) struct Shared {
    pub identity: Identity,
    pub settings: Live<CacheSettings>,
    counters: Counters<6>,
    /// A registry declares a cache before any code has named its types.
    contents: OnceLock<Box<dyn AnyContents>>,
}

pub(super) trait AnyContents: Any + Send + Sync {
    fn len(&self) -> usize;
    fn resize(&self, max_entries: u32);
}

impl Shared {
    pub fn new(name: &str, clock: &Clock, settings: CacheSettings) -> Self {
        Self {
            identity: Identity::new(PolicyKind::Cache, name, clock),
            settings: Live::new(settings),
            counters: Counters::default(),
            contents: OnceLock::new(),
        }
    }

    /// Gives it contents, unless it has some.
    pub fn fill<C: AnyContents>(&self, create: impl FnOnce(&CacheSettings) -> C) {
        let is_new = self.contents.get().is_none();
        (self.contents).get_or_init(|| Box::new(self.settings.read(create)));
        if is_new {
            self.fit();
        }
    }

    pub fn is_filled(&self) -> bool {
        self.contents.get().is_some()
    }

    pub fn contents<K: 'static, V: 'static>(&self) -> Option<&Contents<K, V>> {
        let contents: &dyn Any = &**self.contents.get()?;
        contents.downcast_ref()
    }

    pub fn adopt(self: &Arc<Self>, settings: CacheSettings) -> AfterUnlock {
        let (this, settings) = (Arc::clone(self), Arc::new(settings));
        let replaced = self.settings.replace(Arc::clone(&settings));
        Box::new(move || {
            this.fit();
            if !settings.reads_as(&replaced) {
                (this.identity).emit(Level::Notable, || EventKind::Reconfigured);
            }
        })
    }

    /// Evicting drops the user's values, so no lock keeps new settings from overtaking this.
    fn fit(&self) {
        let Some(contents) = self.contents.get() else {
            return;
        };
        let mut applied = None;
        while let wanted = self.settings.get().max_entries
            && applied.replace(wanted) != Some(wanted)
        {
            contents.resize(wanted);
        }
    }

    pub fn now(&self) -> Nanos {
        self.identity.clock.now()
    }

    pub fn count(&self, what: Count) {
        self.counters.add(what as usize);
    }

    pub fn metrics(&self) -> CacheMetrics {
        let total = |what: Count| self.counters.get(what as usize);
        CacheMetrics {
            max_entries: self.settings.read(|settings| settings.max_entries),
            entries: self.contents.get().map_or(0, |all| all.len() as u32),
            hits: total(Count::Hits),
            misses: total(Count::Misses),
            loads: total(Count::Loads),
            failed_loads: total(Count::FailedLoads),
            stale: total(Count::Stale),
            store_errors: total(Count::StoreErrors),
        }
    }

    /// Waits for the store. It gives `None` if the caller's `deadline` comes first, which is not the
    /// store's fault.
    pub async fn ask_store<T>(
        &self,
        deadline: Nanos,
        reply: Reply<'_, T>,
    ) -> Option<Result<T, CacheStoreError>> {
        let limit = self.settings.read(|settings| settings.store_timeout);
        let timeout = self.now() + limit.into();
        let late = || Err(CacheStoreError::new(format!("no answer came in {limit:?}")));
        let reply = self
            .identity
            .clock
            .timeout_at(timeout.min(deadline), reply)
            .await;
        reply.or_else(|| (timeout <= deadline).then(late))
    }

    pub fn report_store(&self, CacheStoreError(cause): &CacheStoreError) {
        self.count(Count::StoreErrors);
        let cause = View::Error(&**cause);
        self.identity.report(|| {
            Described::error(cause.to_string(), cause)
                .in_event(|error| EventKind::StoreFailed { error })
        });
    }
}
