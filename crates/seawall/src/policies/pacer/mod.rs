//! Keeps to what a provider says about its quota.

mod describe;
mod gauge;
mod hold;
mod scopes;
mod settings;
mod stage;
mod waiters;

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub use settings::PacerSettings;

use crate::base::{AfterUnlock, Mutex};
use crate::model::PolicyKind;
use crate::observe::Identity;
use crate::policies::fleet::{FleetMetrics, PacerLink, SharedPolicy, Store, StoreLink};
use crate::policies::{Granted, handle};
use crate::time::Clock;
use scopes::Scopes;
use waiters::Waiters;

/// Holds back the calls that a provider has said it would refuse. It has no limit of its own, and every
/// [`Preset`](crate::Preset) has one.
///
/// ```
/// use std::time::Duration;
/// use seawall::{Pacer, Reason, Scope, Verdict};
///
/// let pacer = Pacer::builder().build("search")?;
/// let ask = |tenant: &str, status: u16| {
///     let told_to_wait = Verdict::try_again().with_retry_after(Duration::from_secs(3600));
///     let call = pacer.prepare(move |_| Ok::<_, String>(status)).scope(Scope::new(tenant));
///     call.classify(|result| (*result == Ok(429)).then_some(told_to_wait)).call()
/// };
///
/// assert_eq!(ask("acme", 429)?, 429);
/// assert_eq!(ask("acme", 200).unwrap_err().reason(), Some(Reason::RateLimited));
/// assert_eq!(ask("globex", 200)?, 200);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Pauses
///
/// An attempt that is [told to wait](crate::Verdict::with_retry_after), and is no failure, pauses its
/// [`Scope`](crate::Scope). Calls wait for the end of that if they can, and then return spread out.
///
/// A provider seldom says how far its limit reaches. So calls to the scopes around the paused one go
/// one at a time, until one is served or two more are refused, which pauses the wider scope. Calls
/// that have no scope are treated like that too. During a long pause, one of the calls that it would
/// refuse is let through after 5 seconds, then after 10 more, and so on. A success ends the pause.
///
/// # Pacing
///
/// If answers [say what is left](crate::Allowance), it sends no more than that until the quota resets.
/// It applies a count to several routes once their answers have shown that they share it.
///
/// # Cancellation
///
/// A waiter holds nothing, and one that is dropped is forgotten.
#[derive(Clone)]
pub struct Pacer(Arc<Shared>);

struct Shared {
    identity: Identity,
    /// It knows of something that could hold a call back.
    is_watching: AtomicBool,
    /// Made when it is first needed, as most providers never say a word.
    locked: OnceLock<Box<Mutex<Locked>>>,
}

#[derive(Default)]
struct Locked {
    settings: PacerSettings,
    /// The store of its pipeline's rate limiter.
    followed: Option<Store>,
    store_link: StoreLink<dyn PacerLink>,
    scopes: Scopes,
    waiters: Waiters,
    rejected: u64,
}

/// A snapshot of a [`Pacer`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PacerMetrics {
    /// The scopes that are paused now.
    pub paused_scopes: u32,
    /// The calls that are waiting for the provider.
    pub waiting: u32,
    /// All the calls that it ever refused.
    pub rejected: u64,
    /// How it stands with its store, if it is shared.
    pub fleet: Option<FleetMetrics>,
}

handle!(Pacer, PacerSettings);

impl Pacer {
    /// Its current settings.
    pub fn settings(&self) -> PacerSettings {
        self.read(|locked| locked.settings.clone())
    }

    /// What it is holding back, and its totals.
    pub fn metrics(&self) -> PacerMetrics {
        self.read(|locked| PacerMetrics {
            paused_scopes: locked.scopes.paused(self.0.identity.clock.now()).count() as u32,
            waiting: locked.waiters.len() as u32,
            rejected: locked.rejected,
            fleet: locked.store_link.metrics(),
        })
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: PacerSettings) -> Self {
        let pacer = Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::Pacer, name, clock),
            is_watching: AtomicBool::new(false),
            locked: OnceLock::new(),
        }));
        pacer.apply(settings)();
        pacer
    }

    fn apply(&self, settings: PacerSettings) -> AfterUnlock {
        if self.settings() == settings {
            return Box::new(|| drop(settings));
        }
        self.relink(|locked| mem::replace(&mut locked.settings, settings))
    }

    /// Shares its pauses through this store, unless its settings name one.
    pub(crate) fn follow(&self, store: Option<Store>) -> AfterUnlock {
        if self.read(|locked| locked.followed.clone()) == store {
            return Box::new(|| drop(store));
        }
        self.relink(|locked| mem::replace(&mut locked.followed, store))
    }

    fn relink<Replaced: 'static>(
        &self,
        change: impl FnOnce(&mut Locked) -> Replaced,
    ) -> AfterUnlock {
        let left_behind = self.update(|locked, _| {
            let replaced = change(locked);
            let store = locked.settings.shared.as_ref().or(locked.followed.as_ref());
            (
                replaced,
                locked.store_link.follow(
                    store,
                    &self.0,
                    |_| {},
                    |store, member| store.pacer(member),
                ),
            )
        });
        Box::new(|| drop(left_behind))
    }

    fn read<R: Default>(&self, read: impl FnOnce(&Locked) -> R) -> R {
        self.0
            .locked
            .get()
            .map_or_else(R::default, |locked| read(&locked.lock()))
    }

    fn update<R>(&self, change: impl FnOnce(&mut Locked, &mut Granted) -> R) -> R {
        let mut woken = Granted::default();
        let locked = &mut *self.0.locked.get_or_init(Box::default).lock();
        let result = change(locked, &mut woken);
        let is_watching = !locked.scopes.is_empty() || locked.store_link.link().is_some();
        self.0.is_watching.store(is_watching, Relaxed);
        result
    }
}

impl SharedPolicy for Shared {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}
