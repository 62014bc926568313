//! Memory and threads stay flat, and go with the policies.

use super::{Findings, eventually};
use crate::file::POOL_THREADS;
use crate::sample::Sample;

/// How much the medians may differ by chance, even in the shortest run.
const NOISE: Sample = Sample {
    heap: 256 << 10,
    resident: 4 << 20,
    threads: POOL_THREADS + 1,
};

/// What a process keeps for good: the timers' wheels and two threads, and a slot for each thread.
const KEPT: Sample = Sample {
    heap: 256 << 10,
    resident: usize::MAX,
    threads: 2,
};

/// The first quarter of the run warms up. The second is what the last is compared with.
pub fn growth(samples: &[Sample], findings: &mut Findings) {
    let quarters = samples.chunks_exact(samples.len() / 4).map(Sample::median);
    let quarters: Vec<_> = quarters.collect();
    for (number, median) in (1..).zip(&quarters) {
        println!("quarter {number}: {median}");
    }
    compare("growth", quarters[1], quarters[3], NOISE, findings);
}

/// Everything has been dropped since `before`.
pub fn remains(before: Sample, findings: &mut Findings) {
    eventually(|| Sample::take().threads <= before.threads + KEPT.threads);
    let after = Sample::take();
    println!("at the start: {before}\nat the end: {after}");
    compare("remains", before, after, KEPT, findings);
}

fn compare(check: &str, earlier: Sample, later: Sample, allowed: Sample, findings: &mut Findings) {
    for (figure, from, to, allowed) in [
        ("heap", earlier.heap, later.heap, allowed.heap),
        (
            "resident memory",
            earlier.resident,
            later.resident,
            allowed.resident,
        ),
        ("threads", earlier.threads, later.threads, allowed.threads),
    ] {
        let otherwise = format_args!("{figure} rose from {from} to {to}");
        findings.require(check, to.saturating_sub(from) <= allowed, otherwise);
    }
}
