//! The soak's own books, which owe nothing to the library's counters.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seawall::Error;

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// What the callers of one pipeline saw.
#[derive(Default)]
pub struct Endings {
    pub succeeded: Count,
    pub failed: Count,
    pub rejected: Count,
    pub cancelled: Count,
    pub fallbacks: Count,
}

impl Endings {
    pub fn note_error<E>(&self, error: &Error<E>) {
        match error.attempts() {
            0 => self.rejected.add(),
            _ => self.failed.add(),
        }
    }
}

/// How often each kind of thing has happened.
#[derive(Default)]
pub struct Sightings(Mutex<BTreeMap<&'static str, u64>>);

impl Sightings {
    pub fn note(&self, what: &'static str) {
        *self.0.lock().unwrap().entry(what).or_default() += 1;
    }

    pub fn count(&self, what: &str) -> u64 {
        self.0.lock().unwrap().get(what).copied().unwrap_or(0)
    }
}
