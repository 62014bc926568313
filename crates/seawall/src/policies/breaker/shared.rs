//! A breaker's machine behind its lock, and the atomics that let most calls avoid that lock.
//!
//! A closed breaker admits with one load, and an open one refuses with two. A success is counted
//! in the thread's own counter while it could not change any decision. Failures, slow calls, warm-up
//! and half-open take the lock. Events are sent once it is released.

use std::mem;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock, Weak};

use super::fleet::{ChangeOrigin, FleetChanges};
use super::latency::Recorder;
use super::machine::Machine;
use super::settings::Values;
use super::window::Sample;
use super::{BreakerState, CircuitBreakerMetrics, CircuitBreakerSettings};
use crate::base::{
    AfterUnlock, AtomicBool, AtomicNanos, AtomicU64, Counters, DeferredCounts, Live, Mutex, Nanos,
};
use crate::engine::{Evidence, Ticket};
use crate::model::{PolicyKind, Reason, Rejection};
use crate::observe::{EventKind, Identity, Level, trace};
use crate::policies::fleet::{BreakerLink, BreakerMember, StoreLink};
use crate::time::{Alarm, Clock};

// The flags of an admission word, which is also the word of a ticket.
/// Calls are admitted without asking the machine.
pub(super) const FREE: u64 = 1;
pub(super) const TIMED: u64 = 2;
pub(super) const RECORDED: u64 = 4;
const WATCHED: u64 = 8;
/// It was admitted while the breaker was open or half-open.
pub(super) const PROBE: u64 = 16;
/// Its answer has begun, and the rest is still arriving.
pub(super) const ANSWERED: u64 = 32;
const GENERATION_SHIFT: u32 = 6;

pub(super) struct Shared {
    pub identity: Identity,
    pub admission: AtomicU64,
    pub refuses_until: AtomicNanos,
    pub slow_after: AtomicNanos,
    /// It is counting failures in a row, which the start of an answer has to interrupt.
    pub is_failing: AtomicBool,
    pub successes: DeferredCounts,
    pub settings: Live<Values>,
    pub latency: OnceLock<Box<Recorder>>,
    refusals: Counters<1>,
    /// Boxed, so that writing to it does not take the cache line that every call reads.
    locked: Box<Mutex<Locked>>,
    this: Weak<Self>,
}

struct Locked {
    machine: Machine,
    totals: [u64; 4],
    refusals_before_state: u64,
    alarm: Option<Alarm>,
    store_link: StoreLink<dyn BreakerLink>,
}

/// How an admitted call ended, and the index of its total.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Succeeded,
    Failed,
    Ignored,
    Cancelled,
}

#[derive(Clone, Copy)]
pub(super) struct CallResult {
    pub ticket: Ticket,
    pub now: Nanos,
    /// How long the dependency had it.
    pub latency: Nanos,
    pub end: End,
    pub evidence: Evidence,
}

/// Events that wait for the lock to be released.
#[must_use]
pub(super) struct PendingEvents {
    all: Vec<(Nanos, EventKind)>,
    /// The first this many report timed changes, which happened before the change that was asked for.
    overdue: usize,
    fleet_changes: Option<FleetChanges>,
}

impl Shared {
    pub fn new(name: &str, clock: &Clock, settings: CircuitBreakerSettings) -> Arc<Self> {
        let CircuitBreakerSettings(settings) = settings;
        let machine = Machine::new(Arc::clone(&settings), clock.now(), clock.fork_random());
        let shared = Arc::new_cyclic(|this| Self {
            identity: Identity::new(PolicyKind::CircuitBreaker, name, clock),
            admission: AtomicU64::default(),
            refuses_until: AtomicNanos::default(),
            slow_after: AtomicNanos::default(),
            is_failing: AtomicBool::new(false),
            successes: DeferredCounts::default(),
            settings: Live::new(settings),
            latency: OnceLock::new(),
            refusals: Counters::default(),
            locked: Box::new(Mutex::new(Locked {
                machine,
                totals: [0; 4],
                refusals_before_state: 0,
                alarm: None,
                store_link: StoreLink::default(),
            })),
            this: this.clone(),
        });
        let mut locked = shared.locked.lock();
        shared.publish(&mut locked);
        drop(shared.relink(&mut locked));
        drop(locked);
        shared
    }

    /// Returns the link that it gave up.
    fn relink(
        self: &Arc<Self>,
        Locked {
            machine,
            store_link,
            ..
        }: &mut Locked,
    ) -> StoreLink<dyn BreakerLink> {
        let settings = &CircuitBreakerSettings(Arc::clone(&machine.settings));
        store_link.follow(
            settings.0.shared.as_ref(),
            self,
            |link| link.reconfigure(settings),
            |store, member| {
                let breaker = self.this.clone();
                store.circuit_breaker(BreakerMember { member, breaker }, settings)
            },
        )
    }

    /// Brings the machine up to date, applies `change`, and announces what came of both.
    pub fn with_machine<R>(&self, now: Nanos, change: impl FnOnce(&mut Machine) -> R) -> R {
        let (result, events) = self.update(now, |locked| change(&mut locked.machine));
        self.announce(events, || {});
        result
    }

