//! A limit on each wait for the other side.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use seawall::{Clock, Deadline};

/// It does nothing unless it has a limit or a deadline.
pub struct Silence {
    clock: Clock,
    limit: Option<Duration>,
    deadline: Option<Box<Deadline>>,
    timer: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
}

impl Silence {
    pub fn new(limit: Option<Duration>, clock: &Clock) -> Self {
        Self {
            clock: clock.clone(),
            limit,
            deadline: None,
            timer: None,
        }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn shorten(&mut self, limit: Duration) {
        self.limit = Some(self.limit.map_or(limit, |own| own.min(limit)));
    }

    pub fn end_by(&mut self, deadline: Box<Deadline>) {
        self.deadline = Some(deadline);
    }

    pub fn reset(&mut self) {
        self.timer = None;
    }

    /// To be polled while there is nothing to read. The first poll after a reset starts the wait.
    pub fn poll_too_long(&mut self, context: &mut Context<'_>) -> Poll<io::Error> {
        let timer = match &mut self.timer {
            Some(timer) => timer,
            None => {
                let left = self.deadline.as_deref().and_then(Deadline::remaining);
                let Some(limit) = self.limit.into_iter().chain(left).min() else {
                    return Poll::Pending;
                };
                (self.timer).insert(Box::pin(Deadline::after(limit, &self.clock).passed()))
            }
        };
        ready!(timer.as_mut().poll(context));
        self.reset();
        Poll::Ready(io::Error::new(
            io::ErrorKind::TimedOut,
            "timed out waiting for the response",
        ))
    }
}
