//! What the caller has chosen for one call, and which repeats follow from that.

use crate::base::Nanos;
use crate::model::Priority;
use crate::nesting;
use crate::observe::trace;
use crate::time::Inherited;

/// In the three fields that are options, `None` means that the caller has not said.
#[derive(Clone, Copy, Debug)]
pub struct CallOptions {
    /// The time that the caller allows.
    pub limit: Nanos,
    pub cost: u32,
    pub priority: Priority,
    pub may_wait: bool,
    /// This call makes one attempt at most. That says nothing to the calls around it.
    pub runs_once: bool,
    /// Its attempts run on the caller's thread, and so cannot run side by side.
    pub is_blocking: bool,
    /// Each attempt is a job on a thread pool.
    pub is_offloaded: bool,
    /// A retry may start while an earlier attempt's job is still running.
    pub may_overlap: bool,
    /// The caller decides from each result whether a repeat is safe.
    pub is_classified: bool,
    pub repeatable: Option<bool>,
    pub retry_timeouts: Option<bool>,
    pub hedged: Option<bool>,
}

impl CallOptions {
    pub const DEFAULT: Self = Self {
        limit: Nanos::NEVER,
        cost: 1,
        priority: Priority::Normal,
        may_wait: true,
        runs_once: false,
        is_blocking: false,
        is_offloaded: false,
        may_overlap: false,
        is_classified: false,
        repeatable: None,
        retry_timeouts: None,
        hedged: None,
    };

    pub const BLOCKING: Self = Self {
        is_blocking: true,
        ..Self::DEFAULT
    };

    pub const ONCE: Self = Self {
        runs_once: true,
        ..Self::DEFAULT
    };

    /// Whether the call has no deadline or span to set up, and nothing to tell a call around it.
    #[inline(always)]
    pub fn can_use_fast_path(&self) -> bool {
        self.limit == Nanos::NEVER
            && Inherited::is_absent()
            && !trace::has_spans()
            && !self.restricts_enclosing_calls()
    }

    #[inline(always)]
    pub fn may_repeat(&self) -> bool {
        !self.runs_once && self.repeatable != Some(false)
    }

    /// Whether an attempt may be repeated although nobody knows how it ended. A caller who judges
    /// each result has to say so, as its classifier is never shown such an attempt.
    #[inline(always)]
    pub fn may_repeat_blindly(&self) -> bool {
        let by_default = !self.is_classified || self.runs_once || self.hedged == Some(true);
        self.repeatable != Some(false)
            && self
                .retry_timeouts
                .or(self.repeatable)
                .unwrap_or(by_default)
    }

    #[inline(always)]
    pub fn may_hedge(&self) -> bool {
        self.may_repeat() && !self.is_blocking && self.hedged.unwrap_or(self.may_repeat_blindly())
    }

    /// Whether there are calls around this one, and it rules out some of their repeats.
    #[inline(always)]
    pub fn restricts_enclosing_calls(&self) -> bool {
        (!self.may_repeat_blindly() || self.hedged == Some(false)) && nesting::is_nested()
    }
}
