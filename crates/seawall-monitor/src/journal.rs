//! The recent events of each policy.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant, SystemTime};

use seawall::{Event, EventKind, PolicyKind, redacted_name};

use crate::{lock, shorten};

/// Keys come and go, so the names that have been quiet for longest are forgotten beyond this.
const MAX_NAMES: usize = 4096;
const TRANSITIONS_KEPT: usize = 16;
/// How often a log looks up its size again, since a reload may change it.
const SIZE_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// An event as the routes publish it.
#[derive(Debug)]
pub struct Entry {
    pub name: Arc<str>,
    pub policy_kind: PolicyKind,
    pub kind: EventKind,
    pub at: Instant,
    pub time: SystemTime,
}

#[derive(Default)]
pub struct Journal(RwLock<HashMap<Arc<str>, Arc<NamedLogs>>>);

struct NamedLogs {
    text: Arc<str>,
    logs: Mutex<Vec<Log>>,
}

struct Log {
    policy_kind: PolicyKind,
    size: usize,
    sized_at: Instant,
    entries: VecDeque<Arc<Entry>>,
    /// A second copy of the changes of state, since an open breaker's rejections soon fill
    /// `entries`.
    transitions: VecDeque<Arc<Entry>>,
}

impl Journal {
    pub fn write(&self, event: &Event, size: impl Fn() -> usize) -> Arc<Entry> {
        let (name, policy_kind) = (
            self.name(&redacted_name(event.policy())),
            event.policy_kind(),
        );
        let mut entry = Entry {
            name: Arc::clone(&name.text),
            policy_kind,
            kind: event.kind().clone(),
            at: Instant::now(),
            time: SystemTime::now(),
        };
        if let Some(error) = error_of(&mut entry.kind) {
            *error = shorten(error);
        }
        let mut logs = lock(&name.logs);
        let index = logs.iter().position(|log| log.policy_kind == policy_kind);
        let index = index.unwrap_or_else(|| {
            logs.push(Log {
                policy_kind,
                size: size(),
                sized_at: entry.at,
                entries: VecDeque::new(),
                transitions: VecDeque::new(),
            });
            logs.len() - 1
        });
        logs[index].add(entry, size)
    }

    /// A policy's last events, oldest first.
    pub fn recent(&self, kind: PolicyKind, name: &str) -> Vec<Arc<Entry>> {
        self.read(kind, name, |log| &log.entries)
    }

    /// A breaker's last changes of state, oldest first.
    pub fn transitions(&self, name: &str) -> Vec<Arc<Entry>> {
        self.read(PolicyKind::CircuitBreaker, name, |log| &log.transitions)
    }

    pub fn names_starting_with(&self, start: &str) -> Vec<Arc<str>> {
        let names = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let found = names.keys().filter(|name| name.starts_with(start));
        found.cloned().collect()
    }

    pub fn forget(&self, name: &str) {
        let mut names = self.0.write().unwrap_or_else(PoisonError::into_inner);
        names.remove(name);
    }

    fn read(
        &self,
        kind: PolicyKind,
        name: &str,
        part: fn(&Log) -> &VecDeque<Arc<Entry>>,
    ) -> Vec<Arc<Entry>> {
        let Some(name) = self.find(name) else {
            return Vec::new();
        };
        let logs = lock(&name.logs);
        let of_kind = logs.iter().filter(|log| log.policy_kind == kind);
        of_kind.flat_map(part).cloned().collect()
    }

    fn find(&self, name: &str) -> Option<Arc<NamedLogs>> {
        let names = self.0.read().unwrap_or_else(PoisonError::into_inner);
        names.get(name).cloned()
    }

    fn name(&self, text: &str) -> Arc<NamedLogs> {
        if let Some(name) = self.find(text) {
            return name;
        }
        let mut names = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if names.len() >= MAX_NAMES {
            let mut times: Vec<_> = names.values().map(|name| name.last_written()).collect();
            let (_, &mut cutoff, _) = times.select_nth_unstable(MAX_NAMES / 8);
            names.retain(|_, name| name.last_written() > cutoff);
        }
        let text = Arc::<str>::from(text);
        let logs = Mutex::default();
        let name = names.entry(Arc::clone(&text));
        Arc::clone(name.or_insert_with(|| Arc::new(NamedLogs { text, logs })))
    }
}

impl NamedLogs {
    fn last_written(&self) -> Option<Instant> {
        let logs = lock(&self.logs);
        (logs.iter().filter_map(|log| Some(log.entries.back()?.at))).max()
    }
}

impl Log {
    fn add(&mut self, entry: Entry, size: impl Fn() -> usize) -> Arc<Entry> {
        if entry.at.duration_since(self.sized_at) > SIZE_REFRESH_INTERVAL {
            (self.size, self.sized_at) = (size(), entry.at);
        }
        let entry = Arc::new(entry);
        push(&mut self.entries, &entry, self.size);
        if let EventKind::StateChanged { .. } = entry.kind {
            push(
                &mut self.transitions,
                &entry,
                TRANSITIONS_KEPT.min(self.size),
            );
        }
        entry
    }
}

fn push(entries: &mut VecDeque<Arc<Entry>>, entry: &Arc<Entry>, size: usize) {
    entries.push_back(Arc::clone(entry));
    entries.drain(..entries.len().saturating_sub(size));
}

fn error_of(kind: &mut EventKind) -> Option<&mut String> {
    match kind {
        EventKind::Failed { error, .. }
        | EventKind::Ignored { error, .. }
        | EventKind::Retrying { error, .. }
        | EventKind::GaveUp { error, .. }
        | EventKind::ServedStale { error, .. }
        | EventKind::StoreFailed { error, .. }
        | EventKind::Degraded { error, .. }
        | EventKind::FellBack { error, .. } => Some(error),
        _ => None,
    }
}
