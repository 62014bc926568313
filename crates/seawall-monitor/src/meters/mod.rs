//! Every figure that is exported, in one form for all that export it.

#[cfg(any(feature = "metrics_0_25", feature = "opentelemetry_0_33"))]
pub mod replay;
mod resilience4j;
mod seawall;
mod text;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use ::seawall::{Figure, LatencyHistogram, LatencySummary, PolicyKind};
#[cfg(feature = "axum_0_8")]
pub use resilience4j::{STATES, state_label};
pub use text::text;

use crate::Monitor;

/// The labels that tell our series apart, and so cannot be added to all of them.
pub const OWN_LABELS: [&str; 10] = [
    "name", "kind", "state", "outcome", "policy", "le", "quantile", "runtime", "limit", "endpoint",
];

pub fn is_free_label(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && (name.chars()).all(|each| each.is_ascii_alphanumeric() || each == '_')
        && !name.starts_with("__")
        && !OWN_LABELS.contains(&name)
}

pub struct Meter {
    /// With dots, as Micrometer has it.
    pub name: Cow<'static, str>,
    pub help: &'static str,
    pub kind: Kind,
    pub series: Vec<Series>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Counter,
    Gauge,
    Timer,
    Histogram,
}

pub struct Series {
    name: Option<Arc<str>>,
    tag: Option<(&'static str, Cow<'static, str>)>,
    /// The labels that a file gives to one of Resilience4j's modules.
    from_files: Option<Arc<[(String, String)]>>,
    pub value: Value,
}

pub enum Value {
    Number(f64),
    Timer(u64, LatencySummary),
    Histogram(Box<LatencyHistogram>),
}

/// The readings of one kind of thing, by name.
type Readings<M> = [(Arc<str>, M)];

#[derive(Default)]
struct Meters(Vec<Meter>);

/// Takes the series of the meter that was declared last.
struct Declared<'a>(&'a mut Vec<Series>);

macro_rules! readings {
    ($inventory:expr, $kind:ident) => {
        $crate::inventory::each!($inventory, $kind)
            .map(|(named, policy)| (named.name.clone(), policy.metrics()))
            .collect::<Vec<_>>()
    };
}

use readings;

impl Monitor {
    /// Those that have series.
    pub(crate) fn meters(&self) -> Vec<Meter> {
        let mut meters = self.all_meters();
        meters.retain(|meter| !meter.series.is_empty());
        meters
    }

    pub(crate) fn all_meters(&self) -> Vec<Meter> {
        let (inventory, mut meters) = (self.inventory(), Meters::default());
        for (kind, declare) in resilience4j::MODULES {
            let first = meters.0.len();
            declare(&mut meters, &inventory);
            let labels = self.labels_from_files(kind);
            let series = meters.0[first..]
                .iter_mut()
                .flat_map(|meter| &mut meter.series);
            series.for_each(|series| series.from_files.clone_from(&labels));
        }
        if self.0.settings.labels.contains_key("application") {
            let help = "Lets Resilience4j's Grafana dashboard offer this application.";
            meters
                .gauge("jvm.info", help)
                .unnamed(Some(("runtime", "seawall")), 1.0);
        }
        seawall::declare(&mut meters, &inventory);
        if let Some(reloads) = self
            .0
            .settings
            .files
            .as_ref()
            .and_then(|files| files.reloads())
        {
            seawall::declare_reloads(&mut meters, reloads);
        }
        let started = self
            .0
            .started
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        meters
            .gauge(
                "seawall.start.time.seconds",
                "When the monitor was built, since 1970.",
            )
            .unnamed(None, started.as_millis() as f64 / 1000.0);
        meters.0
    }

    /// As in Micrometer, what a label's name cannot hold becomes `_`. A name that is taken is left out.
    fn labels_from_files(&self, kind: PolicyKind) -> Option<Arc<[(String, String)]>> {
        let settings = &self.0.settings;
        let tags = settings.files.as_ref()?.tags(kind).into_iter();
        let mut labels: BTreeMap<_, _> = tags
            .map(|(name, value)| {
                (
                    name.replace(|it: char| !it.is_ascii_alphanumeric(), "_"),
                    value,
                )
            })
            .collect();
        labels.retain(|name, _| is_free_label(name) && !settings.labels.contains_key(name));
        (!labels.is_empty()).then(|| labels.into_iter().collect())
    }

    /// A series's own labels, after those that all have.
    #[cfg(any(
        feature = "axum_0_8",
        feature = "metrics_0_25",
        feature = "opentelemetry_0_33",
        feature = "prometheus_0_14",
        feature = "prometheus_client_0_26"
    ))]
    pub(crate) fn labels_of<'a>(
        &'a self,
        series: &'a Series,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let common = self.0.settings.labels.iter();
        common
            .map(|(name, value)| (&**name, &**value))
            .chain(series.labels())
    }
}

