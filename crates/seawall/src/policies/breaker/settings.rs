//! What a circuit breaker can be told.

use std::sync::Arc;
use std::time::Duration;

use super::{BreakerState, HalfOpenExpiry};
use crate::model::{Checker, ErrorKind, PolicyKind, SettingsError};
use crate::policies::fleet::Store;
use crate::policies::{Backoff, getters};
use crate::time::Clock;

/// The calls by which a closed breaker judges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Window {
    /// This many of the latest calls.
    Calls(u32),
    /// The calls that finished within this time. They expire a second at a time if it is whole
    /// seconds, and otherwise a tenth of it at a time.
    Time(Duration),
}

/// The settings of a [`CircuitBreaker`](crate::CircuitBreaker). Each setter states its default.
#[derive(Clone, Debug, Default)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct CircuitBreakerSettings(pub(super) Arc<Values>);

/// Copied at the first write, so all the policies built from the same settings share them.
#[derive(Clone, Debug)]
pub(super) struct Values {
    pub(super) window: Window,
    pub(super) max_window: Option<Duration>,
    pub(super) minimum_calls: u32,
    pub(super) failure_rate: f64,
    pub(super) failure_threshold: Option<(u32, u32)>,
    pub(super) slow_call_duration: Option<Duration>,
    pub(super) slow_call_rate: f64,
    pub(super) count_hanging_calls: bool,
    pub(super) outage_after: Option<Duration>,
    probe_interval: Option<Duration>,
    pub(super) open_wait: Option<Duration>,
    pub(super) open_backoff: Backoff,
    pub(super) automatic_half_open: Option<bool>,
    pub(super) probes: u32,
    pub(super) success_threshold: Option<(u32, u32)>,
    pub(super) ramp_up: Option<Duration>,
    pub(super) half_open_limit: Option<Duration>,
    pub(super) has_set_half_open_limit: bool,
    pub(super) half_open_expiry: HalfOpenExpiry,
    pub(super) initial_state: BreakerState,
    pub(super) record_on: Vec<ErrorKind>,
    pub(super) ignore: Vec<ErrorKind>,
    pub(super) shared: Option<Store>,
}

pub(super) const DEFAULT_OPEN_WAIT: Duration = Duration::from_secs(5);

impl Default for Values {
    fn default() -> Self {
        Self {
            window: Window::Time(Duration::from_secs(10)),
            max_window: None,
            minimum_calls: 10,
            failure_rate: 50.0,
            failure_threshold: None,
            slow_call_duration: None,
            slow_call_rate: 50.0,
            count_hanging_calls: false,
            outage_after: None,
            probe_interval: None,
            open_wait: None,
            open_backoff: Backoff::fixed(),
            automatic_half_open: None,
            probes: 3,
            success_threshold: None,
            ramp_up: None,
            half_open_limit: Some(Duration::from_secs(60)),
            has_set_half_open_limit: false,
            half_open_expiry: HalfOpenExpiry::Reopen,
            initial_state: BreakerState::Closed,
            record_on: Vec::new(),
            ignore: Vec::new(),
            shared: None,
        }
    }
}

/// # When it opens
impl CircuitBreakerSettings {
    /// The calls that it judges by. The default is those of the last 10 seconds.
    #[doc(alias("sliding-window-size", "sliding-window-type"))]
    pub fn window(mut self, window: Window) -> Self {
        self.edit_thresholds().window = window;
        self
    }

    /// Lets a window of time reach back this far while it would hold fewer than the
    /// [minimum](Self::minimum_calls), so that it serves busy and quiet callers alike. While it does,
    /// only a failed or slow call opens the breaker. By default the window is fixed.
    pub fn max_window(mut self, longest: impl Into<Option<Duration>>) -> Self {
        self.edit_thresholds().max_window = longest.into();
        self
    }

    /// How many calls the window must hold before a rate counts. The default is 10. A window of
    /// fewer calls than this only has to be full.
    #[doc(alias = "minimum-number-of-calls")]
    pub fn minimum_calls(mut self, calls: u32) -> Self {
        self.edit_thresholds().minimum_calls = calls;
        self
    }

