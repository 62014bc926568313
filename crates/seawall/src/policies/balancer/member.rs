//! One endpoint of a balancer, and whether it is in service.

use std::net::SocketAddr;
use std::sync::Arc;

use super::load::Load;
use super::{EndpointMetrics, EndpointState};
use crate::base::{Nanos, stable_hash};
use crate::model::Endpoint;

/// The part of its share with which an endpoint begins its ramp.
const FIRST_SHARE: f32 = 0.1;

/// What stays the same when an endpoint's weight, tier or place in the list changes.
pub(super) type Key = (String, Option<SocketAddr>);

#[derive(Debug)]
pub(super) struct Member {
    pub load: Load,
    /// Its weight as a multiple of the mean of its tier.
    pub size: f32,
    /// When it was last chosen, and the number of that choice.
    pub chosen: (Nanos, u64),
    /// When its ramp begins and ends.
    pub ramp: (Nanos, Nanos),
    /// Its ramp follows a failure, so a standby takes what it does not.
    pub is_returning: bool,
    /// `None` while it is out of the list, and remembered in case it comes back.
    pub endpoint: Option<Arc<Endpoint>>,
    pub hash: u64,
    pub tier: u32,
    pub ejection: Option<Ejection>,
    /// When it was last ejected, or returned, or left the list. Earlier requests say nothing about it now.
    pub changed_at: Nanos,
    /// How many ejections count against it. Each doubles the next.
    pub strikes: u32,
    pub failed_checks: u8,
    /// While it is failing its health checks: when that lapses, if no more are made.
    pub unhealthy_until: Option<Nanos>,
    pub attempts: u64,
    pub failures: u64,
    pub ejections: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Ejection {
    /// When a call that is safe to repeat may try it.
    pub until: Nanos,
    /// When any call may.
    pub until_for_writes: Nanos,
}

impl Member {
    pub fn new((name, address): &Key, chosen: (Nanos, u64)) -> Self {
        let address = address.map(|it| it.to_string()).unwrap_or_default();
        Self {
            load: Load::default(),
            size: 1.0,
            chosen,
            ramp: Default::default(),
            is_returning: false,
            endpoint: None,
            hash: stable_hash(&[name.as_bytes(), address.as_bytes()]),
            tier: 0,
            ejection: None,
            changed_at: Nanos::ZERO,
            strikes: 0,
            failed_checks: 0,
            unhealthy_until: None,
            attempts: 0,
            failures: 0,
            ejections: 0,
        }
    }

    /// Its calls and its health checks both have to speak for it.
    pub fn is_usable(&self) -> bool {
        self.endpoint.is_some() && self.ejection.is_none() && self.unhealthy_until.is_none()
    }

    /// How much of its share it is to get.
    #[inline]
    pub fn warmth(&self, now: Nanos) -> f32 {
        let (start, end) = self.ramp;
        if now >= end {
            return 1.0;
        }
        FIRST_SHARE + (1.0 - FIRST_SHARE) * (now - start).0 as f32 / (end - start).0.max(1) as f32
    }

    pub fn start_ramp(&mut self, length: Nanos, is_returning: bool, now: Nanos) {
        (self.ramp, self.is_returning) = ((now, now + length), is_returning);
    }

    pub fn label(&self) -> String {
        (self.endpoint.as_ref()).map_or_else(String::new, ToString::to_string)
    }

    pub fn metrics(&self, now: Nanos) -> Option<EndpointMetrics> {
        let latency = Nanos(self.load.latency as u64);
        Some(EndpointMetrics {
            endpoint: Endpoint::clone(self.endpoint.as_ref()?),
            state: match () {
                () if self.unhealthy_until.is_some() => EndpointState::Unhealthy,
                () if self.ejection.is_some() => EndpointState::Ejected,
                () if now < self.ramp.1 => EndpointState::Ramping,
                () => EndpointState::InService,
            },
            running: self.load.in_flight,
            latency: (latency > Nanos::ZERO).then(|| latency.duration()),
            attempts: self.attempts,
            failures: self.failures,
            ejections: self.ejections,
        })
    }
}
