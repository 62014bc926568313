//! The keys of a timeout.

use seawall::TimeoutSettings;

use super::table::{Table, nanosecond_as_zero, shown, zero_as_nanosecond};
use crate::keys::POSITIVE;
use crate::keys::Type::Duration;
use crate::tables::monitoring::buffer_key;

type Key = super::table::Key<TimeoutSettings>;

pub(super) static TABLE: Table<TimeoutSettings> = Table::of(&[&[
    Key::new("timeout-duration", Duration)
        .doc("The time allowed.")
        .aliases(&["duration"])
        .rule(POSITIVE)
        .read(|timeout, limit, _| timeout.duration(zero_as_nanosecond(limit)))
        .show(|timeout| shown(nanosecond_as_zero(timeout.get_duration()))),
    buffer_key(),
]]);
