//! A value that is made again after each reload.

use std::fmt;
use std::sync::{PoisonError, RwLock};

use seawall_config::{Config, Latest};

pub struct Following<T> {
    latest: Latest,
    /// The value, and the version that it was made for.
    made: RwLock<Option<(u64, T)>>,
}

impl<T: Clone> Following<T> {
    pub fn new(latest: Latest) -> Self {
        let made = RwLock::default();
        Self { latest, made }
    }

    /// Follows the same files, and has made nothing yet.
    pub fn afresh(&self) -> Self {
        Self::new(self.latest.clone())
    }

    /// `None` until there has been a reload, which takes no lock to find out. `make` is given the last value, and
    /// runs once for each version.
    pub fn get(&self, make: impl FnOnce(&Config, Option<&T>) -> T) -> Option<T> {
        let version = Some(self.latest.version()).filter(|version| *version > 0)?;
        let current = |made: &Option<(u64, T)>| {
            let made = made.as_ref().filter(|(made_for, _)| *made_for >= version);
            made.map(|(_, value)| value.clone())
        };
        if let Some(value) = current(&self.made.read().unwrap_or_else(PoisonError::into_inner)) {
            return Some(value);
        }
        let mut made = self.made.write().unwrap_or_else(PoisonError::into_inner);
        current(&made).or_else(|| {
            let value = make(&self.latest.get(), made.as_ref().map(|(_, value)| value));
            Some(made.insert((version, value)).1.clone())
        })
    }
}

impl<T> fmt::Debug for Following<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.latest.fmt(f)
    }
}
