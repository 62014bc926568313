//! Hystrix's commands and thread pools, under `hystrix`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use seawall::{PipelineSettings, PolicyKind, Stage};

use super::{Declare, Draft, Format, KeyGroup, StageDraft};
use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::keys::Type::{Choice, Count, Flag, Integer, Millis, Text};
use crate::keys::{AT_LEAST_ONE, Block, Field, PERCENTAGE, POSITIVE, Reader};
use crate::source::Place;
use crate::tables;
use crate::tree::{Node, relaxed};

pub(crate) const FORMAT: Format = Format {
    root: "hystrix",
    strictness: Severity::Warning,
    read,
    key_groups,
};

/// Hystrix's sections, of which only the first two hold policies.
const SECTIONS: &[&str] = &[
    "command",
    "threadpool",
    "collapser",
    "config",
    "dashboard",
    "metrics",
    "plugin",
    "shareSecurityContext",
    "stream",
    "timer",
];

const STRATEGY: &str = "execution.isolation.strategy";
const TIMEOUT: &str = "execution.isolation.thread.timeoutInMilliseconds";
const HAS_TIMEOUT: &str = "execution.timeout.enabled";
const PERMITS: &str = "execution.isolation.semaphore.maxConcurrentRequests";
const HAS_BREAKER: &str = "circuitBreaker.enabled";
const VOLUME: &str = "circuitBreaker.requestVolumeThreshold";
const ERROR_RATE: &str = "circuitBreaker.errorThresholdPercentage";
const SLEEP: &str = "circuitBreaker.sleepWindowInMilliseconds";
const FORCE_OPEN: &str = "circuitBreaker.forceOpen";
const FORCE_CLOSED: &str = "circuitBreaker.forceClosed";
const WINDOW: &str = "metrics.rollingStats.timeInMilliseconds";
const POOL_NAME: &str = "threadPoolKeyOverride";

const ROLLING_STATS: [Field; 2] = [
    Field::new(WINDOW, Millis).rule(POSITIVE),
    Field::new("metrics.rollingStats.numBuckets", Count),
];

const COMMAND: &[Field] = &[
    Field::new(STRATEGY, Choice(&["THREAD", "SEMAPHORE"])),
    Field::new(TIMEOUT, Millis).rule(POSITIVE),
    Field::new(HAS_TIMEOUT, Flag),
    Field::new(PERMITS, Count),
    Field::new("execution.isolation.thread.interruptOnTimeout", Flag),
    Field::new("execution.isolation.thread.interruptOnFutureCancel", Flag),
    Field::new(HAS_BREAKER, Flag),
    Field::new(VOLUME, Count),
    Field::new(ERROR_RATE, Count).rule(PERCENTAGE),
    Field::new(SLEEP, Millis),
    Field::new(FORCE_OPEN, Flag),
    Field::new(FORCE_CLOSED, Flag),
    Field::new("fallback.enabled", Flag),
    Field::new("fallback.isolation.semaphore.maxConcurrentRequests", Count),
    ROLLING_STATS[0],
    ROLLING_STATS[1],
    Field::new("metrics.rollingPercentile.enabled", Flag),
    Field::new("metrics.rollingPercentile.timeInMilliseconds", Millis),
    Field::new("metrics.rollingPercentile.numBuckets", Count),
    Field::new("metrics.rollingPercentile.bucketSize", Count),
    Field::new("metrics.healthSnapshot.intervalInMilliseconds", Millis),
    Field::new("requestCache.enabled", Flag),
    Field::new("requestLog.enabled", Flag),
    Field::new(POOL_NAME, Text),
];

const CORE: &str = "coreSize";
const MAXIMUM: &str = "maximumSize";
const MAY_GROW: &str = "allowMaximumSizeToDivergeFromCoreSize";
const QUEUE: &str = "maxQueueSize";
const QUEUE_THRESHOLD: &str = "queueSizeRejectionThreshold";
const KEEP_ALIVE: &str = "keepAliveTimeMinutes";

