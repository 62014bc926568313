//! A value with its age.

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::CacheSettings;
use crate::base::{AtomicNanos, Nanos};

/// What a [`Cache`](crate::Cache) answers with. It dereferences to the value.
#[derive(Clone, Debug)]
pub struct Cached<V> {
    value: V,
    age: Duration,
    is_stale: bool,
}

impl<V> Cached<V> {
    /// Takes out the value.
    pub fn into_value(self) -> V {
        self.value
    }

    /// How long ago the value's load ended.
    pub fn age(&self) -> Duration {
        self.age
    }

    /// Whether the value has expired, and stands in for a load that failed.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }
}

impl<V> Deref for Cached<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

pub(super) struct Entry<V> {
    pub value: V,
    seen_at: Nanos,
    /// A store's value can be older than our clock.
    age_then: Nanos,
    /// No further refresh begins before it is this old.
    next_refresh: AtomicNanos,
}

impl<V> Entry<V> {
    pub fn new(value: V, age: Nanos, now: Nanos) -> Self {
        Self {
            value,
            seen_at: now,
            age_then: age,
            next_refresh: AtomicNanos::default(),
        }
    }

    pub fn age(&self, now: Nanos) -> Nanos {
        self.age_then + (now - self.seen_at)
    }

    /// Whether to begin a refresh now. If that one fails, the next comes after half of the life that is left.
    pub fn take_refresh(&self, settings: &CacheSettings, now: Nanos) -> bool {
        let age = self.age(now);
        let is_due = age
            >= settings
                .age_of_next_load()
                .max(self.next_refresh.load(Relaxed));
        if is_due {
            let left = Nanos::from(settings.time_to_live) - age;
            self.next_refresh.store(age + left.scale(0.5), Relaxed);
        }
        is_due
    }
}

impl<V: Clone> Entry<V> {
    pub fn fresh(&self, now: Nanos) -> Cached<V> {
        Cached {
            value: self.value.clone(),
            age: self.age(now).duration(),
            is_stale: false,
        }
    }

    pub fn stale(&self, now: Nanos) -> Cached<V> {
        Cached {
            is_stale: true,
            ..self.fresh(now)
        }
    }
}
