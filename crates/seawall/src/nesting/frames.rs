//! The attempts that enclose the code which is running on this thread.
//!
//! An attempt has a [`Frame`] while its operation runs or is polled. Most frames are only counted,
//! which costs an increment and allocates nothing. When nested work has something to report, it makes
//! a ledger for each frame that has none, and the call takes its ledger over as the frame ends.

use std::cell::{Cell, RefCell};
use std::hint::cold_path;
use std::sync::Arc;

use super::{AttemptLink, Input, JobWatch, Setback, WriteKey};
use crate::base::Nanos;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// The outermost frames, up to this many, are hidden from nested writes.
    static SHIELDED: Cell<usize> = const { Cell::new(0) };
    /// The length of `LINKS`, which has a destructor and so is dearer to reach.
    static LINKED: Cell<usize> = const { Cell::new(0) };
    /// The links of the outermost frames, from the outside in.
    static LINKS: RefCell<Vec<Link>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Debug)]
struct Link {
    attempt: AttemptLink,
    /// It is `false` for a link that was behind a shield on the thread that it came from.
    sees_writes: bool,
}

/// Whether a write on this thread would have any call to report to.
#[inline(always)]
pub fn is_nested() -> bool {
    DEPTH.get() > SHIELDED.get()
}

/// Makes one attempt the innermost on this thread, until it is dropped.
#[must_use]
#[derive(Debug)]
pub struct Frame<'a> {
    /// Gets the attempt's link as the frame ends, if one has been made by then.
    link: &'a mut Option<AttemptLink>,
    /// How many frames are outside it.
    depth: usize,
    /// What `SHIELDED` was before, if this frame is a shield.
    outer_shield: Option<usize>,
}

impl<'a> Frame<'a> {
    /// A call that is declared safe to repeat is a *shield*: the writes inside it are reported
    /// neither to it nor to the calls around it.
    #[inline(always)]
    pub fn enter(link: &'a mut Option<AttemptLink>, is_shield: bool) -> Self {
        if let Some(link) = link.take() {
            cold_path();
            push(link);
        }
        let depth = DEPTH.get();
        DEPTH.set(depth + 1);
        let outer_shield = is_shield.then(|| SHIELDED.replace(depth + 1));
        Self {
            link,
            depth,
            outer_shield,
        }
    }
}

impl Drop for Frame<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(outer) = self.outer_shield {
            SHIELDED.set(outer);
        }
        DEPTH.set(self.depth);
        if LINKED.get() > self.depth {
            cold_path();
            *self.link = pop();
        }
    }
}

/// Gives every frame a link, and then runs `work`. It does nothing while the thread is exiting.
fn with_links<R>(work: impl FnOnce(&mut Vec<Link>) -> R) -> Option<R> {
    let result = LINKS.try_with(|links| {
        let links = &mut *links.borrow_mut();
        links.resize_with(DEPTH.get(), || Link {
            attempt: AttemptLink::default(),
            sees_writes: true,
        });
        let result = work(links);
        LINKED.set(links.len());
        result
    });
    result.ok()
}

#[inline(never)]
fn push(attempt: AttemptLink) {
    with_links(|links| {
        links.push(Link {
            attempt,
            sees_writes: true,
        })
    });
}

#[inline(never)]
fn pop() -> Option<AttemptLink> {
    LINKED.set(DEPTH.get());
    let link = LINKS.try_with(|links| links.borrow_mut().drain(DEPTH.get()..).next());
    Some(link.ok()??.attempt)
}

/// The attempts that enclose some code, in a form that can move to another thread with it.
#[derive(Clone, Debug, Default)]
pub struct Enclosing(Option<Arc<[Link]>>);

impl Enclosing {
    pub fn current() -> Self {
        if DEPTH.get() == 0 {
            return Self(None);
        }
        Self(with_links(|links| {
            let carried = links.iter().enumerate().map(|(depth, link)| Link {
                attempt: link.attempt.clone(),
                sees_writes: link.sees_writes && depth >= SHIELDED.get(),
            });
            carried.collect()
        }))
    }

    /// Runs `work` inside these attempts, and those that are on this thread already.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.0.is_none() {
            return work();
        }
        // Ending this frame also ends those that are added above it.
        let mut unused = None;
        let _outermost = Frame::enter(&mut unused, false);
        let depth = with_links(|links| {
            for link in self.links() {
                if !links
                    .iter()
                    .any(|it| it.attempt.is_of_same_call(&link.attempt))
                {
                    links.push(link.clone());
                }
            }
            links.len()
        });
        DEPTH.set(depth.unwrap_or(DEPTH.get()));
        work()
    }

    /// Reports a write that is about to start. Returns `None`, and the write must not start, if
    /// another attempt of one of these calls has made one.
    pub fn try_claim_write(self) -> Option<WriteClaim> {
        let is_granted = self.ask_all(AttemptLink::try_add_write, AttemptLink::remove_write);
        is_granted.then(|| WriteClaim(self))
    }

    /// Reports a write with an idempotency key. Returns `false`, and the write must not start, if it
    /// would repeat one that another attempt has made under another key.
    pub fn try_add_keyed_write(&self, key: WriteKey) -> bool {
        self.ask_all(
            |link| link.try_add_keyed_write(key),
            |link| link.remove_keyed_write(key),
        )
    }

    /// Asks each attempt that watches writes. If one refuses, what the earlier ones granted is undone.
    fn ask_all(&self, ask: impl Fn(&AttemptLink) -> bool, undo: impl Fn(&AttemptLink)) -> bool {
        let Some(refused_at) = self.watching_writes().position(|link| !ask(link)) else {
            return true;
        };
        self.watching_writes().take(refused_at).for_each(undo);
        false
    }

    /// Says that one sending of the write with this key has changed nothing.
    pub fn remove_keyed_write(&self, key: WriteKey) {
        self.watching_writes()
            .for_each(|link| link.remove_keyed_write(key));
    }

    /// Reports work that may be repeated, but not side by side.
    pub fn forbid_hedges(&self) {
        self.watching_writes().for_each(AttemptLink::forbid_hedges);
    }

    /// Reports a job that is running, and that nobody waits for any more.
    pub fn abandon(&self, job: &JobWatch) {
        self.links()
            .for_each(|link| link.attempt.add_abandoned(job));
    }

    pub fn note_setback(&self, setback: Setback) {
        self.links()
            .for_each(|link| link.attempt.note_setback(setback));
    }

    /// Says that a dependency with a limit of its own has taken `delay` longer than usual.
    pub fn note_delay(&self, delay: Nanos, now: Nanos) {
        self.links()
            .for_each(|link| link.attempt.note_delay(delay, now));
    }

    /// Whether there are no such attempts.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn note_input(&self, input: Input) {
        self.links().for_each(|link| link.attempt.note_input(input));
    }

    fn links(&self) -> impl Iterator<Item = &Link> {
        self.0.as_deref().unwrap_or_default().iter()
    }

    fn watching_writes(&self) -> impl Iterator<Item = &AttemptLink> {
        self.links()
            .filter(|link| link.sees_writes)
            .map(|link| &link.attempt)
    }
}

/// A write that the enclosing calls know of, from [`Deadline::claim_write`](crate::Deadline::claim_write).
///
/// It stands unless it is withdrawn, so an attempt that is dropped or panics has to do nothing.
#[derive(Debug)]
pub struct WriteClaim(Enclosing);

impl WriteClaim {
    /// Says that the write is known not to have been made, or is safe to make again.
    pub fn withdraw(self) {
        self.0.watching_writes().for_each(AttemptLink::remove_write);
    }
}
