//! The dependency that the calls go to.

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use fastrand::Rng;
use seawall::Clock;

use crate::tally::Sightings;

#[derive(Clone, Copy, Default)]
pub enum Phase {
    #[default]
    Healthy,
    Down,
    /// Many answers take longer than any attempt's timeout.
    Slow,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Done,
    /// A value that a classifier may turn down.
    Busy,
    /// The same, for a caller who is over a quota.
    Throttled,
}

/// The payload of a panic that the soak raises on purpose.
pub struct Planned;

/// Unlike `panic!`, this prints nothing.
pub fn planned_panic() -> ! {
    resume_unwind(Box::new(Planned))
}

pub struct Backend {
    phase: Mutex<Phase>,
    sightings: Arc<Sightings>,
}

impl Backend {
    pub fn new(sightings: &Arc<Sightings>) -> Self {
        Self {
            phase: Mutex::default(),
            sightings: Arc::clone(sightings),
        }
    }

    pub fn enter(&self, phase: Phase) {
        *self.phase.lock().unwrap() = phase;
    }

    pub fn call(&self, mut random: Rng) -> io::Result<Answer> {
        thread::sleep(self.latency(&mut random));
        self.answer(&mut random)
    }

    pub async fn run(&self, mut random: Rng) -> io::Result<Answer> {
        Clock::system().sleep(self.latency(&mut random)).await;
        self.answer(&mut random)
    }

    fn phase(&self) -> Phase {
        *self.phase.lock().unwrap()
    }

    fn latency(&self, random: &mut Rng) -> Duration {
        Duration::from_micros(match (self.phase(), random.u8(..4)) {
            (Phase::Slow, 1..) => random.u64(4_000..16_000),
            (_, 0) => 0,
            _ => random.u64(..1_500),
        })
    }

    fn answer(&self, random: &mut Rng) -> io::Result<Answer> {
        match (self.phase(), random.u8(..100)) {
            (_, 0..2) => {
                self.sightings.note("operation panicked");
                planned_panic()
            }
            (_, 2..4) => Ok(Answer::Busy),
            (_, 4..6) => Ok(Answer::Throttled),
            (_, 6..10) | (Phase::Down, ..95) => Err(io::Error::other("down")),
            _ => Ok(Answer::Done),
        }
    }
}
