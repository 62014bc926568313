//! How much a call matters.

/// How much a call matters, for policies that shed load. The least important go first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Work that nobody waits for, such as prefetching.
    Lowest,
    /// Work that can be done later, such as a batch job.
    Low,
    /// An ordinary call, and the default.
    #[default]
    Normal,
    /// A call that a person is waiting for.
    High,
    /// The last to be shed, such as a payment or a health check.
    Critical,
}

impl Priority {
    pub(crate) const COUNT: usize = Self::Critical.rank() + 1;

    /// From 0 for the lowest.
    #[inline]
    pub(crate) const fn rank(self) -> usize {
        self as usize
    }
}
