//! Every decision that a breaker makes. It is handed the time, and runs no user code.

mod results;
mod timed;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use fastrand::Rng;

use super::BreakerState::{self, Closed, Disabled, ForcedOpen, HalfOpen, MetricsOnly, Open};
use super::Window;
use super::outage::Outage;
use super::settings::Values;
use super::thresholds::Exceeded;
use super::window::{Counts, Results, Sample};
use crate::base::Nanos;
use crate::observe::EventKind;
use crate::policies::Step;

/// A trial with no limit never ends if its key is abandoned, and such keys would fill their table.
const ENDLESS_TRIAL_KEPT: Nanos = Nanos(60 * Nanos::SECOND.0);

#[derive(Debug)]
pub(super) struct Machine {
    pub settings: Arc<Values>,
    pub state: BreakerState,
    /// Grows with each state, so that a late result cannot decide a later one.
    pub generation: u64,
    /// Never goes back, although threads hand in their readings out of order.
    pub now: Nanos,
    entered_at: Nanos,
    /// It reads as open until then, although its own wait is over.
    held_by_fleet_until: Nanos,
    results: Results,
    /// Rates are reported from this many calls on.
    pub minimum: u64,
    /// The openings since it last closed, and the wait of the latest.
    opening: Step,
    trial: Trial,
    /// The generation of the last opening that results caused, and how many probes in a row have
    /// succeeded since. They may be spread over several trials, if calls are long or rare.
    recovery: (u64, u32),
    outage: Outage,
    announced: Exceeded,
    /// How many calls that have not been counted yet started at each moment.
    hanging: BTreeMap<Nanos, u32>,
    random: Rng,
    /// It has been told which state to be in, since it was built.
    was_moved: bool,
    /// A whole trial has passed without a call, and none has come since.
    is_idle: bool,
    /// A state has begun whose refusals count from zero.
    pub has_started_afresh: bool,
    pub events: Vec<(Nanos, EventKind)>,
}

/// Progress in the half-open state.
#[derive(Debug, Default)]
struct Trial {
    probes_taken: u32,
    /// Every result so far. During a ramp, the window may be too short to hold enough of them.
    finished: Counts,
    /// Each call adds the ramp's current share, and each whole one admits a call.
    ramp_credit: f64,
    is_ramp_over: bool,
}

impl Machine {
    pub fn new(settings: Arc<Values>, now: Nanos, random: Rng) -> Self {
        let mut machine = Self {
            state: Closed,
            generation: 1,
            now,
            entered_at: now,
            held_by_fleet_until: Nanos::ZERO,
            results: Results::new(settings.window),
            minimum: settings.minimum_in(settings.window),
            opening: Step::default(),
            trial: Trial::default(),
            recovery: (0, 0),
            outage: Outage::default(),
            announced: Exceeded::default(),
            hanging: BTreeMap::new(),
            random,
            was_moved: false,
            is_idle: false,
            has_started_afresh: false,
            events: Vec::new(),
            settings,
        };
        machine.transition_to(machine.settings.initial_state);
        machine.was_moved = false;
        machine.events.clear();
        machine
    }

    pub fn counts(&self) -> Counts {
        self.results.counts()
    }

    /// The first moment at which a call may be admitted.
    pub fn refuses_until(&self) -> Nanos {
        match self.state {
            Open if self.settings.automatic_half_open == Some(true) => self.end_of_wait(),
            Open => (self.outage.next_probe).unwrap_or(self.end_of_wait() + Nanos(1)),
            ForcedOpen => Nanos::NEVER,
            _ => Nanos::ZERO,
        }
    }

    /// The state that users are shown. An open breaker that would admit a probe is as good as half-open.
    /// Making that transition with no call would start a trial, which would expire unused.
    pub fn shown_state(&self) -> BreakerState {
        match self.state {
            Open if self.now < self.held_by_fleet_until => Open,
            Open if self.settings.automatic_half_open.is_none() && self.is_probing() => HalfOpen,
            state => state,
        }
    }

    /// The fleet has given the probe to another node, or has a longer wait. It does not say for how long.
    pub fn hold_for_fleet(&mut self) {
        self.held_by_fleet_until = self.now + Nanos::SECOND;
    }

    pub fn has_probe_left(&self) -> bool {
        self.state != HalfOpen
            || self.settings.ramp_up.is_some()
            || self.trial.probes_taken < self.settings.probes
    }

    /// Until when any call can be refused without asking the machine.
    pub fn refuses_all_until(&self) -> Nanos {
        match self.outage.next_probe {
            Some(_) if !self.outage.holds_for_all() => Nanos::ZERO,
            _ => self.refuses_until(),
        }
    }

    /// Until when it has state that a new breaker would lack. Without callers, one that goes
    /// half-open by itself would cycle for ever, so only its first idle trial counts.
    pub fn kept_until(&self) -> Nanos {
        match self.state {
            Open => self.refuses_until().max(self.end_of_wait() + Nanos(1)),
            HalfOpen if !self.is_idle => {
                let trial = self.longest_trial().finite().unwrap_or(ENDLESS_TRIAL_KEPT);
                self.entered_at + trial + Nanos(1)
            }
            ForcedOpen | Disabled | MetricsOnly if self.was_moved => Nanos::NEVER,
            _ => Nanos::ZERO,
        }
    }

    pub fn is_failing(&self) -> bool {
        self.outage.has_begun()
    }

    /// The length of the latest opening.
    pub fn latest_wait(&self) -> Nanos {
        self.opening.previous
    }

