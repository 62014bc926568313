//! The name of a key's pipeline, which goes into logs and labels although the key may be any text.

use std::fmt::{self, Display, Write};

use crate::base::{OneLine, stable_hash};

/// In bytes.
const LONGEST_KEY: usize = 64;

/// Gives `group[key]`. A key that has to be cut or escaped, or that ends as if it had been, is
/// followed by its hash, so that it cannot pass for another.
pub(super) fn of_key(group: &str, key: impl Display) -> String {
    let (mut plain, mut shown) = (Bounded::default(), Bounded::default());
    let is_whole = write!(plain, "{key}").is_ok();
    let is_whole = write!(shown, "{}", OneLine(&plain.0)).is_ok() && is_whole;
    if is_whole && shown.0 == plain.0 && !ends_in_hash(&plain.0) {
        format!("{group}[{}]", shown.0)
    } else {
        format!(
            "{group}[{}~{:016x}]",
            shown.0,
            stable_hash(&[key.to_string().as_bytes()])
        )
    }
}

fn ends_in_hash(key: &str) -> bool {
    let is_hash = |end: &str| end.len() == 16 && end.bytes().all(|it| it.is_ascii_hexdigit());
    key.rsplit_once('~').is_some_and(|(_, end)| is_hash(end))
}

pub(super) fn of_overflow(group: &str) -> String {
    format!("{group}:overflow")
}

/// Fails once it is full, which stops the key from printing any more.
#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fits = text.floor_char_boundary(LONGEST_KEY - self.0.len());
        self.0.push_str(&text[..fits]);
        (fits == text.len()).then_some(()).ok_or(fmt::Error)
    }
}
