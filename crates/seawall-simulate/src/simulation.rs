//! Plays a scenario out against one client.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::Add;
use std::pin::pin;
use std::time::Duration;
use std::{fmt, io};

use fastrand::Rng;
use futures_util::future::{Either, select};
use seawall::{
    Attempt, Endpoint, Permit, Pipeline, PipelineSettings, Stage, StageSource, TestClock, Usage,
    Verdict,
};

use crate::breakers::Breakers;
use crate::executor::{Executor, unless_endless};
use crate::recorder::Recorder;
use crate::service::Service;
use crate::timeline::Timeline;
use crate::{Run, Scenario, SimulationError};

/// How many seconds calls get to finish in, after the last has arrived.
const GRACE: u64 = 60;
/// How long it takes to find that a replica is down.
const REFUSAL_TIME: Duration = Duration::from_micros(500);
/// The time between the items of a stream.
const ITEM_GAP: Duration = Duration::from_secs(1);

/// A scenario and a seed, to [run](Self::run) pipelines against.
///
/// Every run has its own copy of the service, and sees the same calls arrive at the same moments.
#[derive(Clone, Copy)]
#[must_use = "a simulation does nothing until it is run"]
pub struct Simulation<'a> {
    scenario: &'a Scenario,
    seed: u64,
    on_second: &'a (dyn Fn() + Sync),
}

/// What every call shares.
struct World<'a> {
    scenario: &'a Scenario,
    timeline: &'a Timeline,
    clock: TestClock,
    replicas: RefCell<Vec<Service<'a>>>,
    /// The replica whose turn it is, for clients with no balancer.
    turn: Cell<usize>,
    recorder: RefCell<Recorder>,
}

impl<'a> Simulation<'a> {
    /// A simulation with the seed 0.
    pub fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            seed: 0,
            on_second: &|| {},
        }
    }

    /// Chooses the arrivals, the service's luck and the policies' jitter.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Calls `report` after each second of the scenario, to show progress.
    pub fn on_second(self, report: &'a (dyn Fn() + Sync)) -> Self {
        Self {
            on_second: report,
            ..self
        }
    }

    /// Builds a pipeline for each of the scenario's clients, and sends its calls through them.
    ///
    /// To the pipeline, a request that fails is an [`io::Error`] with the
    /// [kind](seawall::Verdict::with_kind) `http-5xx`. One that the client gave up on is `TimedOut`,
    /// with the kind `timeout`, and one that found its replica down is `ConnectionRefused`, with the kind `io`.
    ///
    /// A balancer's endpoints are replaced by the scenario's replicas, which take over their weights and
    /// tiers in order.
    ///
    /// # Errors
    ///
    /// If the scenario or the settings are invalid, or calls pile up or retry without end. Settings that
    /// share a policy are invalid here, as that is on another clock.
    pub fn run(&self, settings: &PipelineSettings) -> Result<Run, SimulationError> {
        let scenario = self.scenario;
        let problems = scenario.problems();
        if !problems.is_empty() {
            return Err(SimulationError::Scenario(problems));
        }
        let (mut random, timeline) = (Rng::with_seed(self.seed), Timeline::new(scenario));
        let mut arrivals = timeline.arrivals(random.fork()).peekable();
        let world = World {
            scenario,
            timeline: &timeline,
            clock: TestClock::manual().seeded(random.u64(..)),
            replicas: Vec::from_iter(
                (0..scenario.replicas.len()).map(|it| Service::new(&timeline, it, random.fork())),
            )
            .into(),
            turn: Cell::new(0),
            recorder: Recorder::new(scenario).into(),
        };
        // A real store keeps real time, and its quota is not a simulation's to spend.
        let settings = with_replicas(settings.clone().without_store(), scenario.replicas.len());
        let build = |_| settings.clone().build_with_clock("simulated", &world.clock);
        let clients: Result<Vec<_>, _> = (0..scenario.clients).map(build).collect();
        let clients = clients.map_err(SimulationError::Pipeline)?;
        let breakers = Breakers::of(&clients);
        let limits = Vec::from_iter(clients.iter().filter_map(Pipeline::adaptive_limit));

        let (mut executor, seconds) = (Executor::new(&world.clock), scenario.duration.as_secs());
        for second in 0..seconds {
            let end = Duration::from_secs(second + 1);
            while let Some(moment) = arrivals.next_if(|moment| *moment < end) {
                executor.run_until(moment)?;
                let client = random.u32(..scenario.clients) as usize;
                executor.start(world.call(&clients[client]))?;
            }
            executor.run_until(end)?;
            let mut recorder = world.recorder.borrow_mut();
            let second = recorder.end_second(second as usize);
            second.breakers = breakers.end_second(end);
            second.limit = (limits.iter().map(|it| it.metrics().limit))
                .filter(|limit| *limit < u32::MAX)
                .map(u64::from)
                .reduce(u64::add);
            (self.on_second)();
        }
        executor.run_until(Duration::from_secs(seconds + GRACE))?;
        drop(executor);
        Ok(world.recorder.into_inner().finish(scenario))
    }
}

