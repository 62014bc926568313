//! A circuit breaker's link: it votes, follows the fleet, and passes on an operator's commands.
//!
//! No call waits for it. While the fleet is open, only the node that holds the trial may probe. Its
//! success closes the nodes that the fleet had opened, and frees the rest to run their own trials.

mod trial;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use seawall::BreakerState::{self, Closed, Disabled, ForcedOpen, HalfOpen, MetricsOnly, Open};
use seawall::CircuitBreakerSettings;
use seawall::fleet::{BreakerLink, BreakerMember, Cause, Change};

use crate::link::{FOREVER, Link, LinkState, Protocol, Reply, Request, Topic, micros, script};
use trial::Trial;

/// The store holds a state as its position in this list, counted from 1.
const STATES: [BreakerState; 6] = [Closed, Open, HalfOpen, ForcedOpen, Disabled, MetricsOnly];

fn number_of(state: BreakerState) -> u64 {
    let index = STATES.iter().position(|each| *each == state);
    index.map_or(0, |index| index as u64 + 1)
}

const SHORTEST_VOTE: Duration = Duration::from_secs(1);

fn vote_ends(now: Instant, wait: Duration) -> Instant {
    now + SHORTEST_VOTE.max(wait.min(FOREVER) * 2)
}

pub(crate) struct BreakerProtocol {
    member: BreakerMember,
    open_wait: Duration,
    has_ramp: bool,
    /// The serial number of the latest change, since threads may report changes out of order.
    serial: u64,
    /// While this is set, another node's successful trial does not close this breaker.
    opened_by_own_calls: bool,
    votes_until: Option<Instant>,
    trial: Trial,
    trial_result: Option<TrialResult>,
    command: Option<Command>,
    /// The number of commands given on this node. A transition that is still queued is skipped if
    /// this has changed since.
    commands: Arc<AtomicU64>,
    /// `None` until the store's first reply.
    fleet: Option<FleetState>,
    has_unsent_changes: bool,
}

/// What the store said in its latest reply. Each time is on its clock, and zero if there is none.
#[derive(Clone, Copy, Default)]
struct FleetState {
    joined_at: u64,
    opened_at: u64,
    closed_at: u64,
    commanded_at: u64,
    commanded_state: u64,
}

/// How this node's trial for the fleet ended.
#[derive(Clone, Copy)]
struct TrialResult {
    at: Instant,
    opening: u64,
    /// The next wait, if it failed.
    wait: Option<Duration>,
}

/// An operator's command that the store has not acknowledged yet.
#[derive(Clone, Copy)]
struct Command {
    at: Instant,
    serial: u64,
    state: BreakerState,
}

impl BreakerProtocol {
    pub fn new(member: BreakerMember, settings: &CircuitBreakerSettings) -> Self {
        Self {
            member,
            open_wait: settings.get_open_wait(),
            has_ramp: settings.get_ramp_up().is_some(),
            serial: 0,
            opened_by_own_calls: false,
            votes_until: None,
            trial: Trial::default(),
            trial_result: None,
            command: None,
            commands: Arc::default(),
            fleet: None,
            has_unsent_changes: false,
        }
    }

    /// Whether the fleet is open, and the store can say who probes.
    fn shares_trial(&self, link: &LinkState) -> bool {
        self.fleet.is_some_and(|fleet| fleet.opened_at > 0) && !link.is_degraded
    }

    fn record_change(&mut self, change: &Change, link: &LinkState) {
        let (at, serial, state) = (link.now, change.serial, change.to);
        let is_latest = serial > self.serial;
        self.serial = self.serial.max(serial);
        match change.cause {
            Cause::Operator if self.command.is_none_or(|last| last.serial < serial) => {
                self.command = Some(Command { at, serial, state });
                self.commands.fetch_add(1, Relaxed);
                self.withdraw_vote_and_trial();
            }
            Cause::Calls if is_latest && state != HalfOpen => self.record_result(change, link),
            _ => return,
        }
        self.has_unsent_changes = true;
    }