const POOL: &[Field] = &[
    Field::new(CORE, Count).rule(AT_LEAST_ONE),
    Field::new(MAXIMUM, Count),
    Field::new(MAY_GROW, Flag),
    Field::new(QUEUE, Integer),
    Field::new(QUEUE_THRESHOLD, Count),
    Field::new(KEEP_ALIVE, Count),
    ROLLING_STATS[0],
    ROLLING_STATS[1],
];

/// The entries of `command` or of `threadpool`.
struct Section<'a> {
    default: Block,
    named: IndexMap<&'a str, (Block, &'a Place)>,
}

impl<'a> Section<'a> {
    fn read(node: Option<&'a Node>, fields: &[Field], reader: &mut Reader<'_>) -> Self {
        let mut named = IndexMap::new();
        for (name, node) in reader.named(node) {
            named.insert(name, (reader.block(node, fields), &node.place));
        }
        let mut default = named
            .shift_remove("default")
            .map(|(keys, _)| keys)
            .unwrap_or_default();
        default.remove(POOL_NAME);
        named.retain(|_, (keys, _)| !keys.is_empty());
        Self { default, named }
    }

    fn keys(&self, name: &str) -> Block {
        let mut keys = self.default.clone();
        if let Some((own, _)) = self.named.get(name) {
            keys.overlay(own);
        }
        keys
    }
}

fn read(root: &Node, reader: &mut Reader<'_>, declare: &mut Declare<'_>) {
    reader.expect_only(root, SECTIONS);
    let (commands, pools) = (root.child("command"), root.child("threadpool"));
    let Some(section) = commands.or(pools) else {
        return;
    };
    let (commands, pools) = (
        Section::read(commands, COMMAND, reader),
        Section::read(pools, POOL, reader),
    );
    let mut named_by_commands = HashSet::new();
    let spellings: HashMap<_, _> = pools.named.keys().map(|it| (relaxed(it), it)).collect();
    for (name, (_, place)) in &commands.named {
        let command = commands.keys(name);
        let own = Some(Arc::<str>::from(*name)).filter(|_| pools.named.contains_key(name));
        let named = command.get(POOL_NAME).or(own);
        named_by_commands.extend(named.clone());
        let pool = named.unwrap_or(group_of(name).into());
        if !pools.named.contains_key(&*pool)
            && let Some(meant) = spellings.get(&relaxed(&pool))
        {
            let (pool, meant) = (quoted(&pool), quoted(meant));
            let message =
                format_args!("the pool {pool} has the default settings; did you mean {meant}?");
            (reader.diagnostics).warn(command.place(POOL_NAME).unwrap_or(place), message);
        }
        let draft = draft(&command, &pools, Some(&pool), place, reader.diagnostics);
        declare(Some(name), draft, reader);
    }
    // Code assigns pools to commands too, so each is also a pipeline with the default command's settings.
    for (name, (_, place)) in &pools.named {
        let mut declare_pool = |is_on_demand| {
            let draft = draft(
                &commands.default,
                &pools,
                Some(name),
                place,
                reader.diagnostics,
            );
            declare(
                Some(name),
                Draft {
                    is_on_demand,
                    ..draft
                },
                reader,
            );
        };
        declare_pool(true);
        if !named_by_commands.contains(*name) && !commands.named.contains_key(name) {
            declare_pool(false);
        }
    }
    let draft = draft(
        &commands.default,
        &pools,
        None,
        &section.place,
        reader.diagnostics,
    );
    declare(None, draft, reader);
}

/// Feign names a command `Client#method(Type)`, and a command's pool is that of its group.
pub(crate) fn group_of(command: &str) -> &str {
    command.split_once('#').map_or(command, |(group, _)| group)
}

/// The stages of a command that the files do not name, with its pool as that of its group.
pub(crate) fn in_group_of(command: &str, stages: &PipelineSettings) -> PipelineSettings {
    let join = |stage: &Stage| match stage.kind() {
        PolicyKind::ThreadPool if stage.group().is_none() => {
            Stage::grouped(group_of(command), stage.clone())
        }
        _ => stage.clone(),
    };
    stages.get_stages().iter().map(join).collect()
}

