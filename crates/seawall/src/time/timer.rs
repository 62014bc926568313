//! One timer on any clock.

use std::task::{Context, Poll};

use super::system::SystemTimer;
use super::test::TestTimer;
use super::{Clock, Nanos, Source};

/// Armed by its first poll, and cancelled when dropped or reset. Polls between resets must name
/// the same moment.
#[derive(Debug, Default)]
pub(crate) struct Timer(Option<Armed>);

#[derive(Debug)]
enum Armed {
    System(SystemTimer),
    Test(Box<TestTimer>),
    #[cfg(feature = "tokio")]
    Tokio(super::tokio::TokioTimer),
}

impl Timer {
    /// Waits with nothing else to do, which is what a sleepless clock skips.
    pub fn poll_wait(
        &mut self,
        clock: &Clock,
        until: Nanos,
        is_blocking: bool,
        context: &mut Context<'_>,
    ) -> Poll<()> {
        if let (Source::Test(time), Some(until)) = (&clock.0, until.finite()) {
            time.skip_wait(clock, until, self.0.is_none(), context.waker());
        }
        if self.0.is_none() && until <= clock.now() {
            return Poll::Ready(());
        }
        if self.0.is_none() && is_blocking && !matches!(clock.0, Source::Test(_)) {
            // A blocked thread may be the one that drives the runtime's timers.
            self.0 = on_system_clock(clock, until, context);
            return Poll::Pending;
        }
        self.poll_deadline(clock, until, context)
    }

    /// Watches a deadline while other work goes on.
    #[inline(always)]
    pub fn poll_deadline(
        &mut self,
        clock: &Clock,
        deadline: Nanos,
        context: &mut Context<'_>,
    ) -> Poll<()> {
        if deadline == Nanos::NEVER {
            Poll::Pending
        } else if self.0.is_none() && clock.is_system() {
            self.0 = Some(Armed::System(SystemTimer::arm(deadline, context.waker())));
            Poll::Pending
        } else {
            self.poll_armed(clock, deadline, context)
        }
    }

    fn poll_armed(&mut self, clock: &Clock, deadline: Nanos, cx: &mut Context<'_>) -> Poll<()> {
        if self.0.is_none() {
            self.0 = match &clock.0 {
                Source::System(_) => on_system_clock(clock, deadline, cx),
                Source::Test(time) => Some(Armed::Test(Box::new(TestTimer::new(time, deadline)))),
                #[cfg(feature = "tokio")]
                Source::Tokio(time) => (time.timer(deadline).map(Armed::Tokio))
                    .or_else(|| on_system_clock(clock, deadline, cx)),
            };
        }
        match &mut self.0 {
            Some(Armed::System(timer)) => timer.poll(cx.waker()),
            Some(Armed::Test(timer)) => timer.poll(cx.waker()),
            #[cfg(feature = "tokio")]
            Some(Armed::Tokio(timer)) => timer.as_mut().poll(cx),
            None => Poll::Pending,
        }
    }

    #[inline]
    pub fn reset(&mut self) {
        match self.0.take() {
            None => {}
            Some(Armed::System(timer)) => drop(timer),
            Some(other) => drop(other),
        }
    }
}

/// Arms a system timer that is as far off as `deadline` is on `clock`.
fn on_system_clock(clock: &Clock, deadline: Nanos, context: &Context<'_>) -> Option<Armed> {
    let deadline = Clock::system().translate(deadline.finite()?, clock);
    Some(Armed::System(SystemTimer::arm(deadline, context.waker())))
}

impl Clock {
    /// The moment on this clock that is as far off as `moment` is on `other`.
    pub(crate) fn translate(&self, moment: Nanos, other: &Clock) -> Nanos {
        if self == other || moment == Nanos::NEVER {
            moment
        } else {
            self.now() + (moment - other.now())
        }
    }
}