    /// Like `with_machine`, for a change that its own calls did not cause.
    pub fn move_as(&self, origin: ChangeOrigin, change: impl FnOnce(&mut Machine)) {
        let now = self.identity.clock.now();
        let ((), events) = self.update_as(origin, now, |locked| change(&mut locked.machine));
        self.announce(events, || {});
    }

    fn update<R>(&self, now: Nanos, change: impl FnOnce(&mut Locked) -> R) -> (R, PendingEvents) {
        self.update_as(ChangeOrigin::Calls, now, change)
    }

    fn update_as<R>(
        &self,
        origin: ChangeOrigin,
        now: Nanos,
        change: impl FnOnce(&mut Locked) -> R,
    ) -> (R, PendingEvents) {
        let locked = &mut *self.locked.lock();
        self.successes.collect(|batch| {
            locked.totals[End::Succeeded as usize] += batch.count;
            if batch.tag >> GENERATION_SHIFT == locked.machine.generation {
                locked.machine.add_deferred_successes(batch.at, batch.count);
            }
        });
        locked.machine.advance(now);
        let overdue = locked.machine.events.len();
        self.restart_refusals(locked);
        let result = change(locked);
        self.restart_refusals(locked);
        self.publish(locked);
        let link = locked.store_link.link();
        let fleet_changes =
            link.and_then(|link| FleetChanges::of(&locked.machine, overdue, origin, link));
        let all = mem::take(&mut locked.machine.events);
        (
            result,
            PendingEvents {
                all,
                overdue,
                fleet_changes,
            },
        )
    }

    fn restart_refusals(&self, locked: &mut Locked) {
        if mem::take(&mut locked.machine.has_started_afresh) {
            locked.refusals_before_state = self.refusals.get(0);
        }
    }

    /// Writes only what has changed, because every write takes the cache line from its readers.
    fn publish(&self, locked: &mut Locked) {
        let machine = &locked.machine;
        let slow_after = machine.settings.slow_call_duration.into();
        if self.slow_after.load(Relaxed) != slow_after {
            self.slow_after.store(slow_after, Relaxed);
        }
        if self.refuses_until.load(Relaxed) != machine.refuses_all_until() {
            self.refuses_until
                .store(machine.refuses_all_until(), Release);
        }
        if self.admission.load(Relaxed) != self.admission_word(machine) {
            self.admission.store(self.admission_word(machine), Release);
        }
        if self.is_failing.load(Relaxed) != machine.is_failing() {
            self.is_failing.store(machine.is_failing(), Relaxed);
        }
        self.set_alarm(locked);
    }

    fn set_alarm(&self, Locked { machine, alarm, .. }: &mut Locked) {
        let next = machine.next_change();
        // While calls are watched, an alarm that is early saves setting one for each of them.
        let may_be_early = machine.watches_calls();
        let serves = |at| at == next || (may_be_early && machine.now < at && at < next);
        if serves(alarm.as_ref().map_or(Nanos::NEVER, |alarm| alarm.at)) {
            return;
        }
        let this = self.this.clone();
        *alarm = next.finite().map(|at| {
            Alarm::set(&self.identity.clock, at, move || {
                if let Some(this) = this.upgrade() {
                    this.with_machine(this.identity.clock.now().max(at), |_| ());
                }
            })
        });
    }

    fn announce(&self, events: PendingEvents, own_event: impl FnOnce()) {
        if let Some(fleet_changes) = events.fleet_changes {
            fleet_changes.send();
        }
        let emit = |(at, kind): (Nanos, EventKind)| {
            trace::log(&self.identity, || kind.clone());
            self.identity.emit_at(Some(at), Level::Notable, || kind);
        };
        let mut all = events.all.into_iter();
        all.by_ref().take(events.overdue).for_each(emit);
        own_event();
        all.for_each(emit);
    }

    #[cold]
    pub fn admit(&self, now: Nanos, allowed: Nanos) -> Result<Ticket, Rejection> {
        let admit = |machine: &mut Machine| {
            if !machine.admit(allowed) {
                return Err(machine.refuses_until());
            }
            let (since, word) = (machine.now, self.admission_word(machine));
            Ok(Ticket { since, word })
        };
        let (decided, events) = self.update(
            now,
            |Locked {
                 machine,
                 store_link,
                 ..
             }| {
                match store_link.link().filter(|_| machine.is_probing()) {
                    Some(link) => Err(Arc::clone(link)),
                    None => Ok(admit(machine)),
                }
            },
        );
        self.announce(events, || {});
        let admission = decided.unwrap_or_else(|link| match link.may_probe() {
            true => self.with_machine(now, admit),
            false => {
                self.with_machine(now, Machine::hold_for_fleet);
                Err(now)
            }
        });
        admission.map_err(|until| self.refuse(now, until))
    }

    #[inline(always)]
    pub fn refuse(&self, now: Nanos, until: Nanos) -> Rejection {
        self.refusals.add(0);
        if until == Nanos::NEVER {
            return self.identity.rejection(Reason::BreakerOpen, None);
        }
        let retry_after = (until > now).then(|| until - now);
        self.identity.refuse(Reason::BreakerOpen, retry_after)
    }

