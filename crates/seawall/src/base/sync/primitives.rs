//! What the concurrent code is built from. In loom's models, `modelled.rs` takes this file's place.

use std::num::NonZero;
use std::sync::LazyLock;
pub(crate) use std::sync::OnceLock;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread;
pub(super) use std::thread_local as per_thread;

pub(super) use arc_swap::{ArcSwap, Guard};

macro_rules! per_process {
    ($($statics:item)*) => { $($statics)* };
}

pub(super) use per_process;

/// Stripes take a kibibyte or more, so a policy gets them only after some uses.
pub(super) fn is_busy(uses: u64) -> bool {
    uses >= 128
}

/// How many threads get a stripe of their own. Always a power of two.
pub(crate) fn stripe_count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        (cores * 2).clamp(8, 256).next_power_of_two()
    });
    *COUNT
}