    fn record_result(&mut self, change: &Change, link: &LinkState) {
        let wait = change.wait.map(|wait| wait.min(FOREVER));
        let opening = self.fleet.map_or(0, |fleet| fleet.opened_at);
        let has_probed = mem::take(&mut self.trial.has_probed);
        // A recovery always counts, or a fleet whose nodes all closed alone would stay open.
        let ends_trial = opening > 0 && (has_probed || change.to == Closed);
        if !ends_trial && change.from == HalfOpen && self.shares_trial(link) {
            // A trial that ran out of time while another node probed has shown nothing.
            return;
        }
        let at = link.now;
        self.trial_result = ends_trial.then_some(TrialResult { at, opening, wait });
        self.trial.give_up();
        self.opened_by_own_calls = wait.is_some();
        self.votes_until = wait.map(|wait| vote_ends(link.now, wait));
    }

    /// A shorter wait also cuts short the vote and the trial's result that the old one produced.
    fn set_open_wait(&mut self, wait: Duration, now: Instant) {
        if wait < mem::replace(&mut self.open_wait, wait) {
            self.votes_until = (self.votes_until).map(|until| until.min(vote_ends(now, wait)));
            if let Some(trial_result) = &mut self.trial_result {
                trial_result.wait = trial_result.wait.map(|next| next.min(wait));
            }
        }
    }

    fn withdraw_vote_and_trial(&mut self) {
        (self.opened_by_own_calls, self.votes_until) = (false, None);
        self.trial = Trial::default();
    }

    /// A job that moves the local breaker to `to`, if it is then in one of the states `from`.
    fn transition(&self, to: BreakerState, from: &'static [BreakerState]) -> impl FnOnce() + use<> {
        let (member, commands) = (self.member.clone(), Arc::clone(&self.commands));
        let given = commands.load(Relaxed);
        move || {
            if commands.load(Relaxed) == given {
                member.move_to(to, from);
            }
        }
    }

    /// Applies an operator's command from another node, and returns whether it did. Of the commands
    /// from before it joined, a node applies only forced open, disabled and metrics only.
    fn apply_command(&mut self, fleet: FleetState, link: &mut LinkState) -> bool {
        let state = STATES.get((fleet.commanded_state as usize).wrapping_sub(1));
        let lasts = |state: &&_| matches!(state, ForcedOpen | Disabled | MetricsOnly);
        let state = state.filter(|state| lasts(state) || fleet.commanded_at > fleet.joined_at);
        let Some(&state) = state.filter(|_| self.command.is_none()) else {
            return false;
        };
        self.withdraw_vote_and_trial();
        link.notify(Topic::Command, self.transition(state, &STATES));
        true
    }

    fn follow_fleet(&mut self, before: FleetState, fleet: FleetState, link: &mut LinkState) {
        let has_closed = fleet.closed_at > before.closed_at && self.fleet.is_some();
        if has_closed {
            self.votes_until = None;
        }
        let was_commanded =
            fleet.commanded_at > before.commanded_at && self.apply_command(fleet, link);
        if fleet.opened_at != before.opened_at {
            self.trial.has_probed = false;
        }
        if fleet.opened_at == 0 {
            self.trial = Trial::default();
            if has_closed && !was_commanded && !self.opened_by_own_calls && self.command.is_none() {
                let to = if self.has_ramp { HalfOpen } else { Closed };
                link.notify(Topic::Opening, self.transition(to, &[Open, HalfOpen]));
            }
        } else if fleet.opened_at != before.opened_at && self.command.is_none() {
            link.notify(Topic::Opening, self.transition(Open, &[Closed, HalfOpen]));
        }
    }
}

impl Protocol for BreakerProtocol {
    const KIND: &str = "breaker";
    const HEARTBEAT: Duration = Duration::from_millis(400);

