//! The keys that have spent quota and have no pipeline, so that getting one grants no second quota.

use std::collections::{BTreeSet, HashMap};

use crate::base::Nanos;
use crate::pipeline::retention::Spending;

/// It remembers this many, or four times the cap on keys if that is more.
const LEAST_ROOM: usize = 65_536;

#[derive(Default)]
pub(super) struct Absent {
    /// By the hash of the key, with each one's rank.
    keys: HashMap<u64, (Rank, Debt)>,
    ranks: BTreeSet<(Rank, u64)>,
    /// The same keys, by when they need no more remembering.
    lapses: BTreeSet<(Nanos, u64)>,
    added_so_far: u64,
}

/// The lowest is forgotten first: the key that has spent least, and of those the newest. So a flood
/// pushes out only its own keys.
type Rank = (u32, std::cmp::Reverse<u64>);

pub(super) enum Debt {
    Own(Spending),
    /// It has used the overflow pipeline, and may have spent all that has been spent there.
    Overflow {
        until: Nanos,
    },
}

impl Debt {
    fn until(&self) -> Nanos {
        match self {
            Self::Own(spending) => spending.until,
            Self::Overflow { until } => *until,
        }
    }
}

impl Absent {
    pub fn take(&mut self, hash: u64) -> Option<Debt> {
        let (rank, debt) = self.keys.remove(&hash)?;
        self.ranks.remove(&(rank, hash));
        self.lapses.remove(&(debt.until(), hash));
        Some(debt)
    }

    pub fn remember(&mut self, hash: u64, debt: Debt, now: Nanos, max_keys: usize) {
        while let Some(&(_, lapsed)) = self.lapses.first().filter(|(until, _)| *until <= now) {
            self.take(lapsed);
        }
        self.take(hash);
        self.added_so_far += 1;
        let share = match &debt {
            Debt::Own(spending) => spending.share,
            Debt::Overflow { .. } => 0,
        };
        let rank = (share, std::cmp::Reverse(self.added_so_far));
        if self.keys.len() >= LEAST_ROOM.max(4 * max_keys)
            && let Some(&(_, lowest)) = self.ranks.first()
        {
            self.take(lowest);
        }
        self.ranks.insert((rank, hash));
        self.lapses.insert((debt.until(), hash));
        self.keys.insert(hash, (rank, debt));
    }
}
