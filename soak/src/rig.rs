//! Everything that the calls go through, and the books kept on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use seawall::{Cache, KeyedPipelines, Pipeline, Registry};
use seawall_config::{Config, Watcher};
use seawall_monitor::Monitor;
use tempfile::TempDir;

use crate::audited::Audited;
use crate::backend::{Answer, Backend};
use crate::file;
use crate::tally::{Count, Endings, Sightings};
use crate::workers::Workers;

pub struct Rig {
    pub registry: Registry,
    pub monitor: Monitor,
    pub watcher: Watcher,
    pub audited: Audited,
    /// The file's lasting pipelines, and the audited one.
    pub pipelines: Vec<(Pipeline, Endings)>,
    pub keyed: KeyedPipelines<u64>,
    pub keyed_endings: Endings,
    pub keys_refused: Count,
    pub cache: Cache<u64, Answer>,
    pub loader: Pipeline,
    pub lookups: Count,
    pub workers: Workers,
    pub calls: Count,
    pub backend: Arc<Backend>,
    pub sightings: Arc<Sightings>,
    folder: TempDir,
}

impl Rig {
    pub fn new(random: &mut Rng) -> Self {
        let folder = TempDir::new().unwrap();
        let path = write(folder.path(), &file::valid("first", random));
        let config = Config::load(path).unwrap_or_else(|error| panic!("{error}"));
        let registry = config.registry().unwrap();
        let audited = Audited::new(random);
        registry.insert(&audited.pipeline);
        let declared = file::PIPELINES.map(|(name, _)| registry.pipeline(name).unwrap());
        let pipelines = declared.into_iter().chain([audited.pipeline.clone()]);
        let sightings = Arc::default();
        let backend = Arc::new(Backend::new(&sightings));
        Self {
            // So few are soon there, which lets a short run warm up too.
            monitor: Monitor::builder().events_kept(2).build(&registry).unwrap(),
            watcher: config.watch(&registry, |_| {}).unwrap(),
            pipelines: pipelines.map(|each| (each, Endings::default())).collect(),
            keyed: registry.keyed(file::KEYED).unwrap(),
            keyed_endings: Endings::default(),
            keys_refused: Count::default(),
            cache: registry.cache(file::CACHED).unwrap(),
            loader: registry.pipeline(file::CACHED).unwrap(),
            lookups: Count::default(),
            calls: Count::default(),
            workers: Workers::new(registry.pipeline(file::WORKERS).unwrap(), &backend),
            backend,
            sightings,
            audited,
            registry,
            folder,
        }
    }

    /// Changes every pipeline, and replaces one with another of a name never used before.
    pub fn reload(&self, random: &mut Rng) {
        let passing = format!("passing-{}", random.u64(..));
        write(self.folder.path(), &file::valid(&passing, random));
        (self.watcher.reload()).unwrap_or_else(|error| panic!("{error}"));
        self.sightings.note("valid reload");
        let passing = self.registry.pipeline(&passing).unwrap();
        _ = passing.call_once(|| Err::<(), _>("down"));
        self.audited.rearrange(random);
    }

    pub fn reload_in_vain(&self, random: &mut Rng) {
        write(self.folder.path(), &file::invalid(random));
        assert!(self.watcher.reload().is_err(), "a bad file was applied");
        self.sightings.note("invalid reload");
    }
}

/// Replaces the file at one stroke, as the watcher may read it at any moment.
fn write(folder: &Path, text: &str) -> PathBuf {
    let (draft, path) = (folder.join("draft"), folder.join("seawall.yml"));
    fs::write(&draft, text).unwrap();
    fs::rename(draft, &path).unwrap();
    path
}
