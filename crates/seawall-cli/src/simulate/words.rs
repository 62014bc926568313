//! Numbers and scenarios as people read them.

use std::time::Duration;

use indicatif::HumanFloatCount;
use seawall_config::EffectiveSettings;
use seawall_simulate::{Conditions, Fault, Replica, Scenario};

use super::comparison::Comparison;

const MOST_FAULTS_LISTED: usize = 8;

pub fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

/// With its thousands apart, and only the decimals that make up three digits.
pub fn number(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0);
    let scale = 10f64.powf(decimals);
    format!("{:.6}", HumanFloatCount((value * scale).round() / scale))
}

pub fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

pub fn time(duration: Duration) -> String {
    match duration.as_secs() {
        0 if !duration.is_zero() => format!("{} ms", number(millis(duration))),
        _ => format!("{} s", HumanFloatCount(duration.as_secs_f64())),
    }
}

/// What was simulated, by subject. A subject that goes on from the line before is empty.
pub fn facts(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let (scenario, guard) = (&comparison.scenario, &comparison.guard);
    let mut facts = vec![
        ("Traffic", traffic(scenario)),
        ("Service", service(&scenario.usual)),
    ];
    facts.extend((scenario.replicas.len() > 1).then(|| ("Replicas", replicas(comparison))));
    let listed = scenario.faults.iter().take(MOST_FAULTS_LISTED);
    let mut faults = Vec::from_iter(listed.map(|it| fault(it, scenario)));
    if faults.len() < scenario.faults.len() {
        faults.push(format!("and {} more", scenario.faults.len() - faults.len()));
    }
    let subject = |index| if index == 0 { "Faults" } else { "" };
    facts.extend((0..).map(subject).zip(faults));

    let stages = guard.settings.get_stages().iter();
    let stages = Vec::from_iter(stages.map(|stage| EffectiveSettings::of_stage(stage).policy()));
    let stages = match stages.is_empty() {
        true => "no policies".to_owned(),
        false => stages.join(", "),
    };
    facts.push(("Guarded", format!("by {}: {stages}", guard.title)));
    facts
}

fn replicas(comparison: &Comparison) -> String {
    let (replicas, run) = (&comparison.scenario.replicas, comparison.guarded());
    let share = |(replica, requests): (&Replica, &u64)| {
        let own = replica
            .workers
            .map(|it| counted(it, "worker"))
            .into_iter()
            .chain(replica.latency.map(time));
        let own = Vec::from_iter(own).join(", ");
        let share = format!(
            "{:.0}%",
            100.0 * *requests as f64 / run.summary.requests.max(1) as f64
        );
        if own.is_empty() {
            share
        } else {
            format!("{share} ({own})")
        }
    };
    let shares =
        Vec::from_iter(replicas.iter().zip(&run.requests_by_replica).map(share)).join(", ");
    format!(
        "{} of those; the guarded client sent them {shares}, and the others took them in turn",
        replicas.len()
    )
}

fn traffic(scenario: &Scenario) -> String {
    let patience = scenario
        .patience
        .map(|it| format!(", and a whole call after {}", time(it)));
    format!(
        "{} for {} from {}; a request is given up after {}{}",
        rate(scenario.usual.rate),
        time(scenario.duration),
        counted(scenario.clients, "client"),
        time(scenario.timeout),
        patience.unwrap_or_default(),
    )
}

fn service(usual: &Conditions) -> String {
    let mut parts = vec![counted(usual.workers, "worker"), work(usual)];
    parts.extend((usual.failure_rate > 0.0).then(|| failures(usual)));
    parts.extend((usual.slow_rate > 0.0).then(|| slowness(usual)));
    parts.extend((usual.hang_rate > 0.0).then(|| hangs(usual)));
    parts.extend((usual.max_queue < u32::MAX).then(|| shedding(usual)));
    parts.extend((usual.stream_rate > 0.0).then(|| streams(usual)));
    let capacity = number(usual.capacity());
    format!("{}; it can finish {capacity} a second", parts.join(", "))
}

fn fault(fault: &Fault, scenario: &Scenario) -> String {
    let during = fault.apply(&scenario.usual);
    let changes = [
        fault
            .is_down
            .map(|it| if it { "down" } else { "up" }.to_owned()),
        fault.rate.map(rate),
        fault.workers.map(|count| counted(count, "worker")),
        (fault.latency.is_some() || fault.jitter.is_some()).then(|| work(&during)),
        (fault.failure_rate.is_some() || fault.failure_latency.is_some())
            .then(|| failures(&during)),
        (fault.slow_rate.is_some() || fault.slow_latency.is_some()).then(|| slowness(&during)),
        fault.hang_rate.map(|_| hangs(&during)),
        (fault.max_queue.is_some() || fault.refusal_cost.is_some()).then(|| shedding(&during)),
        (fault.stream_rate.is_some() || fault.stream_duration.is_some()).then(|| streams(&during)),
    ];
    let changes = Vec::from_iter(changes.into_iter().flatten()).join(", ");
    let until = match fault.until < scenario.duration {
        true => time(fault.until),
        false => "the end".to_owned(),
    };
    let changes = if changes.is_empty() {
        "no change"
    } else {
        &changes
    };
    let replica = fault.replica.map(|it| format!(", replica {}", it + 1));
    format!(
        "{} to {until}{}: {changes}",
        time(fault.from),
        replica.unwrap_or_default()
    )
}

fn rate(rate: f64) -> String {
    format!("{} calls a second", number(rate))
}

fn work(conditions: &Conditions) -> String {
    if conditions.p99_latency > conditions.latency {
        let (p50, p99) = (time(conditions.latency), time(conditions.p99_latency));
        return format!("{p50} a request with a p99 of {p99}");
    }
    format!(
        "{} ± {}% a request",
        time(conditions.latency),
        conditions.jitter
    )
}

fn failures(conditions: &Conditions) -> String {
    let rate = conditions.failure_rate;
    match conditions.failure_latency {
        Duration::ZERO => format!("{rate}% fail"),
        latency => format!("{rate}% fail after {}", time(latency)),
    }
}

fn hangs(conditions: &Conditions) -> String {
    format!("{}% hang", conditions.hang_rate)
}

fn shedding(conditions: &Conditions) -> String {
    let (queue, cost) = (
        number(conditions.max_queue.into()),
        time(conditions.refusal_cost),
    );
    format!("refuses past a queue of {queue} at {cost} each")
}

fn streams(conditions: &Conditions) -> String {
    format!(
        "{}% stream for {}",
        conditions.stream_rate,
        time(conditions.stream_duration)
    )
}

fn slowness(conditions: &Conditions) -> String {
    format!(
        "{}% take {}",
        conditions.slow_rate,
        time(conditions.slow_latency)
    )
}

fn counted(count: u32, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", number(count.into()))
}
