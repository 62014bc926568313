//! A scenario as stretches of time in which nothing changes, and the calls that arrive in them.

use std::collections::BTreeSet;
use std::iter;
use std::time::Duration;

use fastrand::Rng;

use crate::{Conditions, Scenario};

#[derive(Debug)]
pub(crate) struct Timeline {
    /// In order, from time zero. The last never ends.
    stretches: Vec<Stretch>,
    duration: Duration,
}

#[derive(Debug)]
pub(crate) struct Stretch {
    pub until: Duration,
    /// Those of each replica. The traffic is the same in all.
    pub conditions: Vec<Conditions>,
    pub is_faulty: bool,
}

impl Timeline {
    pub fn new(scenario: &Scenario) -> Self {
        let changes = scenario
            .faults
            .iter()
            .flat_map(|fault| [fault.from, fault.until]);
        let moments: BTreeSet<_> = changes.chain([Duration::ZERO, Duration::MAX]).collect();
        let stretches =
            iter::zip(&moments, moments.iter().skip(1)).map(|(&from, &until)| Stretch {
                until,
                conditions: Vec::from_iter(
                    (0..scenario.replicas.len().max(1)).map(|it| scenario.conditions_of(it, from)),
                ),
                is_faulty: scenario.is_faulty_at(from),
            });
        Self {
            stretches: stretches.collect(),
            duration: scenario.duration,
        }
    }

    pub fn at(&self, moment: Duration) -> &Stretch {
        let index = (self.stretches).partition_point(|stretch| stretch.until <= moment);
        &self.stretches[index.min(self.stretches.len() - 1)]
    }

    /// The first moment from `moment` on at which a replica is down.
    pub fn next_down(&self, replica: usize, moment: Duration) -> Option<Duration> {
        let starts = iter::once(Duration::ZERO).chain(self.stretches.iter().map(|it| it.until));
        let is_down = |(_, it): &(_, &Stretch)| it.until > moment && it.conditions[replica].is_down;
        starts
            .zip(&self.stretches)
            .find(is_down)
            .map(|(start, _)| start.max(moment))
    }

    /// How many calls there are in all, at so many a second.
    pub fn total(&self, rate: impl Fn(&[Conditions]) -> f64) -> f64 {
        let (mut calls, mut from) = (0.0, Duration::ZERO);
        for stretch in &self.stretches {
            let until = stretch.until.min(self.duration);
            calls += rate(&stretch.conditions) * (until - from).as_secs_f64();
            from = until;
        }
        calls
    }

    /// The moments of a Poisson process. It has no memory, so it can start afresh with each stretch.
    pub fn arrivals(&self, mut random: Rng) -> impl Iterator<Item = Duration> {
        let mut now = Duration::ZERO;
        iter::from_fn(move || {
            while now < self.duration {
                let stretch = self.at(now);
                let until = stretch.until.min(self.duration);
                let gap = -(1.0 - random.f64()).ln() / stretch.conditions[0].rate;
                let gap = Duration::try_from_secs_f64(gap).unwrap_or(Duration::MAX);
                now = now.saturating_add(gap).min(until);
                if now < until {
                    return Some(now);
                }
            }
            None
        })
    }
}
