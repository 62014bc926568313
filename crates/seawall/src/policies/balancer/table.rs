//! A balancer's endpoints, and how the list of them changes. It is handed the time.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;

use fastrand::Rng;
use slab::Slab;

use super::BalancerSettings;
use super::member::{Key, Member};
use super::settings::MOST_ENDPOINTS;
use crate::base::Nanos;
use crate::model::Endpoint;
use crate::observe::EventKind;

/// How long an endpoint that has left the list is remembered.
const ABSENCE: Nanos = Nanos(300 * Nanos::SECOND.0);

#[derive(Debug)]
pub(super) struct Table {
    pub settings: BalancerSettings,
    /// A member keeps its slot for as long as it has a call in flight, so a ticket can name it.
    pub members: Slab<Member>,
    slots: HashMap<Key, usize>,
    /// The members that are in the list, in its order.
    pub listed: Vec<usize>,
    /// Those that get calls, the preferred tier first. It is never empty.
    pub tiers: Vec<Tier>,
    /// The ejected members whose time is up.
    pub due: Vec<usize>,
    /// When an ejection or a failed health check next runs out.
    pub next_review: Nanos,
    /// The last addresses that were found for each name, and whether a lookup has failed since.
    addresses: HashMap<String, (Vec<SocketAddr>, bool)>,
    /// The latency of the endpoints that get most of the calls, in nanoseconds. Zero until one answers.
    pub usual_latency: f32,
    /// The share of all attempts that fail, over the last few hundred.
    pub usual_failure_rate: f32,
    pub in_flight: u32,
    pub choices: u64,
    /// When the latest trial was chosen, and the number of that choice.
    pub last_trial: (Nanos, u64),
    pub moves: u64,
    pub random: Rng,
    /// What to announce once the lock has been released.
    pub news: Vec<EventKind>,
}

#[derive(Debug, Default)]
pub(super) struct Tier {
    pub number: u32,
    pub slots: Vec<usize>,
    /// The running total of their weights. It is empty if those are all the same.
    pub weights: Vec<u64>,
}

/// Endpoints hold the user's connections, so these must be dropped outside the lock.
pub(super) type Replaced = Vec<Arc<Endpoint>>;

impl Table {
    pub fn new(settings: BalancerSettings, random: Rng, now: Nanos) -> Self {
        let mut table = Self {
            settings,
            members: Slab::new(),
            slots: HashMap::new(),
            listed: Vec::new(),
            tiers: Vec::new(),
            due: Vec::new(),
            next_review: Nanos::NEVER,
            addresses: HashMap::new(),
            usual_latency: 0.0,
            usual_failure_rate: 0.0,
            in_flight: 0,
            choices: 0,
            last_trial: Default::default(),
            moves: 0,
            random,
            news: Vec::new(),
        };
        table.relist(false, now);
        table.news.clear();
        table
    }

    pub fn reconfigure(
        &mut self,
        settings: BalancerSettings,
        now: Nanos,
    ) -> (BalancerSettings, Replaced) {
        let before = mem::replace(&mut self.settings, settings);
        (before, self.relist(true, now))
    }

    pub fn set_addresses(
        &mut self,
        name: &str,
        mut found: Vec<SocketAddr>,
        now: Nanos,
    ) -> Replaced {
        let Some(endpoint) = self.settings.endpoints.iter().find(|it| it.name() == name) else {
            return Replaced::new();
        };
        found.sort_unstable();
        found.dedup();
        let (known, has_failed) = self.addresses.entry(name.to_owned()).or_default();
        if !mem::replace(has_failed, found.is_empty()) && found.is_empty() {
            self.news.push(EventKind::LookupFailed {
                endpoint: endpoint.to_string(),
            });
        }
        if found.is_empty() || *known == found {
            return Replaced::new();
        }
        // The first addresses have been getting the calls that went to their name.
        let were_known = !mem::replace(known, found).is_empty();
        self.relist(were_known, now)
    }

    pub fn clear_addresses(&mut self, now: Nanos) -> Replaced {
        self.addresses.clear();
        self.relist(false, now)
    }

    pub fn slot_of(&self, endpoint: &Endpoint) -> Option<usize> {
        let slot = *self
            .slots
            .get(&(endpoint.name().to_owned(), endpoint.address()))?;
        self.members[slot].endpoint.is_some().then_some(slot)
    }

