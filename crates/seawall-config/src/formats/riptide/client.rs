//! One client's keys as our stages, with Riptide's defaults and order.

use std::time::Duration;

use crate::diagnostic::Diagnostics;
use crate::formats::{Draft, StageDraft};
use crate::keys::{Block, Convert, SettingValue};
use crate::source::Place;
use crate::tables::backoff::{EXPONENTIAL, FACTOR, MULTIPLIER};
use crate::tables::{self, AnyPolicyTable};

const FIVE_SECONDS: Duration = Duration::from_secs(5);

/// Returns `None`, after reporting an error, if the keys do not make a policy.
type Translate = fn(&Group, &mut Diagnostics) -> Option<Block>;

static STAGES: [(&str, &dyn AnyPolicyTable, Translate); 4] = [
    ("timeouts", tables::TIMEOUT, timeout),
    ("backup-request", tables::HEDGE, backup_request),
    ("retry", tables::RETRY, retry),
    ("circuit-breaker", tables::BREAKER, breaker),
];

pub(super) fn draft(keys: &Block, place: &Place, diagnostics: &mut Diagnostics) -> Draft {
    let mut stages = Vec::new();
    for (name, policy, translate) in STAGES {
        let group = Group::if_on(keys, name, diagnostics);
        let block = group.and_then(|group| translate(&group, diagnostics));
        stages.extend(block.map(|block| StageDraft::new(policy, block, place)));
    }
    if keys.get("threads.enabled").unwrap_or(true) {
        let pool = pool(keys, diagnostics);
        stages.push(StageDraft::new(tables::POOL, pool, place));
    }
    Draft {
        http: Some(http(keys)),
        ..Draft::new(place, stages)
    }
}

/// A block that is switched on.
struct Group {
    name: &'static str,
    keys: Block,
    /// What switched it on.
    place: Option<Place>,
}

impl Group {
    fn if_on(parent: &Block, name: &'static str, diagnostics: &mut Diagnostics) -> Option<Self> {
        let keys = parent.beneath(&format!("{name}."));
        let place = match keys.get::<bool>("enabled") {
            Some(is_on) => is_on.then(|| keys.place("enabled").cloned())?,
            None => {
                let (key, first) = keys.iter().find(|(key, _)| !key.starts_with("threads."))?;
                let levels = key.split('.').count();
                let block = first.place.as_ref().map(|place| place.up(levels));
                let message = format_args!(
                    "`{name}` has settings, so it is on here; Riptide leaves it off without \
                     `enabled: true`"
                );
                diagnostics.warn(block, message);
                block.cloned()
            }
        };
        Some(Self { name, keys, place })
    }

    fn required(&self, key: &str, diagnostics: &mut Diagnostics) -> Option<Duration> {
        let value = self.keys.get(key);
        if value.is_none() {
            let message = format_args!("`{}` is on, so it needs a valid `{key}`", self.name);
            diagnostics.error(self.place.as_ref(), message);
        }
        value
    }

    fn reject(&self, key: &str, allowed: &str, diagnostics: &mut Diagnostics) {
        let value = self.keys.get(key).unwrap_or(SettingValue::None);
        let place = self.keys.place(key).or(self.place.as_ref());
        let message = format_args!("`{key}` is {value}, but must be {allowed}");
        diagnostics.error(place, message);
    }

    fn overrule(&self, key: &str, reason: &str, diagnostics: &mut Diagnostics) {
        if let Some(place) = self.keys.place(key) {
            diagnostics.warn(place, format_args!("`{key}` has no effect, as {reason}"));
        }
    }
}

fn timeout(group: &Group, diagnostics: &mut Diagnostics) -> Option<Block> {
    group.required("global", diagnostics)?;
    Some(group.keys.renamed(&[("global", "timeout-duration")]))
}

fn backup_request(group: &Group, diagnostics: &mut Diagnostics) -> Option<Block> {
    group.required("delay", diagnostics)?;
    // Riptide allows a backup for every request.
    Some(group.keys.only(&["delay"]).or("budget.percent", 100.0))
}

fn retry(group: &Group, diagnostics: &mut Diagnostics) -> Option<Block> {
    const WAIT: &str = "wait-duration";
    let keys = &group.keys;
    let mut retry = match Group::if_on(keys, "backoff", diagnostics) {
        Some(backoff) => exponential(&backoff, diagnostics)?,
        None => (keys.renamed(&[("fixed-delay", WAIT)])).or(WAIT, Duration::ZERO),
    };
    let attempts = keys.get::<u32>("max-retries").map(|retries| retries + 1);
    retry.set("max-attempts", attempts, keys.place("max-retries"));
    retry.overlay(&keys.only(&["max-duration"]));
    retry = retry.or("max-duration", FIVE_SECONDS);

    let (delay, limit): (Duration, Duration) = (retry.get(WAIT)?, retry.get("max-duration")?);
    if limit <= delay {
        let message = format_args!(
            "the delay of {delay:?} must be shorter than `max-duration`, which is {limit:?}"
        );
        diagnostics.error(keys.place("max-duration").or(retry.place(WAIT)), message);
    }
    match keys.get::<Duration>("jitter") {
        Some(_) if delay.is_zero() => group.overrule("jitter", "there is no delay", diagnostics),
        Some(jitter) if jitter > delay => {
            let allowed = format!("within the delay of {delay:?}");
            group.reject("jitter", &allowed, diagnostics);
        }
        Some(_) => {
            group.overrule("jitter-factor", "`jitter` is set too", diagnostics);
            retry.overlay(&keys.only(&["jitter"]));
        }
        None => retry.overlay(&keys.renamed(&[("jitter-factor", FACTOR)])),
    }
    Some(retry)
}

