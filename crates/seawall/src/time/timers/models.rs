//! Loom's models of the timers. Under loom a sleep never runs out, so only the bell ends one, and a
//! lost wake-up shows as a deadlock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};

use super::{Nanos, Timers};
use crate::models::{Woken, check, spawn_with};

const DUE: Nanos = Nanos::MILLISECOND;
const NOW: Nanos = Nanos::SECOND;
const FAR_OFF: Nanos = Nanos(60 * NOW.0);

/// Ends the firing thread once it has been woken.
struct LastCall(Arc<Timers>, AtomicBool);

impl Wake for LastCall {
    fn wake(self: Arc<Self>) {
        self.1.store(true, Relaxed);
        self.0.notify.notify();
    }
}

/// Arms a timer that is due, and returns when the firing thread has woken it.
fn is_served(timers: &Arc<Timers>, shard: usize, meanwhile: impl FnOnce()) -> bool {
    let last = Arc::new(LastCall(Arc::clone(timers), AtomicBool::new(false)));
    let firing = spawn_with(&last, |last| {
        while !last.1.load(Relaxed) {
            last.0.serve(|| NOW);
        }
    });
    meanwhile();
    let key = timers.arm(shard, DUE, last.into());
    firing.join();
    timers.poll(key, Waker::noop()).is_ready()
}

/// Fails if `Notify::wait` sleeps although the bell has rung.
#[test]
fn the_first_timer_wakes_the_firing_thread() {
    check(|| assert!(is_served(&Arc::new(Timers::new(2)), 0, || {})));
}

/// Fails if `arm` rings only for a shard that has no visit planned.
#[test]
fn an_earlier_timer_cuts_short_the_sleep_for_a_later_one() {
    check(|| {
        let timers = Arc::new(Timers::new(2));
        let arm_later = || _ = timers.arm(0, FAR_OFF, Waker::noop().clone());
        assert!(is_served(&timers, 0, arm_later));
    });
}

/// The second timer may find a visit planned for the first, and then does not ring.
///
/// Fails if `fire` keeps a `next_visit` that has passed.
#[test]
fn a_timer_after_one_that_was_cancelled_is_not_forgotten() {
    check(|| {
        let timers = Arc::new(Timers::new(2));
        let come_and_go = || timers.cancel(timers.arm(1, DUE, Waker::noop().clone()));
        assert!(is_served(&timers, 1, come_and_go));
    });
}

/// The later timer gets the entry of the cancelled one.
///
/// Fails if `Wheel::advance` frees the entry of a timer as it fires.
#[test]
fn cancelling_a_timer_as_it_fires_harms_no_other() {
    check(|| {
        let timers = Arc::new(Timers::new(1));
        let (woken, waker) = Woken::with_waker();
        let cancelled = timers.arm(0, DUE, Waker::noop().clone());

        let firing = spawn_with(&timers, |timers| timers.fire(NOW));
        let neighbour = timers.arm(0, DUE, Waker::noop().clone());
        timers.cancel(cancelled);
        let later = timers.arm(0, FAR_OFF, waker.clone());
        firing.join();

        assert!(timers.fire(NOW) <= FAR_OFF);
        assert!(timers.poll(neighbour, Waker::noop()).is_ready());
        assert!(timers.poll(later, &waker).is_pending() && !woken.is_set());
        timers.fire(FAR_OFF + NOW);
        assert!(woken.is_set());
    });
}

/// Fails if `poll` stays pending when the timer fires between its two looks.
#[test]
fn a_task_that_moves_as_its_timer_fires_is_woken_or_finds_it_ready() {
    check(|| {
        let timers = Arc::new(Timers::new(1));
        let key = timers.arm(0, DUE, Waker::noop().clone());
        let (woken, waker) = Woken::with_waker();

        let firing = spawn_with(&timers, |timers| timers.fire(NOW));
        let is_ready = timers.poll(key, &waker).is_ready();
        firing.join();

        assert_ne!(is_ready, woken.is_set());
    });
}