    fn keys(&self) -> Vec<String> {
        ["state", "votes", "order"].map(String::from).into()
    }

    fn is_idle(&self, link: &LinkState) -> bool {
        let is_voting = self.votes_until.is_some_and(|until| link.now < until);
        self.fleet.is_some_and(|fleet| fleet.opened_at == 0) && !is_voting && self.command.is_none()
    }

    /// An operator's command is a closing too.
    fn watched_fields(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("opened", 0),
            ("closed", self.fleet.unwrap_or_default().closed_at),
        ]
    }

    fn next_request_at(&self, link: &LinkState) -> Option<Instant> {
        self.has_unsent_changes.then_some(link.now)
    }

    fn next_request(&mut self, link: &mut LinkState) -> Request {
        let (now, fleet) = (link.now, self.fleet.unwrap_or_default());
        self.has_unsent_changes = false;
        let wait = self.trial_result.and_then(|it| it.wait);
        let trial_result = self
            .trial_result
            .map_or([0, 0], |it| [1 + u64::from(it.wait.is_some()), it.opening]);
        let command = self.command.map_or([0, 0], |command| {
            [number_of(command.state), micros(now - command.at)]
        });
        let mut numbers = vec![
            (link.settings().quorum * 1e4) as u64,
            link.nodes.into(),
            micros(wait.unwrap_or(self.open_wait)),
            self.votes_until.map_or(0, |until| micros(until - now)),
            fleet.closed_at,
            (self.trial.renew(now) && !link.is_leaving).into(),
        ];
        numbers.extend([trial_result, command].concat());
        numbers.extend([fleet.commanded_state, fleet.commanded_at]);
        numbers.extend([fleet.joined_at, micros(self.open_wait)]);
        Request {
            script: script!("breaker.lua"),
            numbers,
        }
    }

    fn handle_reply(&mut self, reply: &mut Reply, link: &mut LinkState) {
        let (stores_time, before) = (reply.number(), self.fleet.unwrap_or_default());
        let fleet = FleetState {
            joined_at: self.fleet.map_or(stores_time, |fleet| fleet.joined_at),
            commanded_at: reply.number(),
            commanded_state: reply.number(),
            opened_at: reply.number(),
            closed_at: reply.number(),
        };
        let held_until = (reply.flag()).then(|| link.sent_at + link.settings().lease);
        self.trial.update(held_until, reply.flag(), link.now);
        self.trial_result = self.trial_result.filter(|it| it.at > link.sent_at);
        let acknowledged = self.command.take_if(|command| command.at <= link.sent_at);
        // The node skips its own command, as its calls may have opened the breaker again since.
        if acknowledged.is_none_or(|command| number_of(command.state) != fleet.commanded_state) {
            self.follow_fleet(before, fleet, link);
        }
        // The store ignores a vote that was sent before its first reply, or before this node knew
        // of the latest closing. Such a vote has to be sent again.
        let was_ignored = self.fleet.is_none() || fleet.closed_at != before.closed_at;
        self.has_unsent_changes |= was_ignored && self.votes_until.is_some();
        self.fleet = Some(fleet);
    }
}

impl BreakerLink for Link<BreakerProtocol> {
    fn reconfigure(&self, settings: &CircuitBreakerSettings) {
        self.with(|breaker, link| {
            breaker.set_open_wait(settings.get_open_wait(), link.now);
            breaker.has_ramp = settings.get_ramp_up().is_some();
        });
    }

    fn hear(&self, change: &Change) {
        self.with(|breaker, link| breaker.record_change(change, link));
    }

    fn may_probe(&self) -> bool {
        self.with(|breaker, link| {
            if !breaker.shares_trial(link) {
                return true;
            }
            breaker.has_unsent_changes |= !breaker.trial.is_claimed();
            breaker.trial.try_probe(link.now)
        })
    }
}
