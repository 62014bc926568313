//! A value that can be replaced while it is being read, and is free to read until then.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::primitives::{ArcSwap, AtomicBool, Guard};

/// Readers borrow the first value without announcing themselves, so it lives as long as the cell.
/// Later values are freed as soon as their last reader is done.
#[derive(Debug)]
pub(crate) struct Live<T> {
    first: Arc<T>,
    replaced: AtomicBool,
    current: ArcSwap<T>,
}

/// Keeps one of a [`Live`] cell's values readable.
#[derive(Debug)]
pub struct Version<T>(Option<Guard<Arc<T>>>);

impl<T> Live<T> {
    pub fn new(value: impl Into<Arc<T>>) -> Self {
        let first = value.into();
        Self {
            current: ArcSwap::new(Arc::clone(&first)),
            replaced: AtomicBool::new(false),
            first,
        }
    }

    #[inline]
    pub fn version(&self) -> Version<T> {
        let replaced = self.replaced.load(Ordering::Acquire);
        Version(replaced.then(|| self.current.load()))
    }

    #[inline]
    pub fn at<'a>(&'a self, version: &'a Version<T>) -> &'a T {
        version.0.as_deref().unwrap_or(&self.first)
    }

    #[inline]
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(self.at(&self.version()))
    }

    pub fn get(&self) -> Arc<T> {
        self.current.load_full()
    }

    /// Returns the previous value, which may own user code and so must be dropped outside locks.
    #[must_use]
    pub fn replace(&self, value: impl Into<Arc<T>>) -> Arc<T> {
        let previous = self.current.swap(value.into());
        self.replaced.store(true, Ordering::Release);
        previous
    }
}

impl<T> Default for Version<T> {
    /// The first value.
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Clone for Version<T> {
    fn clone(&self) -> Self {
        Self(self.0.as_deref().cloned().map(Guard::from_inner))
    }
}
