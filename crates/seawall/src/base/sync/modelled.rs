//! `primitives.rs` for loom's models: loom's own types, and stand-ins for those that it lacks.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{mem, ptr};

use loom::sync::atomic;
pub(super) use loom::sync::{Condvar, Mutex, MutexGuard};

/// Loom looks for a race only with an atomic's latest access. A thread that loads and then stores
/// thus hides another thread's load, and the order in which that load comes last is never tried. So
/// each access here first writes to a marker, which always races and, being relaxed, orders nothing.
macro_rules! atomics {
    ($($name:ident($value:ty)),*) => {$(
        #[derive(Debug, Default)]
        pub(crate) struct $name {
            value: atomic::$name,
            marker: atomic::AtomicU8,
        }

        impl $name {
            pub fn new(value: $value) -> Self {
                Self {
                    value: atomic::$name::new(value),
                    marker: atomic::AtomicU8::new(0),
                }
            }
        }

        impl Deref for $name {
            type Target = atomic::$name;

            fn deref(&self) -> &atomic::$name {
                self.marker.swap(0, Relaxed);
                &self.value
            }
        }
    )*};
}

atomics!(
    AtomicBool(bool),
    AtomicI64(i64),
    AtomicU64(u64),
    AtomicUsize(usize)
);

/// The lock-free paths are the ones to model, so stripes come with the first use.
pub(super) fn is_busy(_uses: u64) -> bool {
    true
}

/// Few enough for a model to have a thread without one.
pub(crate) fn stripe_count() -> usize {
    2
}

macro_rules! per_process {
    ($(static $name:ident: $type:ty = $value:expr;)*) => {
        loom::lazy_static! { $(static ref $name: $type = $value;)* }
    };
}

macro_rules! per_thread {
    ($(static $name:ident: $type:ty = $value:expr;)*) => {$(
        static $name: super::primitives::Local<$type> = super::primitives::Local(|| $value);
    )*};
}

pub(super) use {per_process, per_thread};

/// A thread-local. Loom drops its own after `join` has returned, when the statics may be gone.
pub(super) struct Local<T>(pub fn() -> T);

loom::thread_local! {
    static LOCALS: RefCell<Vec<(usize, Rc<dyn Any>)>> = RefCell::default();
}

/// The last thing that a model's thread does.
pub(crate) fn drop_thread_locals() {
    while let Some(local) = LOCALS.with(|locals| locals.borrow_mut().pop()) {
        drop(local);
    }
}

impl<T: 'static> Local<T> {
    fn value(&'static self) -> Rc<T> {
        let address = ptr::from_ref(self).addr();
        let known = LOCALS.with(|locals| {
            let locals = locals.borrow();
            let (_, value) = locals.iter().find(|local| local.0 == address)?;
            Rc::clone(value).downcast().ok()
        });
        known.unwrap_or_else(|| {
            let value = Rc::new(self.0());
            LOCALS.with(|locals| locals.borrow_mut().push((address, value.clone())));
            value
        })
    }

    pub fn try_with<R>(&'static self, read: impl FnOnce(&T) -> R) -> Result<R, Infallible> {
        Ok(read(&self.value()))
    }
}

impl<T: Copy + 'static> Local<Cell<T>> {
    pub fn get(&'static self) -> T {
        self.value().get()
    }

    pub fn set(&'static self, value: T) {
        self.value().set(value);
    }
}

loom::lazy_static! {
    static ref THREADS_SO_FAR: std::sync::atomic::AtomicUsize = 0.into();
}

loom::thread_local! {
    static THREAD_NUMBER: usize = THREADS_SO_FAR.fetch_add(1, Relaxed);
}

#[derive(Debug)]
pub(crate) struct OnceLock<T> {
    is_set: atomic::AtomicBool,
    /// One for each thread, so that its readers, which are many, race only with its writer.
    markers: [atomic::AtomicU8; loom::MAX_THREADS],
    setting: Mutex<()>,
    value: std::sync::OnceLock<T>,
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self {
            is_set: atomic::AtomicBool::new(false),
            markers: Default::default(),
            setting: Mutex::default(),
            value: std::sync::OnceLock::new(),
        }
    }
}

impl<T> OnceLock<T> {
    pub fn get(&self) -> Option<&T> {
        THREAD_NUMBER.with(|thread| self.markers[*thread].load(Relaxed));
        self.is_set.load(Acquire).then(|| self.value.get())?
    }

    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| {
            let _alone = self.setting.lock();
            let value = self.value.get_or_init(init);
            self.markers.iter().for_each(|it| it.store(0, Relaxed));
            self.is_set.store(true, Release);
            value
        })
    }
}

#[derive(Debug)]
pub(super) struct ArcSwap<T>(super::Mutex<Arc<T>>);

impl<T> ArcSwap<T> {
    pub fn new(value: Arc<T>) -> Self {
        Self(super::Mutex::new(value))
    }

    pub fn load(&self) -> Guard<Arc<T>> {
        Guard(self.load_full())
    }

    pub fn load_full(&self) -> Arc<T> {
        Arc::clone(&self.0.lock())
    }

    pub fn swap(&self, value: Arc<T>) -> Arc<T> {
        mem::replace(&mut self.0.lock(), value)
    }
}

#[derive(Debug)]
pub(super) struct Guard<T>(T);

impl<T> Guard<T> {
    pub fn from_inner(value: T) -> Self {
        Self(value)
    }
}

impl<T> Deref for Guard<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
