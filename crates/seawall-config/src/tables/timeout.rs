//! The keys of a timeout.

use std::time::Duration as Time;

use seawall::TimeoutSettings;

use super::table::{Table, nanosecond_as_zero, property, shown, zero_as_nanosecond};
use crate::keys::Type::Duration;
use crate::keys::{Convert, POSITIVE};
use crate::tables::monitoring::buffer_key;

type Key = super::table::Key<TimeoutSettings>;

pub(super) static TABLE: Table<TimeoutSettings> = Table::of(&[&[
    Key::new("timeout-duration", Duration)
        .doc(
            "The time allowed, which covers a body too unless `idle-timeout` is set. `adaptive` gives up \
             only on an attempt that is stuck, going by what the dependency usually takes.",
        )
        .aliases(&["duration"])
        .none_word("adaptive")
        .rule(POSITIVE)
        .read(|timeout, limit, _| match Time::from_value(limit) {
            Some(_) => timeout.duration(zero_as_nanosecond(limit)),
            None => timeout.adaptive(),
        })
        .show(|timeout| shown((!timeout.is_adaptive()).then(|| nanosecond_as_zero(timeout.get_duration())))),
    property!("idle-timeout", Duration, idle_timeout, get_idle_timeout)
        .doc(
            "Lets a body or a stream go on for as long as it flows, with this limit on each silence. \
             The duration then limits only the wait for the answer.",
        )
        .none_word("none"),
    buffer_key(),
]]);
