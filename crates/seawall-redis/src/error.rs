//! What can go wrong with a store.

use std::error::Error;
use std::fmt;

/// A store's settings cannot be used, or it did not answer. The message never holds a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError {
    setting: Option<&'static str>,
    message: String,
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
            is_reply: false,
        }
    }

    pub(crate) fn invalid(setting: &'static str, problem: impl fmt::Display) -> Self {
        Self {
            setting: Some(setting),
            message: format!("`{setting}` {problem}"),
            is_reply: false,
        }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for StoreError {}
