//! What every policy has: a kind, a name, a clock and listeners.

use std::hint::cold_path;

use crate::base::Nanos;
use crate::model::{Name, PolicyKind, Reason, Rejection};
use crate::observe::{Draft, Event, EventKind, Events, LazyEmitter, Level, trace};
use crate::time::Clock;

#[derive(Debug)]
pub struct Identity {
    pub kind: PolicyKind,
    pub name: Name,
    pub clock: Clock,
    pub(crate) emitter: LazyEmitter,
}

impl Identity {
    pub fn new(kind: PolicyKind, name: &str, clock: &Clock) -> Self {
        Self {
            kind,
            name: name.into(),
            clock: clock.clone(),
            emitter: LazyEmitter::default(),
        }
    }

    /// For a policy that has no other below it.
    pub fn events(&self) -> Events<'_> {
        self.emitter.events(None)
    }

    #[inline(always)]
    pub fn rejection(&self, reason: Reason, retry_after: Option<Nanos>) -> Rejection {
        Rejection::new(self.kind, &self.name, reason, retry_after)
    }

    /// Builds the rejection of a call that this policy turned away, and announces it.
    #[inline(always)]
    pub fn refuse(&self, reason: Reason, retry_after: Option<Nanos>) -> Rejection {
        self.emit(Level::Notable, || EventKind::Rejected { reason });
        self.rejection(reason, retry_after)
    }

    /// With no listener this is one load, and `kind` is not called.
    #[inline(always)]
    pub fn emit<K: Into<Draft>>(&self, level: Level, kind: impl FnOnce() -> K) {
        if self.emitter.wants(level) {
            cold_path();
            self.emit_at(None, level, kind);
        }
    }

    /// Announces a notable event that is also worth a line in the log.
    pub fn report<K: Into<Draft>>(&self, kind: impl Fn() -> K) {
        trace::log(self, || kind().into().kind);
        self.emit(Level::Notable, kind);
    }

    #[cold]
    #[inline(never)]
    pub fn emit_at<K: Into<Draft>>(
        &self,
        at: Option<Nanos>,
        level: Level,
        kind: impl FnOnce() -> K,
    ) {
        let at = at.unwrap_or_else(|| self.clock.now());
        self.emitter
            .deliver(level, || Event::new(self, at, kind().into()));
    }
}
