//! What the log is told of an answer that tells the remote caller nothing.

use std::fmt::{self, Write};
use std::iter;

use super::causes::{Cause, LONGEST_CHAIN};

pub enum Gravity {
    /// These come in floods under overload, and the policies count them.
    Refused,
    TimedOut,
    Failed,
}

#[cfg(feature = "tracing")]
pub fn answer(gravity: Gravity, cause: &Chain<'_>) {
    const TARGET: &str = "seawall";
    match gravity {
        Gravity::Refused => tracing::debug!(target: TARGET, "a request was refused: {cause}"),
        Gravity::TimedOut => tracing::warn!(target: TARGET, "a request timed out: {cause}"),
        Gravity::Failed => tracing::error!(target: TARGET, "a request failed: {cause}"),
    }
}

#[cfg(not(feature = "tracing"))]
pub fn answer(_: Gravity, _: &Chain<'_>) {}

/// Prints an error and its sources on one line. Any part of a URL may be a secret, so all are cut.
pub struct Chain<'a>(pub Cause<'a>);

impl fmt::Display for Chain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chain = iter::successors(Some(self.0), |&error| error.source());
        let messages = Vec::from_iter(chain.take(LONGEST_CHAIN).map(ToString::to_string));
        let text = messages.join(": ");
        for piece in text.split_inclusive(char::is_whitespace) {
            let word =
                piece.trim_end_matches(|it: char| it.is_whitespace() || ")`\",:".contains(it));
            let kept = before_secrets(word);
            let mark = if kept.len() < word.len() { "…" } else { "" };
            for character in [kept, mark, &piece[word.len()..]]
                .into_iter()
                .flat_map(str::chars)
            {
                match character.is_control() {
                    true => write!(f, "{}", character.escape_default())?,
                    false => f.write_char(character)?,
                }
            }
        }
        Ok(())
    }
}

/// A word up to the end of a URL's scheme, or to the start of a query.
fn before_secrets(word: &str) -> &str {
    let end_of = |mark: &str| Some(word.find(mark)? + mark.len());
    let end = ["://", "?"].into_iter().filter_map(end_of).min();
    &word[..end.unwrap_or(word.len())]
}
