//! Whose quota a call draws on.

use std::fmt;

use crate::base::quick_hash;

const MOST_LEVELS: usize = 8;

/// The part of a provider that a call goes to, from the widest to the narrowest: a credential, and
/// then the steps of a route.
///
/// A [`Pacer`](crate::Pacer) holds back the scope that a provider has refused, and finds out how much
/// of what lies around it is refused too. `seawall-http` gives each request its scope.
///
/// ```
/// use seawall::{Pipeline, Scope};
///
/// # fn search(_: &str) -> std::io::Result<u32> { Ok(3) }
/// let (pipeline, api_key) = (Pipeline::standard("catalogue"), "k-7f3a");
/// let scope = Scope::new(api_key).within("search");
/// let hits = pipeline.prepare(|_| search(api_key)).scope(scope).call()?;
/// # Ok::<(), seawall::Error<std::io::Error>>(())
/// ```
///
/// It keeps only a 32-bit hash of each part, so a part may be a secret. Parts after the eighth are
/// counted with the eighth.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Scope {
    /// Each is the hash of all the parts up to its own.
    levels: [u32; MOST_LEVELS],
    depth: u8,
}

impl Scope {
    /// The scope of a call that has none: the whole provider.
    pub(crate) const UNKNOWN: Self = Self {
        levels: [0; MOST_LEVELS],
        depth: 1,
    };

    /// All that `owner`, such as a credential or a tenant, asks of the provider.
    pub fn new(owner: impl AsRef<[u8]>) -> Self {
        Self::UNKNOWN.and(owner)
    }

    /// A narrower scope inside this one.
    pub fn within(mut self, part: impl AsRef<[u8]>) -> Self {
        let depth = usize::from(self.depth);
        if depth < MOST_LEVELS {
            (self.levels[depth], self.depth) = (self.levels[depth - 1], self.depth + 1);
        }
        self.and(part)
    }

    /// Adds to its narrowest part, for one that has several pieces, such as a host and a key.
    pub fn and(mut self, piece: impl AsRef<[u8]>) -> Self {
        let level = &mut self.levels[usize::from(self.depth) - 1];
        *level = quick_hash(*level, piece.as_ref());
        self
    }

    pub(crate) fn levels(&self) -> &[u32] {
        &self.levels[..self.depth.into()]
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
