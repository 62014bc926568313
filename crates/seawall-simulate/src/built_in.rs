//! The scenarios that the presets are tuned to.

use std::time::Duration;

use seawall::Preset;

use crate::{Fault, Scenario};

impl Scenario {
    /// The names of the built-in scenarios.
    pub const BUILT_IN: &[&str] = &["flaky", "outage", "retry-storm", "overload", "tail"];

    /// The scenario with one of [those names](Self::BUILT_IN).
    pub fn built_in(name: &str) -> Option<Self> {
        let during =
            |from, until| Fault::during(Duration::from_secs(from)..Duration::from_secs(until));
        let mut scenario = Self::default();
        let description = match name {
            "flaky" => {
                scenario.usual.failure_rate = 5.0;
                "5% of requests fail."
            }
            "outage" => {
                scenario.faults.push(Fault {
                    failure_rate: Some(100.0),
                    ..during(30, 90)
                });
                "Every request fails from 30 s to 90 s."
            }
            "retry-storm" => {
                scenario.preset = Preset::Adaptive;
                scenario.usual.rate = 1600.0;
                scenario.faults.push(Fault {
                    workers: Some(scenario.usual.workers / 2),
                    ..during(30, 40)
                });
                "Half the workers stop from 30 s to 40 s."
            }
            "overload" => {
                scenario.preset = Preset::Adaptive;
                scenario.usual.rate = 6000.0;
                "Three times as many calls arrive as the service can take."
            }
            "tail" => {
                scenario.preset = Preset::Hedged;
                scenario.usual.rate = 500.0;
                scenario.usual.slow_rate = 3.0;
                "3% of requests take 150 ms."
            }
            _ => return None,
        };
        scenario.name = name.to_owned();
        scenario.description = description.to_owned();
        Some(scenario)
    }
}
