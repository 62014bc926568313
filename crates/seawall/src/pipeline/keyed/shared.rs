//! The table behind its lock. Evicted keys are announced and dropped once that is released.

use std::any::Any;
use std::borrow::Borrow;
use std::hash::RandomState;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::{iter, mem};

use super::absent::{Absent, Debt};
use super::table::{Entry, Table};
use super::{KeyedMetrics, KeyedSettings, WhenFull, name};
use crate::base::{AfterUnlock, Nanos};
use crate::engine::StageList;
use crate::model::{PolicyKind, Reason, Rejection};
use crate::observe::{EventKind, Identity, Level};
use crate::pipeline::{Pipeline, PipelineMetrics};
use crate::time::Clock;

pub(super) struct Shared {
    pub identity: Identity,
    pub hasher: RandomState,
    locked: RwLock<Locked>,
}

pub(super) struct Locked {
    pub settings: KeyedSettings,
    pub table: Table,
    absent: Absent,
    overflow: Option<Pipeline>,
    overflowed: u64,
    rejected: u64,
    /// The calls of the pipelines that have gone.
    earlier_calls: PipelineMetrics,
}

/// Entries that have left the table, and are yet to be announced.
#[must_use]
struct Gone(Vec<Entry>);

enum Room {
    Own(Pipeline),
    Shared(Pipeline),
    Refused { retry_after: Option<Nanos> },
}

impl Shared {
    pub fn new(name: &str, clock: &Clock, settings: KeyedSettings) -> Self {
        Self {
            identity: Identity::new(PolicyKind::KeyedPipelines, name, clock),
            hasher: RandomState::new(),
            locked: RwLock::new(Locked {
                settings,
                table: Table::default(),
                absent: Absent::default(),
                overflow: None,
                overflowed: 0,
                rejected: 0,
                earlier_calls: PipelineMetrics::NONE,
            }),
        }
    }

    /// Finds room for a key that had no pipeline a moment ago.
    #[cold]
    pub fn admit<K, Q>(&self, hash: u64, key: K, name: &str) -> Result<Pipeline, Rejection>
    where
        K: Borrow<Q> + Any + Send + Sync,
        Q: Eq + ?Sized,
    {
        let mut locked = self.write();
        if let Some(entry) = locked.table.find::<K, Q>(hash, key.borrow()) {
            return Ok(entry.use_pipeline());
        }
        let (room, gone) = self.make_room(&mut locked, hash, name);
        if let Room::Own(pipeline) = &room {
            locked.table.add(hash, Box::new(key), pipeline.clone());
        }
        drop(locked);
        self.announce(gone);
        match room {
            Room::Own(pipeline) => Ok(pipeline),
            Room::Shared(pipeline) => {
                self.identity.emit(Level::Notable, || EventKind::Overflowed);
                Ok(pipeline)
            }
            Room::Refused { retry_after } => {
                Err(self.identity.refuse(Reason::TooManyKeys, retry_after))
            }
        }
    }

    fn make_room(&self, locked: &mut Locked, hash: u64, name: &str) -> (Room, Gone) {
        let (now, max_keys) = (self.identity.clock.now(), locked.settings.max_keys as usize);
        let mut gone = self.shrink(locked, max_keys - 1, now);
        let debt = locked.absent.take(hash);
        if locked.settings.when_full == WhenFull::Displace
            && locked.table.len() == max_keys
            && let Some((entry, its_hash, spending)) = locked.table.displace(now)
        {
            locked
                .absent
                .remember(its_hash, Debt::Own(spending), now, max_keys);
            gone.0.extend(locked.retire(vec![entry]).0);
        }
        let create = |name: &str| {
            let settings = locked.settings.get_pipeline();
            let pipeline = Pipeline::create(name, &self.identity.clock, settings);
            self.identity.emitter.adopt(|| pipeline.events());
            pipeline
        };
        let room = match locked.settings.when_full {
            _ if locked.table.len() < max_keys => {
                let pipeline = create(name);
                match (debt, &locked.overflow) {
                    (Some(Debt::Own(spending)), _) => pipeline.resume(&spending),
                    (Some(Debt::Overflow { until }), Some(overflow)) if now < until => {
                        pipeline.resume(&overflow.spending(now))
                    }
                    _ => {}
                }
                return (Room::Own(pipeline), gone);
            }
            WhenFull::Share | WhenFull::Displace => {
                locked.overflowed += 1;
                let create = || create(&name::of_overflow(&self.identity.name));
                Room::Shared(locked.overflow.get_or_insert_with(create).clone())
            }
            WhenFull::Refuse => {
                locked.rejected += 1;
                let retry_after = locked.table.next_lapse().map(|lapse| lapse - now);
                Room::Refused { retry_after }
            }
        };
        let in_overflow = match &room {
            Room::Shared(overflow) => overflow
                .longest_refill()
                .map(|span| Debt::Overflow { until: now + span }),
            _ => None,
        };
        if let Some(debt) = debt
            .filter(|it| matches!(it, Debt::Own(own) if now < own.until))
            .or(in_overflow)
        {
            locked.absent.remember(hash, debt, now, max_keys);
        }
        (room, gone)
    }

