//! Operations, errors and ways to drive calls that all the topics share.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures::stream::{FuturesUnordered, StreamExt};
use seawall::{Attempt, Error, ErrorKind, EventBuffer, EventKind, Events, Reason, TestClock};

/// How long a test waits in real time for something that should happen at once.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const TICK: Duration = Duration::from_nanos(1);

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Trouble {
    #[error("service is down")]
    Down,
    #[error("bad request")]
    Invalid,
    #[error("error {0}")]
    Numbered(u32),
}

impl Trouble {
    /// The kind that only this error is of.
    pub fn kind(self) -> ErrorKind {
        ErrorKind::matching(&self.to_string(), move |seen: &Self| *seen == self)
    }
}

pub type Answer = Result<u32, Trouble>;
pub type Guarded = Result<u32, Error<Trouble>>;

pub fn succeed(_: Attempt) -> Answer {
    Ok(7)
}

pub fn fail(_: Attempt) -> Answer {
    Err(Trouble::Down)
}

pub fn fail_with_number(attempt: Attempt) -> Answer {
    Err(Trouble::Numbered(attempt.number()))
}

/// Fails until attempt `number`, and then returns that number.
pub fn succeed_at(number: u32) -> impl Fn(Attempt) -> Answer {
    move |attempt| match attempt.number() {
        early if early < number => Err(Trouble::Down),
        late => Ok(late),
    }
}

pub fn unreachable(_: Attempt) -> Answer {
    panic!("the operation should not have started")
}

pub async fn answer() -> Answer {
    Ok(7)
}

pub async fn hang() -> Answer {
    std::future::pending().await
}

pub async fn answer_after(clock: &TestClock, latency: Duration) -> Answer {
    clock.sleep(latency).await;
    Ok(7)
}

/// Why a policy ended the call, if one did.
pub fn reason<T, E>(result: Result<T, Error<E>>) -> Option<Reason> {
    result.err()?.reason()
}

/// Blocking calls on a sleepless clock, or async calls on a manual one.
pub struct Way {
    pub clock: TestClock,
    pub is_async: bool,
    latency: Cell<Duration>,
}

pub fn both_ways(test: impl Fn(&Way)) {
    for (is_async, clock) in [(false, TestClock::sleepless()), (true, TestClock::manual())] {
        println!("with {} calls", if is_async { "async" } else { "blocking" });
        test(&Way {
            clock,
            is_async,
            latency: Cell::default(),
        });
    }
}

/// `call!(way, policy, operation, option(..), ..)` makes a call in that way, to its end.
macro_rules! call {
    ($way:expr, $guard:expr, $operation:expr $(, $option:ident($value:expr))* $(,)?) => {
        if $way.is_async {
            let call = $guard.prepare($way.as_async($operation))$(.$option($value))*;
            $way.clock.block_on(call.run())
        } else {
            $guard.prepare($way.as_blocking($operation))$(.$option($value))*.call()
        }
    };
}

pub(crate) use call;

impl Way {
    /// An operation that gives `answer` after `latency`.
    pub fn taking(&self, latency: Duration, answer: Answer) -> impl Fn(Attempt) -> Answer {
        move |_| {
            self.spend(latency);
            answer
        }
    }

    /// Makes the running operation take this long to deliver its result.
    pub fn spend(&self, latency: Duration) {
        self.latency.set(latency);
    }

    pub fn as_blocking<T, E>(
        &self,
        mut operation: impl FnMut(Attempt) -> Result<T, E>,
    ) -> impl FnMut(Attempt) -> Result<T, E> {
        move |attempt| {
            let result = operation(attempt);
            self.clock.sleep_blocking(self.latency.take());
            result
        }
    }

    /// Each attempt is pending at least once, as real ones are.
    pub fn as_async<'a, T: 'a, E: 'a>(
        &'a self,
        mut operation: impl FnMut(Attempt) -> Result<T, E>,
    ) -> impl FnMut(Attempt) -> Boxed<'a, Result<T, E>> {
        move |attempt| {
            let result = operation(attempt);
            let latency = self.clock.sleep(self.latency.take());
            Box::pin(async move {
                yield_now().await;
                latency.await;
                result
            })
        }
    }
}

type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

pub async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// A future that the test steps by hand. It is polled only when woken, so a lost wake-up shows.
pub struct Task<'a, T> {
    future: Boxed<'a, T>,
    woken: Arc<Woken>,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

impl<'a, T> Task<'a, T> {
    /// Runs `future` up to its first wait.
    #[track_caller]
    pub fn waiting(future: impl Future<Output = T> + 'a) -> Self {
        let mut task = Self {
            future: Box::pin(future),
            woken: Arc::new(Woken(AtomicBool::new(true))),
        };
        assert!(task.step().is_none(), "the future should have had to wait");
        task
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    /// Runs it up to its next wait, or to its end.
    pub fn step(&mut self) -> Option<T> {
        let waker = Waker::from(Arc::clone(&self.woken));
        while self.woken.0.swap(false, SeqCst) {
            let polled = self.future.as_mut().poll(&mut Context::from_waker(&waker));
            if let Poll::Ready(output) = polled {
                return Some(output);
            }
        }
        None
    }

    pub fn into_future(self) -> Boxed<'a, T> {
        self.future
    }

    #[track_caller]
    pub fn finish(mut self) -> T {
        self.step().expect("the future should have finished")
    }
}

/// Waits for another thread to get somewhere.
#[track_caller]
pub fn wait_until(mut is_there: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_there() {
        assert!(started.elapsed() < PATIENCE, "waited in vain");
        thread::yield_now();
    }
}

#[track_caller]
pub fn assert_panics<T>(work: impl FnOnce() -> T) {
    assert!(catch_unwind(AssertUnwindSafe(work)).is_err(), "no panic");
}

/// Events as they arrive. Each reading takes those that it finds.
pub struct Log(EventBuffer);

impl Log {
    pub fn of(events: Events<'_>) -> Self {
        Self(events.buffer(usize::MAX))
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.drain().iter().map(ToString::to_string).collect()
    }

    /// The lines without the policy that each starts with.
    pub fn phrases(&self) -> Vec<String> {
        let events = self.0.drain().into_iter();
        events.map(|event| event.kind().to_string()).collect()
    }

    /// The waits that retries chose.
    pub fn waits(&self) -> Vec<Duration> {
        let events = self.0.drain().into_iter();
        let waits = events.filter_map(|event| match event.kind() {
            EventKind::Retrying { wait, .. } => Some(*wait),
            _ => None,
        });
        waits.collect()
    }

    /// The changes of state, as in `closed to open at 2s`.
    pub fn transitions(&self) -> Vec<String> {
        let events = self.0.drain().into_iter();
        let changes = events.filter_map(|event| match event.kind() {
            EventKind::StateChanged { from, to, .. } => {
                Some(format!("{from} to {to} at {:?}", event.at()))
            }
            _ => None,
        });
        changes.collect()
    }
}

/// Starts `rate` calls a second for `seconds`, and gives their results in that order.
pub fn play<T>(clock: &TestClock, rate: u32, seconds: u32, call: impl AsyncFn(u32) -> T) -> Vec<T> {
    let (call, start) = (&call, clock.elapsed());
    let calls = FuturesUnordered::from_iter((0..rate * seconds).map(|number| async move {
        clock
            .sleep((start + secs(1) * number / rate).saturating_sub(clock.elapsed()))
            .await;
        (number, call(number).await)
    }));
    let mut results = clock.block_on(calls.collect::<Vec<_>>());
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}
