//! What the process is using.

use std::alloc::System;
use std::fmt;

use cap::Cap;

/// The limit ends a runaway leak before it troubles the machine.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, 1 << 30);

#[derive(Clone, Copy)]
pub struct Sample {
    pub heap: usize,
    pub resident: usize,
    pub threads: usize,
}

impl Sample {
    pub fn take() -> Self {
        let memory = memory_stats::memory_stats().expect("this system reports resident memory");
        let threads = num_threads::num_threads().expect("this system reports threads");
        Self {
            heap: HEAP.allocated(),
            resident: memory.physical_mem,
            threads: threads.get(),
        }
    }

    /// The median of each figure, which no passing burst of calls moves.
    pub fn median(samples: &[Self]) -> Self {
        let median = |figure: fn(&Self) -> usize| {
            let mut figures: Vec<_> = samples.iter().map(figure).collect();
            *figures.select_nth_unstable(samples.len() / 2).1
        };
        Self {
            heap: median(|sample| sample.heap),
            resident: median(|sample| sample.resident),
            threads: median(|sample| sample.threads),
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (heap, resident, threads) = (self.heap >> 10, self.resident >> 10, self.threads);
        write!(
            f,
            "heap {heap} KiB, resident {resident} KiB, {threads} threads"
        )
    }
}
