//! Applies edits of the files while the application runs.

mod edit;
mod refusals;

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;
use std::{fmt, io};

use seawall::Registry;

use crate::diagnostic::ConfigError;
use crate::layers::Snapshot;
use crate::registry::{CheckReport, Config};

/// How often the files are read. Polling by name works across renames, swapped symbolic links and
/// network mounts, where notifications do not.
const INTERVAL: Duration = Duration::from_millis(250);

type Outcome = Result<Config, ConfigError>;
type Listener = Box<dyn FnMut(Result<&Config, &ConfigError>) + Send>;

/// Keeps a registry in step with its files, until its last clone is dropped.
///
/// It reads them four times a second, and reloads once they have changed and then stayed the same
/// for one more reading. A valid edit is applied whole. An invalid one changes nothing, and neither
/// does a file that is missing, is cut short or has lost all its policies. An edit that makes no difference, such as
/// a new comment, is neither counted nor reported, unless it mends an invalid one.
///
/// ```no_run
/// use seawall_config::Config;
///
/// let config = Config::load("seawall.yml")?;
/// let registry = config.registry()?;
/// let _watcher = config.watch(&registry, |reload| match reload {
///     Ok(config) => config.warnings().iter().for_each(|warning| eprintln!("{warning}")),
///     Err(error) => eprintln!("{error}"),
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use = "the watch ends when this is dropped"]
pub struct Watcher {
    state: Arc<Mutex<State>>,
    requests: Sender<Sender<Outcome>>,
    thread: ThreadId,
}

/// The totals of a [`Watcher`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReloadMetrics {
    /// Reloads that were valid, and were applied.
    pub applied: u64,
    /// Reloads that changed nothing, as they were invalid.
    pub failed: u64,
    /// Why the latest reload failed, or `None` if it was applied.
    pub last_error: Option<ConfigError>,
}

struct State {
    config: Config,
    metrics: ReloadMetrics,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Config {
    /// Applies each later edit of its files to `registry`, until the [`Watcher`] is dropped. The
    /// registry should have been built from this configuration, or have had it [applied](Self::apply).
    ///
    /// `report` hears of every reload that fails or makes a difference, on the watcher's thread. It
    /// is given the error, or else the new configuration, whose [warnings](Self::warnings) it should log.
    ///
    /// # Errors
    ///
    /// If the thread cannot be started.
    pub fn watch(
        &self,
        registry: &Registry,
        report: impl FnMut(Result<&Self, &ConfigError>) + Send + 'static,
    ) -> io::Result<Watcher> {
        let (requests, inbox) = mpsc::channel();
        let state = State {
            config: self.clone(),
            metrics: ReloadMetrics::default(),
        };
        let watch = Worker {
            state: Arc::new(Mutex::new(state)),
            registry: registry.clone(),
            listener: Box::new(report),
            last_read: self.0.snapshot.clone(),
        };
        let state = Arc::clone(&watch.state);
        let thread = thread::Builder::new().name("seawall-config".to_owned());
        let thread = thread.spawn(move || watch.run(&inbox))?.thread().id();
        Ok(Watcher {
            state,
            requests,
            thread,
        })
    }
}

impl Watcher {
    /// The configuration that is in force.
    pub fn config(&self) -> Config {
        lock(&self.state).config.clone()
    }

    /// Its totals.
    pub fn metrics(&self) -> ReloadMetrics {
        lock(&self.state).metrics.clone()
    }

    /// Reloads now, whether or not the files have changed, and blocks until that is done.
    ///
    /// # Errors
    ///
    /// Every problem with the files, which then change nothing. Also if it is called from a listener
    /// of the reload that is under way.
    pub fn reload(&self) -> Result<Config, ConfigError> {
        if thread::current().id() == self.thread {
            return Err(ConfigError::new("a reload cannot start inside another"));
        }
        let (reply, outcome) = mpsc::channel();
        let outcome = self
            .requests
            .send(reply)
            .ok()
            .and_then(|()| outcome.recv().ok());
        outcome.unwrap_or_else(|| Err(ConfigError::new("the watch has ended")))
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watcher").field(&self.metrics()).finish()
    }
}

/// The part of a [`Watcher`] that runs on its thread.
struct Worker {
    state: Arc<Mutex<State>>,
    registry: Registry,
    listener: Listener,
    /// The files as they were at the latest reload, valid or not.
    last_read: Snapshot,
}

impl Worker {
    fn run(mut self, inbox: &Receiver<Sender<Outcome>>) {
        let mut pending: Option<CheckReport> = None;
        loop {
            match inbox.recv_timeout(INTERVAL) {
                Ok(reply) => {
                    pending = None;
                    drop(reply.send(self.finish(self.read())));
                }
                // A change is applied only if it is the same one interval later, so that a file
                // which is still being written is not.
                Err(RecvTimeoutError::Timeout) => match pending.take() {
                    Some(report) if report.snapshot.is_current() => drop(self.finish(report)),
                    _ => pending = (!self.last_read.is_current()).then(|| self.read()),
                },
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn config(&self) -> Config {
        lock(&self.state).config.clone()
    }

    fn read(&self) -> CheckReport {
        self.config().0.loader.check()
    }

    fn finish(&mut self, report: CheckReport) -> Outcome {
        self.last_read = report.snapshot.clone();
        let before = self.config();
        let outcome = report
            .into_config()
            .and_then(|config| self.apply(config, &before));
        let is_same = outcome
            .as_ref()
            .is_ok_and(|config| config.0.is_equivalent_to(&before.0));
        let mut state = lock(&self.state);
        if let Ok(config) = &outcome {
            state.config = config.clone();
        }
        if is_same && state.metrics.last_error.is_none() {
            return outcome;
        }
        state.metrics.applied += u64::from(outcome.is_ok());
        state.metrics.failed += u64::from(outcome.is_err());
        state.metrics.last_error = outcome.as_ref().err().cloned();
        drop(state);
        // The panic hook has reported a listener that panics, and the watch goes on.
        let tell = AssertUnwindSafe(|| (self.listener)(outcome.as_ref()));
        drop(panic::catch_unwind(tell));
        outcome
    }

    fn apply(&self, config: Config, before: &Config) -> Outcome {
        refusals::check(before, &config)?;
        let running = self.registry.pipelines();
        config
            .apply_after(Some(before), &self.registry)
            .map_err(ConfigError::new)?;
        let warnings = edit::warnings(before, &config, &running, &self.registry);
        Ok(config.following(before, warnings))
    }
}
