//! Short ways to load some text and to look at the result.

use std::fs;
use std::path::PathBuf;

use proptest::prelude::{ProptestConfig, Strategy};
use proptest::test_runner::{RngSeed, TestRunner};
use seawall::{Pipeline, TestClock};
use seawall_config::{CheckReport, Config, Loader, Severity};
use serde_json::Value;
use tempfile::TempDir;

/// A loader that cannot see the variables of whoever runs the tests.
pub fn loader() -> Loader {
    Config::loader().environment::<&str, &str>([])
}

pub fn check(text: &str) -> Checked {
    Checked::of(loader().text("app.yml", text))
}

/// A report, and the JSON that `seawall check` prints for it.
pub struct Checked {
    pub report: CheckReport,
    pub json: Value,
}

impl Checked {
    pub fn of(loader: Loader) -> Self {
        let report = loader.check();
        let json = serde_json::to_value(&report).unwrap();
        let mut written = Vec::new();
        report.write_json(&mut written).unwrap();
        assert_eq!(written, serde_json::to_vec(&report).unwrap());
        Self { report, json }
    }

    pub fn pipeline(&self, name: &str) -> &Value {
        let pipeline = self.json["pipelines"].get(name);
        pipeline.unwrap_or_else(|| panic!("no pipeline {name:?} in {}", self.json))
    }

    fn stages(&self, name: &str) -> &[Value] {
        self.pipeline(name)["stages"].as_array().unwrap()
    }

    /// The policies of a pipeline, outermost first.
    pub fn order(&self, name: &str) -> Vec<&str> {
        let stages = self.stages(name).iter();
        stages
            .map(|stage| stage["policy"].as_str().unwrap())
            .collect()
    }

    /// The settings of the outermost stage that has this policy or this label.
    pub fn settings(&self, name: &str, policy: &str) -> &Value {
        let mut stages = self.stages(name).iter();
        let stage = stages.find(|stage| stage["policy"] == policy || stage["label"] == policy);
        &stage.unwrap_or_else(|| panic!("{name:?} has no {policy} in {}", self.json))["settings"]
    }

    /// Checks some settings of a stage. A key that is expected to be null may also be absent.
    #[track_caller]
    pub fn has(&self, name: &str, policy: &str, expected: Value) -> &Self {
        let settings = self.settings(name, policy);
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&settings[key], value, "{key} of {name}: {settings}");
        }
        self
    }

    /// Checks that there are exactly these errors, by their lines and a piece of each message.
    #[track_caller]
    pub fn errors(&self, expected: &[(usize, &str)]) -> &Self {
        assert_eq!(
            self.report.is_valid(),
            expected.is_empty(),
            "{}",
            self.json["diagnostics"]
        );
        self.problems(Severity::Error, expected)
    }

    /// The same for warnings.
    #[track_caller]
    pub fn warnings(&self, expected: &[(usize, &str)]) -> &Self {
        self.problems(Severity::Warning, expected)
    }

    #[track_caller]
    pub fn is_clean(&self) -> &Self {
        self.errors(&[]).warnings(&[])
    }

    /// A problem that has no line is on line 0.
    #[track_caller]
    fn problems(&self, severity: Severity, expected: &[(usize, &str)]) -> &Self {
        let found: Vec<_> = (self.report.diagnostics().iter())
            .filter(|problem| problem.severity() == severity)
            .map(|problem| (problem.line().unwrap_or(0), problem.message()))
            .collect();
        let agree = |((line, message), (at, piece)): (&(usize, &str), &(usize, &str))| {
            line == at && message.contains(piece)
        };
        assert!(
            found.len() == expected.len() && found.iter().zip(expected).all(agree),
            "expected {expected:#?}, found {found:#?}"
        );
        self
    }
}

pub fn check_properties(text: &str) -> Checked {
    Checked::of(loader().text("app.properties", text))
}

/// One of the files that hold what the other libraries' guides document.
pub fn guide_path(name: &str) -> String {
    format!("{}/tests/config/guides/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn guide(name: &str) -> Loader {
    loader().file(guide_path(name))
}

/// A pipeline of some files, on a clock that never really waits.
pub fn running(loader: Loader, name: &str) -> (Pipeline, TestClock) {
    let clock = TestClock::sleepless();
    let registry = loader.load().unwrap().registry_with_clock(&clock).unwrap();
    (registry.pipeline(name).unwrap(), clock)
}

/// The waits, in milliseconds, between the attempts of a call that always fails.
pub fn waits(text: &str, name: &str) -> Vec<u128> {
    let (pipeline, clock) = running(loader().text("app.yml", text), name);
    let mut starts = Vec::new();
    let failing = pipeline.call(|| {
        starts.push(clock.elapsed());
        Err::<(), _>("down")
    });
    assert!(failing.is_err());
    starts
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).as_millis())
        .collect()
}

/// A folder that is removed with all its files when the test ends.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Replaces the file in one step, so that a watcher cannot see half of it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path("partial"), contents).unwrap();
        fs::rename(self.path("partial"), self.path(name)).unwrap();
        self.path(name)
    }
}

/// Tests a property on the same cases in every run.
pub fn seeded<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |case| {
        test(case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
