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

use crate::link::{Errand, FOREVER, Link, Party, Question, Reply, Scene, Topic, micros, script};
use trial::Trial;

/// The store knows a state by its place here, counted from 1.
const STATES: [BreakerState; 6] = [Closed, Open, HalfOpen, ForcedOpen, Disabled, MetricsOnly];

fn number_of(state: BreakerState) -> u64 {
    let place = STATES.iter().position(|each| *each == state);
    place.map_or(0, |place| place as u64 + 1)
}

const SHORTEST_VOTE: Duration = Duration::from_secs(1);

fn vote_ends(now: Instant, wait: Duration) -> Instant {
    now + SHORTEST_VOTE.max(wait.min(FOREVER) * 2)
}

pub(crate) struct Breaker {
    member: BreakerMember,
    open_wait: Duration,
    has_ramp: bool,
    /// That of the latest change, since threads may report theirs out of order.
    serial: u64,
    /// Its own calls opened it, so another node's success does not close it.
    has_evidence: bool,
    votes_until: Option<Instant>,
    trial: Trial,
    verdict: Option<Verdict>,
    command: Option<Command>,
    /// How many this node's operator has given. Each overrules the moves that are still held up.
    commands: Arc<AtomicU64>,
    /// `None` until the store's first reply.
    fleet: Option<Fleet>,
    has_news: bool,
}

/// What the store said in its latest reply. Each time is on its clock, and zero if there is none.
#[derive(Clone, Copy, Default)]
struct Fleet {
    joined: u64,
    opened: u64,
    closed: u64,
    ordered: u64,
    order: u64,
}

/// How this node's trial for the fleet ended.
#[derive(Clone, Copy)]
struct Verdict {
    at: Instant,
    opening: u64,
    /// The next wait, if it failed.
    wait: Option<Duration>,
}

/// An operator's, which the store has not heard yet.
#[derive(Clone, Copy)]
struct Command {
    at: Instant,
    serial: u64,
    state: BreakerState,
}

impl Breaker {
    pub fn new(member: BreakerMember, settings: &CircuitBreakerSettings) -> Self {
        Self {
            member,
            open_wait: settings.get_open_wait(),
            has_ramp: settings.get_ramp_up().is_some(),
            serial: 0,
            has_evidence: false,
            votes_until: None,
            trial: Trial::default(),
            verdict: None,
            command: None,
            commands: Arc::default(),
            fleet: None,
            has_news: false,
        }
    }

    /// Whether the fleet is open, and the store can say who probes.
    fn must_take_turns(&self, scene: &Scene) -> bool {
        self.fleet.is_some_and(|fleet| fleet.opened > 0) && !scene.is_degraded
    }

    fn note(&mut self, change: &Change, scene: &Scene) {
        let (at, serial, state) = (scene.now, change.serial, change.to);
        let is_latest = serial > self.serial;
        self.serial = self.serial.max(serial);
        match change.cause {
            Cause::Operator if self.command.is_none_or(|last| last.serial < serial) => {
                self.command = Some(Command { at, serial, state });
                self.commands.fetch_add(1, Relaxed);
                self.withdraw();
            }
            Cause::Calls if is_latest && state != HalfOpen => self.note_result(change, scene),
            _ => return,
        }
        self.has_news = true;
    }

    fn note_result(&mut self, change: &Change, scene: &Scene) {
        let wait = change.wait.map(|wait| wait.min(FOREVER));
        let opening = self.fleet.map_or(0, |fleet| fleet.opened);
        let has_probed = mem::take(&mut self.trial.has_probed);
        // A recovery always counts, or a fleet whose nodes all closed alone would stay open.
        let is_verdict = opening > 0 && (has_probed || change.to == Closed);
        if !is_verdict && change.from == HalfOpen && self.must_take_turns(scene) {
            // A trial that ran out of time while another node probed has shown nothing.
            return;
        }
        let at = scene.now;
        self.verdict = is_verdict.then_some(Verdict { at, opening, wait });
        self.trial.give_up();
        self.has_evidence = wait.is_some();
        self.votes_until = wait.map(|wait| vote_ends(scene.now, wait));
    }

    /// Takes a new wait. A shorter one also bounds what the old one has left behind.
    fn set_open_wait(&mut self, wait: Duration, now: Instant) {
        if wait < mem::replace(&mut self.open_wait, wait) {
            self.votes_until = (self.votes_until).map(|until| until.min(vote_ends(now, wait)));
            if let Some(verdict) = &mut self.verdict {
                verdict.wait = verdict.wait.map(|next| next.min(wait));
            }
        }
    }

    fn withdraw(&mut self) {
        (self.has_evidence, self.votes_until) = (false, None);
        self.trial = Trial::default();
    }

    fn errand(&self, topic: Topic, to: BreakerState, from: &'static [BreakerState]) -> Errand {
        let (member, commands) = (self.member.clone(), Arc::clone(&self.commands));
        let given = commands.load(Relaxed);
        Errand::new(topic, move || {
            if commands.load(Relaxed) == given {
                member.move_to(to, from);
            }
        })
    }

