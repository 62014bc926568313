//! A script's answer: a list of numbers, read in order.

use std::time::Duration;
use std::vec;

use super::FOREVER;

pub(crate) struct Reply(vec::IntoIter<i64>);

impl Reply {
    pub(super) fn new(numbers: Vec<i64>) -> Self {
        Self(numbers.into_iter())
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.0.next()
    }

    pub fn number(&mut self) -> u64 {
        self.signed().map_or(0, |number| number.max(0) as u64)
    }

    pub fn flag(&mut self) -> bool {
        self.number() != 0
    }

    pub fn span(&mut self) -> Duration {
        Duration::from_micros(self.number()).min(FOREVER)
    }
}
