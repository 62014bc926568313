//! What a retry can be told.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{Checker, ErrorKind, PolicyKind, SettingsError};
use crate::policies::{Backoff, BudgetSource, Jitter, getters};
use crate::time::Clock;

/// The settings of a [`Retry`](crate::Retry). Each setter states its default.
#[derive(Clone, Debug, Default)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct RetrySettings(pub(super) Arc<Values>);

/// Copied at the first write, so all the policies built from the same settings share them.
#[derive(Clone, Debug)]
pub(super) struct Values {
    pub(super) max_attempts: Option<u32>,
    /// The user has chosen the attempts, so they are made whatever nested calls have done.
    pub(super) has_set_attempts: bool,
    pub(super) max_duration: Option<Duration>,
    reset_after: Option<Duration>,
    wait: Option<Duration>,
    backoff: Option<Backoff>,
    pub(super) max_retry_after: Duration,
    pub(super) retry_on: Vec<ErrorKind>,
    pub(super) ignore: Vec<ErrorKind>,
    pub(super) fail_on_unwanted_value: bool,
    pub(super) budget: Option<BudgetSource>,
}

impl Default for Values {
    fn default() -> Self {
        Self {
            max_attempts: Some(3),
            has_set_attempts: false,
            max_duration: None,
            reset_after: None,
            wait: None,
            backoff: None,
            max_retry_after: Duration::from_secs(60),
            retry_on: Vec::new(),
            ignore: Vec::new(),
            fail_on_unwanted_value: false,
            budget: None,
        }
    }
}

impl RetrySettings {
    /// How many attempts a call gets, the first included. The default is 3, and only one if a
    /// nested call [has made its own retries](crate::Retry#nested-retries).
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.edit().max_attempts = Some(attempts);
        self.edit().has_set_attempts = true;
        self
    }

    /// Goes on until a call succeeds, or some other limit stops it.
    ///
    /// It waits for an open breaker, inside it or in a nested call. Once it is retrying, it also waits
    /// out the other refusals that pass, such as a full bulkhead. To give up on one, [`ignore`](Self::ignore)
    /// its [`Reason`](crate::Reason).
    pub fn unlimited_attempts(mut self) -> Self {
        self.edit().max_attempts = None;
        self.edit().has_set_attempts = true;
        self
    }

    /// Starts no attempt later than this after the first. It interrupts none; a
    /// [`Timeout`](crate::Timeout) does that. By default there is no such limit.
    pub fn max_duration(mut self, duration: impl Into<Option<Duration>>) -> Self {
        self.edit().max_duration = duration.into();
        self
    }

    /// An attempt that lasts this long has had a healthy run, unless it timed out. The waits, the count of
    /// attempts and the maximum duration then start afresh.
    ///
    /// The default is a minute if the attempts are unlimited and there is no maximum duration, as in a loop
    /// that reconnects. Otherwise there is none.
    pub fn reset_after(mut self, healthy_run: Duration) -> Self {
        self.edit().reset_after = Some(healthy_run);
        self
    }

    /// The wait between attempts: all of them if there is no [`backoff`](Self::backoff), and
    /// otherwise the first. The default is 100 ms.
    #[doc(alias = "wait-duration")]
    pub fn wait(mut self, wait: Duration) -> Self {
        self.edit().wait = Some(wait);
        self
    }

    /// How the waits grow and vary. If neither this nor [`wait`](Self::wait) is set, they double up
    /// to 30 seconds, and each varies by half either way.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.edit().backoff = Some(backoff);
        self
    }

    /// The longest [hint](crate::Verdict::with_retry_after) from the callee that it waits out. After
    /// a longer one it gives up. The default is 60 seconds.
    pub fn max_retry_after(mut self, wait: Duration) -> Self {
        self.edit().max_retry_after = wait;
        self
    }

    /// Adds a kind of error to retry. Once there is one, all other errors are passed on. This is
    /// also how to retry a rejection. A classifier's "do not retry" still wins.
    #[doc(alias = "retry-exceptions")]
    pub fn retry_on(mut self, kind: impl Into<ErrorKind>) -> Self {
        self.edit().retry_on.push(kind.into());
        self
    }

    /// Adds a kind of error to pass on untried. This wins over [`retry_on`](Self::retry_on).
    #[doc(alias = "ignore-exceptions")]
    pub fn ignore(mut self, kind: impl Into<ErrorKind>) -> Self {
        self.edit().ignore.push(kind.into());
        self
    }

    /// When it gives up on a value that the classifier wanted retried, returns
    /// [`Reason::UnwantedValue`](crate::Reason::UnwantedValue). By default it returns the value.
    #[doc(alias = "fail-after-max-attempts")]
    pub fn fail_on_unwanted_value(mut self, is_on: bool) -> Self {
        self.edit().fail_on_unwanted_value = is_on;
        self
    }

    /// Draws each retry from a budget: a [`&RetryBudget`](crate::RetryBudget) that it shares, or
    /// the settings of one of its own. By default there is none.
    pub fn budget(mut self, budget: impl Into<BudgetSource>) -> Self {
        self.edit().budget = Some(budget.into());
        self
    }

    /// Takes away its [`budget`](Self::budget).
    pub fn without_budget(mut self) -> Self {
        self.edit().budget = None;
        self
    }

    /// The value of [`reset_after`](Self::reset_after).
    pub fn get_reset_after(&self) -> Option<Duration> {
        self.0.reset_after()
    }

    /// The value of [`wait`](Self::wait).
    pub fn get_wait(&self) -> Duration {
        self.0.wait()
    }

    /// The value of [`backoff`](Self::backoff).
    pub fn get_backoff(&self) -> Backoff {
        match (&self.0.backoff, self.0.wait) {
            (Some(backoff), _) => backoff.clone(),
            (None, Some(_)) => Backoff::fixed(),
            (None, None) => (Backoff::exponential(2.0).max(Duration::from_secs(30)))
                .jitter(Jitter::Fraction(0.5)),
        }
    }

    pub(crate) fn shared_clock(&self) -> Option<&Clock> {
        self.0.budget.as_ref()?.shared_clock()
    }

    pub(crate) fn check(&self, name: &str, clock: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Retry, name);
        checker.at_least_one("max_attempts", self.0.max_attempts.unwrap_or(1));
        checker.not_zero("max_duration", self.0.max_duration);
        checker.not_zero("reset_after", self.0.reset_after);
        (self.get_backoff()).check(&mut checker, ["backoff", "wait"], self.0.wait);
        if let Some(budget) = &self.0.budget {
            budget.check(&mut checker, name, clock);
        }
        checker.finish()
    }

    fn edit(&mut self) -> &mut Values {
        Arc::make_mut(&mut self.0)
    }
}

impl Values {
    pub fn reset_after(&self) -> Option<Duration> {
        let is_endless = self.max_attempts.is_none() && self.max_duration.is_none();
        self.reset_after
            .or(is_endless.then_some(Duration::from_secs(60)))
    }

    pub fn wait(&self) -> Duration {
        self.wait.unwrap_or(Duration::from_millis(100))
    }
}

getters!(listed RetrySettings, |settings| settings.0, {
    get_max_attempts => max_attempts: Option<u32>,
    get_max_duration => max_duration: Option<Duration>,
    get_max_retry_after => max_retry_after: Duration,
    get_retry_on => retry_on: Vec<ErrorKind>,
    get_ignore => ignore: Vec<ErrorKind>,
    get_fail_on_unwanted_value => fail_on_unwanted_value: bool,
    get_budget => budget: Option<BudgetSource>,
});
