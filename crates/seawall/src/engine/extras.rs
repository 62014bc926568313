//! What only some calls carry. It is made when it is first needed, and a call's lanes share it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{StopListener, Usage};
use crate::base::{Mutex, Rare};
use crate::model::{Allowance, Scope};

#[derive(Debug, Default)]
pub struct Extras {
    pub usage: Option<Usage>,
    pub scope: Option<Scope>,
    /// The hash of the key by which a balancer is to choose.
    pub affinity: Option<u64>,
    /// The hash of the key by which the dependency recognises a repeat.
    pub idempotency_key: Option<u64>,
    pub(crate) stop: Option<StopListener>,
    /// What the attempt that is ending has heard from the provider.
    pub(crate) reports: Mutex<Vec<Allowance>>,
    pub(crate) route: Mutex<Route>,
}

/// Where a balancer has sent a call so far.
#[derive(Debug, Default)]
pub struct Route {
    pub tried: SmallVec<[u32; 4]>,
    /// How often it has moved on from an endpoint that it could not reach.
    pub moves: u8,
    pub was_told_to_wait: bool,
}

impl Rare<Extras> {
    pub fn get_or_create(&mut self) -> &Extras {
        self.as_option().get_or_insert_default()
    }

    pub fn edit(&mut self) -> &mut Extras {
        Arc::get_mut(self.as_option().get_or_insert_default()).expect("the call has not begun")
    }
}
