//! The keys of a circuit breaker.

use std::time::Duration as Time;

use seawall::{Backoff, BreakerState, CircuitBreakerSettings, HalfOpenExpiry, Window};

use super::backoff::{self, HasBackoff};
use super::table::{
    Table, kinds, nanosecond_as_zero, or_current, property, shown, zero_as_nanosecond,
};
use crate::diagnostic::Diagnostics;
use crate::keys::Type::{Choice, Count, Duration, Flag, Number, Percentage, Ratio};
use crate::keys::{Block, Convert, POSITIVE, SettingValue};
use crate::tables::monitoring::{buffer_key, health_keys};
use crate::tables::store;
use crate::tables::store::shared_key;

type Key = super::table::Key<CircuitBreakerSettings>;

const WINDOW_TYPE: &str = "sliding-window-type";
const WINDOW_SIZE: &str = "sliding-window-size";
const OUTAGE_AFTER: &str = "outage-after";
const PROBE_INTERVAL: &str = "probe-interval";

pub(crate) const STATE_NAMES: &[&str] = &[
    "CLOSED",
    "OPEN",
    "HALF_OPEN",
    "FORCED_OPEN",
    "DISABLED",
    "METRICS_ONLY",
];
const STATES: &[BreakerState] = &[
    BreakerState::Closed,
    BreakerState::Open,
    BreakerState::HalfOpen,
    BreakerState::ForcedOpen,
    BreakerState::Disabled,
    BreakerState::MetricsOnly,
];
const EXPIRY_NAMES: &[&str] = &["OPEN", "CLOSED", "BY_RESULTS"];
const EXPIRIES: &[HalfOpenExpiry] = &[
    HalfOpenExpiry::Reopen,
    HalfOpenExpiry::Close,
    HalfOpenExpiry::ByResults,
];

pub(super) static TABLE: Table<CircuitBreakerSettings> = Table {
    keys: &[
        OPENING,
        RECOVERING,
        &backoff::keys(),
        OUTAGES,
        &[
            shared_key(|breaker| store::shown(breaker.get_shared())),
            buffer_key(),
        ],
        &health_keys(),
    ],
    combine: |breaker, block, diagnostics| {
        let backoff = backoff::combine(&breaker, block, diagnostics);
        let window = window(breaker.get_window(), block, diagnostics);
        // Setting a window or a backoff replaces these two, so they go only if the file sets one.
        let keeps_outage =
            block.has(OUTAGE_AFTER) || !(block.has(WINDOW_TYPE) || block.has(WINDOW_SIZE));
        let keeps_probes =
            block.has(PROBE_INTERVAL) || backoff.to_string() == breaker.waits().to_string();
        let outage_after = breaker.get_outage_after().filter(|_| keeps_outage);
        let probe_interval = breaker.get_probe_interval().filter(|_| keeps_probes);
        (breaker.open_backoff(backoff).window(window))
            .outage_after(outage_after)
            .probe_interval(probe_interval)
    },
};

