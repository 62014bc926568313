//! The store through which a configured pipeline shares its limits with other drills.

use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use seawall::{EventKind, Pipeline, Subscription};
use seawall_redis::RedisStore;

use crate::output;

const CONNECTING: Duration = Duration::from_secs(2);
const MOST_NOTES: usize = 20;

/// Keeps the handshake out of the first call's latency.
pub fn connect(store: &RedisStore) {
    if let Err(error) = store.ping_blocking(CONNECTING) {
        output::note(format_args!("Starting without the fleet, as {error}"));
    }
}

/// The times that a pipeline lost its store and found it again.
pub struct Outages {
    notes: Receiver<String>,
    _listener: Subscription,
}

impl Outages {
    pub fn of(pipeline: &Pipeline) -> Self {
        let (note, notes) = sync_channel(MOST_NOTES);
        let early = note.clone();
        let _listener = pipeline.events().notable().subscribe(move |event| {
            if matches!(
                event.kind(),
                EventKind::Degraded { .. } | EventKind::Healed { .. }
            ) {
                let _has_room = note.try_send(event.to_string());
            }
        });
        // A store that refuses at once is lost before anyone can listen.
        for policy in pipeline.policies() {
            if policy.fleet().is_some_and(|fleet| fleet.is_degraded) {
                let (kind, name) = (policy.kind(), policy.name());
                let _has_room = early.try_send(format!(
                    "{kind} `{}` decides alone from the start",
                    name.escape_debug()
                ));
            }
        }
        Self { notes, _listener }
    }

    pub fn report(self) {
        self.notes.try_iter().for_each(output::note);
    }
}