    /// Counts a call that has ended. `own_event` announces it, in its place among the changes
    /// around it.
    #[cold]
    pub fn finish(&self, result: CallResult, own_event: impl FnOnce()) {
        // A call under an idle timeout is timed to a moment that may be long past.
        let ((), events) = self.update(result.now.max(self.identity.clock.now()), |locked| {
            locked.totals[result.end as usize] += 1;
            self.judge(&mut locked.machine, result);
        });
        self.announce(events, own_event);
    }

    /// Lets a call decide the state before it has ended.
    pub fn judge_early(&self, result: CallResult) {
        self.with_machine(result.now, |machine| self.judge(machine, result));
    }

    fn judge(&self, machine: &mut Machine, result: CallResult) {
        let CallResult {
            ticket,
            latency,
            end,
            evidence,
            ..
        } = result;
        let generation = ticket.word >> GENERATION_SHIFT;
        let counts = generation == machine.generation
            && (ticket.word & WATCHED == 0 || machine.stop_watching(ticket.since));
        let is_slow = self.is_slow(ticket, || latency) && end != End::Ignored;
        if counts && !is_slow && matches!(end, End::Ignored | End::Cancelled) {
            machine.release();
        } else if counts {
            let is_failed = end == End::Failed;
            machine.record(Sample { is_failed, is_slow });
        }
        machine.weigh(evidence, latency, generation);
        if let Some(until) = machine.may_defer_successes_until()
            && counts
            && !machine.watches_calls()
        {
            self.successes
                .open(self.admission_word(machine), machine.now, until);
        }
    }

    #[inline(always)]
    pub fn is_slow(&self, ticket: Ticket, latency: impl FnOnce() -> Nanos) -> bool {
        ticket.word & TIMED != 0 && latency() > self.slow_after.load(Relaxed)
    }

    pub fn apply(self: &Arc<Self>, settings: CircuitBreakerSettings) -> AfterUnlock {
        let CircuitBreakerSettings(settings) = settings;
        let (old, new) = (
            self.settings.read(|it| it.initial_state),
            settings.initial_state,
        );
        let is_manual = |state| {
            !matches!(
                state,
                BreakerState::Closed | BreakerState::Open | BreakerState::HalfOpen
            )
        };
        let order = (old != new && (is_manual(old) || is_manual(new))).then_some(new);
        let origin = order.map_or(ChangeOrigin::Calls, ChangeOrigin::Operator);
        let (replaced, events) = self.update_as(origin, self.identity.clock.now(), |locked| {
            self.successes.close_all();
            let replaced = self.settings.replace(Arc::clone(&settings));
            let before = locked.machine.reconfigure(settings);
            if let Some(state) = order {
                locked.machine.transition_to(state);
            }
            (replaced, before, self.relink(locked))
        });
        let this = Arc::clone(self);
        Box::new(move || this.announce(events, || drop(replaced)))
    }

    pub fn kept_until(&self) -> Nanos {
        self.locked.lock().machine.kept_until()
    }

    pub fn metrics(&self) -> CircuitBreakerMetrics {
        let (metrics, events) = self.update(self.identity.clock.now(), |locked| {
            let (machine, rejected) = (&locked.machine, self.refusals.get(0));
            let counts = machine.counts();
            let rate = |count| (counts.calls >= machine.minimum).then(|| counts.percent(count));
            let [succeeded, failed, ignored, cancelled] = locked.totals;
            CircuitBreakerMetrics {
                state: machine.shown_state(),
                window_calls: counts.calls,
                window_failed: counts.failed,
                window_slow: counts.slow,
                window_slow_failed: counts.slow_failed,
                failure_rate: rate(counts.failed),
                slow_call_rate: rate(counts.slow),
                recently_rejected: rejected - locked.refusals_before_state,
                succeeded,
                failed,
                ignored,
                cancelled,
                rejected,
                fleet: locked.store_link.metrics(),
            }
        });
        self.announce(events, || {});
        metrics
    }

    #[inline(always)]
    pub fn admission(&self) -> u64 {
        self.admission.load(Acquire)
    }

    fn admission_word(&self, machine: &Machine) -> u64 {
        use BreakerState::{Closed, Disabled, HalfOpen, MetricsOnly, Open};
        let is_recorded = machine.state != Disabled;
        let is_free =
            matches!(machine.state, Closed | MetricsOnly | Disabled) && !machine.watches_calls();
        let is_measured = self.latency.get().is_some();
        let limits = [
            machine.settings.slow_call_duration,
            machine.settings.outage_after,
        ];
        let is_timed = is_recorded && (is_measured || limits.iter().any(Option::is_some));
        machine.generation << GENERATION_SHIFT
            | (u64::from(is_free) * FREE)
            | (u64::from(is_timed) * TIMED)
            | (u64::from(is_recorded) * RECORDED)
            | (u64::from(machine.watches_calls()) * WATCHED)
            | (u64::from(matches!(machine.state, Open | HalfOpen)) * PROBE)
    }
}
