//! Configuration files, drawn at random.

use fastrand::Rng;

/// The pipelines that callers use, and the blocks that each always has. Those stages live for the
/// whole run, so a rare leak in one adds up.
pub const PIPELINES: [(&str, &[&str]); 5] = [
    ("reads", &["hedge", "circuit-breaker", "adaptive-limit"]),
    ("writes", &["retry", "circuit-breaker", "bulkhead"]),
    ("quota", &["rate-limiter", "adaptive-throttle"]),
    (OFFLOADED, &["attempt-timeout", "thread-pool-bulkhead"]),
    ("sparse", &[]),
];
/// The pipeline whose pool runs blocking work.
pub const OFFLOADED: &str = "jobs";
/// The name of the keyed pipelines.
pub const KEYED: &str = "tenants";
/// The name of the cache, and of the pipeline that loads it.
pub const CACHED: &str = "prices";
/// The pipeline behind the batches, the messages and the spawned loads.
pub const WORKERS: &str = "workers";
/// No pool has more threads.
pub const POOL_THREADS: usize = 3;

/// A valid file. Besides the lasting pipelines, it has one named `passing`.
pub fn valid(passing: &str, random: &mut Rng) -> String {
    let mut file = String::from("seawall:\n  pipelines:\n");
    let others: [(_, &[_]); 4] = [
        (KEYED, &["circuit-breaker"]),
        (CACHED, &[]),
        (WORKERS, &["bulkhead"]),
        (passing, &[]),
    ];
    for (name, lasting) in PIPELINES.into_iter().chain(others) {
        let mut blocks = blocks(random).to_vec();
        blocks.retain(|(block, _)| lasting.contains(block) || random.u8(..4) == 0);
        random.shuffle(&mut blocks);
        let order: Vec<_> = blocks.iter().map(|(block, _)| *block).collect();
        file += &format!("    {name}:\n      order: [{}]\n", order.join(", "));
        for (block, settings) in blocks {
            file += &format!("      {block}: {{{settings}}}\n");
        }
    }
    let (keys, entries) = (random.u8(4..=16), random.u8(32..=64));
    let when_full = if random.bool() { "share" } else { "refuse" };
    file += &format!("  keyed:\n    {KEYED}: {{max-keys: {keys}, when-full: {when_full}}}\n");
    file + &format!(
        "  caches:\n    {CACHED}: {{max-entries: {entries}, ttl: 15ms, max-stale: 1m}}\n"
    )
}

/// A file that has to be refused whole.
pub fn invalid(random: &mut Rng) -> String {
    let file = valid("refused", random);
    match random.u8(..4) {
        0 => file.replace("max-keys", "max-quays"),
        1 => file.replace("max-concurrent-calls: ", "max-concurrent-calls: -"),
        2 => file + "  [",
        _ => String::new(),
    }
}

/// The limits are small, so that one caller's burst fills them.
fn blocks(random: &mut Rng) -> [(&'static str, String); 11] {
    let mut any = |from, to| random.usize(from..=to);
    let budget = |minimum| format!("budget: {{percent: 20, minimum: {minimum}, window: 200ms}}");
    let window = [
        "TIME_BASED, sliding-window-size: 1",
        "COUNT_BASED, sliding-window-size: 10",
    ];
    let burst = ["none", "3"];
    let least = any(1, 5);
    let flag = ["true", "false"];
    [
        ("timeout", format!("duration: {}ms", any(10, 60))),
        ("attempt-timeout", format!("duration: {}ms", any(4, 12))),
        (
            "retry",
            format!(
                "max-attempts: {}, wait: 1ms, {}",
                any(2, 4),
                budget(any(1, 10))
            ),
        ),
        (
            "hedge",
            format!(
                "delay: 1ms, percentile: {}, {}",
                any(50, 95),
                budget(any(1, 10))
            ),
        ),
        (
            "circuit-breaker",
            // With no limit on a trial, a lost probe stays lost.
            format!(
                "sliding-window-type: {}, minimum-calls: 5, probes: {}, open-wait: {}ms, \
                 slow-call-duration-threshold: 8ms, count-hanging-calls: {}, \
                 automatic-transition-from-open-to-half-open-enabled: {}, \
                 max-wait-duration-in-half-open-state: 0",
                window[any(0, 1)],
                any(1, 3),
                any(2, 20),
                flag[any(0, 1)],
                flag[any(0, 1)],
            ),
        ),
        (
            "adaptive-throttle",
            format!(
                "window: {}ms, minimum-calls: 5, failure-rate: 30",
                any(100, 400)
            ),
        ),
        (
            "rate-limiter",
            format!(
                "limit: {}, period: 5ms, max-wait: {}ms, smooth-burst: {}",
                any(3, 8),
                any(0, 8),
                burst[any(0, 1)]
            ),
        ),
        (
            "adaptive-limit",
            format!(
                "min-limit: {least}, initial-limit: {least}, max-limit: {}, \
                 max-wait: 5ms, max-waiting: {}",
                least + any(0, 4),
                any(1, 4)
            ),
        ),
        (
            "bulkhead",
            format!(
                "max-concurrent-calls: {}, max-wait: 5ms, max-waiting: {}",
                any(2, 6),
                any(1, 4)
            ),
        ),
        (
            "thread-pool-bulkhead",
            format!(
                "core-threads: 1, max-threads: {}, queue-capacity: {}, keep-alive: 20ms",
                any(1, POOL_THREADS),
                any(0, 6)
            ),
        ),
        (
            "fault-injector",
            format!(
                "failure-rate: {}, latency: 1ms, latency-rate: 10",
                any(1, 10)
            ),
        ),
    ]
}
