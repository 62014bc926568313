//! The keys of a timeout.

use seawall::TimeoutSettings;

use super::table::{Table, plain};
use crate::keys::Type::Duration;
use crate::monitoring::buffer_key;

type Key = super::table::Key<TimeoutSettings>;

pub(super) static TABLE: Table<TimeoutSettings> = Table::of(&[&[
    plain!("timeout-duration", Duration, duration, get_duration)
        .doc("The time allowed.")
        .aliases(&["duration"]),
    buffer_key(),
]]);
