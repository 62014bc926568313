//! What standard error shows while a long simulation runs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::output;

const TEMPLATE: &str = "Simulating {bar:32.cyan/dim} {percent:>3}%  about {eta} left";
/// A run that is over by then shows nothing.
const QUIET_FOR: Duration = Duration::from_secs(1);
/// How many lines a terminal that cannot draw a bar gets at most.
const LINES: u64 = 10;

pub struct Progress {
    bar: ProgressBar,
    seconds: u64,
    done: AtomicU64,
}

impl Progress {
    /// For so many simulated seconds, of all the runs together.
    pub fn new(seconds: u64) -> Self {
        let look = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        Self {
            bar: ProgressBar::new(seconds).with_style(look),
            seconds,
            done: AtomicU64::new(0),
        }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    pub fn count_second(&self) {
        let done = self.done.fetch_add(1, Relaxed) + 1;
        if self.bar.elapsed() < QUIET_FOR {
            return;
        }
        self.bar.set_position(done);
        if output::needs_lines_for(&self.bar) && done.is_multiple_of(self.seconds.div_ceil(LINES)) {
            output::note(format_args!("Simulated {}%", done * 100 / self.seconds));
        }
    }
}