fn draft(
    command: &Block,
    pools: &Section<'_>,
    pool: Option<&str>,
    place: &Place,
    diagnostics: &mut Diagnostics,
) -> Draft {
    let mut stages = Vec::new();
    let mut add = |policy, block| stages.push(StageDraft::new(policy, block, place));
    if command.get(HAS_BREAKER).unwrap_or(true) {
        add(tables::BREAKER, breaker(command));
    }
    if command.get(HAS_TIMEOUT).unwrap_or(true) {
        let timeout = command.renamed(&[(TIMEOUT, "timeout-duration")]);
        add(
            tables::TIMEOUT,
            timeout.or("timeout-duration", Duration::from_secs(1)),
        );
    }
    if command.is(STRATEGY, "SEMAPHORE") {
        let bulkhead = command.renamed(&[(PERMITS, "max-concurrent-calls")]);
        add(
            tables::BULKHEAD,
            bulkhead.or("max-concurrent-calls", 10_u32),
        );
    } else {
        let keys = thread_pool(&pools.keys(pool.unwrap_or("default")), diagnostics);
        stages.push(StageDraft {
            group: pool.map(Arc::from),
            ..StageDraft::new(tables::POOL, keys, place)
        });
    }
    Draft::new(place, stages)
}

fn breaker(command: &Block) -> Block {
    let mut breaker = command.renamed(&[
        (ERROR_RATE, "failure-rate-threshold"),
        (SLEEP, "wait-duration-in-open-state"),
    ]);
    let window = command.get(WINDOW).unwrap_or(Duration::from_secs(10));
    breaker.set(
        "sliding-window-size",
        window.as_secs_f64(),
        command.place(WINDOW),
    );
    let volume = command.get(VOLUME).unwrap_or(20_u32).max(1);
    breaker.set("minimum-number-of-calls", volume, command.place(VOLUME));
    let state = match (command.is_on(FORCE_OPEN), command.is_on(FORCE_CLOSED)) {
        (true, _) => "FORCED_OPEN",
        (_, true) => "METRICS_ONLY",
        _ => "CLOSED",
    };
    (breaker.or("sliding-window-type", "TIME_BASED"))
        .or("failure-rate-threshold", 50.0)
        .or("wait-duration-in-open-state", Duration::from_secs(5))
        .or("permitted-number-of-calls-in-half-open-state", 1_u32)
        // Hystrix counts the rejections of its own pool.
        .or("record-exceptions", vec!["any"])
        .or("initial-state", state)
}

fn thread_pool(pool: &Block, diagnostics: &mut Diagnostics) -> Block {
    let core = pool.get(CORE).unwrap_or(10_u32);
    let max = match pool.is_on(MAY_GROW) {
        true => pool.get(MAXIMUM).unwrap_or(10).max(core),
        false => core,
    };
    if !pool.has(MAY_GROW) && pool.get::<u32>(MAXIMUM).is_some_and(|wanted| wanted > max) {
        let message = format_args!(
            "`{MAXIMUM}` has no effect without `{MAY_GROW}: true`, here as in Hystrix"
        );
        diagnostics.warn(pool.place(MAXIMUM), message);
    }
    // A size of -1 is no queue.
    let wanted = pool.get(QUEUE).unwrap_or(0_u32);
    let queue = wanted.min(pool.get(QUEUE_THRESHOLD).unwrap_or(5));
    if queue < wanted && !pool.has(QUEUE_THRESHOLD) {
        let message = format_args!(
            "the queue holds only {queue} calls unless `{QUEUE_THRESHOLD}` is raised too, here \
             as in Hystrix"
        );
        diagnostics.warn(pool.place(QUEUE), message);
    }
    Block::default()
        .or("core-thread-pool-size", core)
        .or("max-thread-pool-size", max)
        .or("queue-capacity", queue)
        .or(
            "keep-alive-duration",
            Duration::from_mins(pool.get(KEEP_ALIVE).unwrap_or(1)),
        )
}

fn key_groups() -> Vec<KeyGroup> {
    vec![
        KeyGroup::new("command", true, COMMAND),
        KeyGroup::new("threadpool", true, POOL),
    ]
}
