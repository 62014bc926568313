//! A pipeline of every core policy, whose settings and order can be drawn at random.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use seawall::{
    AdaptiveLimit, AdaptiveLimitSettings, AdaptiveThrottle, AdaptiveThrottleSettings, Admission,
    BreakerState, Bulkhead, BulkheadSettings, CircuitBreaker, CircuitBreakerSettings, Clock,
    CustomGate, Gate, GateRelease, GateRequest, Hedge, HedgeSettings, Pipeline, PipelineSettings,
    RateLimiter, RateLimiterSettings, Retry, RetryBudget, RetrySettings, Stage, ThreadPool,
    ThreadPoolSettings, Timeout, TimeoutSettings, Window,
};

use crate::support::Count;

/// No setting allows more calls at once.
pub const SLOTS: u32 = 4;
/// No setting allows more calls in a period, or in a burst.
pub const PERMITS: u32 = 12;
pub const PERIOD: Duration = Duration::from_millis(2);

/// A timeout that never fires. Its totals say how many calls came by, without forcing them off the
/// quick way as a gate would.
pub struct Turnstile(Timeout);

impl Turnstile {
    fn new() -> Self {
        let endless = Timeout::builder().duration(Duration::from_secs(86_400));
        Self(endless.build("turnstile").unwrap())
    }

    pub fn count(&self) -> u64 {
        total(&self.0)
    }
}

pub fn total(timeout: &Timeout) -> u64 {
    let totals = timeout.metrics();
    totals.succeeded + totals.failed + totals.timed_out + totals.cancelled
}

/// A gate that admits or refuses, at once or after a pause, and keeps its own books.
#[derive(Default)]
pub struct Doorman {
    pub asked: Count,
    pub released: Count,
}

impl Gate for Doorman {
    fn admit(&self, _: &GateRequest) -> Admission {
        self.asked.add();
        match self.asked.get() % 16 {
            0 => Admission::refused(),
            1..4 => Admission::pending(async {
                Clock::system().sleep(Duration::from_micros(300)).await;
                Admission::granted()
            }),
            _ => Admission::granted(),
        }
    }

    fn release(&self, _: &GateRelease<'_>) {
        self.released.add();
    }
}

/// A policy that always has the same turnstile just outside it.
pub struct Watched<P> {
    pub arrivals: Turnstile,
    pub policy: P,
}

impl<P> Watched<P>
where
    for<'a> &'a P: Into<Stage>,
{
    fn new(built: Result<P, seawall::SettingsError>) -> Self {
        Self {
            arrivals: Turnstile::new(),
            policy: built.unwrap(),
        }
    }

    fn stages(&self) -> [Stage; 2] {
        [Stage::from(&self.arrivals.0), (&self.policy).into()]
    }
}

pub struct Rig {
    pub pipeline: Pipeline,
    pub budget: RetryBudget,
    pub retry: Watched<Retry>,
    pub hedge: Watched<Hedge>,
    pub breaker: Watched<CircuitBreaker>,
    pub limiter: Watched<RateLimiter>,
    pub bulkhead: Watched<Bulkhead>,
    pub timeout: Watched<Timeout>,
    pub adaptive: Watched<AdaptiveLimit>,
    pub throttle: Watched<AdaptiveThrottle>,
    pub pool: Watched<ThreadPool>,
    pub gate: Watched<CustomGate>,
    pub doorman: Arc<Doorman>,
    pub innermost: Turnstile,
    has_gate: bool,
}

impl Rig {
    pub fn new(has_gate: bool, random: &mut Rng) -> Self {
        let budget = RetryBudget::builder().build("budget").unwrap();
        let doorman = Arc::<Doorman>::default();
        let mut rig = Self {
            pipeline: Pipeline::builder().build("empty").unwrap(),
            retry: Watched::new(retry(random, &budget).build("retry")),
            hedge: Watched::new(hedge(random, &budget).build("hedge")),
            breaker: Watched::new(breaker(random).build("breaker")),
            limiter: Watched::new(limiter(random).build("limiter")),
            bulkhead: Watched::new(bulkhead(random).build("bulkhead")),
            timeout: Watched::new(timeout(random).build("timeout")),
            adaptive: Watched::new(adaptive(random).build("adaptive")),
            throttle: Watched::new(throttle(random).build("throttle")),
            pool: Watched::new(pool(random).build("pool")),
            gate: Watched::new(Ok(CustomGate::new("gate", Arc::clone(&doorman)))),
            doorman,
            innermost: Turnstile::new(),
            budget,
            has_gate,
        };
        rig.pipeline = rig.stages(random).build("pipeline").unwrap();
        rig
    }