fn exponential(backoff: &Group, diagnostics: &mut Diagnostics) -> Option<Block> {
    let [first, longest] = ["delay", "max-delay"].map(|key| backoff.required(key, diagnostics));
    let (first, longest) = (first?, longest?);
    if first >= longest {
        let allowed = format!("longer than the delay of {first:?}");
        backoff.reject("max-delay", &allowed, diagnostics);
    }
    let names = [
        ("delay", "wait-duration"),
        ("max-delay", "exponential-max-wait-duration"),
        ("delay-factor", MULTIPLIER),
    ];
    let retry = backoff.keys.renamed(&names);
    Some(retry.or(EXPONENTIAL, true).or(MULTIPLIER, 2.0))
}

fn breaker(group: &Group, diagnostics: &mut Diagnostics) -> Option<Block> {
    const COUNT: &str = "failure-threshold";
    const SUCCESSES: &str = "success-threshold";
    const OPEN_WAIT: &str = "wait-duration-in-open-state";
    let keys = &group.keys;
    let mut breaker = match keys
        .get::<Vec<SettingValue>>("failure-rate-threshold")
        .as_deref()
    {
        Some([SettingValue::Ratio(percent, calls), period]) => {
            group.overrule(COUNT, "`failure-rate-threshold` is set too", diagnostics);
            by_rate(
                group,
                (*percent, *calls),
                Duration::from_value(period)?,
                diagnostics,
            )
        }
        _ => {
            let (failures, calls): (u32, u32) = keys.get(COUNT).unwrap_or((1, 1));
            // It closes as soon as the probes can no longer reach the failure threshold.
            let successes = calls.saturating_sub(failures.max(1)) + 1;
            (keys.only(&[COUNT]).or(COUNT, (failures, calls)))
                .or("minimum-number-of-calls", failures.max(1))
                .or(SUCCESSES, (successes, calls.max(1)))
        }
    };
    breaker.overlay(&keys.renamed(&[(SUCCESSES, SUCCESSES), ("delay", OPEN_WAIT)]));
    Some(breaker.or(OPEN_WAIT, Duration::ZERO))
}

fn by_rate(
    group: &Group,
    (percent, calls): (u32, u32),
    period: Duration,
    diagnostics: &mut Diagnostics,
) -> Block {
    let place = group.keys.place("failure-rate-threshold");
    if percent <= calls && calls != 100 {
        let message = format_args!(
            "`{percent} out of {calls}` in a rate means {percent}% once {calls} calls have been \
             seen, here as in Riptide, and not {percent} failures in {calls} calls"
        );
        diagnostics.warn(place, message);
    }
    let mut breaker = Block::default().or("sliding-window-type", "TIME_BASED");
    breaker.set("sliding-window-size", period.as_secs_f64(), place);
    breaker.set("failure-rate-threshold", percent, place);
    breaker.set("minimum-number-of-calls", calls, place);
    breaker.or("permitted-number-of-calls-in-half-open-state", calls.max(1))
}

fn pool(keys: &Block, diagnostics: &mut Diagnostics) -> Block {
    const CORE: &str = "core-thread-pool-size";
    const MAX: &str = "max-thread-pool-size";
    let connections = ["connections.max-total", "connections.max-per-route"]
        .map(|key| keys.get(key).unwrap_or(20_u32));
    let names = [
        ("threads.min-size", CORE),
        ("threads.max-size", MAX),
        ("threads.keep-alive", "keep-alive-duration"),
        ("threads.queue-size", "queue-capacity"),
    ];
    let mut pool = keys
        .renamed(&names)
        .or(CORE, 1_u32)
        .or(MAX, connections[0].max(connections[1]).max(1));
    if let Some((least, most)) = pool
        .get::<u32>(CORE)
        .zip(pool.get::<u32>(MAX))
        .filter(|(least, most)| least > most)
    {
        let message =
            format_args!("`min-size` is {least}, but must be at most `max-size`, which is {most}");
        diagnostics.error(pool.place(CORE), message);
        pool.remove(CORE);
    }
    pool.or("keep-alive-duration", Duration::from_secs(60))
        .or("queue-capacity", 0_u32)
        .or("grow-first", true)
}

fn http(keys: &Block) -> Block {
    let mut http = keys.renamed(&[
        ("base-url", "base-url"),
        ("url-resolution", "url-resolution"),
        (
            "transient-fault-detection.enabled",
            "transient-fault-detection",
        ),
    ]);
    for (theirs, ours) in [
        ("connections.connect-timeout", "connect-timeout"),
        ("connections.socket-timeout", "read-timeout"),
    ] {
        // Riptide's client takes zero for no limit.
        let limit = Some(keys.get(theirs).unwrap_or(FIVE_SECONDS)).filter(|it| !it.is_zero());
        http.set(ours, limit, keys.place(theirs));
    }
    http.or("transient-fault-detection", false)
        .or("retry-default-statuses", false)
        .or("url-resolution", "rfc")
}
