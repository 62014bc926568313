//! Work that must happen at a certain time although no call is waiting for it.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Wake, Waker};

use super::{Clock, Nanos, Source, Timer, system};
use crate::base::contain;

/// Work that will run at a given time, unless this is dropped first. See
/// [`Deadline::when_passed`](crate::Deadline::when_passed).
#[derive(Debug)]
#[must_use = "dropping an alarm cancels it"]
pub struct Alarm {
    pub(crate) at: Nanos,
    _timer: Timer,
}

struct Job {
    work: Box<dyn Fn() + Send + Sync>,
    at: Nanos,
    /// Clocks for tests run jobs as they advance, so that the effects can be asserted at once.
    inline_on: Option<Clock>,
}

impl Alarm {
    /// Never runs `work` before returning, so the caller may hold a lock that `work` takes.
    pub(crate) fn set(clock: &Clock, at: Nanos, work: impl Fn() + Send + Sync + 'static) -> Self {
        let job = Arc::new(Job {
            work: Box::new(work),
            at,
            inline_on: (!uses_timer_thread(clock)).then(|| clock.clone()),
        });
        let waker = Waker::from(Arc::clone(&job));
        let mut timer = Timer::default();
        let polled = timer.poll_deadline(clock, at, &mut Context::from_waker(&waker));
        if polled.is_ready() {
            run_elsewhere(job);
        }
        Self { at, _timer: timer }
    }
}

impl Wake for Job {
    fn wake(self: Arc<Self>) {
        match &self.inline_on {
            None => run_elsewhere(self),
            // A tokio runtime that shuts down wakes all its timers, and panics at a new one.
            Some(clock) if clock.now() < self.at => {}
            Some(_) => _ = contain(&self.work),
        }
    }
}

fn uses_timer_thread(clock: &Clock) -> bool {
    match clock.0 {
        Source::System(_) => true,
        Source::Test(_) => false,
        #[cfg(feature = "tokio")]
        Source::Tokio(_) => tokio::runtime::Handle::try_current().is_err(),
    }
}

/// Jobs call listeners, and a slow one on the timer thread would hold up every timeout.
fn run_elsewhere(job: Arc<Job>) {
    static QUEUE: LazyLock<Sender<Arc<Job>>> = LazyLock::new(|| {
        let (queue, jobs) = mpsc::channel::<Arc<Job>>();
        system::spawn("seawall-alarms", move || {
            for job in jobs {
                contain(&job.work);
            }
        });
        queue
    });
    QUEUE.send(job).expect("the alarm thread never exits");
}
