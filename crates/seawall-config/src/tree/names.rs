//! When two spellings are one name, and which name a misspelling meant.

use crate::diagnostic::quoted;

/// Spring's relaxed form: `maxAttempts`, `max-attempts` and `MAX_ATTEMPTS` are all `maxattempts`.
pub(crate) fn relaxed(name: &str) -> String {
    if name.is_ascii() {
        let mut letters = name.to_ascii_lowercase();
        letters.retain(|letter| letter.is_ascii_alphanumeric());
        return letters;
    }
    let letters = name.chars().filter(|letter| letter.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

/// Whether a table's ASCII `name` has this relaxed form.
pub(crate) fn matches_relaxed(name: &str, relaxed: &str) -> bool {
    strip_relaxed_prefix(name, relaxed) == Some("")
}

/// If the first part of a dotted `name` has this relaxed form, returns the rest of the name.
pub(crate) fn strip_relaxed_prefix<'a>(name: &'a str, relaxed: &str) -> Option<&'a str> {
    let (mut letters, mut wanted) = (name.as_bytes(), relaxed.as_bytes());
    while let [letter, rest @ ..] = letters {
        letters = rest;
        match (letter, wanted) {
            (b'.', _) => break,
            (b'-' | b'_', _) => {}
            (_, [next, others @ ..]) if letter.eq_ignore_ascii_case(next) => wanted = others,
            _ => return None,
        }
    }
    wanted
        .is_empty()
        .then(|| &name[name.len() - letters.len()..])
}

/// From 0 to 1, how many of their letters two names share in any order. It takes linear time,
/// so it picks the few names whose edit distance is worth computing.
fn shared_letters(one: &str, other: &str) -> f64 {
    let (mut unmatched, mut shared) = ([0_u32; 256], 0);
    for letter in one.as_bytes() {
        unmatched[usize::from(*letter)] += 1;
    }
    for letter in other.as_bytes() {
        if let count @ 1.. = &mut unmatched[usize::from(*letter)] {
            *count -= 1;
            shared += 1;
        }
    }
    f64::from(shared) / one.len().max(other.len()).max(1) as f64
}

/// The end of a message about an unknown name: "; did you mean …?", or nothing.
pub(crate) fn suggestion<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    closest(written, known).map_or_else(String::new, |name| {
        format!("; did you mean {}?", quoted(name))
    })
}

/// The known name that is most like `written`, if any is like it.
pub(crate) fn closest<'a>(
    written: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 80;
    const MAX_COMPARED: usize = 128;
    const SHORTLIST: usize = 4;
    const CLOSE_ENOUGH: f64 = 0.6;
    if written.len() > LONGEST_COMPARED {
        return None;
    }
    let written = relaxed(written);
    let overlaps = |name: &str| {
        let is_part = |part: &str, whole: &str| part.len() >= 4 && whole.contains(part);
        is_part(&written, name) || is_part(name, &written)
    };
    let likeness = |name: &str| {
        let longest = written.chars().count().max(name.chars().count()).max(1);
        let by_edits = 1.0 - strsim::osa_distance(&written, name) as f64 / longest as f64;
        let by_part = match overlaps(name) {
            true => CLOSE_ENOUGH + by_edits / 4.0,
            false => 0.0,
        };
        by_edits
            .max(by_part)
            .max(strsim::sorensen_dice(&written, name) - 0.05)
    };
    let mut candidates = Vec::new();
    let mut known: Vec<_> = known.into_iter().take(MAX_COMPARED).collect();
    known.dedup();
    for name in known
        .into_iter()
        .filter(|name| name.len() <= LONGEST_COMPARED)
    {
        let letters = relaxed(name);
        let shared = shared_letters(&written, &letters);
        let upper_bound = match overlaps(&letters) {
            true => shared.max(CLOSE_ENOUGH + shared / 4.0),
            false => shared,
        };
        candidates.push((upper_bound, letters, name));
    }
    candidates.sort_by(|one, other| other.0.total_cmp(&one.0));
    (candidates.iter().take(SHORTLIST))
        .map(|(_, letters, name)| (likeness(letters), name))
        .filter(|(likeness, _)| *likeness >= CLOSE_ENOUGH)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| *name)
}

/// The parts of a dotted key. Brackets keep a part whole, and empty parts vanish.
pub(crate) fn split_key(key: &str) -> impl Iterator<Item = &str> {
    let mut rest = key;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches('.');
        let end = match rest.starts_with('[') {
            true => rest.find(']').map(|close| close + 1),
            false => rest.bytes().position(|byte| matches!(byte, b'.' | b'[')),
        };
        let part;
        (part, rest) = rest.split_at(end.unwrap_or(rest.len()));
        (!part.is_empty()).then_some(part)
    })
}

/// The text between the brackets of a part such as `[a.b]`.
pub(crate) fn in_brackets(part: &str) -> Option<&str> {
    part.strip_prefix('[')?.strip_suffix(']')
}
