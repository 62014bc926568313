//! Records a registry's events for the routes, and forgets those of pipelines that have gone.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Instant;

use seawall::{Event, EventKind, Policy, PolicyKind};

use crate::dashboard::Fleet;
use crate::feed::Feed;
use crate::inventory::possible_owners;
use crate::journal::Journal;
use crate::monitor::Shared;
use crate::names::public_name;

pub struct Recorder {
    pub journal: Journal,
    pub feed: Feed,
    /// A fleet of one, which is sampled from the moment that a dashboard is mounted.
    pub dashboard: OnceLock<Fleet>,
    pub started: Instant,
}

impl Recorder {
    pub fn start() -> Self {
        Self {
            journal: Journal::default(),
            feed: Feed::default(),
            dashboard: OnceLock::new(),
            started: Instant::now(),
        }
    }
}

impl Shared {
    pub fn record(&self, event: &Event) {
        let (Recorder { journal, feed, .. }, kind) = (&self.recorder, event.policy_kind());
        if matches!(event.kind(), EventKind::Removed { .. }) && kind == PolicyKind::Pipeline {
            return self.forget(&public_name(event.policy()));
        }
        // Every route reads its events from the journal or the feed, so what is withheld here
        // reaches none of them.
        let redacted = (!self.settings.error_messages).then(|| event.redacted());
        let event = redacted.as_ref().unwrap_or(event);
        feed.offer(&journal.write(event, || self.events_kept(kind, event.policy())));
    }

    fn events_kept(&self, kind: PolicyKind, policy: &str) -> usize {
        let files = self.settings.files.as_ref();
        let from_files = files.and_then(|files| files.events_kept(policy, kind));
        from_files.unwrap_or(self.settings.events_kept)
    }

    /// Forgets the events of evicted keys, which would push those of quiet policies out of the
    /// journal. This runs at each scrape, because the monitor does not subscribe to routine events
    /// such as evictions.
    pub fn forget_evicted_keys(&self) {
        let journal = &self.recorder.journal;
        for family in self.registry.keyed_pipelines() {
            let start = format!("{}[", public_name(family.name()));
            let names = journal.names_starting_with(&start);
            if names.is_empty() {
                continue;
            }
            let mut living = HashSet::new();
            for key in family.pipelines() {
                let policies = key.policies();
                let names = policies.iter().map(Policy::name).chain([key.name()]);
                living.extend(names.map(|name| public_name(name).into_owned()));
            }
            let exists = |owner: &str| {
                living.contains(owner)
                    || owner.starts_with(&start) && self.registry.get(owner).is_some()
            };
            for name in names
                .iter()
                .filter(|name| !possible_owners(name).any(exists))
            {
                journal.forget(name);
            }
        }
    }

    /// Forgets the events of a removed pipeline and of its stages and keys, so that a new one of
    /// that name starts with none.
    fn forget(&self, pipeline: &str) {
        let journal = &self.recorder.journal;
        for name in journal.names_starting_with(pipeline) {
            let exists = |owner: &&str| *owner == pipeline || self.registry.get(owner).is_some();
            if possible_owners(&name).find(exists) == Some(pipeline) {
                journal.forget(&name);
            }
        }
    }
}
