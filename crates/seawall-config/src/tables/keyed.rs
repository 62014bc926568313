//! The keys that limit keyed pipelines.

use seawall::{KeyedSettings, WhenFull};

use super::table::{Table, property, shown};
use crate::keys::AT_LEAST_ONE;
use crate::keys::Type::{Choice, Count};

type Key = super::table::Key<KeyedSettings>;

pub(crate) static TABLE: Table<KeyedSettings> = Table::of(&[&[
    property!("max-keys", Count, max_keys, get_max_keys)
        .doc("How many keys may have a pipeline at once.")
        .rule(AT_LEAST_ONE),
    Key::new("when-full", Choice(&["displace", "share", "refuse"]))
        .doc("Whether a key that finds no room displaces one that has spent little, shares an overflow pipeline, or is refused.")
        .read(|keyed, choice, _| match choice.text() {
            Some("refuse") => keyed.when_full(WhenFull::Refuse),
            Some("share") => keyed.when_full(WhenFull::Share),
            _ => keyed.when_full(WhenFull::Displace),
        })
        .show(|keyed| match keyed.get_when_full() {
            WhenFull::Refuse => shown("refuse"),
            WhenFull::Share => shown("share"),
            _ => shown("displace"),
        }),
]]);
