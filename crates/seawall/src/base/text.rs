//! Phrases that errors and events share.

use std::fmt::{self, Display};

/// Prints a user's text without letting it break the line or drive a terminal.
pub(crate) struct OneLine<'a>(pub &'a str);

impl Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                character.escape_default().fmt(f)
            } else {
                fmt::Write::write_char(f, character)
            }
        })
    }
}

/// Prints as `1 attempt` or `3 attempts`.
pub(crate) struct Attempts(pub u32);

impl Display for Attempts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.0 == 1 { "" } else { "s" };
        write!(f, "{} attempt{plural}", self.0)
    }
}
