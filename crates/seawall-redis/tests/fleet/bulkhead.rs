use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use seawall::{Bulkhead, Permit, Reason};

use crate::support::*;

fn node(server: &Server, slots: u32, wait: Duration) -> Bulkhead {
    let settings = Bulkhead::builder()
        .max_concurrent_calls(slots)
        .max_wait(wait);
    let store = server.settings().lease(PATIENCE).build().unwrap();
    settings.shared(&store).build("reports").unwrap()
}

fn hold_all(bulkhead: &Bulkhead) -> Vec<Permit> {
    std::iter::from_fn(|| bulkhead.try_acquire().ok()).collect()
}

#[test]
#[ignore = "starts redis-server"]
fn racing_nodes_never_run_more_than_the_limit_and_all_are_served() {
    let server = Server::start();
    let nodes = [(); 3].map(|()| node(&server, 4, PATIENCE));
    let (running, most) = (AtomicU32::new(0), AtomicU32::new(0));
    let work = || {
        most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        thread::sleep(ms(10));
        running.fetch_sub(1, SeqCst);
        succeed()
    };
    thread::scope(|scope| {
        for bulkhead in nodes.iter().cycle().take(12) {
            scope.spawn(|| (0..20).for_each(|_| bulkhead.call(work).unwrap()));
        }
    });
    assert_eq!(most.into_inner(), 4);
}

#[test]
#[ignore = "starts redis-server"]
fn one_node_can_use_every_slot_and_they_pass_to_another() {
    let server = Server::start();
    let [first, second] = [(); 2].map(|()| node(&server, 6, Duration::ZERO));
    let held = hold_all(&first);
    assert_eq!((held.len(), first.metrics().running), (6, 6));
    assert_eq!(
        second.call(succeed).unwrap_err().reason(),
        Some(Reason::BulkheadFull)
    );
    assert_eq!(second.metrics().available, 0);

    drop(held);
    eventually(|| hold_all(&second).len() == 6);
}

#[test]
#[ignore = "starts redis-server"]
fn calls_in_a_row_are_never_refused_for_their_own_slot() {
    let server = Server::start();
    for slots in [1, 2, 25] {
        let server = &server;
        let bulkhead = node(server, slots, Duration::ZERO);
        assert!((0..200).all(|_| bulkhead.call(succeed).is_ok()));
        drop(bulkhead);
        eventually(|| server.ask::<u32>("ZCARD seawall:v1:{bulkhead:reports}:nodes") == 0);
    }
}

#[test]
#[ignore = "starts redis-server"]
fn a_roomy_fleet_reuses_slots_without_round_trips() {
    let server = Server::start();
    let bulkhead = node(&server, 25, Duration::ZERO);
    assert!((0..20_000).all(|_| bulkhead.call(succeed).is_ok()));
    assert!(server.scripts_run() <= 20_000 / 20);
}

#[test]
#[ignore = "starts redis-server"]
fn a_wait_ends_with_its_limit_or_with_a_slot_from_another_node() {
    let server = Server::start();
    let holder = node(&server, 1, Duration::ZERO);
    let held = holder.try_acquire().unwrap();
    let hasty = node(&server, 1, ms(50)).call(succeed);
    assert_eq!(hasty.unwrap_err().reason(), Some(Reason::BulkheadFull));

    let patient = node(&server, 1, PATIENCE);
    thread::scope(|scope| {
        scope.spawn(|| patient.call(succeed).unwrap());
        eventually(|| patient.metrics().waiting == 1);
        drop(held);
    });
}

#[test]
#[ignore = "starts redis-server"]
fn a_caller_that_leaves_just_as_it_is_granted_a_slot_passes_that_on() {
    let server = Server::start();
    let [first, second] = [(); 2].map(|()| node(&server, 1, PATIENCE));
    {
        let held = first.try_acquire().unwrap();
        let waiter = pin!(first.acquire());
        assert!(
            waiter
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
        drop(held);
        eventually(|| first.metrics().available == 0);
        assert!(second.try_acquire().is_err());
    }
    assert!(second.call(succeed).is_ok());
}

#[test]
#[ignore = "starts redis-server"]
fn a_lower_limit_lets_running_calls_finish() {
    let server = Server::start();
    let bulkhead = node(&server, 4, Duration::ZERO);
    let mut held = hold_all(&bulkhead);
    bulkhead
        .reconfigure(bulkhead.settings().max_concurrent_calls(2))
        .unwrap();
    held.truncate(2);
    assert!(bulkhead.try_acquire().is_err());
    held.truncate(1);
    assert_eq!(hold_all(&bulkhead).len(), 1);
}

#[test]
#[ignore = "starts redis-server"]
fn a_node_that_leaves_as_it_joins_frees_no_slot_of_another() {
    let server = Server::start();
    let holder = node(&server, 2, Duration::ZERO);
    let held = hold_all(&holder);
    let (store, settings) = (server.store(), holder.settings());
    // Most are dropped before the store's thread has sent their first message.
    for _ in 0..200 {
        drop(settings.clone().shared(&store).build("reports").unwrap());
        store.wait_for_release();
    }
    let newcomer = node(&server, 2, Duration::ZERO);
    assert_eq!((held.len(), hold_all(&newcomer).len()), (2, 0));
}
