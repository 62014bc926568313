//! Wakers and values whose own code panics, or comes back into the cache.

use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Wake, Waker};
use std::thread;

use super::*;

type Spawned = Pin<Box<dyn Future<Output = Price> + Send>>;

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

/// A caller that waits for the load of "tea".
fn waiter(cache: &Prices, on_wake: impl Fn() + Send + Sync + 'static) -> Spawned {
    let (cache, waker) = (cache.clone(), Waker::from(Arc::new(OnWake(on_wake))));
    let mut waiter: Spawned = Box::pin(async move { cache.run("tea", answer).await });
    let polled = waiter.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(polled.is_pending());
    waiter
}

fn without_deadlock(test: fn()) {
    let test = thread::spawn(test);
    wait_until(|| test.is_finished());
    test.join().unwrap();
}

/// An executor that is shutting down does that.
#[test]
fn a_waker_may_drop_its_waiter() {
    without_deadlock(|| {
        let (cache, clock) = build(settings());
        let leader = start(&cache, Ok(1));
        let task = Arc::new(Mutex::new(None));
        let same_task = Arc::clone(&task);
        let waiter = waiter(&cache, move || *same_task.lock().unwrap() = None::<Spawned>);
        *task.lock().unwrap() = Some(waiter);
        clock.advance(secs(1));
        assert_eq!(value(leader), 1);
        assert!(task.lock().unwrap().is_none());
    });
}

#[test]
fn a_waker_that_panics_harms_neither_the_leader_nor_other_waiters() {
    let (cache, clock) = build(settings());
    let leader = start(&cache, Ok(1));
    let _broken = waiter(&cache, || panic!("the executor has gone"));
    let other = start(&cache, Ok(2));
    clock.advance(secs(1));
    assert_eq!([leader, other].map(value), [1, 1]);
}

#[test]
fn a_waiter_that_leaves_takes_its_waker_along() {
    let (cache, _) = build(settings());
    let (_leader, task) = (start(&cache, Ok(1)), Arc::new(()));
    let held = Arc::clone(&task);
    drop(waiter(&cache, move || drop(Arc::clone(&held))));
    assert_eq!(Arc::strong_count(&task), 1);
}

#[test]
fn a_value_may_use_the_cache_as_it_is_evicted_replaced_or_forgotten() {
    #[derive(Clone)]
    struct Curious(Cache<u32, Self>);

    impl Drop for Curious {
        fn drop(&mut self) {
            self.0.metrics();
        }
    }

    without_deadlock(|| {
        let clock = TestClock::manual();
        let built = settings().max_entries(20).build_with_clock("all", &clock);
        let cache = built.unwrap();
        let load = |key| _ = cache.call(&key, || Ok::<_, ()>(Curious(cache.clone())));
        (0..40).for_each(load);
        clock.advance(secs(10));
        (0..40).for_each(load);
        cache.reconfigure(settings().max_entries(5)).unwrap();
        assert_eq!(cache.metrics().entries, 5);
        (0..3).for_each(|key| cache.invalidate_blocking(&key).unwrap());
        cache.clear_blocking().unwrap();
    });
}
