//! What a call passes down to the calls nested in its operation.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use crate::base::Nanos;
use crate::nesting::{BudgetMarks, Enclosing, Input, WriteClaim};
use crate::time::{Alarm, Clock, Timer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inherited {
    /// When the whole call has to be over.
    pub deadline: Nanos,
    /// When its answer has to begin. A body or a stream that is flowing may outlast this.
    pub answer_by: Nanos,
    /// The retry budgets that have counted this call, so that nested retries do not count it again.
    pub budgets: BudgetMarks,
}

impl Inherited {
    pub const NONE: Self = Self {
        deadline: Nanos::NEVER,
        answer_by: Nanos::NEVER,
        budgets: BudgetMarks::NONE,
    };

    #[inline(always)]
    pub fn earliest(&self) -> Nanos {
        self.deadline.min(self.answer_by)
    }

    #[inline(always)]
    fn current() -> Self {
        if Self::is_absent() {
            return Self::NONE;
        }
        Self {
            deadline: DEADLINE.get(),
            answer_by: ANSWER_BY.get(),
            budgets: BUDGETS.get(),
        }
    }

    /// Returns what the cells held before.
    #[inline(always)]
    fn install(self) -> Self {
        Self {
            deadline: DEADLINE.replace(self.deadline),
            answer_by: ANSWER_BY.replace(self.answer_by),
            budgets: BUDGETS.replace(self.budgets),
        }
    }

    #[inline(always)]
    pub fn is_absent() -> bool {
        BUDGETS.get() == OUTSIDE_ANY_SCOPE
    }

    /// What the enclosing operation passes down, with its deadline expressed on `clock`.
    pub fn inherit(clock: &Clock) -> Self {
        let mut inherited = Self::current();
        if inherited.earliest() != Nanos::NEVER && involves_other_clock(clock) {
            let theirs = inherited_clock();
            inherited.deadline = clock.translate(inherited.deadline, &theirs);
            inherited.answer_by = clock.translate(inherited.answer_by, &theirs);
        }
        inherited
    }

    /// Makes `self` what nested calls inherit, until the scope is dropped.
    #[inline(always)]
    pub fn enter(self, clock: &Clock) -> Option<Scope> {
        if self == Self::NONE {
            return None;
        }
        Some(Scope {
            clock: involves_other_clock(clock).then(|| swap_clock(clock)),
            inherited: self.install(),
        })
    }
}

/// Lets one load tell a call that it has nothing to inherit.
const OUTSIDE_ANY_SCOPE: BudgetMarks = BudgetMarks::IMPOSSIBLE;

thread_local! {
    // Separate cells, as copying the words at once stalls on the separate stores that made them.
    static DEADLINE: Cell<Nanos> = const { Cell::new(Inherited::NONE.deadline) };
    static ANSWER_BY: Cell<Nanos> = const { Cell::new(Inherited::NONE.answer_by) };
    static BUDGETS: Cell<BudgetMarks> = const { Cell::new(OUTSIDE_ANY_SCOPE) };
    // The clock has a destructor, which makes it dearer to reach. The system clock skips it.
    static HAS_OTHER_CLOCK: Cell<bool> = const { Cell::new(false) };
    static OTHER_CLOCK: Cell<Option<Clock>> = const { Cell::new(None) };
}

#[inline(always)]
fn involves_other_clock(clock: &Clock) -> bool {
    HAS_OTHER_CLOCK.get() || !clock.is_system()
}

#[cold]
fn swap_clock(clock: &Clock) -> Clock {
    HAS_OTHER_CLOCK.set(!clock.is_system());
    let previous = OTHER_CLOCK.try_with(|other| other.replace(Some(clock.clone())));
    previous.ok().flatten().unwrap_or_default()
}

fn inherited_clock() -> Clock {
    let clock = swap_clock(&Clock::system());
    swap_clock(&clock);
    clock
}

/// What to put back.
#[derive(Debug)]
#[must_use]
pub struct Scope {
    inherited: Inherited,
    clock: Option<Clock>,
}

impl Drop for Scope {
    #[inline(always)]
    fn drop(&mut self) {
        self.inherited.install();
        if let Some(clock) = self.clock.take() {
            restore_clock(clock);
        }
    }
}

#[cold]
fn restore_clock(clock: Clock) {
    swap_clock(&clock);
}

/// The moment by which a call has to be over.
///
/// While a guarded operation runs, its deadline is [current](Self::current), and calls nested in it
/// inherit that deadline unless their own is earlier. It does not follow work that is moved to
/// another task or thread; capture it and enter it there. That also lets the enclosing calls know of
/// the writes that are made there, so that they [do not repeat them](crate::Call::repeatable).
///
/// ```
/// use std::{thread, time::Duration};
/// use seawall::{Deadline, Timeout};
///
/// let timeout = Timeout::builder().duration(Duration::from_secs(2)).build("report")?;
/// let left = timeout.call(|| {
///     let deadline = Deadline::current();
///     let worker = thread::spawn(move || deadline.enter(|| Deadline::current().remaining()));
///     worker.join().map_err(|_| "the worker panicked")
/// })?;
/// assert!(left.is_some_and(|left| left <= Duration::from_secs(2)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Deadline {
    pub(crate) inherited: Inherited,
    pub(crate) clock: Clock,
    pub(crate) enclosing: Enclosing,
}

