//! Translates each module's entries into our own keys, with Resilience4j's defaults. The keys have
//! the same names, and our tables ignore those that they lack.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use super::backoff::{self, BackoffRules, EXPONENTIAL, MULTIPLIER, RANDOMIZED};
use super::inheritance::Resolved;
use crate::diagnostic::Diagnostics;
use crate::formats::java_breaker;
use crate::keys::{Block, SettingValue};

const SECOND: Duration = Duration::from_secs(1);

pub(super) fn retry(entry: &Resolved, _: &mut Diagnostics) -> Block {
    let mut keys = with_waits(entry, &backoff::RETRY);
    let predicates = ["retry-exception-predicate", "result-predicate"];
    add_predicates(&mut keys, "retry-exceptions", &predicates);
    keys.or("max-attempts", 3_u32)
        .or(backoff::RETRY.wait, SECOND / 2)
}

pub(super) fn breaker(entry: &Resolved, _: &mut Diagnostics) -> Block {
    let mut keys = with_waits(entry, &backoff::BREAKER);
    let predicates = ["record-failure-predicate", "record-result-predicate"];
    add_predicates(&mut keys, "record-exceptions", &predicates);
    let predicates = ["ignore-exception-predicate"];
    add_predicates(&mut keys, "ignore-exceptions", &predicates);
    java_breaker(keys)
}

pub(super) fn limiter(entry: &Resolved, diagnostics: &mut Diagnostics) -> Block {
    const PERIOD: &str = "limit-refresh-period";
    if !entry.keys.has(PERIOD) {
        let message = format_args!(
            "this limiter holds back next to nothing, as Resilience4j's default `{PERIOD}` is 500ns"
        );
        diagnostics.warn(&entry.place, message);
    }
    (entry.keys.clone())
        .or("limit-for-period", 50_u32)
        .or(PERIOD, Duration::from_nanos(500))
        .or("timeout-duration", 5 * SECOND)
        .or("borrowing", true)
}

pub(super) fn time_limiter(entry: &Resolved, diagnostics: &mut Diagnostics) -> Block {
    const CANCEL: &str = "cancel-running-future";
    if entry.keys.get(CANCEL) == Some(false) {
        let message = format_args!(
            "`{CANCEL}: false` has no effect: a future that times out is dropped, so spawn work \
             that has to go on"
        );
        diagnostics.warn(entry.keys.place(CANCEL), message);
    }
    entry.keys.clone().or("timeout-duration", SECOND)
}

pub(super) fn bulkhead(entry: &Resolved, _: &mut Diagnostics) -> Block {
    (entry.keys.clone())
        .or("max-concurrent-calls", 25_u32)
        .or("max-wait-duration", Duration::ZERO)
}

/// The default sizes depend on the number of processors. They are adjusted to fit a size that is
/// written, so that a file is valid on every machine.
pub(super) fn pool(entry: &Resolved, _: &mut Diagnostics) -> Block {
    const CORE: &str = "core-thread-pool-size";
    const MAX: &str = "max-thread-pool-size";
    // This is cached, because each query reads the files of the process's control group.
    static PROCESSORS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    let processors = *PROCESSORS;
    let max = (entry.keys.get(MAX)).unwrap_or(processors.max(entry.keys.get(CORE).unwrap_or(1)));
    (entry.keys.clone())
        .or(MAX, max)
        .or(CORE, (processors - 1).clamp(1, max))
        .or("queue-capacity", 100_u32)
        .or("keep-alive-duration", Duration::from_millis(20))
}

fn with_waits(entry: &Resolved, waits: &BackoffRules) -> Block {
    let mut keys = entry.keys.clone();
    waits
        .keys()
        .into_iter()
        .for_each(|key| drop(keys.remove(key)));
    keys.overlay(&entry.waits);
    if keys.is_on(EXPONENTIAL) {
        keys = keys.or(MULTIPLIER, 1.5).or("whole-milliseconds", true);
    }
    keys.or(EXPONENTIAL, false).or(RANDOMIZED, false)
}

/// Adds the predicates that the application has declared to `list`, as kinds. A predicate of results
/// is added only to a list that has other kinds, as alone it would exclude every error.
fn add_predicates(keys: &mut Block, list: &'static str, predicates: &[&str]) {
    let mut names: Vec<SettingValue> = keys.get(list).unwrap_or_default();
    for key in predicates {
        if !(names.is_empty() && key.ends_with("result-predicate")) {
            names.extend(keys.get(key).filter(|name| *name != SettingValue::None));
        }
    }
    if !names.is_empty() {
        keys.set(list, names, None);
    }
}
