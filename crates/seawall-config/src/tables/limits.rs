//! The keys of the policies that limit rate and concurrency.

use seawall::{
    AdaptiveLimitSettings, AdaptiveThrottleSettings, BulkheadSettings, Limit, PacerSettings,
    RateLimiterSettings, ThreadPoolSettings,
};

use super::table::{Table, kinds, property, shown};
use crate::keys::Type::{Count, Duration, Flag, Number, Percentage};
use crate::keys::{Convert, SettingValue, Type, parse};
use crate::tables::monitoring::{buffer_key, health_keys};
use crate::tables::store;
use crate::tables::store::shared_key;

pub(super) static LIMITER: Table<RateLimiterSettings> = {
    type Key = super::table::Key<RateLimiterSettings>;
    Table::of(&[
        &[
            property!("limit-for-period", Count, limit, get_limit)
                .show(|limiter| shown(lone_limit(limiter)?.get_permits()))
                .doc("The permits in each period.")
                .aliases(&["limit"]),
            property!("limit-refresh-period", Duration, period, get_period)
                .show(|limiter| shown(lone_limit(limiter)?.get_period()))
                .doc("The length of a period.")
                .aliases(&["period"]),
            property!("timeout-duration", Duration, max_wait, get_max_wait)
                .doc("How long a call may wait for a permit.")
                .aliases(&["max-wait"]),
            property!("smooth-burst", Count, smooth_burst, get_smooth_burst)
                .show(|limiter| shown(lone_limit(limiter)?.get_smooth_burst()))
                .doc("Hands out permits evenly through the period, and saves up at most this many.")
                .none_word("none"),
            Key::new("limits", Type::List(&Type::Limit))
                .doc("Several limits at once, such as `[60 requests/1m, 10000 tokens/1m, 1000 requests/1d]`. One that ends in `burst 500` is smooth.")
                .setter("limits")
                .conflicts(&["limit-for-period", "limit-refresh-period", "smooth-burst"])
                .read(|limiter, limits, _| limiter.limits(limits.items().iter().filter_map(|it| parse::limit(it.text()?))))
                .show(|limiter| {
                    let each = |limit: &Limit| SettingValue::Text(limit.to_string().into());
                    lone_limit(limiter).is_none().then(|| Vec::from_iter(limiter.get_limits().iter().map(each)).into_value())
                }),
            property!("borrowing", Flag, borrowing, get_borrowing)
                .doc("Lets a costly call gather its permits over several periods, as Resilience4j does."),
            kinds!("drain-on", drain_on, get_drain_on)
                .doc("Outcomes after which the rest of the period's permits are given up."),
            shared_key(|limiter| store::shown(limiter.get_shared())),
            buffer_key(),
        ],
        &health_keys(),
    ])
};

/// The limit that the keys for a single one can describe.
fn lone_limit(limiter: &RateLimiterSettings) -> Option<Limit> {
    let [limit]: [Limit; 1] = limiter.get_limits().try_into().ok()?;
    limit.get_unit().is_none().then_some(limit)
}

pub(super) static PACER: Table<PacerSettings> = {
    type Key = super::table::Key<PacerSettings>;
    Table::of(&[&[
        property!("max-wait-duration", Duration, max_wait, get_max_wait)
            .doc("How long a call may wait for the provider.")
            .aliases(&["max-wait"]),
        shared_key(|pacer| store::shown(pacer.get_shared())),
    ]])
};

pub(super) static BULKHEAD: Table<BulkheadSettings> = {
    type Key = super::table::Key<BulkheadSettings>;
    Table::of(&[&[
        property!(
            "max-concurrent-calls",
            Count,
            max_concurrent_calls,
            get_max_concurrent_calls
        )
        .doc("How many calls may run at once."),
        property!("max-wait-duration", Duration, max_wait, get_max_wait)
            .doc("How long a call may wait for a slot.")
            .aliases(&["max-wait"]),
        property!("max-waiting", Count, max_waiting, get_max_waiting)
            .doc("How many calls may wait at once."),
        shared_key(|bulkhead| store::shown(bulkhead.get_shared())),
        buffer_key(),
    ]])
};