impl World<'_> {
    async fn call(&self, client: &Pipeline) -> Result<(), SimulationError> {
        let arrived = self.clock.elapsed();
        (self.recorder.borrow_mut()).call(arrived, self.is_faulty(arrived));
        let mut call = client
            .prepare(|attempt| self.request(self.replica_for(&attempt)))
            .classify(classify)
            .repeatable(true);
        if let [(unit, amount), others @ ..] = &self.scenario.usage[..] {
            let add = |usage: Usage, (unit, amount): &(String, u32)| usage.and(unit, *amount);
            call = call.usage(&others.iter().fold(Usage::estimate(unit, *amount), add));
        }
        let (call, patience) = (pin!(call.run_held()), self.scenario.patience);
        let gives_up = pin!(self.clock.sleep(patience.unwrap_or(Duration::MAX)));
        let Either::Left((result, _)) = select(unless_endless(call), gives_up).await else {
            return Ok(());
        };
        let answered = self.clock.elapsed();
        match result? {
            Ok((stream, permit)) => {
                if stream.is_zero() {
                    permit.finish(Verdict::success());
                } else if !Box::pin(self.read(stream, permit)).await {
                    return Ok(());
                }
                let ended = self.clock.elapsed();
                (self.recorder.borrow_mut()).success(arrived, answered, ended);
            }
            Err(error) if error.attempts() == 0 => self.recorder.borrow_mut().rejection(),
            Err(_) => {}
        }
        Ok(())
    }

    fn replica_for(&self, attempt: &Attempt) -> usize {
        match attempt.endpoint() {
            Some(endpoint) => endpoint
                .name()
                .parse()
                .expect("replicas are named by their indices"),
            None => self
                .turn
                .replace((self.turn.get() + 1) % self.scenario.replicas.len()),
        }
    }

    /// Gives the length of the stream that follows the answer.
    async fn request(&self, replica: usize) -> io::Result<Duration> {
        let (now, timeout) = (self.clock.elapsed(), self.scenario.timeout);
        if !self.replicas.borrow_mut()[replica].connect(now) {
            self.clock.sleep(REFUSAL_TIME).await;
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        (self.recorder.borrow_mut()).request(replica, now, self.is_faulty(now));
        let answer = self.replicas.borrow_mut()[replica].request(now);
        let (wait, result) = match answer.filter(|answer| answer.at - now <= timeout) {
            Some(answer) if answer.is_success => (answer.at - now, Ok(answer.stream)),
            Some(answer) => (answer.at - now, Err(io::ErrorKind::Other)),
            None => (timeout, Err(io::ErrorKind::TimedOut)),
        };
        self.clock.sleep(wait).await;
        Ok(result?)
    }

    /// Returns whether the pipeline let the stream reach its end.
    async fn read(&self, mut left: Duration, mut permit: Permit) -> bool {
        while !left.is_zero() {
            let gap = left.min(ITEM_GAP);
            let (item, expiry) = (
                pin!(self.clock.sleep(gap)),
                poll_fn(|context| permit.poll_expiry(context)),
            );
            if let Either::Right(_) = select(item, expiry).await {
                return false;
            }
            permit.made_progress();
            left -= gap;
        }
        permit.finish(Verdict::success());
        true
    }

    fn is_faulty(&self, moment: Duration) -> bool {
        moment < self.scenario.duration && self.timeline.at(moment).is_faulty
    }
}

fn with_replicas(settings: PipelineSettings, count: usize) -> PipelineSettings {
    let balancer = settings
        .get_stages()
        .iter()
        .find_map(|stage| match stage.source() {
            StageSource::Balancer(balancer) => Some(balancer.clone()),
            _ => None,
        });
    let Some(balancer) = balancer else {
        return settings;
    };
    let written = balancer.get_endpoints();
    let replica = |index: usize| {
        let (weight, tier) = written
            .get(index)
            .map_or((1, 0), |it| (it.get_weight(), it.get_tier()));
        Endpoint::new(&index.to_string()).weight(weight).tier(tier)
    };
    settings.replace(Stage::from(balancer.endpoints((0..count).map(replica))))
}

fn classify(result: &io::Result<Duration>) -> Option<Verdict> {
    let kind = match result.as_ref().err()?.kind() {
        io::ErrorKind::ConnectionRefused => {
            return Some(Verdict::failure().with_kind("io").without_effect());
        }
        io::ErrorKind::TimedOut => "timeout",
        _ => "http-5xx",
    };
    Some(Verdict::failure().with_kind(kind))
}

impl fmt::Debug for Simulation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("scenario", &self.scenario)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