    /// Makes the members those of the settings and the addresses. New ones may have to ramp up.
    fn relist(&mut self, ramps: bool, now: Nanos) -> Replaced {
        let mut before: HashMap<usize, Arc<Endpoint>> = (self.listed.drain(..))
            .filter_map(|slot| Some((slot, self.members[slot].endpoint.take()?)))
            .collect();
        let (mut replaced, mut labels, mut added) = (Replaced::new(), HashMap::new(), 0);
        let mut addresses = mem::take(&mut self.addresses);
        for named in self.settings.get_endpoints().iter() {
            let known = addresses.remove_entry(named.name());
            let found = known
                .iter()
                .flat_map(|(_, (found, _))| found)
                .take(MOST_ENDPOINTS.saturating_sub(self.listed.len()));
            let mut places = Vec::from_iter(found.copied().map(Some));
            places.extend(places.is_empty().then_some(None));
            self.addresses.extend(known);
            for address in places {
                let slot = self.slot_for((named.name().to_owned(), address), now);
                let (member, earlier) = (&mut self.members[slot], before.remove(&slot));
                let mut endpoint = named.at(address, earlier.as_deref());
                let count = labels
                    .entry(endpoint.label.clone())
                    .and_modify(|it| *it += 1)
                    .or_insert(1);
                if *count > 1 {
                    endpoint.label = format!("{endpoint} ({count})").into();
                }
                if earlier.is_none() && ramps {
                    member.start_ramp(self.settings.ramp.into(), false, now);
                }
                added += u32::from(earlier.is_none());
                (member.tier, member.endpoint) = (endpoint.get_tier(), Some(Arc::new(endpoint)));
                replaced.extend(earlier);
                self.listed.push(slot);
            }
        }
        let removed = before.len() as u32;
        if added + removed > 0 {
            self.news
                .push(EventKind::EndpointsChanged { added, removed });
        }
        for (slot, endpoint) in before {
            self.members[slot].changed_at = now;
            replaced.push(endpoint);
        }
        self.forget_absent(now);
        self.regroup(now);
        replaced
    }

    fn slot_for(&mut self, key: Key, now: Nanos) -> usize {
        let insert = |key: &Key| self.members.insert(Member::new(key, (now, self.choices)));
        *self.slots.entry(key).or_insert_with_key(insert)
    }

    fn forget_absent(&mut self, now: Nanos) {
        let is_crowded = self.members.len() > 2 * MOST_ENDPOINTS;
        self.slots.retain(|_, slot| {
            let member = &self.members[*slot];
            let is_kept = member.endpoint.is_some()
                || member.load.in_flight > 0
                || (now < member.changed_at + ABSENCE && !is_crowded);
            if !is_kept {
                self.members.remove(*slot);
            }
            is_kept
        });
    }

    /// To be called whenever a member goes into service or out of it.
    pub fn regroup(&mut self, now: Nanos) {
        // With none in service, a call is still better sent than refused.
        let rank = |it: &Member| (it.unhealthy_until.is_some(), it.ejection.is_some());
        let best = self
            .listed
            .iter()
            .map(|slot| rank(&self.members[*slot]))
            .min();
        let mut tiers = BTreeMap::<u32, Tier>::new();
        self.due.clear();
        self.next_review = Nanos::NEVER;
        for &slot in &self.listed {
            let member = &self.members[slot];
            if Some(rank(member)) == best {
                let tier = tiers.entry(member.tier).or_default();
                let weight = member.endpoint.as_ref().map_or(1, |it| it.get_weight());
                tier.weights
                    .push(tier.weights.last().unwrap_or(&0) + u64::from(weight));
                tier.slots.push(slot);
                tier.number = member.tier;
            }
            match (member.unhealthy_until, member.ejection.map(|it| it.until)) {
                (None, Some(until)) if until <= now => self.due.push(slot),
                (Some(until), _) | (None, Some(until)) => {
                    self.next_review = self.next_review.min(until)
                }
                (None, None) => {}
            }
        }
        self.tiers = tiers.into_values().collect();
        // A standby gets no call while it is not needed, not even a trial.
        self.due
            .retain(|slot| self.members[*slot].tier <= self.tiers[0].number);
        for tier in &mut self.tiers {
            let mean = tier.weights[tier.slots.len() - 1] as f32 / tier.slots.len() as f32;
            let mut total = 0;
            for (slot, so_far) in tier.slots.iter().zip(&tier.weights) {
                self.members[*slot].size =
                    (so_far - mem::replace(&mut total, *so_far)) as f32 / mean;
            }
            if (1..)
                .zip(&tier.weights)
                .all(|(count, so_far)| *so_far == count * tier.weights[0])
            {
                tier.weights.clear();
            }
        }
    }
}