    /// Opens when this percentage of the window has failed. The default is 50. It replaces a
    /// [`failure_threshold`](Self::failure_threshold).
    #[doc(alias = "failure-rate-threshold")]
    pub fn failure_rate(mut self, percent: f64) -> Self {
        self.edit_thresholds().failure_rate = percent;
        self.edit().failure_threshold = None;
        self
    }

    /// Opens as soon as `failures` of the last `calls` have failed, without waiting for a minimum.
    /// It replaces the failure rate and the window; set a window of time afterwards to open on that
    /// many failures within it.
    pub fn failure_threshold(mut self, failures: u32, calls: u32) -> Self {
        self.edit().failure_threshold = Some((failures, calls));
        self.window(Window::Calls(calls))
    }

    /// Calls that take longer than this are slow, however they end. By default calls are not timed.
    #[doc(alias = "slow-call-duration-threshold")]
    pub fn slow_call_duration(mut self, duration: impl Into<Option<Duration>>) -> Self {
        self.edit().slow_call_duration = duration.into();
        if self.0.slow_call_duration.is_some() {
            self.edit_thresholds();
        }
        self
    }

    /// Opens when this percentage of the window was slow. The default is 50.
    #[doc(alias = "slow-call-rate-threshold")]
    pub fn slow_call_rate(mut self, percent: f64) -> Self {
        self.edit_thresholds().slow_call_rate = percent;
        self
    }

    /// Counts a call as slow the moment that it is, so that a dependency which never answers opens
    /// the breaker. Each call is still counted once. Off by default, as every call then takes a lock.
    pub fn count_hanging_calls(mut self, is_on: bool) -> Self {
        self.edit().count_hanging_calls = is_on;
        self
    }

    /// Opens only when nothing succeeds, because refusing calls to a dependency that still answers
    /// some helps nobody. The presets do this, with half a second.
    ///
    /// Twenty attempts in a row must have failed, or ten for a quiet caller. They must span this
    /// time, and five times what an answer usually takes. A caller who gave up after an unusually
    /// long wait counts too, but only against callers who would not wait much longer.
    ///
    /// It replaces the rates. Setting a rate, a threshold, a window or a minimum afterwards
    /// replaces it in turn.
    pub fn outage_after(mut self, silence: impl Into<Option<Duration>>) -> Self {
        self.edit().outage_after = silence.into();
        self
    }

    /// Adds a kind of error to count as a failure. Once there is one, the operation's other errors
    /// count as successes. Timeouts stay failures unless they are ignored.
    #[doc(alias = "record-exceptions")]
    pub fn record_on(mut self, kind: impl Into<ErrorKind>) -> Self {
        self.edit().record_on.push(kind.into());
        self
    }

    /// Adds a kind of error that counts neither way. This wins over [`record_on`](Self::record_on).
    #[doc(alias = "ignore-exceptions")]
    pub fn ignore(mut self, kind: impl Into<ErrorKind>) -> Self {
        self.edit().ignore.push(kind.into());
        self
    }

    /// The state that it is built in. The default is closed. New settings that change this to or from
    /// `ForcedOpen`, `Disabled` or `MetricsOnly` also move a running breaker there.
    pub fn initial_state(mut self, state: BreakerState) -> Self {
        self.edit().initial_state = state;
        self
    }

    /// Joins it to a [fleet](crate::fleet): the breakers with this name on `store`. It still judges
    /// its own calls, and none waits for the store. It also opens when enough of the others have,
    /// takes turns with them to probe, and obeys an operator on any node. By default it is alone.
    pub fn shared<'a>(mut self, store: impl Into<Option<&'a Store>>) -> Self {
        self.edit().shared = store.into().cloned();
        self
    }
}

/// # How it recovers
impl CircuitBreakerSettings {
    /// After an [outage](Self::outage_after), stays open and lets one call through this often, until
    /// any succeeds. Probes that time out come less often as the outage goes on. The presets do this,
    /// with 250 ms.
    ///
    /// It replaces the wait and the half-open state, and any other setting in this section replaces
    /// it in turn. A [shared](Self::shared) breaker does not use it, as its fleet takes turns to probe.
    pub fn probe_interval(mut self, interval: impl Into<Option<Duration>>) -> Self {
        self.edit().probe_interval = interval.into();
        self
    }

