//! What each stage does to the longest time of what is inside it.

use std::fmt::{self, Display};
use std::time::Duration;

use seawall::fleet::Store;
use seawall::{HedgeSettings, RetrySettings, StageSource, ThreadPoolSettings};

use super::waits;

/// A longest time, or `None` if there is none.
pub(super) type Bound = Option<Duration>;

fn plus(one: Bound, other: Bound) -> Bound {
    one?.checked_add(other?)
}

pub(super) fn least(one: Bound, other: Bound) -> Bound {
    one.into_iter().chain(other).min()
}

fn text(bound: Bound) -> impl Display {
    fmt::from_fn(move |f| match bound {
        Some(time) => write!(f, "{time:?}"),
        None => f.write_str("no limit"),
    })
}

/// Receives the arithmetic behind a stage's bound. Nothing is formatted unless it uses the arguments.
type Note<'a> = &'a mut dyn FnMut(fmt::Arguments<'_>);

/// The longest time through a stage, given the longest time of what is inside it.
pub(super) fn around(source: &StageSource, inside: Bound) -> Bound {
    explain(source, inside, &mut |_| {})
}

/// Like [`around`], and passes the arithmetic to `note` if the stage affects the bound.
pub(super) fn explain(source: &StageSource, inside: Bound, note: Note<'_>) -> Bound {
    let mut after_waiting = |policy: &str, wait: Duration| {
        let total = plus(Some(wait), inside);
        if !wait.is_zero() {
            let (inside, total) = (text(inside), text(total));
            note(format_args!(
                "{policy}: a wait of {wait:?} + {inside} = {total}"
            ));
        }
        total
    };
    match source {
        StageSource::Timeout(timeout) => {
            let limit = timeout.get_duration();
            let total = least(Some(limit), inside);
            note(format_args!(
                "timeout: the less of {limit:?} and {} = {}",
                text(inside),
                text(total)
            ));
            total
        }
        StageSource::Retry(retry) => retried(retry, inside, note),
        StageSource::Hedge(hedge) => hedged(hedge, inside, note),
        StageSource::ThreadPool(pool) => queued(pool, inside, note),
        StageSource::RateLimiter(limiter) => after_waiting(
            "rate-limiter",
            with_store(limiter.get_max_wait(), limiter.get_shared()),
        ),
        StageSource::Bulkhead(bulkhead) => after_waiting(
            "bulkhead",
            with_store(bulkhead.get_max_wait(), bulkhead.get_shared()),
        ),
        StageSource::AdaptiveLimit(limit) => after_waiting("adaptive-limit", limit.get_max_wait()),
        StageSource::FaultInjector(injector)
            if injector.get_active() && injector.get_latency_rate() > 0.0 =>
        {
            after_waiting("fault-injector", injector.get_latency())
        }
        _ => inside,
    }
}

fn with_store(wait: Duration, store: Option<Store>) -> Duration {
    wait.saturating_add(store.map_or(Duration::ZERO, |store| store.timeout()))
}

/// The total time if every attempt and every wait takes as long as it can.
pub(super) fn all_attempts(retry: &RetrySettings, attempt: Bound) -> Bound {
    let attempts = retry.get_max_attempts()?;
    plus(
        attempt?.checked_mul(attempts),
        waits::longest(retry, attempts.saturating_sub(1)),
    )
}

fn retried(retry: &RetrySettings, inside: Bound, note: Note<'_>) -> Bound {
    let by_count = all_attempts(retry, inside);
    let total = least(by_count, plus(retry.get_max_duration(), inside));
    let sum = fmt::from_fn(
        |f| match (retry.get_max_attempts(), retry.get_max_duration()) {
            (_, Some(limit)) if total != by_count => {
                write!(
                    f,
                    "a last attempt that starts at {limit:?} + {}",
                    text(inside)
                )
            }
            (Some(attempts), _) => {
                let waits = waits::longest(retry, attempts.saturating_sub(1));
                write!(
                    f,
                    "{attempts} × {} + waits of {}",
                    text(inside),
                    text(waits)
                )
            }
            (None, _) => write!(f, "unlimited attempts × {}", text(inside)),
        },
    );
    note(format_args!("retry: {sum} = {}", text(total)));
    total
}

fn hedged(hedge: &HedgeSettings, inside: Bound, note: Note<'_>) -> Bound {
    // An extra attempt starts only while another runs, and a percentile can come that late.
    let delay = match hedge.get_percentile() {
        Some(_) => least(
            inside,
            hedge.get_max_delay().map(|cap| cap.max(hedge.get_delay())),
        ),
        None => Some(hedge.get_delay()).map(|delay| match inside {
            Some(inside) if delay >= inside => Duration::ZERO,
            _ => delay,
        }),
    };
    let last_start =
        delay.and_then(|delay| delay.checked_mul(hedge.get_max_attempts().saturating_sub(1)));
    let total = plus(last_start, inside);
    let (start, inside) = (text(last_start), text(inside));
    note(format_args!(
        "hedge: a last attempt that starts at {start} + {inside} = {}",
        text(total)
    ));
    total
}

fn queued(pool: &ThreadPoolSettings, inside: Bound, note: Note<'_>) -> Bound {
    let threads = match pool.get_grow_first() {
        true => pool.get_max_threads(),
        false => pool.get_core_threads(),
    };
    let turns = pool.get_queue_capacity().div_ceil(threads.max(1));
    let total = inside.and_then(|job| job.checked_mul(turns.checked_add(1)?));
    if turns > 0 {
        note(format_args!(
            "thread-pool-bulkhead: ({turns} turns in the queue + 1) × {} = {}",
            text(inside),
            text(total)
        ));
    }
    total
}
