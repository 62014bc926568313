//! The keys of a fault injector.

use seawall::FaultInjectorSettings;

use super::table::{Table, plain};
use crate::keys::Type::{Count, Duration, Flag, Percentage};

type Key = super::table::Key<FaultInjectorSettings>;

pub(super) static TABLE: Table<FaultInjectorSettings> = Table::of(&[&[
    plain!("active", Flag, active, get_active)
        .doc("Whether it injects anything. If not, the stage is there for code to switch on."),
    plain!("failure-rate", Percentage, failure_rate, get_failure_rate)
        .doc("The percentage of attempts that fail."),
    plain!("latency", Duration, latency, get_latency).doc("How long it holds up an attempt."),
    plain!("latency-rate", Percentage, latency_rate, get_latency_rate)
        .doc("The percentage of attempts that get the latency."),
    plain!("seed", Count, seed, get_seed)
        .doc("Makes it pick the same attempts in every run.")
        .or("none"),
]]);
