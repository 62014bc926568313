//! Building blocks that know nothing of calls or policies.

mod buckets;
mod nanos;
mod sync;
mod text;

pub(crate) use buckets::Buckets;
pub(crate) use nanos::{AtomicNanos, Nanos};
pub(crate) use sync::*;
pub(crate) use text::{Attempts, OneLine};
