//! Scenarios drawn at random, to find those in which a pipeline does harm.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::{Fault, Scenario, Summary};

type Story = fn(&mut Draw);

/// Each is drawn in turn, so any dozen scenarios in a row have one of every kind.
const STORIES: [(&str, &str, Story); 12] = [
    ("healthy", "Nothing goes wrong.", Draw::healthy),
    ("slow", "Healthy answers take seconds.", Draw::slow),
    (
        "shifting",
        "Latency moves up and down, with room to spare.",
        Draw::shifting,
    ),
    (
        "surge",
        "Traffic jumps, and the service can take it.",
        Draw::surge,
    ),
    (
        "burst",
        "Brief bursts queue, and callers can wait.",
        Draw::burst,
    ),
    ("streams", "Some answers are long streams.", Draw::streams),
    (
        "flaky",
        "Some requests fail, whatever the load.",
        Draw::flaky,
    ),
    ("stuck", "Some requests are never answered.", Draw::stuck),
    (
        "outages",
        "Every request fails or hangs for a while.",
        Draw::outages,
    ),
    (
        "overload",
        "More calls arrive than the service can take.",
        Draw::overload,
    ),
    ("storm", "Most of the workers stop.", Draw::storm),
    (
        "shedding",
        "An overloaded service refuses requests, at a cost.",
        Draw::shedding,
    ),
];

impl Scenario {
    /// A scenario drawn at random. The same seed and number always give the same one.
    ///
    /// ```
    /// use seawall::PipelineSettings;
    /// use seawall_simulate::{Baseline, Scenario, Simulation};
    ///
    /// let scenario = Scenario::drawn(7, 1);
    /// let run = |settings| Simulation::new(&scenario).run(&settings).unwrap().summary;
    /// let (guarded, bare) = (run(PipelineSettings::standard()), run(Baseline::Bare.settings()));
    /// assert_eq!(guarded.harm(&bare), None);
    /// ```
    pub fn drawn(seed: u64, number: u32) -> Self {
        let (kind, description, story) = STORIES[number as usize % STORIES.len()];
        let mut draw = Draw {
            random: Rng::with_seed(Rng::with_seed(seed).u64(..) ^ u64::from(number)).fork(),
            scenario: Self::default(),
        };
        story(&mut draw);
        Self {
            name: format!("{kind}-{seed}-{number}"),
            description: description.to_owned(),
            ..draw.scenario
        }
    }
}

impl Summary {
    /// The share of calls that it served fewer of than `bare` did, if that is more than the price of
    /// protection: a thousandth of the calls, and a third of those that `bare` lost too, up to 2%.
    pub fn harm(&self, bare: &Self) -> Option<f64> {
        let allowance = 0.001 + ((1.0 - bare.success_rate) / 3.0).min(0.019);
        Some(bare.success_rate - self.success_rate).filter(|lost| *lost > allowance)
    }
}

struct Draw {
    random: Rng,
    scenario: Scenario,
}

