//! Settings that cannot be used, and the checks that find them.

use std::error::Error;
use std::fmt::{self, Debug};
use std::time::Duration;

use crate::base::OneLine;
use crate::model::{Name, PolicyKind, Titled};
use crate::time::Clock;

/// Stands for the setting when a registry is asked for a name that it does not have.
const NAME: &str = "name";
const NAMES_LISTED: usize = 10;

/// Some settings are out of range or contradict each other. Nothing was built or changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsError {
    problems: Vec<InvalidSetting>,
}

/// One problem in a [`SettingsError`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidSetting {
    policy_kind: PolicyKind,
    policy: Name,
    setting: &'static str,
    value: String,
    allowed: String,
}

impl SettingsError {
    /// Every problem that was found. There is at least one.
    pub fn problems(&self) -> &[InvalidSetting] {
        &self.problems
    }

    pub(crate) fn undeclared<'a>(
        kind: PolicyKind,
        name: &str,
        declared: impl ExactSizeIterator<Item = &'a Name>,
    ) -> Self {
        let more = if declared.len() > NAMES_LISTED {
            " and more"
        } else {
            ""
        };
        let listed = declared
            .take(NAMES_LISTED)
            .map(|name| format!("`{}`", OneLine(name)));
        let allowed = match Vec::from_iter(listed).join(", ") {
            names if names.is_empty() => "declared, and none is".to_owned(),
            names => format!("one of {names}{more}"),
        };
        Self::single(kind, name, NAME, name, &allowed)
    }

    pub(crate) fn other_type(kind: PolicyKind, name: &str, asked: fmt::Arguments<'_>) -> Self {
        Self::single(kind, name, "type", asked, "as when it was first asked for")
    }

    fn single(
        kind: PolicyKind,
        name: &str,
        setting: &'static str,
        value: impl Debug,
        allowed: &str,
    ) -> Self {
        let mut checker = Checker::new(kind, name);
        checker.require(false, setting, value, allowed);
        let problems = checker.problems;
        Self { problems }
    }
}

impl InvalidSetting {
    /// The name of the policy that the setting belongs to.
    pub fn policy(&self) -> &str {
        &self.policy
    }

    /// What sort of policy that is.
    pub fn policy_kind(&self) -> PolicyKind {
        self.policy_kind
    }

    /// The setting, named as its builder method is.
    pub fn setting(&self) -> &str {
        self.setting
    }

    /// The value that it was given.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// What it has to be instead.
    pub fn allowed(&self) -> &str {
        &self.allowed
    }
}

impl fmt::Display for InvalidSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policy = Titled(self.policy_kind, &self.policy);
        let (setting, value, allowed) = (self.setting, &self.value, &self.allowed);
        match setting {
            NAME => write!(
                f,
                "there is no {policy}: without defaults, a name must be {allowed}"
            ),
            _ => write!(f, "{policy}: `{setting}` is {value}, but must be {allowed}"),
        }
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut problems = self.problems.iter().enumerate();
        problems.try_for_each(|(index, problem)| {
            write!(f, "{}{problem}", if index == 0 { "" } else { "; " })
        })
    }
}

impl Error for SettingsError {}

/// Gathers all the problems of one policy's settings.
#[derive(Debug)]
pub(crate) struct Checker<'a> {
    policy_kind: PolicyKind,
    policy: &'a str,
    problems: Vec<InvalidSetting>,
}

impl<'a> Checker<'a> {
    pub fn new(policy_kind: PolicyKind, policy: &'a str) -> Self {
        let problems = Vec::new();
        Self {
            policy_kind,
            policy,
            problems,
        }
    }

    pub fn require(
        &mut self,
        holds: bool,
        setting: &'static str,
        value: impl Debug,
        allowed: &str,
    ) {
        if !holds {
            self.problems.push(InvalidSetting {
                policy_kind: self.policy_kind,
                policy: self.policy.into(),
                setting,
                value: format!("{value:?}"),
                allowed: allowed.to_owned(),
            });
        }
    }

    pub fn at_least_one(&mut self, setting: &'static str, value: u32) {
        self.require(value >= 1, setting, value, "at least 1");
    }

    pub fn not_zero(&mut self, setting: &'static str, value: impl Into<Option<Duration>>) {
        if let Some(value) = value.into() {
            self.require(!value.is_zero(), setting, value, "longer than zero");
        }
    }

    pub fn percentage(&mut self, setting: &'static str, value: f64) {
        let holds = (1.0..=100.0).contains(&value);
        self.require(holds, setting, value, "a percentage from 1 to 100");
    }

    pub fn room_to_wait(&mut self, max_wait: Duration, max_waiting: u32) {
        let has_queue = max_waiting > 0 || max_wait.is_zero();
        let allowed = "at least 1, as `max_wait` lets calls wait";
        self.require(has_queue, "max_waiting", max_waiting, allowed);
    }

    pub fn same_clock(&mut self, setting: &'static str, found: &Clock, ours: &Clock) {
        if found != ours {
            let allowed = format!("built with the same clock as the {}", self.policy_kind);
            self.require(false, setting, format_args!("on {found:?}"), &allowed);
        }
    }

    /// Adopts the problems of a part that was checked on its own.
    pub fn include(&mut self, part: Result<(), SettingsError>) {
        if let Err(error) = part {
            self.problems.extend(error.problems);
        }
    }

    pub fn finish(self) -> Result<(), SettingsError> {
        let problems = self.problems;
        if problems.is_empty() {
            Ok(())
        } else {
            Err(SettingsError { problems })
        }
    }
}
