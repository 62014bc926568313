//! A policy's current link, if it is shared. Each policy keeps it under its own lock.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::{Backend, FleetMetrics, Member, SharedPolicy, Store};

pub(crate) struct StoreLink<L: ?Sized>(Option<Arc<ActiveLink<L>>>);

pub(crate) struct ActiveLink<L: ?Sized> {
    link: Box<L>,
    store: Store,
    member: Member,
}

impl<L: ?Sized> StoreLink<L> {
    pub fn link(&self) -> Option<&Arc<ActiveLink<L>>> {
        self.0.as_ref()
    }

    pub fn metrics(&self) -> Option<FleetMetrics> {
        self.link().map(|active| active.member.metrics())
    }

    /// Keeps and `renew`s its link if `store` is the same, and else takes the one that `join` makes.
    /// Returns the link that it gave up, which is to be dropped outside the lock.
    #[must_use]
    pub fn follow(
        &mut self,
        store: Option<&Store>,
        policy: &Arc<impl SharedPolicy>,
        renew: impl FnOnce(&L),
        join: impl FnOnce(&dyn Backend, Member) -> Box<L>,
    ) -> Self {
        if let Some(active) = self.link().filter(|active| Some(&active.store) == store) {
            renew(active);
            return Self::default();
        }
        let active = store.cloned().map(|store| {
            let member = Member::new(policy);
            let link = join(store.backend(), member.clone());
            Arc::new(ActiveLink {
                link,
                store,
                member,
            })
        });
        Self(std::mem::replace(&mut self.0, active))
    }
}

impl<L: ?Sized> Default for StoreLink<L> {
    fn default() -> Self {
        Self(None)
    }
}

impl<L: ?Sized> fmt::Debug for StoreLink<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.link().map(|active| &active.store).fmt(f)
    }
}

impl<L: ?Sized> Deref for ActiveLink<L> {
    type Target = L;

    fn deref(&self) -> &L {
        &self.link
    }
}
