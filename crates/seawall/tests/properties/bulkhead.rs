//! A bulkhead's slots and queue, against a list of callers in order of arrival.

use std::task::Poll;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use seawall::{Bulkhead, Permit, Rejection, TestClock, Verdict};

use crate::support::{Task, nanos, seeded, take_any};

#[derive(Clone, Debug)]
enum Step {
    Arrive,
    TryAcquire,
    /// Waiters run only when told to, so that they can leave or expire just as they get a slot.
    Poll(Index),
    Leave(Index),
    Finish(Index),
    Advance(u64),
    Resize(u32),
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => Just(Step::Arrive),
        2 => Just(Step::TryAcquire),
        10 => any::<Index>().prop_map(Step::Poll),
        2 => any::<Index>().prop_map(Step::Leave),
        6 => any::<Index>().prop_map(Step::Finish),
        3 => (1..10u64).prop_map(Step::Advance),
        1 => (0..5u32).prop_map(Step::Resize),
    ]
}

struct Waiter<'a> {
    task: Task<'a, Result<Permit, Rejection>>,
    expires_at: u64,
    has_slot: bool,
}

#[derive(Default)]
struct Callers<'a> {
    now: u64,
    size: usize,
    holders: Vec<Permit>,
    waiters: Vec<Waiter<'a>>,
    admitted: u64,
    rejected: u64,
}

impl Callers<'_> {
    fn queued(&self) -> usize {
        self.waiters
            .iter()
            .filter(|waiter| !waiter.has_slot)
            .count()
    }

    fn running(&self) -> usize {
        self.holders.len() + self.waiters.len() - self.queued()
    }

    fn has_room(&self) -> bool {
        self.running() < self.size
    }

    fn serve_in_order(&mut self) {
        for index in 0..self.waiters.len() {
            self.waiters[index].has_slot |= self.has_room();
        }
    }

    fn settle(&mut self, answer: Poll<Result<Permit, Rejection>>, is_admitted: bool) {
        let Poll::Ready(answer) = answer else {
            panic!("a caller waits although its answer is known");
        };
        assert_eq!(answer.is_ok(), is_admitted);
        self.holders.extend(answer);
        self.admitted += u64::from(is_admitted);
        self.rejected += u64::from(!is_admitted);
    }

    fn compare(&self, bulkhead: &Bulkhead) {
        let metrics = bulkhead.metrics();
        let free = self.size.saturating_sub(self.running());
        assert_eq!(metrics.running as usize, self.running());
        assert_eq!(metrics.available as usize, free);
        assert_eq!(metrics.waiting as usize, self.queued());
        assert_eq!(metrics.admitted, self.admitted);
        assert_eq!(metrics.rejected, self.rejected);
        for waiter in &self.waiters {
            let has_news = waiter.has_slot || waiter.expires_at <= self.now;
            assert_eq!(waiter.task.is_woken(), has_news);
        }
    }
}

fn follow(size: u32, max_waiting: u32, max_wait: u64, steps: Vec<Step>) {
    let clock = TestClock::manual();
    let settings = (Bulkhead::builder().max_waiting(max_waiting)).max_wait(nanos(max_wait));
    let sized = |size| settings.clone().max_concurrent_calls(size);
    let bulkhead = sized(size).build_with_clock("it", &clock).unwrap();
    let mut callers = Callers {
        size: size as usize,
        ..Callers::default()
    };

    for step in steps {
        let has_room = callers.has_room();
        match step {
            Step::Arrive => {
                let mut task = Task::new(bulkhead.acquire());
                if has_room || max_wait == 0 || callers.queued() == max_waiting as usize {
                    callers.settle(task.poll(), has_room);
                } else {
                    assert!(task.poll().is_pending());
                    callers.waiters.push(Waiter {
                        task,
                        expires_at: callers.now + max_wait,
                        has_slot: false,
                    });
                }
            }
            Step::TryAcquire => callers.settle(Poll::Ready(bulkhead.try_acquire()), has_room),
            Step::Poll(_) if callers.waiters.is_empty() => {}
            Step::Poll(which) => {
                let waiter = which.get_mut(&mut callers.waiters);
                let (answer, has_slot) = (waiter.task.poll(), waiter.has_slot);
                if has_slot || waiter.expires_at <= callers.now {
                    take_any(&mut callers.waiters, which);
                    callers.settle(answer, has_slot);
                } else {
                    assert!(answer.is_pending());
                }
            }
            Step::Leave(which) => drop(take_any(&mut callers.waiters, which)),
            Step::Finish(which) => {
                if let Some(permit) = take_any(&mut callers.holders, which) {
                    permit.finish(Verdict::success());
                }
            }
            Step::Advance(span) => {
                clock.advance(nanos(span));
                callers.now += span;
            }
            Step::Resize(size) => {
                bulkhead.reconfigure(sized(size)).unwrap();
                callers.size = size as usize;
            }
        }
        callers.serve_in_order();
        callers.compare(&bulkhead);
    }

    callers.holders.clear();
    callers.waiters.clear();
    callers.compare(&bulkhead);
    assert_eq!(clock.next_timer(), None);
}

proptest! {
    #![proptest_config(seeded(192))]

    #[test]
    fn waiters_are_served_in_order_of_arrival_and_no_slot_is_lost(
        size in 0..5u32,
        max_waiting in 1..8u32,
        max_wait in 0..40u64,
        steps in vec(steps(), 0..200),
    ) {
        follow(size, max_waiting, max_wait, steps);
    }
}
