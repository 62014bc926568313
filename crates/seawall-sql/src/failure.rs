//! What an error says about the database, and about the work that it was given.

use std::iter;

use seawall::{Fault, Verdict};

use crate::drivers;

/// A chain of sources is followed no further than this, in case it is a loop.
const LONGEST_CHAIN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    Conflict,
    Rejected,
    NotConnected,
    Unavailable,
    /// Unlike the other shortages, it may be the statement's own doing.
    OutOfMemory,
    Cancelled,
    InDoubt,
    /// It is not known to come from the database.
    Other,
}

impl Failure {
    pub fn of<E: Fault<Via>, Via>(error: &E) -> Self {
        let chain = iter::successors(error.as_error(), |&error| error.source());
        chain
            .take(LONGEST_CHAIN)
            .find_map(drivers::read)
            .unwrap_or(Self::Other)
    }

    /// The codes are those of the SQL standard and of PostgreSQL. The first two characters are the class.
    pub fn of_sqlstate(code: &str) -> Self {
        // SQLite's codes are shorter numbers.
        let class = code.get(..2).filter(|_| code.len() == 5);
        match (class, code) {
            (_, "40001" | "40P01") => Self::Conflict,
            // The client could not connect, was turned away, or came too early or as one too many.
            (_, "08001" | "08004" | "57P03" | "53300") => Self::NotConnected,
            (_, "57014") => Self::Cancelled,
            (_, "53200") => Self::OutOfMemory,
            // A server that has become a standby gives the first of these.
            (_, "25006") | (Some("53"), _) => Self::Unavailable,
            // A session that is ended from outside may have committed just before.
            (_, "40003" | "25P03" | "25P04") | (Some("08" | "57" | "58" | "XX"), _) => {
                Self::InDoubt
            }
            // MySQL gives this class to all that it has no other for, lost connections included.
            (None | Some("HY"), _) => Self::Other,
            _ => Self::Rejected,
        }
    }

    /// Whether the work is known not to have been committed.
    pub fn is_undone(self) -> bool {
        !matches!(self, Self::InDoubt | Self::Other)
    }

    pub fn verdict(self) -> Verdict {
        match self.is_undone() {
            true => self.verdict_if_undone(),
            false => self.verdict_if_undone().in_doubt(),
        }
    }

    pub fn verdict_if_undone(self) -> Verdict {
        let verdict = match self {
            Self::Conflict => Verdict::conflict().with_kind("sql-conflict"),
            Self::Rejected => Verdict::ignore().with_kind("sql-rejected"),
            Self::NotConnected => Verdict::failure().with_kind("io").with_subkind("connect"),
            Self::Unavailable => Verdict::failure()
                .with_kind("sql-unavailable")
                .unavailable(),
            Self::OutOfMemory => Verdict::failure().with_kind("sql-unavailable"),
            Self::Cancelled => Verdict::fatal().with_kind("timeout"),
            Self::InDoubt => Verdict::failure()
                .with_kind("sql-in-doubt")
                .with_subkind("io"),
            Self::Other => Verdict::ignore(),
        };
        verdict.without_effect()
    }
}
