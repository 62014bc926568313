//! Those who watch the calls: listeners that come and go, a slow reader, and a scraper.

use std::sync::Arc;

use fastrand::Rng;
use seawall::{EventBuffer, Subscription};

use crate::backend::planned_panic;
use crate::checks;
use crate::rig::Rig;

pub struct Observers<'a> {
    rig: &'a Rig,
    slow: EventBuffer,
    passing: Vec<Subscription>,
    _lasting: Subscription,
}

impl<'a> Observers<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        let sightings = Arc::clone(&rig.sightings);
        // These leave out routine events, so that calls still take the quick way between listeners.
        let notable = || rig.registry.events().notable();
        Self {
            rig,
            slow: notable().buffer(64),
            passing: Vec::new(),
            _lasting: notable().subscribe(move |event| checks::note_event(event, &sightings)),
        }
    }

    pub fn take_a_turn(&mut self, random: &mut Rng) {
        let rig = self.rig;
        if self.slow.try_next().is_some() && self.slow.dropped() > 0 {
            rig.sightings.note("slow reader lost events");
        }
        if rig.monitor.prometheus().contains("seawall_") {
            rig.sightings.note("scrape");
        }
        self.passing.retain(|_| random.bool());
        let events = match random.u8(..4) {
            0 => rig.registry.events(),
            1 => rig.keyed.events(),
            _ => random.choice(&rig.pipelines).unwrap().0.events(),
        };
        let (sightings, budget) = (Arc::clone(&rig.sightings), rig.audited.budget.clone());
        self.passing.push(events.subscribe(move |event| {
            if event.at().subsec_micros() % 16 == 0 {
                // It calls back in first, which would deadlock under the budget's lock.
                budget.metrics();
                sightings.note("listener panicked");
                planned_panic();
            }
        }));
    }
}
