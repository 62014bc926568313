//! A pipeline from code, with a turnstile before every policy to count the calls that reach it.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use seawall::{
    AdaptiveLimit, AdaptiveThrottle, Admission, Balancer, Bulkhead, CircuitBreaker, Clock, Gate,
    GateRelease, GateRequest, Hedge, Pacer, Pipeline, PipelineSettings, Policy, RateLimiter, Retry,
    RetryBudget, Stage, ThreadPool, Window,
};

use crate::tally::Count;

const MOMENT: Duration = Duration::from_millis(1);

/// A gate that lets every call through.
#[derive(Default)]
pub struct Turnstile {
    pub entered: Count,
    pub left: Count,
}

impl Gate for Turnstile {
    fn admit(&self, _: &GateRequest) -> Admission {
        self.entered.add();
        Admission::granted()
    }

    fn release(&self, _: &GateRelease<'_>) {
        self.left.add();
    }
}

/// A gate that refuses some calls, and makes others wait.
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
                Clock::system().sleep(MOMENT).await;
                Admission::granted()
            }),
            _ => Admission::granted(),
        }
    }

    fn release(&self, _: &GateRelease<'_>) {
        self.released.add();
    }
}

pub struct Audited {
    pub pipeline: Pipeline,
    pub stages: Vec<(Arc<Turnstile>, Policy)>,
    pub budget: RetryBudget,
    pub doorman: Arc<Doorman>,
}

impl Audited {
    pub fn new(random: &mut Rng) -> Self {
        let budget = RetryBudget::builder().build("audited").unwrap();
        let doorman = Arc::<Doorman>::default();
        let breaker = CircuitBreaker::builder().window(Window::Calls(20));
        let limiter = RateLimiter::builder().limit(6).period(MOMENT * 5);
        let bulkhead = Bulkhead::builder().max_concurrent_calls(4);
        let source = Pipeline::builder()
            .stage(Retry::builder().wait(MOMENT).budget(&budget))
            .stage(Hedge::builder().delay(MOMENT).budget(&budget))
            .stage(breaker.open_wait(MOMENT * 5).half_open_limit(None))
            .stage(AdaptiveThrottle::builder().window(MOMENT * 200))
            .stage(limiter.max_wait(MOMENT * 5))
            .stage(Pacer::builder().max_wait(MOMENT * 5))
            .stage(
                AdaptiveLimit::builder()
                    .initial_limit(20)
                    .max_wait(MOMENT * 5),
            )
            .stage(bulkhead.max_wait(MOMENT * 5).max_waiting(4))
            .stage(ThreadPool::builder().max_threads(4).queue_capacity(4))
            .stage(
                Balancer::builder()
                    .endpoints(["a", "b", "c"])
                    .max_ejection(MOMENT * 20),
            )
            .gate(Arc::clone(&doorman))
            .timeout(MOMENT * 12);
        let policies = source.build("audited").unwrap().policies().into_iter();
        let audited = Self {
            pipeline: Pipeline::builder().build("audited").unwrap(),
            stages: policies.map(|policy| (Arc::default(), policy)).collect(),
            budget,
            doorman,
        };
        audited.rearrange(random);
        audited
    }

    /// Gives the pipeline most of the policies, in a new order.
    pub fn rearrange(&self, random: &mut Rng) {
        let mut chosen: Vec<_> = self.stages.iter().filter(|_| random.u8(..4) > 0).collect();
        random.shuffle(&mut chosen);
        for (_, policy) in &self.stages {
            if let Policy::Balancer(balancer) = policy {
                let names = random.choose_multiple(["a", "b", "c", "d", "e", "f", "g"], 3);
                balancer.set_endpoints(names).unwrap();
            }
        }
        let stages = (chosen.into_iter())
            .flat_map(|(turnstile, policy)| [Stage::gate(Arc::clone(turnstile)), policy.into()]);
        (self
            .pipeline
            .reconfigure(PipelineSettings::from_iter(stages)))
        .unwrap();
    }
}
