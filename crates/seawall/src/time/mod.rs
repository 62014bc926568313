//! Clocks, timers and deadlines. All time and all randomness come from here.

mod alarm;
mod clock;
mod deadline;
mod monotonic;
mod system;
mod test;
mod timer;
mod timers;
#[cfg(feature = "tokio")]
mod tokio;
mod wheel;

pub use alarm::Alarm;
pub use clock::Clock;
pub use deadline::Deadline;
pub(crate) use deadline::Inherited;
pub use test::TestClock;
pub(crate) use timer::Timer;

use crate::base::{AtomicNanos, Nanos};
use clock::Source;
