//! Files of traces, and the policy that each is for.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;

use crate::replay::{replay, replay_in_every_style};
use crate::{breaker, bulkhead, limiter, retry};

type Replayer = fn(&str) -> Result<()>;

const POLICIES: [(&str, Replayer); 4] = [
    ("bulkhead", replay::<bulkhead::Subject>),
    ("circuit-breaker", replay_in_every_style::<breaker::Subject>),
    ("rate-limiter", replay::<limiter::Subject>),
    ("retry", replay_in_every_style::<retry::Subject>),
];

const FAILURES_SHOWN: usize = 20;

#[derive(Debug)]
pub struct Recording {
    name: String,
    text: String,
    replayer: Replayer,
}

impl Recording {
    pub fn new(name: &str, text: String) -> Result<Self> {
        let policy = POLICIES.iter().find(|(policy, _)| name.contains(policy));
        let &(_, replayer) = policy.with_context(|| {
            let policies = POLICIES.map(|(policy, _)| policy).join(", ");
            format!("the name of {name} must include its policy: one of {policies}")
        })?;
        let name = name.to_owned();
        let recording = Self {
            name,
            text,
            replayer,
        };
        let has_traces = recording.traces().next().is_some();
        ensure!(has_traces, "{} holds no trace", recording.name);
        Ok(recording)
    }

    pub fn bundled() -> Result<Vec<Self>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance/traces");
        Self::load(&folder, ".jsonl.gz", |path| {
            io::read_to_string(GzDecoder::new(File::open(path)?))
        })
    }

    pub fn in_folder(folder: &Path) -> Result<Vec<Self>> {
        Self::load(folder, ".jsonl", |path| fs::read_to_string(path))
    }

    fn load(
        folder: &Path,
        ending: &str,
        read: impl Fn(&Path) -> io::Result<String>,
    ) -> Result<Vec<Self>> {
        let unreadable = |path: &Path| format!("cannot read {}", path.display());
        let mut recordings = Vec::new();
        for entry in fs::read_dir(folder).with_context(|| unreadable(folder))? {
            let entry = entry?;
            let (path, name) = (entry.path(), entry.file_name().display().to_string());
            if name.ends_with(ending) {
                let text = read(&path).with_context(|| unreadable(&path))?;
                recordings.push(Self::new(&name, text)?);
            }
        }
        let folder = folder.display();
        ensure!(!recordings.is_empty(), "{folder} holds no {ending} file");
        recordings.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(recordings)
    }

    /// Each with the number of its line.
    pub fn traces(&self) -> impl Iterator<Item = (usize, &str)> {
        let lines = self.text.trim_start_matches('\u{feff}').lines();
        (1..).zip(lines).filter(|(_, line)| !line.trim().is_empty())
    }
}

/// Returns how many traces there were.
pub fn replay_all(recordings: &[Recording]) -> Result<usize> {
    let (mut replayed, mut failures) = (0, Vec::new());
    for recording in recordings {
        for (line, trace) in recording.traces() {
            replayed += 1;
            if let Err(error) = (recording.replayer)(trace) {
                failures.push(format!("{}:{line}: {error:#}", recording.name));
            }
        }
    }
    let failed = failures.len();
    failures.truncate(FAILURES_SHOWN);
    let shown = failures.join("\n");
    ensure!(failed == 0, "{failed} of {replayed} traces failed\n{shown}");
    Ok(replayed)
}
