//! When two spellings are one name, and which name a misspelling meant.

use crate::diagnostic::quoted;

/// Spring's relaxed form: `maxAttempts`, `max-attempts` and `MAX_ATTEMPTS` are all `maxattempts`.
pub(crate) fn relaxed(name: &str) -> String {
    let letters = name.chars().filter(|letter| letter.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

/// Whether a table's ASCII `name` has this relaxed form.
pub(crate) fn spells(name: &str, relaxed: &str) -> bool {
    let letters = name.bytes().filter(u8::is_ascii_alphanumeric);
    letters
        .map(|letter| letter.to_ascii_lowercase())
        .eq(relaxed.bytes())
}

/// The end of a message about an unknown name: "; did you mean …?", or nothing.
pub(crate) fn suggestion<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_COMPARED: usize = 128;
    const MOST_COMPARED: usize = 256;
    const CLOSE_ENOUGH: f64 = 0.6;
    if written.len() > LONGEST_COMPARED {
        return String::new();
    }
    let written = relaxed(written);
    let likeness = |name: &str| {
        let name = relaxed(name);
        let by_edits = strsim::normalized_damerau_levenshtein(&written, &name);
        let is_part = |part: &str, whole: &str| part.len() >= 4 && whole.contains(part);
        let by_part = match is_part(&written, &name) || is_part(&name, &written) {
            true => CLOSE_ENOUGH + by_edits / 4.0,
            false => 0.0,
        };
        by_edits
            .max(by_part)
            .max(strsim::sorensen_dice(&written, &name) - 0.05)
    };
    let comparable = known
        .into_iter()
        .take(MOST_COMPARED)
        .filter(|name| name.len() <= LONGEST_COMPARED);
    comparable
        .map(|name| (likeness(name), name))
        .filter(|(likeness, _)| *likeness >= CLOSE_ENOUGH)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map_or_else(String::new, |(_, name)| {
            format!("; did you mean {}?", quoted(name))
        })
}