    /// The limiter is always inside the stages that repeat, so each operation costs a permit.
    fn stages(&self, random: &mut Rng) -> PipelineSettings {
        let mut repeating = vec![self.retry.stages(), self.hedge.stages()];
        let mut inner = vec![self.breaker.stages(), self.timeout.stages()];
        repeating.retain(|_| random.u8(..4) > 0);
        inner.retain(|_| random.u8(..4) > 0);
        // Half of all lists have none of these, since most of them keep a call off the quick way.
        if random.bool() {
            let rarer = [
                self.adaptive.stages(),
                self.throttle.stages(),
                self.pool.stages(),
            ];
            let gate = self.has_gate.then(|| self.gate.stages());
            inner.extend(rarer.into_iter().chain(gate).filter(|_| random.bool()));
        }
        inner.extend([self.limiter.stages(), self.bulkhead.stages()]);
        random.shuffle(&mut repeating);
        random.shuffle(&mut inner);
        let stages = repeating.into_iter().chain(inner).flatten();
        PipelineSettings::from_iter(stages).stage(&self.innermost.0)
    }

    pub fn change_something(&self, random: &mut Rng) {
        use BreakerState::{Closed, HalfOpen, MetricsOnly, Open};
        let changed = match random.u8(..13) {
            0 => self.retry.policy.reconfigure(retry(random, &self.budget)),
            1 => self.hedge.policy.reconfigure(hedge(random, &self.budget)),
            2 => self.breaker.policy.reconfigure(breaker(random)),
            3 => self.limiter.policy.reconfigure(limiter(random)),
            4 => self.bulkhead.policy.reconfigure(bulkhead(random)),
            5 => self.timeout.policy.reconfigure(timeout(random)),
            6 => self.adaptive.policy.reconfigure(adaptive(random)),
            7 => self.throttle.policy.reconfigure(throttle(random)),
            8 => self.pool.policy.reconfigure(pool(random)),
            9 => {
                let state = random.choice([Closed, Open, HalfOpen, MetricsOnly]);
                return self.breaker.policy.transition_to(state.unwrap());
            }
            _ => self.pipeline.reconfigure(self.stages(random)),
        };
        changed.unwrap();
    }
}

pub fn up_to_micros(limit: u64, random: &mut Rng) -> Duration {
    Duration::from_micros(random.u64(1..=limit))
}

fn maybe_wait(random: &mut Rng) -> Duration {
    up_to_micros(4000, random) * u32::from(random.u8(..4) > 0)
}

fn retry(random: &mut Rng, budget: &RetryBudget) -> RetrySettings {
    Retry::builder()
        .max_attempts(random.u32(1..=4))
        .wait(up_to_micros(500, random))
        .budget(budget)
}

fn hedge(random: &mut Rng, budget: &RetryBudget) -> HedgeSettings {
    Hedge::builder()
        .max_attempts(random.u32(2..=3))
        .delay(up_to_micros(1000, random))
        .budget(budget)
}

fn breaker(random: &mut Rng) -> CircuitBreakerSettings {
    let windows = [Window::Calls(20), Window::Time(Duration::from_millis(50))];
    CircuitBreaker::builder()
        .window(random.choice(windows).unwrap())
        .failure_rate(random.u8(25..=75).into())
        .slow_call_duration(random.bool().then_some(Duration::from_millis(1)))
        .open_wait(up_to_micros(1000, random))
        .automatic_half_open(random.bool())
        .probes(random.u32(1..=3))
}

fn limiter(random: &mut Rng) -> RateLimiterSettings {
    RateLimiter::builder()
        .limit(random.u32(PERMITS / 2..=PERMITS))
        .period(PERIOD)
        .smooth_burst(random.bool().then_some(PERMITS))
        .max_wait(maybe_wait(random))
}

fn bulkhead(random: &mut Rng) -> BulkheadSettings {
    Bulkhead::builder()
        .max_concurrent_calls(random.u32(SLOTS - 2..=SLOTS))
        .max_wait(maybe_wait(random))
        .max_waiting(random.u32(1..=12))
}

fn timeout(random: &mut Rng) -> TimeoutSettings {
    Timeout::builder().duration(up_to_micros(4000, random))
}

fn adaptive(random: &mut Rng) -> AdaptiveLimitSettings {
    AdaptiveLimit::builder()
        .min_limit(1)
        .max_limit(random.u32(2..=8))
        .max_wait(maybe_wait(random))
        .max_waiting(random.u32(1..=12))
}

fn throttle(random: &mut Rng) -> AdaptiveThrottleSettings {
    AdaptiveThrottle::builder()
        .window(Duration::from_millis(random.u64(20..=200)))
        .minimum_calls(5)
        .failure_rate(random.u8(10..=60).into())
}

pub fn pool(random: &mut Rng) -> ThreadPoolSettings {
    ThreadPool::builder()
        .core_threads(random.u32(1..=2))
        .max_threads(random.u32(2..=SLOTS))
        .queue_capacity(random.u32(..=6))
        .keep_alive(up_to_micros(2000, random))
        .grow_first(random.bool())
}