impl Meter {
    /// Its name in Prometheus, less the `_total` of a counter.
    pub fn family(&self) -> String {
        let unit = match self.kind {
            Kind::Timer | Kind::Histogram => "_seconds",
            Kind::Counter | Kind::Gauge => "",
        };
        self.name.replace('.', "_") + unit
    }

    /// The gauge that Prometheus has beside a timer, with the name of its family.
    pub fn maximum(&self) -> Option<(String, Self)> {
        let longest = |series: &Series| match &series.value {
            Value::Timer(_, times) => Some(Series {
                name: series.name.clone(),
                tag: series.tag.clone(),
                from_files: series.from_files.clone(),
                value: Value::Number(times.recent_max.as_secs_f64()),
            }),
            _ => None,
        };
        let gauge = Self {
            name: self.name.clone(),
            help: "The longest call of the last minute or two.",
            kind: Kind::Gauge,
            series: self.series.iter().map(longest).collect::<Option<_>>()?,
        };
        Some((self.family() + "_max", gauge))
    }
}

/// Visits what Prometheus calls families, each with its name.
pub fn for_each_family<E>(
    meters: &[Meter],
    mut visit: impl FnMut(&str, &Meter) -> Result<(), E>,
) -> Result<(), E> {
    meters.iter().try_for_each(|meter| {
        visit(&meter.family(), meter)?;
        (meter.maximum()).map_or(Ok(()), |(family, gauge)| visit(&family, &gauge))
    })
}

/// The upper bound of each of a histogram's buckets, in seconds.
pub fn bounds() -> impl Iterator<Item = f64> + Clone {
    let finite = LatencyHistogram::bounds().map(|bound| bound.as_secs_f64());
    finite.chain([f64::INFINITY])
}

impl Series {
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let name = self.name.as_deref().map(|name| ("name", name));
        name.into_iter()
            .chain(self.tag.as_ref().map(|(label, value)| (*label, &**value)))
            .chain(
                self.from_files
                    .as_deref()
                    .unwrap_or_default()
                    .iter()
                    .map(|(label, value)| (&**label, &**value)),
            )
    }
}

impl Meters {
    fn declare(
        &mut self,
        kind: Kind,
        name: impl Into<Cow<'static, str>>,
        help: &'static str,
    ) -> Declared<'_> {
        let (name, series) = (name.into(), Vec::new());
        Declared(
            &mut self
                .0
                .push_mut(Meter {
                    name,
                    help,
                    kind,
                    series,
                })
                .series,
        )
    }

    /// Adds one policy's figure to the meter that all policies of its kind share.
    fn add_figure(&mut self, policy: &Arc<str>, figure: &Figure) {
        let is_its_meter = |it: &Meter| it.name.strip_prefix("seawall.") == Some(figure.name);
        let kind = if figure.is_counter {
            Kind::Counter
        } else {
            Kind::Gauge
        };
        let series = match self.0.iter().rposition(is_its_meter) {
            Some(index) => &mut self.0[index].series,
            None => {
                self.declare(kind, format!("seawall.{}", figure.name), figure.help)
                    .0
            }
        };
        series.push(Series {
            name: Some(Arc::clone(policy)),
            tag: (figure.label.clone()).map(|(label, value)| (label, value.into())),
            from_files: None,
            value: figure.value.into(),
        });
    }

    fn counter(&mut self, name: &'static str, help: &'static str) -> Declared<'_> {
        self.declare(Kind::Counter, name, help)
    }

    fn gauge(&mut self, name: &'static str, help: &'static str) -> Declared<'_> {
        self.declare(Kind::Gauge, name, help)
    }
}

impl Declared<'_> {
    /// A series for each thing.
    fn of<M, V: Into<Value>>(self, things: &Readings<M>, value: impl Fn(&M) -> V) -> Self {
        self.0.extend(things.iter().map(|(name, reading)| Series {
            name: Some(Arc::clone(name)),
            tag: None,
            from_files: None,
            value: value(reading).into(),
        }));
        self
    }

    /// Several series for each thing, which `label` tells apart.
    fn by<M, V: Into<Value>, const N: usize>(
        self,
        label: &'static str,
        things: &Readings<M>,
        values: impl Fn(&M) -> [(&'static str, V); N],
    ) -> Self {
        for (name, reading) in things {
            self.0.extend(values(reading).map(|(tag, value)| Series {
                name: Some(Arc::clone(name)),
                tag: Some((label, tag.into())),
                from_files: None,
                value: value.into(),
            }));
        }
        self
    }

    fn unnamed(self, tag: Option<(&'static str, &'static str)>, value: impl Into<Value>) -> Self {
        let (name, value) = (None, value.into());
        let tag = tag.map(|(label, value)| (label, value.into()));
        self.0.push(Series {
            name,
            tag,
            from_files: None,
            value,
        });
        self
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Value {
            fn from(number: $number) -> Self {
                Self::Number(number as f64)
            }
        }
    )*};
}

numbers!(u32, u64, i64, f64);

impl From<bool> for Value {
    fn from(is_so: bool) -> Self {
        u32::from(is_so).into()
    }
}
