//! Delivers events to listeners.
//!
//! Emitters form a hierarchy: registry, pipelines, policies. A listener is copied down to every
//! emitter below the one it joined, so emitting never looks upwards. Locks are taken downwards.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, mem};

use arc_swap::ArcSwapOption;

use super::Event;
use crate::base::contain;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Happens only when something is wrong or changes.
    Notable = 1,
    /// Happens on calls that go well.
    Routine = 2,
}

pub(super) struct Listener {
    pub up_to: Level,
    pub hear: Box<dyn Fn(&Event) + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct Emitter {
    /// The highest level that any listener wants, or zero.
    wanted: AtomicU8,
    listeners: ArcSwapOption<Vec<Arc<Listener>>>,
    links: Mutex<Links>,
}

#[derive(Default)]
struct Links {
    listeners: Vec<Counted<Listener>>,
    /// By address.
    children: BTreeMap<usize, Counted<Emitter>>,
}

/// A policy can be in several pipelines, or twice in one, and must still report each event once.
struct Counted<T> {
    item: Arc<T>,
    links: usize,
}

impl Emitter {
    #[inline]
    pub fn wants(&self, level: Level) -> bool {
        self.wanted.load(Relaxed) >= level as u8
    }

    pub fn deliver(&self, level: Level, event: impl FnOnce() -> Event) {
        let listeners = self.listeners.load();
        let Some(listeners) = listeners.as_deref() else {
            return;
        };
        // Building the event prints the user's error.
        let Some(event) = contain(event) else { return };
        for listener in listeners.iter().filter(|listener| listener.up_to >= level) {
            contain(|| (listener.hear)(&event));
        }
    }

    pub(super) fn attach(&self, listener: &Arc<Listener>) {
        let mut links = self.links();
        if let Some(index) = links.position(listener) {
            links.listeners[index].links += 1;
            return;
        }
        let item = Arc::clone(listener);
        links.listeners.push(Counted { item, links: 1 });
        self.publish(&links);
        for child in links.children.values() {
            child.item.attach(listener);
        }
    }

    /// The caller's reference keeps the listener from being dropped under a lock.
    pub(super) fn detach(&self, listener: &Arc<Listener>) {
        let mut links = self.links();
        let Some(index) = links.position(listener) else {
            return;
        };
        links.listeners[index].links -= 1;
        if links.listeners[index].links == 0 {
            links.listeners.remove(index);
            self.publish(&links);
            for child in links.children.values() {
                child.item.detach(listener);
            }
        }
    }

    pub fn adopt(&self, child: &Arc<Self>) {
        let mut links = self.links();
        let counted = links.children.entry(Arc::as_ptr(child).addr());
        let item = Arc::clone(child);
        let counted = counted.or_insert(Counted { item, links: 0 });
        counted.links += 1;
        if counted.links == 1 {
            for listener in &links.listeners {
                child.attach(&listener.item);
            }
        }
    }

    pub fn disown(&self, child: &Arc<Self>) {
        let address = Arc::as_ptr(child).addr();
        let mut links = self.links();
        let Some(counted) = links.children.get_mut(&address) else {
            return;
        };
        counted.links -= 1;
        if counted.links == 0 {
            links.children.remove(&address);
            for listener in &links.listeners {
                child.detach(&listener.item);
            }
        }
    }

    fn publish(&self, links: &Links) {
        let listeners = links.listeners.iter().map(|each| Arc::clone(&each.item));
        let listeners: Vec<_> = listeners.collect();
        let wanted = listeners.iter().map(|listener| listener.up_to as u8).max();
        self.listeners.store(wanted.map(|_| Arc::new(listeners)));
        self.wanted.store(wanted.unwrap_or(0), Relaxed);
    }

    fn links(&self) -> MutexGuard<'_, Links> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Links {
    fn position(&self, listener: &Arc<Listener>) -> Option<usize> {
        let mut listeners = self.listeners.iter();
        listeners.position(|each| Arc::ptr_eq(&each.item, listener))
    }
}

impl Drop for Emitter {
    /// A shared policy outlives its pipeline, and must stop reporting to that one's listeners.
    fn drop(&mut self) {
        let links = mem::take(&mut *self.links());
        for child in links.children.values() {
            for listener in &links.listeners {
                child.item.detach(&listener.item);
            }
        }
    }
}

impl fmt::Debug for Emitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emitter").finish_non_exhaustive()
    }
}
