//! A stand-in for a type that is not known.

/// Stands for a type that monitoring code does not know, as in `KeyedPipelines<Erased>` or a
/// cache. Such a handle has its name, metrics, events and settings, and cannot look anything up.
#[derive(Debug)]
pub enum Erased {}
