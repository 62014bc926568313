//! Limits how many calls run at once.

mod describe;
mod fleet;
mod settings;
mod slots;

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

pub use settings::BulkheadSettings;

use crate::base::{AfterUnlock, Counters, Mutex, Nanos};
use crate::engine::{CallContext, Exit, Halt, Pause, StageHooks, Ticket, when_free};
use crate::model::{Ending, PolicyKind, Reason, Rejection};
use crate::nesting::Release;
use crate::observe::{EventKind, Identity, Level};
use crate::policies::fleet::{BulkheadLink, FleetMetrics, RemoteAdmissions, StoreLink};
use crate::policies::handle;
use crate::time::Clock;
pub(crate) use slots::Granted;
use slots::{Joined, Slots};

/// Limits how many calls run at once, so that one slow dependency cannot tie up all of a service.
///
/// Calls that find it full are refused, or wait in a bounded queue and are served in order of
/// arrival. Blocking and async calls share the slots and the queue, and so do clones.
///
/// ```
/// use seawall::{Bulkhead, Reason};
///
/// let bulkhead = Bulkhead::builder().max_concurrent_calls(1).build("reports")?;
/// let nested = bulkhead.call(|| bulkhead.call(|| Ok::<_, String>("a second report")));
///
/// let error = nested.unwrap_err().into_inner()?;
/// assert_eq!(error.reason(), Some(Reason::BulkheadFull));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Defaults
///
/// 25 calls at once, and no waiting. See [`BulkheadSettings`].
///
/// # Cancellation
///
/// A call that is dropped or panics frees its slot. A waiter that is dropped leaves the queue, and
/// a slot that it had just been handed passes to the next. An [offloaded](crate::Pipeline::offload)
/// job cannot be interrupted, so it keeps a slot until it ends.
#[derive(Clone)]
pub struct Bulkhead(Arc<Shared>);

struct Shared {
    identity: Identity,
    slots: Slots,
    counters: Counters<2>,
    locked: Mutex<Locked>,
    remote: RemoteAdmissions<dyn BulkheadLink>,
}

struct Locked {
    settings: BulkheadSettings,
    store_link: StoreLink<dyn BulkheadLink>,
}

const ADMITTED: usize = 0;
const REJECTED: usize = 1;

/// A snapshot of a [`Bulkhead`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BulkheadMetrics {
    /// How many calls may run at once.
    pub max_concurrent_calls: u32,
    /// The calls that hold a slot. It is above the limit for a while after that is lowered.
    pub running: u32,
    /// The slots that are free. If it is shared, they are the fleet's as last heard.
    pub available: u32,
    /// The calls in the queue.
    pub waiting: u32,
    /// All the calls that it ever admitted.
    pub admitted: u64,
    /// All the calls that it ever refused.
    pub rejected: u64,
    /// How it stands with its store, if it is shared.
    pub fleet: Option<FleetMetrics>,
}

handle!(Bulkhead, BulkheadSettings);

impl Bulkhead {
    /// Its current settings.
    pub fn settings(&self) -> BulkheadSettings {
        self.0.locked.lock().settings.clone()
    }

    /// How full it is, and its totals.
    pub fn metrics(&self) -> BulkheadMetrics {
        let occupancy = self.0.slots.occupancy();
        let store_link = &self.0.locked.lock().store_link;
        let free = occupancy.size.saturating_sub(occupancy.in_use);
        BulkheadMetrics {
            max_concurrent_calls: occupancy.size,
            running: occupancy.in_use,
            available: store_link.link().map_or(free, |link| link.available()),
            waiting: occupancy.waiting + self.0.remote.waiting(),
            admitted: self.0.counters.get(ADMITTED),
            rejected: self.0.counters.get(REJECTED),
            fleet: store_link.metrics(),
        }
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: BulkheadSettings) -> Self {
        let to_share = settings.shared.is_some().then(|| settings.clone());
        let store_link = StoreLink::default();
        let bulkhead = Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::Bulkhead, name, clock),
            slots: Slots::new(settings.max_concurrent_calls),
            counters: Counters::default(),
            locked: Mutex::new(Locked {
                settings,
                store_link,
            }),
            remote: RemoteAdmissions::default(),
        }));
        drop(to_share.map(|settings| bulkhead.apply(settings)));
        bulkhead
    }

    fn apply(&self, settings: BulkheadSettings) -> AfterUnlock {
        let mut locked = self.0.locked.lock();
        let unlinked = locked.store_link.follow(
            settings.shared.as_ref(),
            &self.0,
            |link| link.reconfigure(&settings),
            |store, member| store.bulkhead(member, &settings),
        );
        self.0.slots.seal(settings.shared.is_some());
        let granted = self.0.slots.resize(settings.max_concurrent_calls);
        let replaced = std::mem::replace(&mut locked.settings, settings);
        Box::new(|| drop((granted, unlinked, replaced)))
    }

    #[inline(always)]
    fn give_back(&self, ticket: Ticket) {
        self.0.slots.give_back();
        if ticket.is_remote() {
            self.leave_fleet(ticket);
        }
    }

    #[inline(always)]
    fn admit(&self, wait: Duration) -> Ticket {
        self.0.counters.add(ADMITTED);
        (self.0.identity).emit(Level::Routine, move || EventKind::Admitted { wait });
        Ticket::default()
    }

    fn admit_waiter(&self, ticket: Ticket, call: &mut CallContext) -> Ticket {
        self.admit((call.now(&self.0.identity.clock) - ticket.since).duration())
    }

    fn refuse(&self) -> Rejection {
        self.0.counters.add(REJECTED);
        self.0.identity.refuse(Reason::BulkheadFull, None)
    }
}