    /// Returns whether it did. A newcomer obeys a state that lasts, but not a past command to move.
    fn obey(&mut self, fleet: Fleet, scene: &mut Scene) -> bool {
        let state = STATES.get((fleet.order as usize).wrapping_sub(1));
        let lasts = |state: &&_| matches!(state, ForcedOpen | Disabled | MetricsOnly);
        let state = state.filter(|state| lasts(state) || fleet.ordered > fleet.joined);
        let Some(&state) = state.filter(|_| self.command.is_none()) else {
            return false;
        };
        self.withdraw();
        (scene.errands).push(self.errand(Topic::Order, state, &STATES));
        true
    }

    fn follow(&mut self, before: Fleet, fleet: Fleet, scene: &mut Scene) {
        let has_closed = fleet.closed > before.closed && self.fleet.is_some();
        if has_closed {
            self.votes_until = None;
        }
        let has_obeyed = fleet.ordered > before.ordered && self.obey(fleet, scene);
        if fleet.opened != before.opened {
            self.trial.has_probed = false;
        }
        if fleet.opened == 0 {
            self.trial = Trial::default();
            if has_closed && !has_obeyed && !self.has_evidence && self.command.is_none() {
                let to = if self.has_ramp { HalfOpen } else { Closed };
                (scene.errands).push(self.errand(Topic::Opening, to, &[Open, HalfOpen]));
            }
        } else if fleet.opened != before.opened && self.command.is_none() {
            (scene.errands).push(self.errand(Topic::Opening, Open, &[Closed, HalfOpen]));
        }
    }
}

impl Party for Breaker {
    const KIND: &str = "breaker";
    const KEYS: &[&str] = &["state", "votes", "order"];
    const BEAT: Duration = Duration::from_millis(400);

    fn due(&self, scene: &Scene) -> Option<Instant> {
        self.has_news.then_some(scene.now)
    }

    fn ask(&mut self, scene: &mut Scene) -> Question {
        let (now, fleet) = (scene.now, self.fleet.unwrap_or_default());
        self.has_news = false;
        let wait = self.verdict.and_then(|verdict| verdict.wait);
        let verdict = self.verdict.map_or([0, 0], |verdict| {
            [1 + u64::from(verdict.wait.is_some()), verdict.opening]
        });
        let command = self.command.map_or([0, 0], |command| {
            [number_of(command.state), micros(now - command.at)]
        });
        let mut numbers = vec![
            (scene.settings().quorum * 1e4) as u64,
            scene.nodes.into(),
            micros(wait.unwrap_or(self.open_wait)),
            self.votes_until.map_or(0, |until| micros(until - now)),
            fleet.closed,
            (self.trial.renew(now) && !scene.is_leaving).into(),
        ];
        numbers.extend([verdict, command, [fleet.order, fleet.ordered]].concat());
        numbers.extend([fleet.joined, micros(self.open_wait)]);
        Question {
            script: script!("breaker.lua"),
            numbers,
        }
    }

    fn hear(&mut self, reply: &mut Reply, scene: &mut Scene) {
        let (stores_time, before) = (reply.number(), self.fleet.unwrap_or_default());
        let fleet = Fleet {
            joined: self.fleet.map_or(stores_time, |fleet| fleet.joined),
            ordered: reply.number(),
            order: reply.number(),
            opened: reply.number(),
            closed: reply.number(),
        };
        let held_until = (reply.flag()).then(|| scene.asked_at + scene.settings().lease);
        self.trial.hear(held_until, reply.flag(), scene.now);
        self.verdict = self.verdict.filter(|verdict| verdict.at > scene.asked_at);
        let heard = self.command.take_if(|command| command.at <= scene.asked_at);
        // Its calls may have opened it again since it carried out its own command.
        if heard.is_none_or(|command| number_of(command.state) != fleet.order) {
            self.follow(before, fleet, scene);
        }
        // The store did not count a vote from before its first reply, or one that knew of another closing.
        let was_ignored = self.fleet.is_none() || fleet.closed != before.closed;
        self.has_news |= was_ignored && self.votes_until.is_some();
        self.fleet = Some(fleet);
    }
}

impl BreakerLink for Link<Breaker> {
    fn reconfigure(&self, settings: &CircuitBreakerSettings) {
        self.with(|breaker, scene| {
            breaker.set_open_wait(settings.get_open_wait(), scene.now);
            breaker.has_ramp = settings.get_ramp_up().is_some();
        });
    }

    fn hear(&self, change: &Change) {
        self.with(|breaker, scene| breaker.note(change, scene));
    }

    fn may_probe(&self) -> bool {
        self.with(|breaker, scene| {
            if !breaker.must_take_turns(scene) {
                return true;
            }
            breaker.has_news |= !breaker.trial.is_claimed();
            breaker.trial.try_probe(scene.now)
        })
    }
}