    fn shrink(&self, locked: &mut Locked, keys: usize, now: Nanos) -> Gone {
        let table = &mut locked.table;
        let evicted = iter::from_fn(|| (table.len() > keys).then(|| table.evict(now))?).collect();
        locked.retire(evicted)
    }

    pub fn remove<K, Q>(&self, hash: u64, key: &Q) -> Option<Pipeline>
    where
        K: Borrow<Q> + 'static,
        Q: Eq + ?Sized,
    {
        let mut locked = self.write();
        let entry = locked.table.remove::<K, Q>(hash, key)?;
        let pipeline = entry.pipeline.clone();
        let gone = locked.retire(vec![entry]);
        drop(locked);
        self.announce(gone);
        Some(pipeline)
    }

    fn announce(&self, Gone(entries): Gone) {
        for entry in entries {
            let reporter = entry.pipeline.owner();
            reporter.emit(Level::Routine, || EventKind::Evicted);
            self.identity.emitter.disown(&reporter.emitter);
        }
    }

    /// Takes the checked settings that `change` makes of the current ones.
    pub fn adopt(
        self: &Arc<Self>,
        change: impl FnOnce(&KeyedSettings) -> KeyedSettings,
    ) -> AfterUnlock {
        let locked = &mut *self.write();
        let settings = change(&locked.settings);
        let replaced = mem::replace(&mut locked.settings, settings);
        // Before the pipelines are reconfigured, because that holds a handle to each of them.
        locked.table.start_afresh();
        let max_keys = locked.settings.max_keys as usize;
        let gone = self.shrink(locked, max_keys, self.identity.clock.now());
        // New stages may end a protection sooner.
        locked.table.start_afresh();
        let adopt = |pipeline: &Pipeline| pipeline.adopt(locked.settings.get_pipeline());
        let after_unlock: Vec<_> = locked.pipelines().map(adopt).collect();
        let this = Arc::clone(self);
        Box::new(move || {
            this.announce(gone);
            after_unlock.into_iter().for_each(|work| work());
            (this.identity).emit(Level::Notable, || EventKind::Reconfigured);
            drop(replaced);
        })
    }

    pub fn metrics(&self) -> KeyedMetrics {
        let locked = self.read();
        let (keys, created) = (locked.table.len() as u64, locked.table.added_so_far());
        let calls = locked.pipelines().map(Pipeline::metrics);
        KeyedMetrics {
            max_keys: locked.settings.max_keys,
            keys: keys as u32,
            created,
            evicted: created - keys,
            overflowed: locked.overflowed,
            rejected: locked.rejected,
            calls: calls.fold(locked.earlier_calls.clone(), PipelineMetrics::plus),
        }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Locked> {
        self.locked.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Locked> {
        self.locked.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Locked {
    pub fn pipelines(&self) -> impl Iterator<Item = &Pipeline> {
        self.table.pipelines().chain(&self.overflow)
    }

    fn retire(&mut self, entries: Vec<Entry>) -> Gone {
        let calls = entries.iter().map(|entry| entry.pipeline.metrics());
        self.earlier_calls = calls.fold(self.earlier_calls.clone(), PipelineMetrics::plus);
        Gone(entries)
    }
}

impl PipelineMetrics {
    const NONE: Self = Self {
        succeeded: 0,
        failed: 0,
        rejected: 0,
        cancelled: 0,
        fallbacks: 0,
        running: 0,
        streaming: 0,
    };

    fn plus(self, other: Self) -> Self {
        Self {
            succeeded: self.succeeded + other.succeeded,
            failed: self.failed + other.failed,
            rejected: self.rejected + other.rejected,
            cancelled: self.cancelled + other.cancelled,
            fallbacks: self.fallbacks + other.fallbacks,
            running: self.running + other.running,
            streaming: self.streaming + other.streaming,
        }
    }
}
