//! Turns one call through a policy into a monomorphised loop that the harness can time.

use std::hint::black_box;
use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll};

/// One library's way of doing a case.
pub struct Subject {
    pub name: &'static str,
    new_caller: Box<dyn Fn() -> Caller + Sync>,
}

/// Makes one call for each input. The dynamic dispatch is per batch, never per call.
pub type Caller = Box<dyn FnMut(Range<u64>, &mut Context<'_>) -> Tally>;

/// What the calls of a batch did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub successes: u64,
    /// Polls that returned `Pending`.
    pub yields: u64,
}

impl Subject {
    /// A subject whose `call` guards one blocking operation.
    pub fn blocking<T, E>(
        name: &'static str,
        call: impl Fn(u64) -> Result<T, E> + Copy + Sync + 'static,
    ) -> Self {
        let new_caller = move || -> Caller {
            Box::new(move |inputs, _| {
                let mut tally = Tally::default();
                for input in inputs {
                    tally.record(&call(input));
                }
                tally
            })
        };
        Self {
            name,
            new_caller: Box::new(new_caller),
        }
    }

    /// A subject whose `call` returns the future of one guarded operation.
    pub fn future<T, E, Fut>(
        name: &'static str,
        call: impl Fn(u64) -> Fut + Copy + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<T, E>>,
    {
        Self::future_per_thread(name, move || call)
    }

    /// Like [`Subject::future`], for a policy that each thread uses through a handle of its own.
    pub fn future_per_thread<T, E, Fut, Call>(
        name: &'static str,
        new_call: impl Fn() -> Call + Sync + 'static,
    ) -> Self
    where
        Call: FnMut(u64) -> Fut + 'static,
        Fut: Future<Output = Result<T, E>>,
    {
        let new_caller = move || -> Caller {
            let mut call = new_call();
            Box::new(move |inputs, cx| {
                let mut tally = Tally::default();
                for input in inputs {
                    let mut future = pin!(call(input));
                    // Polling again at once keeps the executor's cost out of the figure.
                    loop {
                        if let Poll::Ready(result) = &future.as_mut().poll(cx) {
                            tally.record(result);
                            break;
                        }
                        // A real yield leaves the state in memory; do not let two polls be fused.
                        black_box(&mut future);
                        tally.yields += 1;
                    }
                }
                tally
            })
        };
        Self {
            name,
            new_caller: Box::new(new_caller),
        }
    }

    /// Returns this thread's way to call the shared policy.
    pub fn caller(&self) -> Caller {
        (self.new_caller)()
    }
}

impl Tally {
    /// The whole result is built, error included, and then dropped, as it would be for any caller.
    /// It is not moved: `?` would not copy the room for an error out of a success.
    #[inline(always)]
    fn record<T, E>(&mut self, result: &Result<T, E>) {
        self.successes += u64::from(result.is_ok());
        black_box(result);
    }
}

/// Leaks a policy, so that futures can borrow it with no reference count added by the benchmark.
///
/// It gets cache lines of its own, so that it contends with nothing but itself.
pub fn share<T>(policy: T) -> &'static T {
    #[repr(align(128))]
    struct Isolated<T>(T);

    &Box::leak(Box::new(Isolated(policy))).0
}
