//! What can go wrong with a store.

use std::error::Error;
use std::fmt;

/// A store's settings cannot be used, or it did not answer. The message never holds a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError {
    setting: Option<&'static str>,
    message: String,
    /// What the server said. It is kept apart because events that are published must not quote it.
    pub(crate) detail: Option<String>,
    /// The server answered, with this error.
    pub(crate) is_reply: bool,
}

impl StoreError {
    /// The setting that is at fault, named as its builder method is, if one is.
    pub fn setting(&self) -> Option<&str> {
        self.setting
    }

    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self {
            setting: None,
            message: message.to_string(),
            detail: None,
            is_reply: false,
        }
    }

    /// The message without anything that the server wrote.
    pub(crate) fn summary(&self) -> &str {
        &self.message
    }

    pub(crate) fn invalid(setting: &'static str, problem: impl fmt::Display) -> Self {
        Self {
            setting: Some(setting),
            ..Self::new(format_args!("`{setting}` {problem}"))
        }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        (self.detail.iter()).try_for_each(|detail| write!(f, ": {detail}"))
    }
}

impl Error for StoreError {}
