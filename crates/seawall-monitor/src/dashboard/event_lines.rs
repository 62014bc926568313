//! A pipeline's recent events, condensed so that people can read them.

use std::cmp::Reverse;
use std::sync::Arc;

use seawall::{EventKind, PolicyKind};

use super::report::EventLine;
use crate::journal::Journal;

pub const EVENTS_SHOWN: usize = 50;

/// The events of these policies, newest first. Between two changes of state, those that differ only
/// in their times take one line, as an open breaker's rejections would fill any list.
pub fn event_lines(journal: &Journal, policies: &[(PolicyKind, &str)]) -> Vec<EventLine> {
    let mut entries = Vec::new();
    for &(kind, name) in policies {
        entries.extend(journal.recent(kind, name));
        if kind == PolicyKind::CircuitBreaker {
            entries.extend(journal.transitions(name));
        }
    }
    // A timeout reports the same failures as the breaker or the retry, so its copies are left out.
    if (policies.iter())
        .any(|(kind, _)| matches!(kind, PolicyKind::CircuitBreaker | PolicyKind::Retry))
    {
        entries.retain(|it| {
            !matches!(
                (it.policy_kind, &it.kind),
                (PolicyKind::Timeout, EventKind::Failed { .. })
            )
        });
    }
    entries.sort_by_key(|entry| Reverse(entry.at));
    entries.dedup_by(|one, other| Arc::ptr_eq(one, other));

    let (mut events, mut since_change) = (Vec::<EventLine>::new(), 0);
    for entry in entries {
        let (policy, text) = (entry.policy_kind.to_string(), entry.kind.to_string());
        let is_alike = |event: &&mut EventLine| {
            event.policy == policy
                && words_without_durations(&event.text).eq(words_without_durations(&text))
        };
        let is_change = matches!(entry.kind, EventKind::StateChanged { .. });
        if let Some(alike) = events[since_change..].iter_mut().find(is_alike) {
            alike.times += 1;
        } else if is_change || events.len() < EVENTS_SHOWN {
            let age = entry.at.elapsed().as_secs_f64();
            events.push(EventLine {
                age,
                policy,
                text,
                times: 1,
            });
        }
        if is_change {
            since_change = events.len();
        }
    }
    events
}

/// Leaves out durations such as `4.6s:`, in which events that are otherwise alike differ.
fn words_without_durations(text: &str) -> impl Iterator<Item = &str> {
    let is_duration = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_digit())
            && word.trim_end_matches([':', ',']).ends_with('s')
    };
    text.split(' ').filter(move |word| !is_duration(word))
}
