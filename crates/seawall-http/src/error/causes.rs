//! Looks through the causes of an error.

use std::error::Error;
use std::{io, iter};

pub type Cause<'a> = &'a (dyn Error + 'static);

/// A chain of sources is followed no further than this, in case it is a loop.
pub const LONGEST_CHAIN: usize = 64;

/// The causes of one type, outermost first.
pub fn causes_of_type<T: Error + 'static>(error: Cause<'_>) -> impl Iterator<Item = &T> {
    causes(error).filter_map(<dyn Error>::downcast_ref)
}

/// The error and its sources, with the wrapped errors that `source` skips.
pub fn causes<'a>(error: Cause<'a>) -> impl Iterator<Item = Cause<'a>> {
    let next = |&cause: &Cause<'a>| wrapped_in(cause).or_else(|| cause.source());
    iter::successors(Some(error), next).take(LONGEST_CHAIN)
}

fn wrapped_in(cause: Cause<'_>) -> Option<Cause<'_>> {
    #[cfg(feature = "reqwest_0_13")]
    if let Some(error) = cause.downcast_ref() {
        return Some(super::reqwest::wrapped_in(error));
    }
    Some(cause.downcast_ref::<io::Error>()?.get_ref()?)
}
