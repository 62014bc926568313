//! A waker is the application's code, and may do anything.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;

use seawall::Bulkhead;

use crate::support::*;

fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct OnWake<F>(F);
    impl<F: Fn()> Wake for OnWake<F> {
        fn wake(self: Arc<Self>) {
            (self.0)();
        }
    }
    Arc::new(OnWake(on_wake)).into()
}

#[test]
fn a_waker_may_use_the_bulkhead_whose_new_limit_woke_it() {
    let (_listener, store) = silent_store();
    let settings = Bulkhead::builder().max_concurrent_calls(1).max_wait(AGES);
    let settings = settings.shared(&store.expected_nodes(1).build().unwrap());
    let bulkhead = settings.clone().build("reports").unwrap();
    eventually(|| is_degraded(bulkhead.metrics().fleet));
    let _held = bulkhead.try_acquire().unwrap();

    let ((seen, limits), watched) = (mpsc::channel(), bulkhead.clone());
    let waker = waker(move || {
        let _awaited = seen.send(watched.settings().get_max_concurrent_calls());
    });
    let mut waiter = pin!(bulkhead.acquire());
    let mut context = Context::from_waker(&waker);
    assert!(waiter.as_mut().poll(&mut context).is_pending());
    let changed = bulkhead.clone();
    thread::spawn(move || changed.reconfigure(settings.max_concurrent_calls(2)));
    assert_eq!(limits.recv_timeout(PATIENCE), Ok(2));
}

#[test]
#[ignore = "starts redis-server"]
fn a_waker_that_panics_holds_up_no_other_call() {
    let server = Server::start();
    let limiter = quota(10).shared(&server.store()).build("partner").unwrap();
    server.pause();
    let waker = waker(|| panic!("the executor has gone"));
    let mut waiter = pin!(limiter.acquire());
    let mut context = Context::from_waker(&waker);
    assert!(waiter.as_mut().poll(&mut context).is_pending());
    server.resume();
    for _ in 0..9 {
        let call = limiter.prepare(|_| succeed()).within(PATIENCE);
        assert!(call.call().is_ok());
    }
}
