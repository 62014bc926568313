//! The attempts that enclose the code which is running on this thread.
//!
//! An attempt has a [`Frame`] while its operation runs or is polled. Most frames are only counted,
//! which costs an increment and allocates nothing. When nested work has something to report, it makes
//! a ledger for each frame that has none, and the call takes its ledger over as the frame ends.

use std::cell::{Cell, RefCell};
use std::hint::cold_path;
use std::mem;
use std::sync::Arc;

use super::{AttemptLink, JobWatch};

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

/// Makes one attempt the innermost on this thread, until it is ended or dropped.
#[must_use]
#[derive(Debug)]
pub struct Frame {
    /// What `SHIELDED` was before, if this frame is a shield.
    outer_shield: Option<usize>,
}

impl Frame {
    /// A call that is declared safe to repeat is a *shield*: the writes inside it are reported
    /// neither to it nor to the calls around it.
    #[inline(always)]
    pub fn enter(link: Option<&AttemptLink>, is_shield: bool) -> Self {
        if let Some(link) = link {
            push(link.clone(), true);
        }
        let depth = DEPTH.get() + 1;
        DEPTH.set(depth);
        let outer_shield = is_shield.then(|| SHIELDED.replace(depth));
        Self { outer_shield }
    }

    /// Returns the attempt's link, if it has one by now.
    #[inline(always)]
    pub fn end(self) -> Option<AttemptLink> {
        mem::ManuallyDrop::new(self).leave()
    }

    #[inline(always)]
    fn leave(&self) -> Option<AttemptLink> {
        if let Some(outer) = self.outer_shield {
            SHIELDED.set(outer);
        }
        let depth = DEPTH.get() - 1;
        DEPTH.set(depth);
        if LINKED.get() <= depth {
            return None;
        }
        cold_path();
        pop()
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        self.leave();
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
fn push(attempt: AttemptLink, sees_writes: bool) {
    with_links(|links| {
        links.push(Link {
            attempt,
            sees_writes,
        })
    });
}

#[inline(never)]
fn pop() -> Option<AttemptLink> {
    LINKED.set(DEPTH.get());
    let link = LINKS.try_with(|links| links.borrow_mut().pop());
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
        let frames = self.links().filter_map(|link| {
            let is_here = |links: &mut Vec<Link>| {
                links
                    .iter()
                    .any(|it| it.attempt.is_of_same_call(&link.attempt))
            };
            (with_links(is_here) == Some(false)).then(|| {
                push(link.attempt.clone(), link.sees_writes);
                Frame::enter(None, false)
            })
        });
        // They are all alike, so the order in which they end does not matter.
        let _frames: Vec<Frame> = frames.collect();
        work()
    }

    /// Reports a write that is about to start. Returns `None`, and the write must not start, if
    /// another attempt of one of these calls has made one.
    pub fn try_claim_write(self) -> Option<WriteClaim> {
        let granted = self
            .watching_writes()
            .take_while(|link| link.try_add_write())
            .count();
        if granted == self.watching_writes().count() {
            return Some(WriteClaim(self));
        }
        self.watching_writes()
            .take(granted)
            .for_each(AttemptLink::remove_write);
        None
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

    fn links(&self) -> impl Iterator<Item = &Link> {
        self.0.as_deref().unwrap_or_default().iter()
    }

    fn watching_writes(&self) -> impl Iterator<Item = &AttemptLink> {
        self.links()
            .filter(|link| link.sees_writes)
            .map(|link| &link.attempt)
    }
}

/// A write that the enclosing calls know of. It stands unless it is withdrawn, so an attempt that
/// is dropped or panics has to do nothing.
#[derive(Debug)]
pub struct WriteClaim(Enclosing);

impl WriteClaim {
    /// The write has turned out to be safe to make again.
    pub fn withdraw(self) {
        self.0.watching_writes().for_each(AttemptLink::remove_write);
    }
}
