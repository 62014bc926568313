//! The task that carries one link's questions to the store, and notices when it is lost.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use seawall::fleet::Member;
use tokio::time::timeout_at;

use super::notifications::{Errand, Errands, Topic};
use super::{Party, Question, RETRY, Reply, Scene, Shared, micros};
use crate::node::Node;
use crate::{StoreError, keys};

const RENEWALS_PER_LEASE: u32 = 5;

/// The time within which every node is back with a store that has returned.
const SETTLING: Duration = Duration::from_secs(2);

pub(super) struct Driver<P> {
    node: Arc<Node>,
    member: Member,
    shared: Arc<Shared<P>>,
    keys: Vec<String>,
    id: String,
    serial: u64,
    /// When the fleet was last seen to be as large as it is believed to be.
    counted_at: Option<Instant>,
    errands: Errands,
}

impl<P: Party> Driver<P> {
    pub fn new(node: Arc<Node>, member: Member, shared: Arc<Shared<P>>) -> Self {
        let key =
            |part: &&str| keys::of_policy(&node.settings.namespace, P::KIND, member.name(), part);
        Self {
            keys: ["nodes", "serials"]
                .iter()
                .chain(P::KEYS)
                .map(key)
                .collect(),
            id: random_id(),
            serial: 0,
            counted_at: None,
            errands: Errands::default(),
            node,
            member,
            shared,
        }
    }

    pub async fn run(mut self) {
        let timeout = self.node.settings.timeout;
        let beat = P::BEAT.min(self.node.settings.lease / RENEWALS_PER_LEASE);
        loop {
            let (deadline, question, is_last) = self.shared.with(|party, scene| {
                // A store that only just answers in time would be lost again at once.
                let timeout = timeout / (1 + u32::from(scene.is_degraded));
                let deadline = scene.line.deadline(scene.now, timeout);
                let question = party.ask(scene);
                scene.asked_at = scene.now;
                (deadline, question, scene.is_leaving)
            });
            let result = self.ask(question, is_last, deadline).await;
            if is_last {
                return self.node.farewells.send_modify(|owed| *owed -= 1);
            }
            let interval = if result.is_ok() {
                beat
            } else {
                RETRY.min(beat)
            };
            self.settle(result);
            self.rest(self.node.next_beat(interval)).await;
        }
    }

    async fn ask(
        &mut self,
        Question { script, numbers }: Question,
        is_last: bool,
        deadline: Instant,
    ) -> Result<Reply, StoreError> {
        self.serial += 1;
        let lease = u64::from(!is_last) * micros(self.node.settings.lease);
        let numbers = [self.serial, lease].into_iter().chain(numbers);
        let mut arguments = vec![self.id.clone()];
        arguments.extend(numbers.map(|number| number.to_string()));
        let reply = (self.node.connection).run(script, &self.keys, &arguments, deadline.into());
        reply.await.map(Reply::new)
    }

    fn settle(&mut self, result: Result<Reply, StoreError>) {
        let (member, shared) = (self.member.clone(), Arc::clone(&self.shared));
        let (nodes, errands) = shared.with(|party, scene| {
            let was_degraded = mem::replace(&mut scene.is_degraded, result.is_err());
            match result {
                Ok(mut reply) => {
                    if was_degraded {
                        self.counted_at = self.counted_at.and(Some(scene.now));
                        scene.settled_at = scene.now + SETTLING;
                        let heal = move || member.heal();
                        scene.errands.push(Errand::new(Topic::Health, heal));
                    }
                    self.count(reply.number() as u32, scene);
                    party.hear(&mut reply, scene);
                }
                Err(_) if was_degraded => {}
                Err(error) => {
                    party.lose_store(scene);
                    let degrade = move || member.degrade(&error.summary());
                    scene.errands.push(Errand::new(Topic::Health, degrade));
                }
            }
            (scene.nodes, mem::take(&mut scene.errands))
        });
        self.member.count_nodes(nodes);
        self.errands.run(errands, &self.node.listeners);
    }

    /// A fleet shrinks only after a whole lease, because a store that has just come back has not
    /// heard from everyone yet.
    fn count(&mut self, nodes: u32, scene: &mut Scene) {
        let is_stale = |counted_at| scene.now > counted_at + self.node.settings.lease;
        if nodes >= scene.nodes || self.counted_at.is_none_or(is_stale) {
            scene.nodes = nodes.max(1);
            self.counted_at = Some(scene.now);
        }
    }

    async fn rest(&mut self, beat: Instant) {
        loop {
            let alarm = self.shared.with(|party, scene| {
                let due = party.due(scene).filter(|_| !scene.is_degraded);
                let alarm = due.map_or(beat, |due| due.min(beat));
                let rests = alarm > scene.now && !scene.is_leaving;
                scene.alarm = (rests && !scene.is_degraded).then_some(alarm);
                rests.then_some(alarm)
            });
            let Some(alarm) = alarm else { return };
            let _rung = timeout_at(alarm.into(), self.shared.bell.notified()).await;
        }
    }
}

/// `RandomState` is seeded by the operating system, so nodes that start together still differ.
fn random_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(()))
}
