//! Settings that defeat each other.

use std::fmt;
use std::time::Duration;

use seawall::{CircuitBreakerSettings, Limit, RetrySettings, StageSource, Window};

use super::{Bound, requests};

/// A combination of settings that defeats itself.
#[derive(Clone, Debug)]
pub struct Finding {
    stage: usize,
    message: String,
    /// The stage's keys that cause it. The warning points at the first of them that is written.
    pub(crate) keys: &'static [&'static str],
    pub(crate) reported: Reported,
}

/// When a file gets a warning for a finding.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reported {
    Always,
    /// Only if it writes one of the finding's keys, as a format's own default is not the author's mistake.
    IfWritten,
    /// Unless it writes this key, which shows that the author means it.
    Unless(&'static str),
}

impl Finding {
    /// The index of the stage that cannot do its job, from the outside.
    pub fn stage(&self) -> usize {
        self.stage
    }

    /// What goes wrong.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The longest time of what is inside each stage. A hedge that follows a percentile and a limit with
/// an automatic wait are left out, as only unusual latencies or overload make them add to it.
fn times_inside(sources: &[StageSource], mut time: Bound) -> Vec<Bound> {
    let mut inside = vec![None; sources.len()];
    for (index, source) in sources.iter().enumerate().rev() {
        inside[index] = time;
        let is_unusual = match source {
            StageSource::Hedge(hedge) => hedge.get_percentile().is_some(),
            StageSource::AdaptiveLimit(limit) => limit.has_automatic_wait(),
            _ => false,
        };
        if !is_unusual {
            time = source.describe().worst_case(time);
        }
    }
    inside
}

pub(super) fn find(sources: &[StageSource], operation: Bound) -> Vec<Finding> {
    let inside = times_inside(sources, operation);
    let mut findings = Vec::new();
    // The shortest timeout outside the current stage.
    let mut deadline = None;
    for (stage, source) in sources.iter().enumerate() {
        let mut note = |keys, reported, message: Option<String>| {
            findings.extend(message.map(|message| Finding {
                stage,
                message,
                keys,
                reported,
            }));
        };
        let time_allowed = least(deadline, inside[stage]);
        match source {
            StageSource::Timeout(timeout) if !timeout.is_adaptive() => {
                let limit = timeout.get_duration();
                let message = (deadline.filter(|outer| *outer < limit)).map(|outer| {
                    format!(
                        "this timeout of {limit:?} never expires, as it is inside one of {outer:?}"
                    )
                });
                note(&["timeout-duration"], Reported::Always, message);
                deadline = least(deadline, Some(limit));
            }
            StageSource::Retry(retry) => {
                let is_endless =
                    retry.get_max_attempts().is_none() && retry.get_max_duration().is_none();
                let reported = if is_endless && deadline.is_none() {
                    Reported::Unless("reset-after")
                } else {
                    Reported::Always
                };
                note(&["max-attempts"], reported, unbounded(retry, deadline));
                note(
                    &["max-attempts", "wait-duration"],
                    Reported::Always,
                    exceeds_deadline(retry, inside[stage], deadline),
                );
            }
            StageSource::CircuitBreaker(breaker) => {
                let keys = &["slow-call-duration-threshold", "slow-call-rate-threshold"];
                note(keys, Reported::IfWritten, never_slow(breaker, time_allowed));
                let keys = &["minimum-number-of-calls", "sliding-window-size"];
                note(keys, Reported::Always, never_opens(breaker, stage, sources));
            }
            StageSource::Hedge(hedge) if hedge.get_percentile().is_none() => {
                let delay = hedge.get_delay();
                let message = (time_allowed.filter(|limit| *limit <= delay)).map(|limit| {
                    format!(
                        "the hedge never starts: its delay is {delay:?}, but the timeout ends a \
                         call within {limit:?}"
                    )
                });
                note(&["delay"], Reported::Always, message);
            }
            StageSource::Balancer(_) => {
                let repeats =
                    |it: &StageSource| matches!(it, StageSource::Retry(_) | StageSource::Hedge(_));
                let message = "retries and hedges go to the endpoint that has just failed, as the balancer is outside them";
                note(
                    &["endpoints"],
                    Reported::Always,
                    sources[stage..]
                        .iter()
                        .any(repeats)
                        .then(|| message.to_owned()),
                );
            }
            _ => {}
        }
    }
    findings
}

fn least(one: Bound, other: Bound) -> Bound {
    one.into_iter().chain(other).min()
}

fn unbounded(retry: &RetrySettings, deadline: Bound) -> Option<String> {
    if retry.get_max_attempts().is_some() {
        return None;
    }
    let is_unpaced = retry.get_budget().is_none() && retry.longest_waits(1) == Some(Duration::ZERO);
    match least(deadline, retry.get_max_duration()) {
        None => Some(
            "retries have no bound: attempts are unlimited, with no maximum duration and no \
             timeout around them; for a loop that reconnects for ever, set `reset-after`"
                .to_owned(),
        ),
        Some(limit) => is_unpaced.then(|| {
            format!(
                "retries have no bound on their number: attempts are unlimited, and follow each \
                 other with no wait for {limit:?}"
            )
        }),
    }
}

fn exceeds_deadline(retry: &RetrySettings, attempt: Bound, deadline: Bound) -> Option<String> {
    let attempts = retry.get_max_attempts().filter(|attempts| *attempts > 1)?;
    let least_waits = retry.shortest_waits(attempts - 1);
    let waits_alone = |what: &str, limit: Duration| {
        format!(
            "{attempts} attempts cannot fit the {what} of {limit:?}: the waits between them \
             alone take at least {least_waits:.1?}"
        )
    };
    match (deadline, retry.get_max_duration()) {
        (Some(limit), _) if least_waits >= limit => Some(waits_alone("deadline", limit)),
        (_, Some(limit)) if least_waits > limit => Some(waits_alone("maximum duration", limit)),
        _ => {
            let (limit, attempt) = (deadline?, attempt?);
            let all =
                (attempt.checked_mul(attempts)?).checked_add(retry.longest_waits(attempts - 1)?)?;
            (all > limit).then(|| {
                format!(
                    "{attempts} attempts of up to {attempt:?} cannot all fit the deadline of \
                     {limit:?}: with their waits they can take {all:?}"
                )
            })
        }
    }
}

fn never_slow(breaker: &CircuitBreakerSettings, time_allowed: Bound) -> Option<String> {
    let (threshold, limit) = (breaker.get_slow_call_duration()?, time_allowed?);
    (threshold > limit).then(|| {
        format!(
            "no call counts as slow: the slow-call threshold of {threshold:?} is above the \
             timeout, which ends a call within {limit:?}"
        )
    })
}

fn never_opens(
    breaker: &CircuitBreakerSettings,
    stage: usize,
    sources: &[StageSource],
) -> Option<String> {
    // One that waits for an outage counts failures in a row, however far apart they are.
    let (Window::Time(window), None) = (breaker.get_window(), breaker.get_outage_after()) else {
        return None;
    };
    let window = window.max(breaker.get_max_window().unwrap_or_default());
    let needed = (breaker.get_failure_threshold())
        .map_or(breaker.get_minimum_calls(), |(failures, _)| failures);
    sources.iter().enumerate().find_map(|(index, source)| {
        let StageSource::RateLimiter(limiter) = source else {
            return None;
        };
        let in_window = |limit: &Limit| {
            let periods = window
                .as_nanos()
                .div_ceil(limit.get_period().as_nanos().max(1));
            let saved_up = limit
                .get_smooth_burst()
                .map_or(0, |burst| burst.saturating_sub(1));
            Some(periods.checked_mul(limit.get_permits().into())? + u128::from(saved_up))
        };
        let limits = limiter.get_limits();
        let permits = limits
            .iter()
            .filter(|it| it.get_unit().is_none())
            .filter_map(in_window)
            .min()?;
        let calls = permits.checked_mul(requests(&sources[index.min(stage)..stage])?.into())?;
        (calls < needed.into()).then(|| {
            format!(
                "the breaker never opens: it needs a minimum of {needed} calls in its window of \
                 {window:?}, and the rate limiter lets through {calls}"
            )
        })
    })
}
