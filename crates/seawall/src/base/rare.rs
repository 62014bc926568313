//! A shared value that most calls do not have.

use std::mem::ManuallyDrop;
use std::sync::Arc;

/// An `Option<Arc<T>>` that costs nothing while it is `None`.
///
/// An `Arc`'s own destructor takes its address, which would keep all that stands beside it out of
/// registers. That doubles the cost of a call through one policy. This one moves the `Arc` out first.
#[derive(Debug)]
pub struct Rare<T>(ManuallyDrop<Option<Arc<T>>>);

impl<T> Rare<T> {
    pub const NONE: Self = Self(ManuallyDrop::new(None));

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        self.0.as_deref()
    }

    #[inline(always)]
    pub fn as_option(&mut self) -> &mut Option<Arc<T>> {
        &mut self.0
    }
}

impl<T> Clone for Rare<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Drop for Rare<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn release<T>(_: Arc<T>) {}

        if let Some(value) = self.0.take() {
            release(value);
        }
    }
}