const OPENING: &[Key] = &[
    Key::new(WINDOW_TYPE, Choice(&["COUNT_BASED", "TIME_BASED"]))
        .doc(
            "Whether it judges by the latest calls or the latest seconds. A size without a type \
             counts calls.",
        )
        .show(|breaker| match breaker.get_window() {
            Window::Calls(_) => shown("COUNT_BASED"),
            _ => shown("TIME_BASED"),
        }),
    Key::new(WINDOW_SIZE, Number)
        .doc("How many calls or seconds the window holds. A count without a size is 100.")
        .setter("window")
        .rule(POSITIVE)
        .show(|breaker| match breaker.get_window() {
            Window::Calls(calls) => shown(calls),
            Window::Time(length) => shown(length.as_secs_f64()),
            _ => None,
        }),
    property!("max-window", Duration, max_window, get_max_window)
        .doc("How far back a window of time may reach while it holds fewer calls than the minimum.")
        .none_word("none"),
    property!(
        "minimum-number-of-calls",
        Count,
        minimum_calls,
        get_minimum_calls
    )
    .doc(
        "How many calls the window must hold before a rate counts. A smaller count window only \
         has to be full.",
    )
    .aliases(&["minimum-calls"]),
    property!(
        "failure-rate-threshold",
        Percentage,
        failure_rate,
        get_failure_rate
    )
    .doc("Opens when this percentage of the window has failed.")
    .aliases(&["failure-rate"])
    .show(|breaker| match breaker.get_failure_threshold() {
        Some((failures, calls)) => shown(f64::from(failures) * 100.0 / f64::from(calls.max(1))),
        None => shown(breaker.get_failure_rate()),
    }),
    Key::new("failure-threshold", Ratio)
        .doc("Opens as soon as so many of the last so many calls have failed, with no minimum.")
        .setter("failure_threshold")
        .conflicts(&["failure-rate-threshold"])
        .read(|breaker, ratio, _| {
            let (failures, calls) = or_current(ratio, (0, 0));
            breaker.failure_threshold(failures, calls)
        })
        .show(|breaker| shown(breaker.get_failure_threshold()?)),
    property!(
        "slow-call-duration-threshold",
        Duration,
        slow_call_duration,
        get_slow_call_duration
    )
    .doc("Calls that take longer than this are slow.")
    .aliases(&["slow-call-duration"])
    .none_word("none"),
    property!(
        "slow-call-rate-threshold",
        Percentage,
        slow_call_rate,
        get_slow_call_rate
    )
    .doc("Opens when this percentage of the window was slow.")
    .aliases(&["slow-call-rate"]),
    property!(
        "count-hanging-calls",
        Flag,
        count_hanging_calls,
        get_count_hanging_calls
    )
    .doc("Counts a call as slow the moment that it is, without waiting for its end."),
    kinds!("record-exceptions", record_on, get_record_on)
        .doc("The only errors that count as failures. If it is empty, all but rejections do.")
        .aliases(&["record-on"]),
    kinds!("ignore-exceptions", ignore, get_ignore)
        .doc("Errors that count neither way.")
        .aliases(&["ignore"]),
    Key::new("initial-state", Choice(STATE_NAMES))
        .doc("The state that it starts in. A reload moves it only to or from `FORCED_OPEN`, `DISABLED` and `METRICS_ONLY`.")
        .read(|breaker, name, _| breaker.initial_state(chosen(name, STATE_NAMES, STATES)))
        .show(|breaker| name_of(breaker.get_initial_state(), STATE_NAMES, STATES)),
];

