//! Reads a scenario from a file, with the syntaxes and diagnostics of a configuration.

use std::path::Path;
use std::time::Duration;

use seawall::Preset;
use seawall_simulate::{Fault, InvalidField, Replica, Scenario};

use crate::diagnostic::{ConfigError, Diagnostic, Diagnostics, Severity, quoted};
use crate::layers;
use crate::syntax;
use crate::tree::scalar::Percentage;
use crate::tree::{Node, Scalar};

pub(crate) const TOP: &[&str] = &[
    "name",
    "description",
    "duration",
    "preset",
    "traffic",
    "service",
    "replicas",
    "faults",
];
pub(crate) const TRAFFIC: &[&str] = &["rate", "clients", "timeout", "patience", "usage"];
pub(crate) const SERVICE: &[&str] = &[
    "workers",
    "latency",
    "jitter",
    "failure-rate",
    "failure-latency",
    "slow-rate",
    "slow-latency",
    "hang-rate",
    "max-queue",
    "refusal-cost",
    "stream-rate",
    "stream-duration",
];
/// A fault also has the keys of the service.
pub(crate) const FAULT: &[&str] = &["from", "until", "rate", "replica", "down"];

/// A valid scenario from a file, as `seawall simulate --scenario` takes it.
///
/// ```no_run
/// use seawall_config::{Config, ScenarioFile};
/// use seawall_simulate::Simulation;
///
/// let scenario = ScenarioFile::load("sale-day.yml")?.into_scenario();
/// let config = Config::load("seawall.yml")?;
/// let run = Simulation::new(&scenario).run(config.pipeline("search").unwrap().settings())?;
/// assert!(run.summary.success_rate > 0.9);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ScenarioFile {
    scenario: Scenario,
    warnings: Vec<Diagnostic>,
}

impl ScenarioFile {
    /// Reads a YAML, TOML, JSON or `.properties` file, as its extension says.
    ///
    /// # Errors
    ///
    /// Every problem, if any is an error.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let (path, mut diagnostics) = (path.as_ref(), Diagnostics::default());
        let root = layers::read_file(path, &mut diagnostics);
        let mut scenario = Scenario::default();
        scenario.name = one_line(&path.file_stem().unwrap_or_default().to_string_lossy());
        Reader(&mut diagnostics).scenario(&root, &mut scenario);

        match (diagnostics.has_errors(), diagnostics.into_sorted()) {
            (false, warnings) => Ok(Self { scenario, warnings }),
            (true, diagnostics) => Err(ConfigError { diagnostics }),
        }
    }

    /// What may not be as its author meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The scenario. It is named after the file, unless it has a name of its own.
    pub fn into_scenario(self) -> Scenario {
        self.scenario
    }
}

struct Reader<'a>(&'a mut Diagnostics);

