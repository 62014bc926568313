//! Faults on purpose, which show that the checks can fail.

use std::panic::catch_unwind;
use std::{mem, thread};

use clap::ValueEnum;
use seawall::{BreakerState, CircuitBreaker, Pipeline};

use crate::rig::Rig;

#[derive(Clone, Copy, ValueEnum)]
pub enum Sabotage {
    /// Leaks a mebibyte in each phase.
    Memory,
    /// Leaks a thread in each phase.
    Thread,
    /// Forgets a bulkhead's permit.
    Permit,
    /// Forgets a breaker's probe.
    Probe,
    /// Makes a call that nobody tallies.
    Count,
    /// Catches a panic that was not planned.
    Panic,
}

impl Sabotage {
    pub fn strike(self, rig: &Rig, phase: usize) {
        let writes = rig.registry.pipeline("writes").unwrap();
        match (self, phase) {
            (Self::Memory, _) => mem::forget(std::hint::black_box(vec![1_u8; 1 << 20])),
            (Self::Thread, _) => drop(thread::spawn(|| {
                loop {
                    thread::park()
                }
            })),
            (Self::Permit, 0) => {
                let bulkhead = writes.bulkhead().unwrap();
                mem::forget(
                    std::iter::repeat_with(|| bulkhead.acquire_blocking()).find(Result::is_ok),
                );
            }
            (Self::Probe, 0) => {
                // A breaker of its own, since a failure would end the trial of one in use.
                let breaker = CircuitBreaker::builder().initial_state(BreakerState::HalfOpen);
                let pipeline = Pipeline::builder().stage(breaker.half_open_limit(None));
                let pipeline = pipeline.build("sabotaged").unwrap();
                mem::forget(pipeline.try_acquire());
                rig.registry.insert(&pipeline);
            }
            (Self::Count, 0) => _ = writes.call(|| Ok::<_, String>(())),
            (Self::Panic, 0) => _ = catch_unwind(|| panic!("sabotage")),
            _ => {}
        }
    }
}
