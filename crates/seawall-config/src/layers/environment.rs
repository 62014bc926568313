//! Environment variables, and the keys that they override.

use std::collections::HashMap;

use super::Merger;
use crate::diagnostic::quoted;
use crate::formats::{self, KeyGroup};
use crate::source::{Place, Source};
use crate::tree::{Environment, Node, relaxed};

impl Environment {
    /// Sets the keys that variables name, in Spring's spelling.
    pub(super) fn apply(&self, root: &mut Node, merger: &mut Merger<'_>) {
        let mut values = Vec::new();
        let source = Source::named("environment");
        for format in formats::ALL {
            let ours = |name: &str| {
                name.split(['_', '.'])
                    .next()
                    .is_some_and(|first| first.eq_ignore_ascii_case(format.root))
            };
            let variables: Vec<_> = self.0.iter().filter(|(name, _)| ours(name)).collect();
            if variables.is_empty() {
                continue;
            }
            let matcher = Matcher::new((format.key_groups)(), root.child(format.root));
            for (name, value) in variables {
                let words: Vec<_> = name
                    .split(['_', '.'])
                    .skip(1)
                    .filter(|word| !word.is_empty())
                    .collect();
                let place = Place::new(&source, None).child(name, None);
                let problem = match matcher.key(&words) {
                    Some(Match::Key(key)) => {
                        let parts = [format.root.to_owned()].into_iter().chain(key);
                        values.push((parts.collect(), place, value.as_str()));
                        continue;
                    }
                    Some(Match::Undeclared { pipeline, beneath }) => {
                        let long = format!("{name}_{}", beneath.replace('-', "_").to_uppercase());
                        let (pipeline, long) = (quoted(&pipeline), quoted(&long));
                        format!(
                            "as the pipeline {pipeline} is not declared; the long form {long} \
                             would declare it"
                        )
                    }
                    None if matcher.is_in_a_group(&words) => "and has no effect".to_owned(),
                    None => continue,
                };
                let message = format!("the variable {} names no key, {problem}", quoted(name));
                merger.diagnostics.warn(&place, message);
            }
        }
        merger.values(root, &values);
    }
}

enum Match {
    /// The parts of the key.
    Key(Vec<String>),
    /// A short form, for a pipeline that no file declares.
    Undeclared {
        pipeline: String,
        beneath: &'static str,
    },
}

/// Finds the key behind a variable, in which `_` may be a dot or a dash.
struct Matcher {
    key_groups: Vec<KeyGroup>,
    /// The names that the files declare, by their relaxed forms.
    declared: HashMap<String, String>,
}

impl Matcher {
    fn new(key_groups: Vec<KeyGroup>, section: Option<&Node>) -> Self {
        let named = key_groups.iter().filter(|group| group.is_named);
        let parents = named.filter_map(|group| section?.get(&group.prefix));
        let names = parents
            .flat_map(Node::entries)
            .map(|(name, _)| (relaxed(name), name.to_owned()));
        Self {
            declared: names.collect(),
            key_groups,
        }
    }

    fn is_in_a_group(&self, words: &[&str]) -> bool {
        let mut prefixes = self.key_groups.iter().filter(|group| group.is_named);
        prefixes.any(|group| after(&group.prefix, words).is_some())
    }

    /// The key that a variable's words spell. If they can be split in several ways, a name that the
    /// files declare wins, and then the shortest name.
    fn key(&self, words: &[&str]) -> Option<Match> {
        let (words, index) = match words.split_last() {
            Some((last, rest)) if last.parse::<usize>().is_ok() => {
                (rest, Some(format!("[{last}]")))
            }
            _ => (words, None),
        };
        let (mut matches, mut undeclared) = (Vec::new(), None);
        for group in &self.key_groups {
            let Some(rest) = after(&group.prefix, words) else {
                continue;
            };
            for length in if group.is_named { 1..rest.len() } else { 0..1 } {
                let (name, key) = rest.split_at(length);
                let spelled = relaxed(&key.concat());
                let Some(key) = group.keys.iter().find(|key| relaxed(key) == spelled) else {
                    continue;
                };
                let declared = self.declared.get(&relaxed(&name.concat())).cloned();
                let is_new = group.is_named && declared.is_none();
                let name = declared.unwrap_or_else(|| name.join("-").to_lowercase());
                // Any misspelt key that ends in `TIMEOUT` would otherwise declare a pipeline.
                if is_new && group.is_block(key) {
                    if let Some(beneath) = group.short_forms.get(key.as_str()) {
                        let pipeline = name;
                        undeclared.get_or_insert(Match::Undeclared { pipeline, beneath });
                    }
                    continue;
                }
                let mut parts = Vec::from_iter(group.prefix.split('.').map(str::to_owned));
                parts.extend(group.is_named.then(|| format!("[{name}]")));
                parts.extend(key.split('.').map(str::to_owned).chain(index.clone()));
                matches.push(((is_new, length), parts));
            }
        }
        let best = matches.into_iter().min_by_key(|(order, _)| *order);
        best.map(|(_, key)| Match::Key(key)).or(undeclared)
    }
}

/// The words that are left after those that spell `prefix`.
fn after<'a>(prefix: &str, words: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let prefix = relaxed(prefix);
    let length = (1..=words.len().min(prefix.len()))
        .find(|length| relaxed(&words[..*length].concat()) == prefix)?;
    Some(&words[length..])
}