    /// How long it stays open. The default is 5 seconds. A shorter wait applies at once, and a
    /// longer one from the next opening.
    #[doc(alias = "wait-duration-in-open-state")]
    pub fn open_wait(mut self, wait: Duration) -> Self {
        self.edit_recovery().open_wait = Some(wait);
        self
    }

    /// How that wait grows while it reopens without having closed. By default it is fixed.
    pub fn open_backoff(mut self, backoff: Backoff) -> Self {
        self.edit_recovery().open_backoff = backoff;
        self
    }

    /// With `true`, it goes half-open as soon as the wait is over. By default the next call does that, and
    /// until then it only [reads](crate::CircuitBreaker::state) as half-open. With `false` it reads as open
    /// until that call, as in Resilience4j.
    #[doc(alias = "automatic-transition-from-open-to-half-open-enabled")]
    pub fn automatic_half_open(mut self, is_on: bool) -> Self {
        self.edit_recovery().automatic_half_open = Some(is_on);
        self
    }

    /// The value of [`automatic_half_open`](Self::automatic_half_open).
    pub fn get_automatic_half_open(&self) -> bool {
        self.0.automatic_half_open == Some(true)
    }

    /// How many calls it admits while half-open. The default is 3. They are judged by the same
    /// rates, once they or the minimum of calls have finished. It replaces a
    /// [`success_threshold`](Self::success_threshold).
    #[doc(alias = "permitted-number-of-calls-in-half-open-state")]
    pub fn probes(mut self, calls: u32) -> Self {
        self.edit_recovery().probes = calls;
        self.edit().success_threshold = None;
        self
    }

    /// Admits `calls` probes, closes as soon as `successes` of them have succeeded, and reopens as
    /// soon as that cannot happen.
    pub fn success_threshold(mut self, successes: u32, calls: u32) -> Self {
        self.edit_recovery().probes = calls;
        self.edit().success_threshold = Some((successes, calls));
        self
    }

    /// While half-open, admits a share of calls that grows evenly from none to all over this time,
    /// instead of a number of probes. It reopens by the same rules as it opens. It closes at the
    /// end of the ramp, or after that once as many calls as [`probes`](Self::probes) have finished.
    pub fn ramp_up(mut self, duration: impl Into<Option<Duration>>) -> Self {
        self.edit_recovery().ramp_up = duration.into();
        self
    }

    /// The longest that it stays half-open, after any ramp. With `None`, a probe that never ends keeps
    /// it half-open for ever. The default is 60 seconds, and probes that outlast those still count.
    #[doc(alias = "max-wait-duration-in-half-open-state")]
    pub fn half_open_limit(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.edit_recovery().half_open_limit = limit.into();
        self.edit().has_set_half_open_limit = true;
        self
    }

    /// What it does at that limit. By default it reopens.
    #[doc(alias = "transition-to-state-after-wait-duration")]
    pub fn half_open_expiry(mut self, expiry: HalfOpenExpiry) -> Self {
        self.edit_recovery().half_open_expiry = expiry;
        self
    }
}

getters!(listed CircuitBreakerSettings, |settings| settings.0, {
    get_window => window: Window,
    get_max_window => max_window: Option<Duration>,
    get_minimum_calls => minimum_calls: u32,
    get_failure_rate => failure_rate: f64,
    get_failure_threshold => failure_threshold: Option<(u32, u32)>,
    get_slow_call_duration => slow_call_duration: Option<Duration>,
    get_slow_call_rate => slow_call_rate: f64,
    get_count_hanging_calls => count_hanging_calls: bool,
    get_outage_after => outage_after: Option<Duration>,
    get_record_on => record_on: Vec<ErrorKind>,
    get_ignore => ignore: Vec<ErrorKind>,
    get_initial_state => initial_state: BreakerState,
    get_open_backoff => open_backoff: Backoff,
    get_probes => probes: u32,
    get_success_threshold => success_threshold: Option<(u32, u32)>,
    get_ramp_up => ramp_up: Option<Duration>,
    get_half_open_limit => half_open_limit: Option<Duration>,
    get_half_open_expiry => half_open_expiry: HalfOpenExpiry,
    get_shared => shared: Option<Store>,
});

