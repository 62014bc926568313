//! An emitter that exists only once someone has asked for events, as most never do.

use std::sync::Arc;

use super::emitter::Emitter;
use super::{Event, Events, Level};
use crate::base::OnceLock;

/// Until it exists, it keeps no list of children: `events` is told who they are. So an owner whose
/// children can change calls `events`, `adopt` and `disown` under the lock that guards that change.
#[derive(Debug, Default)]
pub(crate) struct LazyEmitter(OnceLock<Arc<Emitter>>);

impl LazyEmitter {
    #[inline]
    pub fn wants(&self, level: Level) -> bool {
        self.0.get().is_some_and(|emitter| emitter.wants(level))
    }

    pub fn deliver(&self, level: Level, event: impl FnOnce() -> Event) {
        if let Some(emitter) = self.0.get() {
            emitter.deliver(level, event);
        }
    }

    /// `children` are all those that it has adopted and not disowned. Only the first call reads them.
    pub fn events<'a>(&self, children: impl IntoIterator<Item = Events<'a>>) -> Events<'_> {
        Events::new(self.0.get_or_init(|| {
            let emitter = Arc::<Emitter>::default();
            for child in children {
                emitter.adopt(child.emitter);
            }
            emitter
        }))
    }

    pub fn adopt<'a>(&self, child: impl FnOnce() -> Events<'a>) {
        if let Some(emitter) = self.0.get() {
            emitter.adopt(child().emitter);
        }
    }

    pub fn disown(&self, child: &Self) {
        if let (Some(emitter), Some(child)) = (self.0.get(), child.0.get()) {
            emitter.disown(child);
        }
    }
}
