//! Asks calls to wind down, without cutting short the attempts that are under way.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

use crate::base::{Mutex, Wakers, unless};

/// A graceful stop for the calls that run [`until`](crate::Call::until) it is requested.
///
/// Their backoffs and their waits in queues end at once. An attempt that is under way finishes, and
/// no other starts. Clones are the same stop, and a request cannot be taken back.
///
/// ```
/// use seawall::{Reason, Retry, Stop, StopReason};
///
/// let (retry, stop) = (Retry::builder().unlimited_attempts().build("feed")?, Stop::new());
/// let fetch = |_| {
///     stop.request(); // as another thread would
///     Err::<(), _>("connection refused")
/// };
///
/// let error = retry.prepare(fetch).until(&stop).call().unwrap_err();
/// assert_eq!(error.inner(), Some(&"connection refused"));
/// assert_eq!(error.stop_reason(), Some(StopReason::Refused(Reason::Stopped)));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
///
/// The calls nested in an attempt do not inherit it, as they are part of what has to finish.
#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_requested: AtomicBool,
    /// Whoever next asks about the stop polls this, if it has been woken. So it needs no task.
    signal: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>,
    alert: Arc<Alert>,
}

#[derive(Default)]
struct Alert {
    is_signal_woken: AtomicBool,
    waiters: Wakers,
}

impl Wake for Alert {
    fn wake(self: Arc<Self>) {
        self.is_signal_woken.store(true, SeqCst);
        self.waiters.wake_all();
    }
}

impl Stop {
    /// One that has not been requested.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that is also requested when `signal` ends, with any result. That can be tokio's
    /// `token.cancelled_owned()`, or `tokio::signal::ctrl_c()`.
    ///
    /// The signal is polled at once, and after that by whichever thread is using the stop.
    pub fn when(signal: impl Future + Send + 'static) -> Self {
        let stop = Self::new();
        *stop.0.signal.lock() = Some(Box::pin(async { drop(signal.await) }));
        stop.poll_signal();
        stop
    }

    /// Requests it.
    pub fn request(&self) {
        self.0.is_requested.store(true, SeqCst);
        self.0.alert.waiters.wake_all();
    }

    /// Whether it has been requested.
    pub fn is_requested(&self) -> bool {
        if self.0.alert.is_signal_woken.load(SeqCst) {
            self.poll_signal();
        }
        self.0.is_requested.load(SeqCst)
    }

    /// Waits until it has been requested.
    pub async fn requested(&self) {
        (self.0.alert.waiters)
            .wait_for(|| self.is_requested())
            .await;
    }

    /// Runs `wait`, such as a wait for the next message, and drops it with `None` when the stop is
    /// requested. If that is so already, it is never polled.
    pub async fn interrupt<F: IntoFuture>(&self, wait: F) -> Option<F::Output> {
        if self.is_requested() {
            return None;
        }
        unless(self.requested(), wait.into_future()).await
    }

    /// The signal is the user's code, so it is taken out of its lock for this.
    fn poll_signal(&self) {
        let (alert, signal) = (&self.0.alert, self.0.signal.lock().take());
        let Some(mut signal) = signal else {
            return;
        };
        alert.is_signal_woken.store(false, SeqCst);
        let waker = Waker::from(Arc::clone(alert));
        if signal
            .as_mut()
            .poll(&mut Context::from_waker(&waker))
            .is_ready()
        {
            return self.request();
        }
        *self.0.signal.lock() = Some(signal);
        // Those who were woken in the meantime found nothing to poll.
        if alert.is_signal_woken.load(SeqCst) {
            alert.waiters.wake_all();
        }
    }
}

impl fmt::Debug for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_requested = self.0.is_requested.load(SeqCst);
        f.debug_struct("Stop")
            .field("is_requested", &is_requested)
            .finish()
    }
}

/// One call's place among those that wait for a stop. Its lanes run in one task, and so share it.
#[derive(Debug)]
pub(crate) struct StopListener {
    pub stop: Stop,
    place: Mutex<Option<usize>>,
}

impl StopListener {
    pub fn new(stop: &Stop) -> Self {
        let (stop, place) = (stop.clone(), Mutex::default());
        Self { stop, place }
    }

    /// Whether it has been requested. If not, a request will wake `waker`.
    pub fn check(&self, waker: &Waker) -> bool {
        let before = *self.place.lock();
        let place = self.stop.0.alert.waiters.register(before, waker);
        *self.place.lock() = Some(place);
        self.stop.is_requested()
    }
}

impl Drop for StopListener {
    fn drop(&mut self) {
        let place = self.place.lock().take();
        if let Some(place) = place {
            self.stop.0.alert.waiters.remove(place);
        }
    }
}
