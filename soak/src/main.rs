//! Runs every policy for minutes on real threads, and checks that nothing leaks. See `docs/soak.md`.

mod audited;
mod backend;
mod caller;
mod checks;
mod director;
mod file;
mod observers;
mod rig;
mod sabotage;
mod sample;
mod tally;
mod workers;

use std::panic;
use std::process::{self, ExitCode};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use clap::Parser;
use fastrand::Rng;

use checks::Findings;
use rig::Rig;
use sabotage::Sabotage;
use sample::Sample;

/// A run that takes this much longer than it should has hung.
const OVERTIME: Duration = Duration::from_secs(600);

/// Planned panics pass the hook by, so these are faults even if something caught them.
static UNPLANNED_PANICS: AtomicU64 = AtomicU64::new(0);

/// Mixes every policy with cancellations, panics, reloads and one-off keys, and fails if memory or
/// threads grow, a permit is lost, or a counter is wrong.
#[derive(Parser)]
struct Options {
    /// How long to run. It goes on for longer if it has not yet made enough calls to judge.
    #[arg(long, default_value_t = 600)]
    seconds: u32,
    /// Decides the settings and each caller's choices, but not how the threads interleave.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Makes the shortest run, with a fault that a check should find.
    #[arg(long, conflicts_with = "seconds")]
    sabotage: Option<Sabotage>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let length = match options.sabotage {
        Some(_) => Duration::ZERO,
        None => Duration::from_secs(options.seconds.into()),
    };
    count_panics();
    exit_after(length + OVERTIME);
    println!("seed {}", options.seed);

    let (mut random, mut findings) = (Rng::with_seed(options.seed), Findings::default());
    let before = Sample::take();
    let rig = Rig::new(&mut random);
    let samples = director::run(&rig, length, options.sabotage, &mut random);

    checks::growth(&samples, &mut findings);
    checks::coverage(&rig.sightings, &mut findings);
    // Before the check of capacity, whose own calls no caller tallies.
    checks::counters(&rig, &mut findings);
    checks::capacity(&rig, &mut findings);
    drop((rig, samples));
    checks::remains(before, &mut findings);
    findings.equal("panics", "unplanned", UNPLANNED_PANICS.load(Relaxed), 0);
    findings.conclude()
}

fn count_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        UNPLANNED_PANICS.fetch_add(1, Relaxed);
        print(panic);
    }));
}

fn exit_after(limit: Duration) {
    thread::spawn(move || {
        thread::sleep(limit);
        println!("FAILED progress: still running after {limit:?}");
        process::exit(1);
    });
}
