//! Records a registry's events for the routes, and forgets those of pipelines that have gone.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use seawall::{Event, EventKind, Pipeline, Policy, PolicyKind, Subscription, redacted_name};

use crate::dashboard::Fleet;
use crate::feed::Feed;
use crate::inventory::possible_owners;
use crate::journal::Journal;
use crate::lock;
use crate::monitor::Shared;

pub struct Recorder {
    pub journal: Journal,
    pub feed: Feed,
    /// A fleet of one, which is sampled from the moment that a dashboard is mounted.
    pub dashboard: OnceLock<Fleet>,
    pub started: Instant,
    /// The rate limiters whose files ask for all their events, by the names of their pipelines.
    subscriptions: Mutex<HashMap<String, (Policy, Subscription)>>,
}

impl Recorder {
    pub fn start() -> Self {
        Self {
            journal: Journal::default(),
            feed: Feed::default(),
            dashboard: OnceLock::new(),
            started: Instant::now(),
            subscriptions: Mutex::default(),
        }
    }
}

impl Shared {
    pub fn record(&self, event: &Event) {
        let (Recorder { journal, feed, .. }, kind) = (&self.recorder, event.policy_kind());
        if matches!(event.kind(), EventKind::Removed { .. }) && kind == PolicyKind::Pipeline {
            return self.forget(&redacted_name(event.policy()));
        }
        if kind == PolicyKind::RateLimiter && self.wants_events(event.policy()) == Some(false) {
            return;
        }
        // Every route reads its events from the journal or the feed, so what is withheld here
        // reaches none of them.
        let redacted = (!self.settings.error_messages).then(|| event.redacted());
        let event = redacted.as_ref().unwrap_or(event);
        feed.offer(&journal.write(event, || self.events_kept(kind, event.policy())));
    }

    fn wants_events(&self, limiter: &str) -> Option<bool> {
        self.settings.files.as_ref()?.subscribes_for_events(limiter)
    }

    /// Follows `subscribe-for-events`, where the monitor would not hear of a limiter's successes otherwise.
    pub fn subscribe_for_events(self: &Arc<Self>, pipeline: &Pipeline) {
        let is_wanted =
            !self.settings.success_events && self.wants_events(pipeline.name()) == Some(true);
        let limiter = pipeline
            .rate_limiter()
            .filter(|_| is_wanted)
            .map(|it| Policy::from(&it));
        let mut subscriptions = lock(&self.recorder.subscriptions);
        if subscriptions.get(pipeline.name()).map(|(it, _)| it) == limiter.as_ref() {
            return;
        }
        subscriptions.remove(pipeline.name());
        if let Some(limiter) = limiter {
            let this = Arc::downgrade(self);
            let subscription = limiter.events().subscribe(move |event| {
                if let (EventKind::Admitted { .. }, Some(this)) = (event.kind(), this.upgrade()) {
                    this.record(event);
                }
            });
            subscriptions.insert(pipeline.name().to_owned(), (limiter, subscription));
        }
    }

    /// A reload that changes only that key announces nothing.
    pub fn renew_subscriptions(self: &Arc<Self>) {
        if self.settings.files.is_some() {
            self.registry
                .pipelines()
                .iter()
                .for_each(|it| self.subscribe_for_events(it));
        }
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
            let start = format!("{}[", redacted_name(family.name()));
            let names = journal.names_starting_with(&start);
            if names.is_empty() {
                continue;
            }
            let mut living = HashSet::new();
            for key in family.pipelines() {
                let policies = key.policies();
                let names = policies.iter().map(Policy::name).chain([key.name()]);
                living.extend(names.map(|name| redacted_name(name).into_owned()));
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
        lock(&self.recorder.subscriptions).retain(|name, _| redacted_name(name) != pipeline);
        let journal = &self.recorder.journal;
        for name in journal.names_starting_with(pipeline) {
            let exists = |owner: &&str| *owner == pipeline || self.registry.get(owner).is_some();
            if possible_owners(&name).find(exists) == Some(pipeline) {
                journal.forget(&name);
            }
        }
    }
}
