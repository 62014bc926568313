use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use seawall::{Fault, Pipeline, PipelineSettings, Reason, Registry, Rejection, Retry, TestClock};

#[derive(Debug, PartialEq)]
pub enum Trouble {
    Down,
    Refused(Reason),
}

impl Fault for Trouble {}

impl From<Rejection> for Trouble {
    fn from(rejection: Rejection) -> Self {
        Self::Refused(rejection.reason())
    }
}

/// A dependency that fails a number of times and then works.
#[derive(Debug)]
pub struct Flaky {
    failures: u32,
    calls: AtomicU32,
}

impl Flaky {
    pub fn failing(failures: u32) -> Self {
        let calls = AtomicU32::new(0);
        Self { failures, calls }
    }

    /// Gives the number of the call.
    pub fn ask(&self) -> Result<u32, Trouble> {
        let call = self.calls.fetch_add(1, SeqCst) + 1;
        (call > self.failures).then_some(call).ok_or(Trouble::Down)
    }

    pub fn calls(&self) -> u32 {
        self.calls.load(SeqCst)
    }
}

pub fn three_attempts() -> PipelineSettings {
    Pipeline::builder().stage(Retry::builder().max_attempts(3))
}

pub fn retrying() -> Pipeline {
    let clock = TestClock::sleepless();
    three_attempts().build_with_clock("own", &clock).unwrap()
}

pub static RETRYING: LazyLock<Pipeline> = LazyLock::new(retrying);

/// The installed registry. It always declares `retrying`.
pub fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let settings = Registry::builder().pipeline("retrying", three_attempts());
        let registry = settings.build_with_clock(&TestClock::sleepless()).unwrap();
        registry.install().unwrap();
        registry
    });
    &REGISTRY
}

/// It takes only a future that could be spawned.
pub fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    TestClock::manual().block_on(future)
}
