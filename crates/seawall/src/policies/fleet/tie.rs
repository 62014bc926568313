//! A policy's current link, if it is shared. Each policy keeps its tie under its own lock.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::{Backend, FleetMetrics, Host, Member, Store};

pub(crate) struct Tie<L: ?Sized>(Option<Arc<Joined<L>>>);

pub(crate) struct Joined<L: ?Sized> {
    link: Box<L>,
    store: Store,
    member: Member,
}

impl<L: ?Sized> Tie<L> {
    pub fn link(&self) -> Option<&Arc<Joined<L>>> {
        self.0.as_ref()
    }

    pub fn metrics(&self) -> Option<FleetMetrics> {
        self.link().map(|joined| joined.member.metrics())
    }

    /// Keeps and `renew`s its link if `store` is the same, and else takes the one that `join` makes.
    /// Returns the link that it gave up, which is to be dropped outside the lock.
    #[must_use]
    pub fn follow(
        &mut self,
        store: Option<&Store>,
        host: &Arc<impl Host>,
        renew: impl FnOnce(&L),
        join: impl FnOnce(&dyn Backend, Member) -> Box<L>,
    ) -> Self {
        if let Some(joined) = self.link().filter(|joined| Some(&joined.store) == store) {
            renew(joined);
            return Self::default();
        }
        let joined = store.cloned().map(|store| {
            let member = Member::new(host);
            let link = join(store.backend(), member.clone());
            Arc::new(Joined {
                link,
                store,
                member,
            })
        });
        Self(std::mem::replace(&mut self.0, joined))
    }
}

impl<L: ?Sized> Default for Tie<L> {
    fn default() -> Self {
        Self(None)
    }
}

impl<L: ?Sized> fmt::Debug for Tie<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.link().map(|joined| &joined.store).fmt(f)
    }
}

impl<L: ?Sized> Deref for Joined<L> {
    type Target = L;

    fn deref(&self) -> &L {
        &self.link
    }
}
