//! Keeps the callers going while it changes the weather, the settings and the listeners.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::backend::Phase;
use crate::observers::Observers;
use crate::rig::Rig;
use crate::sabotage::Sabotage;
use crate::sample::Sample;
use crate::{caller, checks};

const CALLERS: usize = 4;
/// Each caller's thread is then replaced, so that whatever is kept for a thread has to be freed.
const TURNS_PER_THREAD: usize = 200;
/// Phases are measured in calls, so a busy machine makes a run slower but no different.
const CALLS_PER_PHASE: u64 = 250;
const PHASES: [Phase; 4] = [Phase::Healthy, Phase::Down, Phase::Healthy, Phase::Slow];
const FEWEST_PHASES: usize = 32;
/// A short run goes on for up to this many while something has yet to happen.
const PHASES_FOR_COVERAGE: usize = 240;
/// The callers' pauses keep a phase longer than this.
const SHORTEST_PHASE: Duration = Duration::from_millis(20);

/// Returns a sample from the end of each phase, once every caller has stopped.
pub fn run(
    rig: &Rig,
    length: Duration,
    sabotage: Option<Sabotage>,
    random: &mut Rng,
) -> Vec<Sample> {
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..CALLERS {
            let random = random.fork();
            scope.spawn(move || keep_calling(rig, is_over, random));
        }
        let samples = scope.spawn(|| direct(rig, length, sabotage, random)).join();
        is_over.store(true, Relaxed);
        samples.expect("the director does not panic")
    })
}

fn keep_calling(rig: &Rig, is_over: &AtomicBool, mut random: Rng) {
    while !is_over.load(Relaxed) {
        let turns = (0..TURNS_PER_THREAD).take_while(|_| !is_over.load(Relaxed));
        let shift = || turns.for_each(|_| caller::take_a_turn(rig, &mut random));
        // The hook has counted any panic, and the run goes on.
        _ = thread::scope(|scope| scope.spawn(shift).join());
    }
}

fn direct(
    rig: &Rig,
    length: Duration,
    sabotage: Option<Sabotage>,
    random: &mut Rng,
) -> Vec<Sample> {
    let (began, mut observers) = (Instant::now(), Observers::new(rig));
    // Allocated at once, or the samples would themselves be growth.
    let room = PHASES_FOR_COVERAGE + length.div_duration_f64(SHORTEST_PHASE) as usize;
    let mut samples = Vec::with_capacity(room);
    let mut minutes = 0;
    for (number, phase) in PHASES.into_iter().cycle().enumerate() {
        let lacks_something = number < PHASES_FOR_COVERAGE && !checks::is_covered(&rig.sightings);
        if began.elapsed() >= length && number >= FEWEST_PHASES && !lacks_something {
            break;
        }
        let end = rig.calls.get() + CALLS_PER_PHASE;
        rig.backend.enter(phase);
        if random.u8(..3) == 0 {
            rig.reload_in_vain(random);
        }
        rig.reload(random);
        observers.take_a_turn(random);
        sabotage.inspect(|sabotage| sabotage.strike(rig, number));
        while rig.calls.get() < end {
            thread::sleep(Duration::from_millis(10));
        }
        samples.push(Sample::take());
        if began.elapsed().as_secs() / 60 > minutes {
            minutes += 1;
            println!(
                "minute {minutes}: {} calls, {}",
                rig.calls.get(),
                samples[number]
            );
        }
    }
    println!("{} calls in {:.0?}", rig.calls.get(), began.elapsed());
    samples
}
