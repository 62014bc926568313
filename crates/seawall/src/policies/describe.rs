//! What every policy has to say about itself, for the tools that show and check pipelines.

use std::fmt::{self, Display};
use std::time::Duration;

use super::EndpointMetrics;
use super::fleet::{FleetMetrics, Store};
use super::setting_list::SettingList;

/// No method has a default, so a new policy cannot be left out of `check` or the monitor by accident.
pub(crate) trait Describe {
    type Settings;

    fn list(settings: &Self::Settings) -> SettingList;

    /// How many times it can start what is inside it for one call, or `None` if no count limits that.
    fn max_attempts(settings: &Self::Settings) -> Option<u32>;

    /// The longest time through it, given the longest time of what is inside it. If it changes that
    /// time, it passes the arithmetic to `explain`.
    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound;

    fn status(&self) -> PolicyStatus;
}

/// A longest time, or `None` if there is none.
pub(crate) type Bound = Option<Duration>;
/// Nothing is formatted unless it uses its argument.
pub(crate) type Explain<'a> = &'a mut dyn FnMut(fmt::Arguments<'_>);

pub(crate) fn plus(one: Bound, other: Bound) -> Bound {
    one?.checked_add(other?)
}

pub(crate) fn least(one: Bound, other: Bound) -> Bound {
    one.into_iter().chain(other).min()
}

pub(crate) fn text(bound: Bound) -> impl Display {
    fmt::from_fn(move |f| match bound {
        Some(time) => write!(f, "{time:?}"),
        None => f.write_str("no limit"),
    })
}

/// The worst case of a policy that can keep a call waiting, and may have to ask its store too.
pub(crate) fn after_waiting(
    wait: Duration,
    store: Option<&Store>,
    inside: Bound,
    explain: Explain<'_>,
) -> Bound {
    let wait = wait.saturating_add(store.map_or(Duration::ZERO, Store::timeout));
    let total = plus(Some(wait), inside);
    if !wait.is_zero() {
        explain(format_args!(
            "a wait of {wait:?} + {} = {}",
            text(inside),
            text(total)
        ));
    }
    total
}

/// What a policy is doing, in a form that all policies share. Each policy's `metrics` has the details.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PolicyStatus {
    /// Its state in a few words, such as `3 running, 0 rejected`.
    pub summary: String,
    /// Something that an operator should notice, such as `injecting faults`.
    pub notice: Option<&'static str>,
    /// All the attempts that it ever turned away, if it is a policy that does so.
    pub rejected: Option<u64>,
    /// The calls in its queue, if it can have one.
    pub waiting: Option<u32>,
    /// How much of its limit is in use, and that limit, if it has one.
    pub occupancy: Option<(f64, u32)>,
    /// How it stands with its store, if it is shared.
    pub fleet: Option<FleetMetrics>,
    /// The counters and gauges that are particular to it.
    pub figures: Vec<Figure>,
    /// For a balancer, up to 50 of its endpoints. If it has more, those that are out come first.
    pub endpoints: Vec<EndpointMetrics>,
}

/// One counter or gauge in a [`PolicyStatus`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Figure {
    /// Words with dots between them, such as `hedges.won`. It never changes.
    pub name: &'static str,
    /// A sentence that says what it measures.
    pub help: &'static str,
    /// Whether it only grows.
    pub is_counter: bool,
    /// A label and its value, which tell it from other figures of the same name.
    pub label: Option<(&'static str, String)>,
    /// Its value now.
    pub value: f64,
}

impl Figure {
    pub(crate) fn gauge(name: &'static str, value: impl Into<f64>, help: &'static str) -> Self {
        Self {
            name,
            help,
            is_counter: false,
            label: None,
            value: value.into(),
        }
    }

    pub(crate) fn counter(name: &'static str, value: u64, help: &'static str) -> Self {
        Self {
            is_counter: true,
            ..Self::gauge(name, value as f64, help)
        }
    }

    pub(crate) fn labelled(mut self, label: &'static str, value: impl Into<String>) -> Self {
        self.label = Some((label, value.into()));
        self
    }
}
