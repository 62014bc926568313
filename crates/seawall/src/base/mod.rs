//! Building blocks that know nothing of calls or policies.

mod buckets;
mod hash;
mod nanos;
mod rare;
mod select;
mod sync;
mod text;

pub(crate) use buckets::Buckets;
pub(crate) use hash::{quick_hash, stable_hash};
pub(crate) use nanos::{AtomicNanos, Nanos};
pub(crate) use rare::Rare;
pub(crate) use select::unless;
pub(crate) use sync::*;
pub(crate) use text::{Attempts, OneLine};
