//! What the caller has chosen for one call, and which repeats follow from that.

use crate::base::Nanos;
use crate::model::Priority;
use crate::nesting;
use crate::observe::trace;
use crate::time::Inherited;

#[derive(Clone, Copy, Debug)]
pub struct CallOptions {
    /// The time that the caller allows.
    pub limit: Nanos,
    pub cost: u32,
    pub priority: Priority,
    pub may_wait: bool,
    /// A bit for each [`Flag`]. Every call copies its options, and separate fields would slow that.
    flags: u16,
}

/// Flags are only ever set. Of two that contradict each other, the one that rules out a repeat wins.
#[derive(Clone, Copy, Debug)]
pub enum Flag {
    /// This call makes one attempt at most. That says nothing to the calls around it.
    Once,
    /// Its attempts cannot run side by side: they block the caller's thread, or share a `&mut`.
    Sequential,
    /// Each attempt is a job on a thread pool.
    Offloaded,
    /// A retry may start while an earlier attempt's job is still running.
    Overlapping,
    NotOverlapping,
    /// The caller decides from each result whether a repeat is safe.
    Classified,
    Repeatable,
    NotRepeatable,
    TimeoutsRetried,
    TimeoutsNotRetried,
    Hedged,
    NotHedged,
    /// An open breaker has let it through, to find out if the dependency is back.
    Probe,
    /// It has [`Extras`](super::Extras), which only a driver passes on.
    HasExtras,
    /// Its operation cannot start without an endpoint.
    NeedsEndpoint,
    /// It has a destination of its own, so a balancer leaves it alone.
    Unbalanced,
}

/// [`CallOptions::DEFAULT`] as a type, so that a future which has it need not store or test any option.
#[derive(Clone, Copy, Debug)]
pub struct NoOptions;

impl From<NoOptions> for CallOptions {
    #[inline(always)]
    fn from(_: NoOptions) -> Self {
        Self::DEFAULT
    }
}

impl CallOptions {
    pub const DEFAULT: Self = Self {
        limit: Nanos::NEVER,
        cost: 1,
        priority: Priority::Normal,
        may_wait: true,
        flags: 0,
    };
    pub const BLOCKING: Self = Self::DEFAULT.with(Flag::Sequential);
    pub const ONCE: Self = Self::DEFAULT.with(Flag::Once);

    #[inline(always)]
    pub const fn with(mut self, flag: Flag) -> Self {
        self.flags |= 1 << flag as u16;
        self
    }

    #[inline(always)]
    pub fn is(&self, flag: Flag) -> bool {
        self.flags & (1 << flag as u16) != 0
    }

    /// Whether the call has no deadline or span to set up, and nothing to tell a call around it.
    #[inline(always)]
    pub fn can_use_fast_path(&self) -> bool {
        self.limit == Nanos::NEVER
            && !self.is(Flag::HasExtras)
            && Inherited::is_absent()
            && !trace::has_spans()
            && !self.restricts_enclosing_calls()
    }

    #[inline(always)]
    pub fn may_repeat(&self) -> bool {
        !self.is(Flag::Once) && !self.is(Flag::NotRepeatable)
    }

    #[inline(always)]
    pub fn is_declared_repeatable(&self) -> bool {
        self.is(Flag::Repeatable) && !self.is(Flag::NotRepeatable)
    }

    /// Whether an attempt may be repeated although nobody knows how it ended. A caller who judges
    /// each result has to say so, as its classifier is never shown such an attempt.
    #[inline]
    pub fn may_repeat_blindly(&self) -> bool {
        let is_allowed =
            self.is(Flag::Repeatable) || self.is(Flag::TimeoutsRetried) || self.is(Flag::Hedged);
        let needs_consent = self.is(Flag::Classified) && !self.is(Flag::Once);
        !self.is(Flag::NotRepeatable)
            && !self.is(Flag::TimeoutsNotRetried)
            && (is_allowed || !needs_consent)
    }

    #[inline(always)]
    pub fn may_hedge(&self) -> bool {
        let is_allowed =
            !self.is(Flag::NotHedged) && (self.is(Flag::Hedged) || self.may_repeat_blindly());
        is_allowed && self.may_repeat() && !self.is(Flag::Sequential)
    }

    pub fn may_overlap(&self) -> bool {
        self.is(Flag::Overlapping) && !self.is(Flag::NotOverlapping)
    }

    /// Whether there are calls around this one, and it rules out some of their repeats.
    #[inline(always)]
    pub fn restricts_enclosing_calls(&self) -> bool {
        self.flags != 0
            && nesting::is_nested()
            && (!self.may_repeat_blindly() || self.is(Flag::NotHedged))
    }
}