impl Deadline {
    /// The deadline of the operation that is running. Outside of one, it never expires.
    pub fn current() -> Self {
        Self {
            inherited: Inherited::current(),
            clock: inherited_clock(),
            enclosing: Enclosing::current(),
        }
    }

    /// The moment that is `limit` from now on `clock`.
    pub fn after(limit: Duration, clock: &Clock) -> Self {
        let deadline = clock.now() + limit.into();
        Self {
            inherited: Inherited {
                deadline,
                ..Inherited::NONE
            },
            clock: clock.clone(),
            enclosing: Enclosing::default(),
        }
    }

    /// Makes it a limit on the wait for an answer, which a body or a stream that is flowing may
    /// outlast. The deadline of a [preset](crate::Preset) is like that.
    #[must_use]
    pub fn until_answer(mut self) -> Self {
        self.inherited.answer_by = self.inherited.earliest();
        self.inherited.deadline = Nanos::NEVER;
        self
    }

    /// Runs `work` when the deadline passes, unless the alarm has been dropped by then. On the
    /// system clock it runs on a thread that all alarms share, so it should be brief.
    pub fn when_passed(&self, work: impl Fn() + Send + Sync + 'static) -> Alarm {
        Alarm::set(&self.clock, self.inherited.earliest(), work)
    }

    /// Waits for the deadline beside other work. Unlike a [sleep](Clock::sleep), it does not move a
    /// sleepless clock.
    pub async fn passed(self) {
        let (deadline, mut timer) = (self.inherited.earliest(), Timer::default());
        if self.clock.now() < deadline {
            poll_fn(|context| timer.poll_deadline(&self.clock, deadline, context)).await;
        }
    }

    /// The time left, which is zero once the deadline has passed, or `None` if there is no limit.
    pub fn remaining(&self) -> Option<Duration> {
        let deadline = self.inherited.earliest().finite()?;
        Some((deadline - self.clock.now()).duration())
    }

    /// Runs `work` with this deadline current, unless an earlier one already is.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut inherited = Inherited::inherit(&self.clock);
        inherited.deadline = inherited.deadline.min(self.inherited.deadline);
        inherited.answer_by = inherited.answer_by.min(self.inherited.answer_by);
        if self.inherited.budgets != Inherited::NONE.budgets {
            inherited.budgets = self.inherited.budgets;
        }
        let _scope = inherited.enter(&self.clock);
        self.enclosing.enter(work)
    }

    /// Like [`enter`](Self::enter), for every poll of `future`. It does not cut the future short:
    /// the guarded calls inside it do that.
    pub async fn wrap<F: Future>(self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|context| self.enter(|| future.as_mut().poll(context))).await
    }
}

/// # Writes
impl Deadline {
    /// Says that the operation is about to take a step that must not be taken twice, such as a commit.
    /// From here on, no call that it is nested in makes another attempt, unless the claim is withdrawn
    /// or that call is [repeatable](crate::Call::repeatable).
    ///
    /// It gives `None`, and the step must not be taken, if another attempt has made such a claim.
    #[must_use = "the write must not be made without a claim"]
    pub fn claim_write(&self) -> Option<WriteClaim> {
        self.enclosing.clone().try_claim_write()
    }
}

/// # Uploads
///
/// An operation that passes on a stream of input tells its calls how that is going, through the
/// [current](Self::current) deadline. `seawall-http` does so for a request's body.
impl Deadline {
    /// Says that the operation is held up by its input, and not by the dependency. If it times out
    /// or is dropped before more comes, that does not count against the dependency.
    pub fn note_waiting_for_input(&self) {
        self.enclosing.note_input(Input::Awaited);
    }

    /// Says that more input has been passed on. The wait for an answer starts afresh, both for a
    /// [timeout that lets bodies flow](crate::TimeoutSettings::idle_timeout) and for the policies
    /// that time the dependency.
    pub fn note_input(&self) {
        self.enclosing.note_input(Input::PassedAt(self.clock.now()));
    }
}