impl CircuitBreakerSettings {
    /// The value of [`open_wait`](Self::open_wait).
    pub fn get_open_wait(&self) -> Duration {
        self.0.open_wait()
    }

    /// The value of [`probe_interval`](Self::probe_interval), if it is in use.
    pub fn get_probe_interval(&self) -> Option<Duration> {
        self.0.probe_interval()
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        self.0.check(name)
    }

    fn edit(&mut self) -> &mut Values {
        Arc::make_mut(&mut self.0)
    }

    /// A threshold would mean nothing while it opened only for outages.
    fn edit_thresholds(&mut self) -> &mut Values {
        self.edit().outage_after = None;
        self.edit()
    }

    fn edit_recovery(&mut self) -> &mut Values {
        self.edit().probe_interval = None;
        self.edit()
    }
}

impl Values {
    pub fn probe_interval(&self) -> Option<Duration> {
        (self.probe_interval).filter(|_| self.outage_after.is_some() && self.shared.is_none())
    }

    pub fn open_wait(&self) -> Duration {
        self.open_wait.unwrap_or(DEFAULT_OPEN_WAIT)
    }

    fn check(&self, name: &str) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::CircuitBreaker, name);
        let is_empty = matches!(self.window, Window::Calls(0) | Window::Time(Duration::ZERO));
        let allowed = "at least 1 call, or longer than zero";
        checker.require(!is_empty, "window", self.window, allowed);
        checker.not_zero("max_window", self.max_window);
        checker.at_least_one("minimum_calls", self.minimum_calls);
        checker.percentage("failure_rate", self.failure_rate);
        checker.percentage("slow_call_rate", self.slow_call_rate);
        checker.not_zero("slow_call_duration", self.slow_call_duration);
        checker.not_zero("open_wait", self.open_wait);
        checker.not_zero("probe_interval", self.probe_interval);
        checker.at_least_one("probes", self.probes);
        checker.not_zero("ramp_up", self.ramp_up);
        checker.not_zero("half_open_limit", self.half_open_limit);
        self.check_thresholds(&mut checker);

        let is_untimed = self.count_hanging_calls && self.slow_call_duration.is_none();
        let allowed = "false unless `slow_call_duration` is set";
        checker.require(!is_untimed, "count_hanging_calls", true, allowed);

        let backoff = &self.open_backoff;
        backoff.check(&mut checker, ["open_backoff", "open_wait"], self.open_wait);
        let allowed = "one of the built-in backoffs";
        checker.require(
            !backoff.is_custom(),
            "open_backoff",
            format_args!("custom"),
            allowed,
        );
        checker.finish()
    }

    fn check_thresholds(&self, checker: &mut Checker<'_>) {
        let mut require = |setting, threshold: Option<(u32, u32)>, holds: bool, allowed: &str| {
            if let Some((some, all)) = threshold {
                checker.require(holds, setting, format_args!("{some} out of {all}"), allowed);
            }
        };
        for (setting, threshold) in [
            ("failure_threshold", self.failure_threshold),
            ("success_threshold", self.success_threshold),
        ] {
            let holds = threshold.is_some_and(|(some, all)| (1..=all).contains(&some));
            require(
                setting,
                threshold,
                holds,
                "at least 1, and no more than the calls",
            );
        }
        if let (Window::Calls(size), Some((failures, all))) = (self.window, self.failure_threshold)
        {
            let allowed = format!("reachable in a `window` of {size} calls");
            let holds = size == all || failures <= size;
            require("failure_threshold", self.failure_threshold, holds, &allowed);
        }
        let allowed = "left out, as `ramp_up` admits no fixed number of probes";
        require(
            "success_threshold",
            self.success_threshold,
            self.ramp_up.is_none(),
            allowed,
        );
    }
}