/// The ticket of a pause holds the waiter's place in the queue.
impl StageHooks for Bulkhead {
    const WATCHES_NESTED_WORK: bool = true;

    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, _: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        if self.0.slots.try_take() {
            Some(Ok(self.admit(Duration::ZERO)))
        } else {
            None
        }
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let (clock, locked) = (&self.0.identity.clock, self.0.locked.lock());
        let (max_wait, max_waiting) = (locked.settings.max_wait, locked.settings.max_waiting);
        let link = locked.store_link.link().cloned();
        // It may have been sealed when the call tried the fast path.
        let has_slot = link.is_none() && self.0.slots.try_take();
        drop(locked);
        let patience = call.allowed_wait(clock, max_wait.into());
        if let Some(link) = link {
            return self.enter_fleet(&link, patience, call);
        } else if has_slot {
            return Ok(self.admit(Duration::ZERO));
        } else if patience == Nanos::ZERO {
            return Err(Halt::Refused(self.refuse()));
        }
        let since = call.now(clock);
        match self.0.slots.join(max_waiting) {
            Joined::Granted => Ok(self.admit(Duration::ZERO)),
            Joined::Full => Err(Halt::Refused(self.refuse())),
            Joined::Waiting(word) => Err(Halt::Paused(Pause {
                ticket: Ticket { since, word },
                until: since + patience,
            })),
        }
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, _: &mut CallContext) {
        self.give_back(ticket);
        self.0.identity.emit(Level::Routine, || EventKind::Finished);
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        match exit.outcome.ending() {
            Ending::Unused => self.give_back(ticket),
            _ => self.succeed(ticket, call),
        }
        None
    }

    fn hold_slot(&self, ticket: Ticket) -> Option<Release> {
        self.0.slots.take_regardless();
        if ticket.is_remote() {
            self.0.remote.add_holder(ticket);
        }
        let this = self.clone();
        Some(Box::new(move || this.give_back(ticket)))
    }

    fn admits_at(&self, now: Nanos) -> Nanos {
        let occupancy = self.0.slots.occupancy();
        when_free(occupancy.in_use < occupancy.size, now)
    }

    fn kept_until(&self, _: Nanos) -> Nanos {
        Nanos::never_if(self.0.slots.occupancy().in_use > 0 || self.0.remote.waiting() > 0)
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        if ticket.is_remote() {
            return self.poll_fleet(ticket, call, context);
        }
        let granted = self.0.slots.poll(ticket.word, context.waker());
        granted.map(|()| Ok(self.admit_waiter(ticket, call)))
    }

    fn end_pause(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Rejection> {
        if ticket.is_remote() {
            self.0.remote.remove(ticket);
            Err(self.refuse())
        } else if self.0.slots.leave(ticket.word) {
            Ok(self.admit_waiter(ticket, call))
        } else {
            Err(self.refuse())
        }
    }

    fn abandon_pause(&self, ticket: Ticket, _: &mut CallContext) {
        if ticket.is_remote() {
            self.0.remote.remove(ticket);
        } else if self.0.slots.leave(ticket.word) {
            self.0.slots.give_back();
        }
    }
}