pub(super) static POOL: Table<ThreadPoolSettings> = {
    type Key = super::table::Key<ThreadPoolSettings>;
    Table::of(&[&[
        property!(
            "core-thread-pool-size",
            Count,
            core_threads,
            get_core_threads
        )
        .doc(
            "How many jobs run at once before any has to queue. Unless it is set, it is the \
             maximum.",
        )
        .aliases(&["core-threads"]),
        property!("max-thread-pool-size", Count, max_threads, get_max_threads)
            .doc("How many jobs may run at once when the queue is full.")
            .aliases(&["max-threads"]),
        property!("queue-capacity", Count, queue_capacity, get_queue_capacity)
            .doc("How many jobs may wait for a thread."),
        property!("keep-alive-duration", Duration, keep_alive, get_keep_alive)
            .doc("How long a thread stays without work.")
            .aliases(&["keep-alive"]),
        property!("grow-first", Flag, grow_first, get_grow_first)
            .doc("Grows to the maximum before any job has to queue."),
        Key::new("stack-size", Count)
            .doc("The stack of each thread, in bytes.")
            .setter("stack_size")
            .read(|pool, bytes, _| pool.stack_size(usize::from_value(bytes).unwrap_or_default()))
            .show(|pool| shown(pool.get_stack_size()?)),
        buffer_key(),
    ]])
};

pub(super) static ADAPTIVE_LIMIT: Table<AdaptiveLimitSettings> = {
    type Key = super::table::Key<AdaptiveLimitSettings>;
    Table::of(&[&[
        property!("initial-limit", Count, initial_limit, get_initial_limit)
            .doc("The calls at once that it starts with. Unless it is set, there is no limit until one is needed.")
            .show(|limit| shown(Some(limit.get_initial_limit()).filter(|it| *it < u32::MAX)?)),
        property!("min-limit", Count, min_limit, get_min_limit)
            .doc("The lowest that the limit goes. Unless it is set, it can go lower still by pausing between calls."),
        property!("max-limit", Count, max_limit, get_max_limit)
            .doc("The most calls that ever run at once.")
            .show(|limit| shown(Some(limit.get_max_limit()).filter(|it| *it < u32::MAX)?)),
        property!("tolerance", Number, tolerance, get_tolerance)
            .doc("How many times slower than without load calls may get before the limit falls."),
        property!("max-wait-duration", Duration, max_wait, get_max_wait)
            .doc(
                "How long a call may wait for a slot. Unless it is set, the wait is automatic, or zero \
                 if an initial or a maximum limit is set.",
            )
            .aliases(&["max-wait"])
            .show(|limit| shown((!limit.has_automatic_wait()).then(|| limit.get_max_wait())?)),
        property!("max-waiting", Count, max_waiting, get_max_waiting)
            .doc("How many calls may wait at once. The default is 1000 if the wait is not automatic."),
        property!("oldest-first", Flag, oldest_first, get_oldest_first)
            .doc("While the wait is automatic, serves the oldest waiter first until one has gone unserved."),
    ]])
};

pub(super) static THROTTLE: Table<AdaptiveThrottleSettings> = {
    type Key = super::table::Key<AdaptiveThrottleSettings>;
    Table::of(&[&[
        property!("window", Duration, window, get_window).doc("How long results are remembered."),
        property!(
            "minimum-number-of-calls",
            Count,
            minimum_calls,
            get_minimum_calls
        )
        .doc("How many results the window must hold before any call is refused.")
        .aliases(&["minimum-calls"]),
        property!(
            "failure-rate-threshold",
            Percentage,
            failure_rate,
            get_failure_rate
        )
        .doc("The percentage of failures above which it starts to refuse calls.")
        .aliases(&["failure-rate"]),
        property!(
            "max-rejection-rate",
            Percentage,
            max_rejection_rate,
            get_max_rejection_rate
        )
        .doc("The highest percentage of calls that it refuses."),
    ]])
};
