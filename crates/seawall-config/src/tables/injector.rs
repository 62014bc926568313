//! The keys of a fault injector.

use seawall::FaultInjectorSettings;

use super::table::{Table, property};
use crate::keys::Type::{Count, Duration, Flag, Percentage};

type Key = super::table::Key<FaultInjectorSettings>;

pub(super) static TABLE: Table<FaultInjectorSettings> = Table::of(&[&[
    property!("active", Flag, active, get_active)
        .doc("Whether it injects anything. If not, the stage is there for code to switch on."),
    property!("failure-rate", Percentage, failure_rate, get_failure_rate)
        .doc("The percentage of attempts that fail."),
    property!("latency", Duration, latency, get_latency).doc("How long it holds up an attempt."),
    property!("latency-rate", Percentage, latency_rate, get_latency_rate)
        .doc("The percentage of attempts that get the latency."),
    property!("seed", Count, seed, get_seed)
        .doc("Makes it pick the same attempts in every run.")
        .none_word("none"),
]]);
