//! What a shared breaker tells its link, and how it follows the fleet.

use std::sync::Arc;

use super::BreakerState::{self, Open};
use super::machine::Machine;
use super::shared::Shared;
use crate::base::{Nanos, contain};
use crate::observe::{EventKind, Identity};
use crate::policies::fleet::{ActiveLink, BreakerLink, Cause, Change, Movable, SharedPolicy};

/// Changes that wait for the breaker's lock to be released.
pub(super) struct FleetChanges {
    link: Arc<ActiveLink<dyn BreakerLink>>,
    changes: Vec<Change>,
}

/// Who asked for the change that the machine has just made.
#[derive(Clone, Copy)]
pub(super) enum ChangeOrigin {
    Calls,
    Operator(BreakerState),
    Fleet,
}

impl FleetChanges {
    /// The first `overdue` of the machine's events report timed changes, whatever the origin.
    pub fn of(
        machine: &Machine,
        overdue: usize,
        origin: ChangeOrigin,
        link: &Arc<ActiveLink<dyn BreakerLink>>,
    ) -> Option<Self> {
        let change = |serial, cause, (from, to)| Change {
            serial,
            cause,
            from,
            to,
            wait: (to == Open).then(|| machine.latest_wait().duration()),
        };
        let (timed, asked) = machine.events.split_at(overdue);
        let own = match origin {
            ChangeOrigin::Calls => &machine.events,
            _ => timed,
        };
        let count = transitions(&machine.events).count() as u64;
        let serials = machine.generation + 1 - count..;
        let own = transitions(own).zip(serials);
        let mut changes: Vec<_> = own
            .map(|(states, serial)| change(serial, Cause::Calls, states))
            .collect();
        // A command goes to the fleet even if this node had nothing to change.
        if let ChangeOrigin::Operator(to) = origin {
            let from = transitions(asked).next().map_or(to, |(from, _)| from);
            changes.push(change(machine.generation, Cause::Operator, (from, to)));
        }
        (!changes.is_empty()).then(|| Self {
            link: Arc::clone(link),
            changes,
        })
    }

    pub fn send(self) {
        contain(move || (self.changes.iter()).for_each(|change| self.link.hear(change)));
    }
}

fn transitions(
    events: &[(Nanos, EventKind)],
) -> impl Iterator<Item = (BreakerState, BreakerState)> {
    events.iter().filter_map(|(_, kind)| match kind {
        EventKind::StateChanged { from, to } => Some((*from, *to)),
        _ => None,
    })
}

impl SharedPolicy for Shared {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl Movable for Shared {
    fn follow(&self, to: BreakerState, from: &[BreakerState]) {
        self.move_as(ChangeOrigin::Fleet, |machine| {
            if machine.state != to && from.contains(&machine.state) {
                machine.announce(EventKind::FollowedFleet { to });
                machine.transition_to(to);
            }
        });
    }
}
