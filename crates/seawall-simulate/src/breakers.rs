//! How long the clients' breakers spend in each state.
//!
//! It listens for transitions, as a look once a second would miss every short one.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use seawall::{BreakerState, EventKind, Pipeline, Subscription};

use crate::BreakerShares;

pub(crate) struct Breakers {
    tally: Arc<Tally>,
    subscriptions: Vec<Subscription>,
}

#[derive(Default)]
struct Tally(Mutex<Times>);

/// By [`index`].
#[derive(Default)]
struct Times {
    breakers: [u32; 3],
    spent: [Duration; 3],
    counted_until: Duration,
}

impl Breakers {
    /// Follows the outermost breaker of each client.
    pub fn of(clients: &[Pipeline]) -> Self {
        let tally = Arc::new(Tally::default());
        let breakers = clients.iter().filter_map(Pipeline::circuit_breaker);
        let subscriptions = breakers.map(|breaker| {
            let tally = Arc::clone(&tally);
            tally.at(Duration::ZERO).breakers[index(breaker.state())] += 1;
            breaker.events().notable().subscribe(move |event| {
                if let EventKind::StateChanged { from, to, .. } = event.kind() {
                    let mut times = tally.at(event.at());
                    times.breakers[index(*from)] -= 1;
                    times.breakers[index(*to)] += 1;
                }
            })
        });
        Self {
            subscriptions: subscriptions.collect(),
            tally,
        }
    }

    /// Covers the second that ends `now`.
    pub fn end_second(&self, now: Duration) -> Option<BreakerShares> {
        let count = self.subscriptions.len();
        let spent = mem::take(&mut self.tally.at(now).spent);
        let [_, open, half_open] = spent.map(|spent| spent.as_secs_f64() / count as f64);
        (count > 0).then_some(BreakerShares { open, half_open })
    }
}

impl Tally {
    fn at(&self, now: Duration) -> MutexGuard<'_, Times> {
        let mut times = self.0.lock().expect("one thread runs a simulation");
        let (passed, breakers) = (now.saturating_sub(times.counted_until), times.breakers);
        times.counted_until += passed;
        for (spent, breakers) in times.spent.iter_mut().zip(breakers) {
            *spent += passed * breakers;
        }
        times
    }
}

fn index(state: BreakerState) -> usize {
    match state {
        BreakerState::Open | BreakerState::ForcedOpen => 1,
        BreakerState::HalfOpen => 2,
        _ => 0,
    }
}
