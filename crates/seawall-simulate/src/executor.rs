//! Runs calls on one thread, and moves the clock from each timer to the next.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, Stream};
use seawall::TestClock;

use crate::SimulationError;

pub(crate) const MOST_IN_FLIGHT: usize = 1_000_000;
pub(crate) const MOST_POLLS: u32 = 100_000;

pub(crate) struct Executor<F> {
    clock: TestClock,
    calls: FuturesUnordered<F>,
    is_woken: Arc<Flag>,
    waker: Waker,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl<F: Future<Output = Result<(), SimulationError>>> Executor<F> {
    pub fn new(clock: &TestClock) -> Self {
        let is_woken = Arc::new(Flag(AtomicBool::new(false)));
        Self {
            clock: clock.clone(),
            calls: FuturesUnordered::new(),
            waker: Arc::clone(&is_woken).into(),
            is_woken,
        }
    }

    pub fn start(&mut self, call: F) -> Result<(), SimulationError> {
        if self.calls.len() >= MOST_IN_FLIGHT {
            return Err(SimulationError::TooManyCalls);
        }
        self.calls.push(call);
        self.run_ready()
    }

    pub fn run_until(&mut self, moment: Duration) -> Result<(), SimulationError> {
        loop {
            let left = moment.saturating_sub(self.clock.elapsed());
            let step = self.clock.next_timer().map_or(left, |next| next.min(left));
            self.clock.advance(step);
            if self.is_woken.0.load(Relaxed) {
                self.run_ready()?;
            }
            if step == left {
                return Ok(());
            }
        }
    }

    fn run_ready(&mut self) -> Result<(), SimulationError> {
        let mut context = Context::from_waker(&self.waker);
        loop {
            self.is_woken.0.store(false, Relaxed);
            match Pin::new(&mut self.calls).poll_next(&mut context) {
                Poll::Ready(Some(ended)) => ended?,
                Poll::Pending if self.is_woken.0.load(Relaxed) => {}
                Poll::Pending | Poll::Ready(None) => return Ok(()),
            }
        }
    }
}

/// Ends a call that retries for ever without a wait, which would keep time from passing.
pub(crate) fn unless_endless<F: Future>(
    mut call: Pin<&mut F>,
) -> impl Future<Output = Result<F::Output, SimulationError>> {
    let mut polls = 0;
    poll_fn(move |context| {
        polls += 1;
        match polls {
            MOST_POLLS.. => Poll::Ready(Err(SimulationError::EndlessCall)),
            _ => call.as_mut().poll(context).map(Ok),
        }
    })
}
