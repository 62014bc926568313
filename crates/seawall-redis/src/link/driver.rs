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
/// A link that has been idle for a whole lease renews once in each, and asks for this many.
const IDLE_LEASES: u32 = 3;

/// Every node reconnects within this time of the store's return.
const REJOIN_TIME: Duration = Duration::from_secs(2);

pub(super) struct Driver<P> {
    node: Arc<Node>,
    member: Member,
    shared: Arc<Shared<P>>,
    id: String,
    serial: u64,
    /// When the store last confirmed the fleet's size.
    counted_at: Option<Instant>,
    idle_since: Option<Instant>,
    may_evict: bool,
    notifier: Notifier,
}

impl<P: Protocol> Driver<P> {
    pub fn new(node: Arc<Node>, member: Member, shared: Arc<Shared<P>>) -> Self {
        Self {
            id: random_id(),
            serial: 0,
            counted_at: None,
            idle_since: None,
            may_evict: false,
            notifier: Notifier::default(),
            node,
            member,
            shared,
        }
    }

    pub async fn run(mut self) {
        let (timeout, lease) = (self.node.settings.timeout, self.node.settings.lease);
        let heartbeat = P::HEARTBEAT.min(lease / RENEWALS_PER_LEASE);
        loop {
            let (deadline, request, keys, is_last, is_resting) =
                self.shared.with(|protocol, link| {
                    // A store must answer in half the time to heal, or a marginal one would flap.
                    let timeout = timeout / (1 + u32::from(link.is_degraded));
                    let deadline = link.queue.request_deadline(link.now, timeout);
                    let is_idle = protocol.is_idle(link)
                        && protocol.next_request_at(link).is_none()
                        && !link.is_degraded;
                    self.idle_since = is_idle.then(|| self.idle_since.unwrap_or(link.now));
                    let is_resting = self
                        .idle_since
                        .is_some_and(|since| link.now >= since + lease);
                    let request = protocol.next_request(link);
                    link.sent_at = link.now;
                    (
                        deadline,
                        request,
                        protocol.keys(),
                        link.is_leaving,
                        is_resting,
                    )
                });
            let leases = if is_resting { IDLE_LEASES } else { 1 } * u32::from(!is_last);
            let result = self.send(request, &keys, lease * leases, deadline).await;
            if is_last {
                return self.node.releasing.send_modify(|count| *count -= 1);
            }
            let interval = match result {
                Ok(_) => heartbeat,
                Err(_) => RETRY_INTERVAL.min(heartbeat),
            };
            let rests_until = (is_resting && result.is_ok()).then(|| Instant::now() + lease);
            self.apply_result(result);
            while self.sleep(self.node.next_heartbeat(interval)).await
                && rests_until.is_some_and(|until| Instant::now() < until)
                && self.has_no_news(&keys[0]).await
            {}
        }
    }

    fn key(&self, part: &str) -> String {
        keys::of_policy(
            &self.node.settings.namespace,
            P::KIND,
            self.member.name(),
            part,
        )
    }

    async fn send(
        &mut self,
        Request { script, numbers }: Request,
        parts: &[String],
        lease: Duration,
        deadline: Instant,
    ) -> Result<Reply, StoreError> {
        self.serial += 1;
        let parts = ["nodes", "serials"]
            .into_iter()
            .chain(parts.iter().map(String::as_str));
        let keys = Vec::from_iter(parts.map(|part| self.key(part)));
        let numbers = [self.serial, micros(lease)].into_iter().chain(numbers);
        let mut arguments = vec![self.id.clone()];
        arguments.extend(numbers.map(|number| number.to_string()));
        let reply = (self.node.connection).run(script, &keys, &arguments, deadline.into());
        reply.await.map(Reply::new)
    }

    /// Whether the link is still idle, and what it watches has not changed.
    async fn has_no_news(&self, part: &str) -> bool {
        let (is_idle, watched) = self
            .shared
            .with(|protocol, link| (protocol.is_idle(link), protocol.watched_fields()));
        if !is_idle || watched.is_empty() {
            return is_idle;
        }
        let (fields, known): (Vec<_>, Vec<_>) = watched.into_iter().unzip();
        let deadline = Instant::now() + self.node.settings.timeout;
        let mut command = redis::cmd("HMGET");
        let values = self
            .node
            .connection
            .send::<Vec<f64>>(command.arg(self.key(part)).arg(fields), deadline.into());
        values
            .await
            .is_ok_and(|values| values.into_iter().map(|it| it as u64).eq(known))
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
                    let may_evict = self.node.connection.may_evict();
                    if mem::replace(&mut self.may_evict, may_evict) != may_evict {
                        let member = self.member.clone();
                        link.notify(Topic::Eviction, move || member.note_eviction(may_evict));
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
        if self.counted_at.is_some() {
            self.member.count_nodes(nodes);
        }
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

    /// Sleeps until `heartbeat`, or until the protocol needs a request. Returns `false` for that.
    async fn sleep(&mut self, heartbeat: Instant) -> bool {
        loop {
            let (wakes_at, is_needed) = self.shared.with(|protocol, link| {
                let due = protocol.next_request_at(link).filter(|_| !link.is_degraded);
                let wakes_at = due.map_or(heartbeat, |due| due.min(heartbeat));
                let sleeps = wakes_at > link.now && !link.is_leaving;
                link.wakes_at = (sleeps && !link.is_degraded).then_some(wakes_at);
                (sleeps.then_some(wakes_at), due.is_some() || link.is_leaving)
            });
            let Some(wakes_at) = wakes_at else {
                return !is_needed;
            };
            let _woken = timeout_at(wakes_at.into(), self.shared.wakeup.notified()).await;
        }
    }
}

/// `RandomState` is seeded by the operating system, so nodes that start together still differ.
fn random_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(()))
}
