//! The task that sends one link's requests to the store, and degrades and heals the link.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use seawall::fleet::Member;
use tokio::time::timeout_at;

use super::notifications::{Notifier, Topic};
use super::{LinkState, Protocol, RETRY_INTERVAL, Reply, Request, Shared, micros};
use crate::node::Node;
use crate::{StoreError, keys};

const RENEWALS_PER_LEASE: u32 = 5;

/// Every node reconnects within this time of the store's return.
const REJOIN_TIME: Duration = Duration::from_secs(2);

pub(super) struct Driver<P> {
    node: Arc<Node>,
    member: Member,
    shared: Arc<Shared<P>>,
    keys: Vec<String>,
    id: String,
    serial: u64,
    /// When the store last confirmed the fleet's size.
    counted_at: Option<Instant>,
    notifier: Notifier,
}

impl<P: Protocol> Driver<P> {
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
            notifier: Notifier::default(),
            node,
            member,
            shared,
        }
    }

    pub async fn run(mut self) {
        let timeout = self.node.settings.timeout;
        let heartbeat = P::HEARTBEAT.min(self.node.settings.lease / RENEWALS_PER_LEASE);
        loop {
            let (deadline, request, is_last) = self.shared.with(|protocol, link| {
                // A store must answer in half the time to heal, or a marginal one would flap.
                let timeout = timeout / (1 + u32::from(link.is_degraded));
                let deadline = link.queue.request_deadline(link.now, timeout);
                let request = protocol.next_request(link);
                link.sent_at = link.now;
                (deadline, request, link.is_leaving)
            });
            let result = self.send(request, is_last, deadline).await;
            if is_last {
                return self.node.releasing.send_modify(|count| *count -= 1);
            }
            let interval = match result {
                Ok(_) => heartbeat,
                Err(_) => RETRY_INTERVAL.min(heartbeat),
            };
            self.apply_result(result);
            self.sleep(self.node.next_heartbeat(interval)).await;
        }
    }

    async fn send(
        &mut self,
        Request { script, numbers }: Request,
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

    fn apply_result(&mut self, result: Result<Reply, StoreError>) {
        let (member, shared) = (self.member.clone(), Arc::clone(&self.shared));
        let (nodes, notifications) = shared.with(|protocol, link| {
            let was_degraded = mem::replace(&mut link.is_degraded, result.is_err());
            match result {
                Ok(mut reply) => {
                    if was_degraded {
                        self.counted_at = self.counted_at.and(Some(link.now));
                        link.rejoined_at = link.now + REJOIN_TIME;
                        let heal = move || member.heal();
                        link.notify(Topic::Health, heal);
                    }
                    self.update_fleet_size(reply.number() as u32, link);
                    protocol.handle_reply(&mut reply, link);
                }
                Err(_) if was_degraded => {}
                Err(error) => {
                    protocol.on_degraded(link);
                    let degrade = move || member.degrade(&error.summary());
                    link.notify(Topic::Health, degrade);
                }
            }
            (link.nodes, mem::take(&mut link.notifications))
        });
        self.member.count_nodes(nodes);
        self.notifier.run(notifications, &self.node.listeners);
    }

    /// A fleet shrinks only after a whole lease, because a store that has just come back has not
    /// heard from everyone yet.
    fn update_fleet_size(&mut self, nodes: u32, link: &mut LinkState) {
        let is_stale = |counted_at| link.now > counted_at + self.node.settings.lease;
        if nodes >= link.nodes || self.counted_at.is_none_or(is_stale) {
            link.nodes = nodes.max(1);
            self.counted_at = Some(link.now);
        }
    }

    /// Sleeps until `heartbeat`, or until the protocol needs a request sooner.
    async fn sleep(&mut self, heartbeat: Instant) {
        loop {
            let wakes_at = self.shared.with(|protocol, link| {
                let due = protocol.next_request_at(link).filter(|_| !link.is_degraded);
                let wakes_at = due.map_or(heartbeat, |due| due.min(heartbeat));
                let sleeps = wakes_at > link.now && !link.is_leaving;
                link.wakes_at = (sleeps && !link.is_degraded).then_some(wakes_at);
                sleeps.then_some(wakes_at)
            });
            let Some(wakes_at) = wakes_at else { return };
            let _woken = timeout_at(wakes_at.into(), self.shared.wakeup.notified()).await;
        }
    }
}

/// `RandomState` is seeded by the operating system, so nodes that start together still differ.
fn random_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(()))
}