    /// Whether a call that it admitted now would be a probe.
    pub fn is_probing(&self) -> bool {
        matches!(self.state, Open | HalfOpen) && self.now >= self.refuses_until()
    }

    fn end_of_wait(&self) -> Nanos {
        (self.entered_at + self.opening.previous).min(Nanos::NEVER - Nanos(2))
    }

    /// Until when quick successes cannot change its state, and so can be counted later.
    pub fn may_defer_successes_until(&self) -> Option<Nanos> {
        let may_defer =
            matches!(self.state, Closed | MetricsOnly) && self.counts().calls >= self.minimum;
        may_defer.then(|| self.results.steady_until(self.now))
    }

    pub fn add_deferred_successes(&mut self, at: Nanos, count: u64) {
        self.results.add(at, Sample::default(), count);
        if self.state == Closed {
            self.outage.end();
        }
    }

    /// For a call that is `allowed` so long by its deadline.
    pub fn admit(&mut self, allowed: Nanos) -> bool {
        self.is_idle = false;
        if self.outage.next_probe.is_some() {
            return self
                .outage
                .admit(allowed, self.settings.probe_interval().into(), self.now);
        }
        if self.now < self.refuses_until() {
            return false;
        }
        if self.state == Open {
            self.enter(HalfOpen);
        }
        let is_admitted = self.state != HalfOpen || self.take_probe();
        if is_admitted && self.watches_calls() {
            *self.hanging.entry(self.now).or_default() += 1;
        }
        is_admitted
    }

    pub fn watches_calls(&self) -> bool {
        self.settings.count_hanging_calls && self.state != Disabled
    }

    fn take_probe(&mut self) -> bool {
        let trial = &mut self.trial;
        let Some(ramp) = self.settings.ramp_up else {
            let is_free = trial.probes_taken < self.settings.probes;
            trial.probes_taken += u32::from(is_free);
            return is_free;
        };
        let elapsed = (self.now - self.entered_at).duration();
        trial.ramp_credit += elapsed.div_duration_f64(ramp).min(1.0);
        let is_due = trial.ramp_credit >= 1.0;
        trial.ramp_credit -= f64::from(u8::from(is_due));
        is_due
    }

    /// Returns `false` if the call has already been counted, as hanging.
    pub fn stop_watching(&mut self, started: Nanos) -> bool {
        let Entry::Occupied(mut calls) = self.hanging.entry(started) else {
            return false;
        };
        *calls.get_mut() -= 1;
        if *calls.get() == 0 {
            calls.remove();
        }
        true
    }

    pub fn transition_to(&mut self, state: BreakerState) {
        if state != self.state {
            (self.was_moved, self.is_idle) = (true, false);
            self.enter(state);
        }
    }

    pub fn reset(&mut self) {
        self.enter(Closed);
        self.announce(EventKind::Reset);
    }

    /// Returns the old settings, which hold user code.
    pub fn reconfigure(&mut self, settings: Arc<Values>) -> Arc<Values> {
        let before = std::mem::replace(&mut self.settings, settings);
        if self.settings.probe_interval().is_none() {
            self.outage.next_probe = None;
        }
        if self.state == Open {
            self.shorten_wait();
        } else {
            let window = self.window();
            self.results.reshape(window, self.now);
            self.set_time(self.now);
            self.minimum = self.settings.minimum_in(window);
        }
        if self.state == HalfOpen {
            // There may be no probe left to finish the trial.
            let finished = u32::try_from(self.trial.finished.calls).unwrap_or(u32::MAX);
            self.trial.probes_taken = self.trial.probes_taken.max(finished);
            self.judge_trial();
        }
        self.advance(self.now);
        before
    }

    fn window(&self) -> Window {
        match (self.state, self.settings.ramp_up) {
            (HalfOpen, None) => Window::Calls(self.settings.probes),
            _ => self.settings.window,
        }
    }

    fn enter(&mut self, to: BreakerState) {
        let from = std::mem::replace(&mut self.state, to);
        self.generation += 1;
        self.entered_at = self.now;
        self.trial = Trial::default();
        self.outage.end();
        if (from, to) != (Open, HalfOpen) {
            self.recovery = (self.generation - u64::from(to == HalfOpen), 0);
        }
        self.announced = Exceeded::default();
        self.hanging.clear();
        match to {
            Open => self.start_wait(),
            HalfOpen => {}
            _ => self.opening = Step::default(),
        }
        // An open breaker goes on showing the results that opened it.
        if to != Open {
            self.results = Results::new(self.window());
            self.minimum = self.settings.minimum_in(self.window());
            self.has_started_afresh = true;
        }
        if from != to {
            self.announce(EventKind::StateChanged { from, to });
        }
        // A backoff can give a wait of zero, for which no alarm would be in time.
        if to == Open && self.next_transition() <= self.now {
            self.enter(HalfOpen);
        }
    }

    fn start_wait(&mut self) {
        self.opening.first = self.settings.open_wait().into();
        self.opening.number = self.opening.number.saturating_add(1);
        let backoff = &self.settings.open_backoff;
        self.opening.previous = backoff.wait(self.opening, None, || self.random.f64());
    }

    /// Keeps the wait within the longest that the settings could give, so that a mistake can be undone.
    fn shorten_wait(&mut self) {
        self.opening.first = self.settings.open_wait().into();
        let longest = self.settings.open_backoff.longest(self.opening);
        let waited = self.now - self.entered_at;
        self.opening.previous = self.opening.previous.min(longest.max(waited));
    }

    pub fn announce(&mut self, kind: EventKind) {
        self.events.push((self.now, kind));
    }
}