impl Reader<'_> {
    fn scenario(&mut self, root: &Node, scenario: &mut Scenario) {
        self.expect_keys(root, TOP);
        if root.children().len() == 0 && !self.0.has_errors() {
            let message = "the file is empty; a scenario has `traffic`, a `service` or `faults`";
            root.error(message, self.0);
        }
        for (key, text) in [
            ("name", &mut scenario.name),
            ("description", &mut scenario.description),
        ] {
            if let Some(Line(written)) = self.value(root, key) {
                *text = written;
            }
        }
        let duration = self.value(root, "duration");
        scenario.duration = duration.unwrap_or(scenario.duration);
        if let Some(PresetName(preset)) = self.value(root, "preset") {
            scenario.preset = preset;
        }

        let mut usual = Fault::during(Duration::ZERO..Duration::MAX);
        if let Some(traffic) = root.get("traffic") {
            self.expect_keys(traffic, TRAFFIC);
            usual.rate = self.rate(traffic);
            scenario.clients = self.value(traffic, "clients").unwrap_or(scenario.clients);
            scenario.timeout = self.value(traffic, "timeout").unwrap_or(scenario.timeout);
            scenario.patience = self.value(traffic, "patience");
            if let Some(usage) = traffic.get("usage") {
                self.usage(usage, scenario);
            }
        }
        if let Some(service) = root.get("service") {
            self.expect_keys(service, SERVICE);
            self.service(service, &mut usual);
        }
        scenario.usual = usual.apply(&scenario.usual);
        if root.get("replicas").is_some() {
            scenario.replicas = self.replicas(root);
        }

        let faults = root.get("faults").map_or(Vec::new(), |it| self.list(it));
        scenario.faults = faults.iter().map(|node| self.fault(node)).collect();
        // A bad value has been replaced by its default. Problems that only follow from that
        // default are not reported.
        let is_as_written = !self.0.has_errors();
        for problem in scenario.problems() {
            let parent = problem.fault().map_or(root, |index| faults[index]);
            self.report(&problem, parent, is_as_written);
        }
    }

    fn list<'n>(&mut self, node: &'n Node) -> Vec<&'n Node> {
        if node.children().len() > 0 || node.text().is_some_and(|text| !text.is_empty()) {
            let message = "`faults` must be a list, such as `- {from: 30s, until: 1m, workers: 0}`";
            node.error(message, self.0);
        }
        node.items().collect()
    }

    /// It is a count, or a list of how each differs from `service`.
    fn replicas(&mut self, root: &Node) -> Vec<Replica> {
        const FAR_TOO_MANY: u32 = 10_000;
        let Some(list) = root.get("replicas").filter(|it| it.items().len() > 0) else {
            let count: u32 = self.value(root, "replicas").unwrap_or(1);
            return vec![Replica::default(); count.min(FAR_TOO_MANY) as usize];
        };
        let replica = |node: &Node| {
            node.expect_only(&["workers", "latency"], Severity::Error, self.0);
            let mut replica = Replica::default();
            (replica.workers, replica.latency) =
                (self.value(node, "workers"), self.value(node, "latency"));
            replica
        };
        list.items().map(replica).collect()
    }

    fn fault(&mut self, node: &Node) -> Fault {
        self.expect_keys(node, &[FAULT, SERVICE].concat());
        let changes = [&["rate", "down"], SERVICE].concat();
        if changes.iter().all(|key| node.get(key).is_none()) {
            let keys = changes.join("`, `");
            let message = format!("this fault changes nothing; it can set `{keys}`");
            node.warn(message, self.0);
        }
        let from = self.value(node, "from").unwrap_or(Duration::ZERO);
        let mut fault = Fault::during(from..self.value(node, "until").unwrap_or(Duration::MAX));
        fault.rate = self.rate(node);
        fault.is_down = self.value(node, "down");
        // A file counts from 1, and so its 0 is out of range too.
        fault.replica = self
            .value(node, "replica")
            .map(|it: u32| (it as usize).wrapping_sub(1));
        self.service(node, &mut fault);
        fault
    }

    fn service(&mut self, node: &Node, changes: &mut Fault) {
        changes.workers = self.value(node, "workers");
        self.latency(node, changes);
        changes.jitter = self.percentage(node, "jitter");
        changes.failure_rate = self.percentage(node, "failure-rate");
        changes.slow_rate = self.percentage(node, "slow-rate");
        changes.slow_latency = self.value(node, "slow-latency");
        changes.failure_latency = self.value(node, "failure-latency");
        changes.hang_rate = self.percentage(node, "hang-rate");
        changes.max_queue = self.value(node, "max-queue");
        changes.refusal_cost = self.value(node, "refusal-cost");
        changes.stream_rate = self.percentage(node, "stream-rate");
        changes.stream_duration = self.value(node, "stream-duration");
    }

    fn usage(&mut self, node: &Node, scenario: &mut Scenario) {
        if node.has_value() {
            node.error(
                "`usage` has an amount for each unit, such as `{tokens: 500}`",
                self.0,
            );
        }
        for (key, amount) in node.entries() {
            let unit = amount.name().to_ascii_lowercase();
            scenario
                .usage
                .extend(self.value(node, key).map(|amount| (unit, amount)));
        }
    }

    /// It is a time, or two percentiles.
    fn latency(&mut self, parent: &Node, changes: &mut Fault) {
        let percentiles = parent
            .get("latency")
            .filter(|it| it.text().is_none() && it.children().len() > 0);
        let Some(node) = percentiles else {
            changes.latency = self.value(parent, "latency");
            return;
        };
        node.expect_only(&["p50", "p99"], Severity::Error, self.0);
        if node.get("p50").is_none() || node.get("p99").is_none() {
            node.error("`latency` is a time, or has both `p50` and `p99`", self.0);
        }
        if let Some(jitter) = parent.get("jitter") {
            jitter.warn(
                "`jitter` has no effect on a latency that is given as percentiles",
                self.0,
            );
        }
        (changes.latency, changes.p99_latency) = (self.value(node, "p50"), self.value(node, "p99"));
    }

    /// `parent` is the fault that has the problem, or else the whole file.
    fn report(&mut self, problem: &InvalidField, parent: &Node, is_as_written: bool) {
        let (key, allowed) = (problem.field().replace('_', "-"), problem.allowed());
        let key = key.replace("p99-latency", "latency.p99");
        let paths = ["", "traffic.", "service."].map(|group| format!("{group}{key}"));
        match paths.iter().find_map(|path| parent.get(path)) {
            Some(node) if is_as_written || key != "from" => {
                node.error(format_args!("`{key}` must be {allowed}"), self.0);
            }
            None if is_as_written => parent.error(problem, self.0),
            _ => {}
        }
    }

    /// Says where a key belongs, if that is elsewhere in a scenario.
    fn expect_keys(&mut self, node: &Node, known: &[&str]) {
        let homes = [
            (
                "at the top of the file",
                &["duration", "preset", "replicas", "faults"][..],
            ),
            ("beneath `traffic`", TRAFFIC),
            ("beneath `service`", SERVICE),
        ];
        let mut reported = known.to_vec();
        for (home, keys) in homes {
            for key in keys.iter().filter(|key| !known.contains(key)) {
                if let Some(stray) = node.get(key) {
                    let here = known.join("`, `");
                    let message = format!("`{key}` belongs {home}; the keys here are `{here}`");
                    stray.error(message, self.0);
                    reported.push(key);
                }
            }
        }
        node.expect_only(&reported, Severity::Error, self.0);
    }

    fn value<T: Scalar>(&mut self, parent: &Node, key: &str) -> Option<T> {
        let node = parent.get(key)?;
        if node.text().is_some() && node.children().len() > 0 {
            node.error(
                format_args!("`{key}` takes a value, not keys of its own"),
                self.0,
            );
        }
        let value = node
            .text()
            .and_then(|text| T::parse(&text.replace(syntax::NO_BREAK_SPACE, " ")));
        if value.is_none() {
            let found = match node.text() {
                Some("") => "empty".to_owned(),
                Some(text) => quoted(text),
                None => "not a single value".to_owned(),
            };
            let message = format_args!("`{key}` is {found}, but must be {}", T::EXPECTED);
            node.error(message, self.0);
        }
        value
    }

    fn rate(&mut self, parent: &Node) -> Option<f64> {
        self.value(parent, "rate").map(|Rate(rate)| rate)
    }

    fn percentage(&mut self, parent: &Node, key: &str) -> Option<f64> {
        let percentage: Percentage = self.value(parent, key)?;
        if let Some(ambiguity) = percentage.ambiguity(key) {
            parent.get(key)?.error(ambiguity, self.0);
        }
        Some(percentage.percent)
    }
}

fn one_line(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}

struct Line(String);

impl Scalar for Line {
    const EXPECTED: &'static str = "text";

    fn parse(text: &str) -> Option<Self> {
        Some(Self(one_line(text)))
    }
}

struct Rate(f64);

impl Scalar for Rate {
    const EXPECTED: &'static str = "a number of calls a second, such as 1000 or 1000/s";

    fn parse(text: &str) -> Option<Self> {
        f64::parse(text.trim().strip_suffix("/s").unwrap_or(text)).map(Self)
    }
}

struct PresetName(Preset);

impl Scalar for PresetName {
    const EXPECTED: &'static str = "one of standard, adaptive, hedged";

    fn parse(text: &str) -> Option<Self> {
        Preset::from_name(&text.trim().to_ascii_lowercase()).map(Self)
    }
}
