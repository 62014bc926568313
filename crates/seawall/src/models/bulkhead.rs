use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use super::{SECOND, Woken, check, spawn, spawn_with};
use crate::base::AtomicU64;
use crate::call::Permit;
use crate::model::Rejection;
use crate::policies::{Bulkhead, BulkheadSettings};
use crate::time::TestClock;

fn settings(slots: u32) -> BulkheadSettings {
    (Bulkhead::builder().max_concurrent_calls(slots)).max_wait(SECOND)
}

fn build(slots: u32) -> (Bulkhead, TestClock) {
    let clock = TestClock::manual();
    let bulkhead = settings(slots).build_with_clock("model", &clock).unwrap();
    (bulkhead, clock)
}

/// A caller that is willing to wait. Like any task, it is polled again only once it is woken.
struct Waiter {
    future: Pin<Box<dyn Future<Output = Result<Permit, Rejection>> + Send>>,
    answer: Poll<Result<Permit, Rejection>>,
    woken: Arc<Woken>,
    waker: Waker,
}

impl Waiter {
    fn arrive(bulkhead: &Bulkhead) -> Self {
        let (bulkhead, (woken, waker)) = (bulkhead.clone(), Woken::with_waker());
        let mut future = Box::pin(async move { bulkhead.acquire().await });
        Self {
            answer: future.as_mut().poll(&mut Context::from_waker(&waker)),
            future,
            woken,
            waker,
        }
    }

    fn has_slot(&mut self) -> bool {
        if self.answer.is_pending() && self.woken.is_set() {
            let context = &mut Context::from_waker(&self.waker);
            self.answer = self.future.as_mut().poll(context);
        }
        matches!(self.answer, Poll::Ready(Ok(_)))
    }
}

fn running_and_waiting(bulkhead: &Bulkhead) -> (u32, u32) {
    let metrics = bulkhead.metrics();
    (metrics.running, metrics.waiting)
}

/// Fails if `abandon_pause` does not give back the slot that `leave` reports.
#[test]
fn a_waiter_that_is_cancelled_as_it_is_granted_passes_the_slot_on() {
    check(|| {
        let (bulkhead, _) = build(1);
        let holder = bulkhead.try_acquire().unwrap();
        let (first, mut second) = (Waiter::arrive(&bulkhead), Waiter::arrive(&bulkhead));

        let finishing = spawn(|| drop(holder));
        drop(first);
        finishing.join();

        assert!(second.has_slot());
        assert_eq!(running_and_waiting(&bulkhead), (1, 0));
        drop(second);
        assert!(bulkhead.try_acquire().is_ok());
    });
}

/// Fails if `end_pause` refuses a waiter that `leave` says holds a slot.
#[test]
fn a_waiter_whose_time_runs_out_as_it_is_granted_leaks_nothing() {
    check(|| {
        let (bulkhead, clock) = build(1);
        let holder = bulkhead.try_acquire().unwrap();
        let mut waiter = Waiter::arrive(&bulkhead);
        clock.advance(SECOND);

        let finishing = spawn(|| drop(holder));
        let has_slot = waiter.has_slot();
        finishing.join();

        assert_eq!(running_and_waiting(&bulkhead), (has_slot.into(), 0));
        assert_eq!(bulkhead.metrics().rejected, u64::from(!has_slot));
    });
}

/// Fails if `give_back` reads the flag before it adds the slot.
#[test]
fn a_slot_given_back_as_a_waiter_joins_reaches_it() {
    check(|| {
        let (bulkhead, _) = build(1);
        let holder = bulkhead.try_acquire().unwrap();

        let finishing = spawn(|| drop(holder));
        let mut waiter = Waiter::arrive(&bulkhead);
        finishing.join();

        assert!(waiter.has_slot());
        assert_eq!(running_and_waiting(&bulkhead), (1, 0));
    });
}

/// Fails if `taken` ignores the flag.
#[test]
fn a_newcomer_does_not_overtake_a_waiter() {
    check(|| {
        let (bulkhead, _) = build(1);
        let holder = bulkhead.try_acquire().unwrap();
        let mut waiter = Waiter::arrive(&bulkhead);

        let finishing = spawn(|| drop(holder));
        let is_refused = bulkhead.try_acquire().is_err();
        finishing.join();

        assert!(is_refused && waiter.has_slot());
    });
}

/// Fails if `join` raises the flag first and looks for a free slot afterwards.
#[test]
fn a_caller_that_cannot_wait_is_not_refused_while_there_is_room() {
    check(|| {
        let (bulkhead, _) = build(2);
        let holders = [(); 2].map(|()| bulkhead.try_acquire().unwrap());

        let arriving = spawn_with(&bulkhead, Waiter::arrive);
        drop(holders);
        let mine = bulkhead.try_acquire();

        assert!(arriving.join().has_slot() && mine.is_ok());
    });
}

/// Fails if `try_take` or `give_back` is relaxed.
#[test]
fn a_call_sees_what_the_last_holder_of_its_slot_wrote() {
    check(|| {
        let shared = (build(1).0, Arc::new(AtomicU64::new(0)));
        let increment = |(bulkhead, total): &(Bulkhead, Arc<AtomicU64>)| {
            let permit = bulkhead.try_acquire();
            let done = permit.map(|_held| total.store(total.load(Relaxed) + 1, Relaxed));
            u64::from(done.is_ok())
        };

        let other = spawn_with(&shared, increment);
        let increments = increment(&shared) + other.join();

        assert_eq!(shared.1.load(Relaxed), increments);
    });
}

/// The slot reaches it as it arrives, as it joins, or in the queue.
///
/// Fails if `join` takes a slot with relaxed ordering.
#[test]
fn a_waiter_sees_what_the_last_holder_of_its_slot_wrote() {
    check(|| {
        let ((bulkhead, _), written) = (build(1), Arc::new(AtomicU64::new(0)));
        let holder = bulkhead.try_acquire().unwrap();

        let finishing = spawn_with(&written, |written| {
            written.store(1, Relaxed);
            drop(holder);
        });
        let mut waiter = Waiter::arrive(&bulkhead);

        assert!(!waiter.has_slot() || written.load(Relaxed) == 1);
        finishing.join();
    });
}

/// Fails if `resize` loads and stores the word.
#[test]
fn a_smaller_size_admits_nobody_until_there_is_room() {
    check(|| {
        let (bulkhead, _) = build(2);
        let [first, second] = [(); 2].map(|()| bulkhead.try_acquire().unwrap());

        let finishing = spawn(|| drop(first));
        bulkhead.reconfigure(settings(1)).unwrap();
        let mut waiter = Waiter::arrive(&bulkhead);
        finishing.join();

        assert_eq!(running_and_waiting(&bulkhead), (1, 1));
        drop(second);
        assert!(waiter.has_slot());
    });
}

/// Fails if `resize` grants nothing.
#[test]
fn a_larger_size_reaches_a_waiter_that_is_joining() {
    check(|| {
        let (bulkhead, _) = build(0);

        let operator = spawn_with(&bulkhead, |it| it.reconfigure(settings(1)).unwrap());
        let mut waiter = Waiter::arrive(&bulkhead);
        operator.join();

        assert!(waiter.has_slot());
        assert_eq!(running_and_waiting(&bulkhead), (1, 0));
    });
}