const RECOVERING: &[Key] = &[
    property!(
        "automatic-transition-from-open-to-half-open-enabled",
        Flag,
        automatic_half_open,
        get_automatic_half_open
    )
    .doc("Goes half-open as soon as the wait is over, and not at the next call. If it is left out, the breaker only reads as half-open until that call.")
    .aliases(&["automatic-half-open"]),
    property!(
        "permitted-number-of-calls-in-half-open-state",
        Count,
        probes,
        get_probes
    )
    .doc("How many probes it admits while half-open.")
    .aliases(&["probes"]),
    Key::new("success-threshold", Ratio)
        .doc("Closes as soon as so many of so many probes have succeeded.")
        .setter("success_threshold")
        .conflicts(&["permitted-number-of-calls-in-half-open-state"])
        .read(|breaker, ratio, _| {
            let (successes, calls) = or_current(ratio, (0, 0));
            breaker.success_threshold(successes, calls)
        })
        .show(|breaker| shown(breaker.get_success_threshold()?)),
    property!("ramp-up-duration", Duration, ramp_up, get_ramp_up)
        .doc("While half-open, admits a share of calls that grows to all of them over this time.")
        .aliases(&["ramp-up"])
        .none_word("none"),
    Key::new("max-wait-duration-in-half-open-state", Duration)
        .doc("The longest that it stays half-open. Zero is no limit.")
        .setter("half_open_limit")
        .aliases(&["half-open-limit"])
        .read(|breaker, limit, _| {
            breaker.half_open_limit(Time::from_value(limit).filter(|limit| !limit.is_zero()))
        })
        .show(|breaker| shown(breaker.get_half_open_limit().unwrap_or_default())),
    Key::new(
        "transition-to-state-after-wait-duration",
        Choice(EXPIRY_NAMES),
    )
    .doc(
        "What it does when it has been half-open for too long. `BY_RESULTS` judges by the probes \
         that have finished.",
    )
    .setter("half_open_expiry")
    .aliases(&["half-open-expiry"])
    .read(|breaker, name, _| breaker.half_open_expiry(chosen(name, EXPIRY_NAMES, EXPIRIES)))
    .show(|breaker| name_of(breaker.get_half_open_expiry(), EXPIRY_NAMES, EXPIRIES)),
    Key::new("wait-duration-in-open-state", Duration)
        .setter("open_wait")
        .doc("How long it stays open. The backoff's keys make that grow while it keeps reopening.")
        .aliases(&["open-wait"])
        .rule(POSITIVE)
        .read(|breaker, wait, _| breaker.open_wait(zero_as_nanosecond(wait)))
        .show(|breaker| backoff::first_wait(breaker, nanosecond_as_zero(breaker.get_open_wait()))),
];

/// These come last, as the keys that they replace would otherwise replace them.
const OUTAGES: &[Key] = &[
    property!("outage-after", Duration, outage_after, get_outage_after)
        .doc(
            "Opens only when nothing has succeeded for this long, in place of the rates. A preset sets \
             this, unless your block sets a rate, a threshold, a window or a minimum.",
        )
        .none_word("none"),
    property!("probe-interval", Duration, probe_interval, get_probe_interval)
        .doc(
            "After such an outage, lets one call through this often until any succeeds. A preset sets \
             this, unless your block sets a wait, a backoff or anything about the half-open state.",
        )
        .none_word("none"),
];

impl HasBackoff for CircuitBreakerSettings {
    const WAIT: &'static str = "wait-duration-in-open-state";
    const CAP: &'static str = "exponential-max-wait-duration-in-open-state";
    const SETTER: &'static str = "open_backoff";

    fn waits(&self) -> Backoff {
        self.get_open_backoff()
    }
}

fn chosen<T: Copy>(name: &SettingValue, names: &[&str], values: &[T]) -> T {
    values[names
        .iter()
        .position(|it| name.text() == Some(it))
        .unwrap_or_default()]
}

fn name_of<T: PartialEq>(value: T, names: &[&str], values: &[T]) -> Option<SettingValue> {
    shown(names[values.iter().position(|it| *it == value)?])
}

fn window(base: Window, block: &Block, diagnostics: &mut Diagnostics) -> Window {
    const DEFAULT_CALLS: u32 = 100;
    let is_timed = block.is(WINDOW_TYPE, "TIME_BASED");
    let window = match (block.get::<f64>(WINDOW_SIZE), base) {
        (Some(seconds), _) if is_timed => Time::try_from_secs_f64(seconds).ok().map(Window::Time),
        (Some(_), _) => block.get(WINDOW_SIZE).map(Window::Calls),
        (None, Window::Calls(_)) if is_timed => {
            Some(CircuitBreakerSettings::default().get_window())
        }
        (None, Window::Time(_)) if block.is(WINDOW_TYPE, "COUNT_BASED") => {
            Some(Window::Calls(DEFAULT_CALLS))
        }
        (None, _) => Some(base),
    };
    window.unwrap_or_else(|| {
        let unit = if is_timed {
            "a number of seconds"
        } else {
            "a whole number of calls"
        };
        let message = format_args!("`{WINDOW_SIZE}` must be {unit}, up to {}", u32::MAX);
        diagnostics.error(block.place(WINDOW_SIZE), message);
        base
    })
}
