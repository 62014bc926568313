//! The keys of a cache.

use seawall::CacheSettings;

use super::table::{Table, kinds, property};
use crate::keys::Type::{Count, Duration, Flag};
use crate::keys::{AT_LEAST_ONE, POSITIVE};

type Key = super::table::Key<CacheSettings>;

pub(crate) static TABLE: Table<CacheSettings> = Table {
    keys: &[&[
        property!("max-entries", Count, max_entries, get_max_entries)
            .doc("How many values it keeps in memory.")
            .rule(AT_LEAST_ONE),
        property!("time-to-live", Duration, time_to_live, get_time_to_live)
            .doc("How long a value is served without another load.")
            .aliases(&["ttl"]),
        property!("refresh-after", Duration, refresh_after, get_refresh_after)
            .doc("The age from which a hit also begins a load.")
            .none_word("none")
            .rule(POSITIVE),
        property!("max-stale", Duration, max_stale, get_max_stale)
            .doc("For how long after that it may stand in for a load that fails."),
        kinds!("never-stale-on", never_stale_on, get_never_stale_on)
            .doc("Errors that reach the caller, and end the stale value."),
        property!("max-wait-duration", Duration, max_wait, get_max_wait)
            .doc("How long a caller waits for others' loads.")
            .aliases(&["max-wait"])
            .rule(POSITIVE),
        property!("store-timeout", Duration, store_timeout, get_store_timeout)
            .doc("How long each request to a store may take.")
            .rule(POSITIVE),
        property!("shared", Flag, shared, get_shared)
            .doc("Keeps its entries in `seawall.store`. Code gets it from `Config::cache`."),
    ]],
    combine: |cache, block, diagnostics| {
        if cache
            .get_refresh_after()
            .is_some_and(|age| age >= cache.get_time_to_live())
        {
            let message = "`refresh-after` must be shorter than `time-to-live`";
            diagnostics.error(block.place("refresh-after"), message);
        }
        cache
    },
};