impl Draw {
    /// Every factor of the range is as likely as any other.
    fn between(&mut self, range: Range<f64>) -> f64 {
        range.start * (range.end / range.start).powf(self.random.f64())
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Whole milliseconds, so that a file can say it exactly.
    fn times(&mut self, time: Duration, factor: Range<f64>) -> Duration {
        Duration::from_millis((time.as_secs_f64() * 1000.0 * self.between(factor)).round() as u64)
    }

    /// A service that is `load` busy, and callers who would wait for nearly any of its answers.
    fn service(&mut self, rate: Range<f64>, millis: Range<f64>, load: f64) {
        let (rate, latency) = (
            self.between(rate).round(),
            self.times(Duration::from_millis(1), millis),
        );
        let mut usual = self.scenario.usual.clone();
        (usual.rate, usual.latency, usual.workers) = (rate, latency, 1);
        let mut slowest = latency * 2;
        match self
            .random
            .u8(..if latency.as_millis() < 100 { 4 } else { 2 })
        {
            2 => {
                (usual.slow_rate, usual.slow_latency) = (
                    self.one_of(&[2.0, 10.0, 20.0]),
                    self.times(latency, 4.0..20.0),
                );
                slowest = usual.slow_latency;
            }
            3 => {
                usual.p99_latency = self.times(latency, 2.0..10.0);
                slowest = usual.p99_latency * 2;
            }
            _ => usual.jitter = self.one_of(&[5.0, 20.0, 50.0, 90.0]),
        }
        usual.workers =
            (rate / usual.capacity() / load).ceil() as u32 + if load < 0.6 { 20 } else { 0 };
        self.scenario.usual = usual;
        self.scenario.clients = self.one_of(&[1, 1, 3, 10]);
        self.scenario.timeout = self
            .times(slowest, 2.5..8.0)
            .max(Duration::from_millis(200));
        if self.random.u8(..4) == 0 {
            self.scenario.patience = Some(self.scenario.timeout);
            self.scenario.timeout = Duration::from_secs(60);
        }
    }

    fn fault(&mut self, from: u64, seconds: u64) -> &mut Fault {
        let span = Duration::from_secs(from)..Duration::from_secs(from + seconds);
        self.scenario.faults.push_mut(Fault::during(span))
    }

    fn wait_for(&mut self, timeout: Duration) {
        (self.scenario.timeout, self.scenario.patience) = (timeout, None);
    }

    fn healthy(&mut self) {
        let load = self.one_of(&[0.3, 0.5, 0.8]);
        self.service(5.0..1000.0, 2.0..400.0, load);
    }

    fn slow(&mut self) {
        self.service(2.0..50.0, 1000.0..5000.0, 0.3);
        self.wait_for(Duration::from_secs(60));
    }

    fn shifting(&mut self) {
        self.service(20.0..600.0, 5.0..50.0, 0.03);
        self.wait_for(Duration::from_secs(5));
        let (step, climbs) = (self.one_of(&[2, 5, 15]), self.one_of(&[1, 1, 5]));
        let mut latency = self.scenario.usual.latency;
        for (index, from) in (10..110).step_by(step).enumerate() {
            latency = match index % (climbs + 1) {
                turn if turn == climbs => self.scenario.usual.latency,
                _ if climbs > 1 => self.times(latency, 1.3..1.8),
                _ => self.times(latency, 2.0..10.0),
            };
            self.fault(from, step as u64).latency = Some(latency);
        }
    }

    fn surge(&mut self) {
        self.service(500.0..2000.0, 10.0..300.0, 0.5);
        let peak = self.scenario.usual.rate;
        self.scenario.usual.rate = (peak / self.between(5.0..50.0)).round();
        for from in [30, 80] {
            self.fault(from, 10).rate = Some(peak);
        }
    }

    fn burst(&mut self) {
        self.service(100.0..600.0, 10.0..100.0, 0.6);
        self.wait_for(Duration::from_secs(8));
        for from in [20, 50, 80] {
            let rate = (self.scenario.usual.capacity() * self.between(1.3..3.0)).round();
            self.fault(from, 1).rate = Some(rate);
        }
    }

    fn streams(&mut self) {
        self.service(5.0..200.0, 10.0..500.0, 0.4);
        self.scenario.usual.stream_rate = self.one_of(&[5.0, 50.0, 100.0]);
        self.scenario.usual.stream_duration = Duration::from_secs(self.random.u64(5..50));
        if self.random.bool() {
            self.fault(40, 20).failure_rate = Some(100.0);
        }
    }

    fn flaky(&mut self) {
        self.service(10.0..600.0, 5.0..300.0, 0.3);
        self.fault(20, 80).failure_rate = Some(self.one_of(&[10.0, 30.0, 50.0, 65.0, 80.0]));
        self.maybe_fail_quickly();
    }

    fn stuck(&mut self) {
        self.service(10.0..600.0, 5.0..100.0, 0.3);
        self.fault(20, 80).hang_rate = Some(self.one_of(&[1.0, 5.0, 20.0, 50.0]));
    }

    fn outages(&mut self) {
        self.service(10.0..600.0, 5.0..100.0, 0.3);
        let (hangs, is_long) = (self.random.bool(), self.random.bool());
        for &from in if is_long { &[30][..] } else { &[15, 45, 80] } {
            let seconds = self.random.u64(if is_long { 30..60 } else { 1..6 });
            let fault = self.fault(from, seconds);
            *(if hangs {
                &mut fault.hang_rate
            } else {
                &mut fault.failure_rate
            }) = Some(100.0);
        }
        self.maybe_fail_quickly();
    }

    fn maybe_fail_quickly(&mut self) {
        self.scenario.usual.failure_latency = Duration::from_millis(self.one_of(&[0, 1]));
    }

    fn overload(&mut self) {
        self.service(300.0..1000.0, 10.0..100.0, 1.0);
        self.scenario.clients = self.one_of(&[1, 3, 10, 50]);
        let (capacity, from) = (self.scenario.usual.capacity(), self.one_of(&[0, 20]));
        self.scenario.usual.rate = (capacity / 2.0).round();
        self.fault(from, 100 - from).rate = Some((capacity * self.between(1.3..4.0)).round());
    }

    fn storm(&mut self) {
        self.service(300.0..1000.0, 15.0..100.0, 0.75);
        let workers = f64::from(self.scenario.usual.workers) * self.between(0.2..0.5);
        let seconds = self.random.u64(10..40);
        self.fault(30, seconds).workers = Some(workers.ceil() as u32);
    }

    fn shedding(&mut self) {
        self.overload();
        self.scenario.clients = self.one_of(&[1, 3, 10]);
        self.scenario.usual.max_queue = self.scenario.usual.workers * self.one_of(&[0, 1, 3]);
        self.scenario.usual.refusal_cost = self.times(self.scenario.usual.latency, 0.05..0.2);
    }
}
