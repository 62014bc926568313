//! Reads the samples of Prometheus's text format.
//!
//! `prometheus-parse` splits labels at every comma, and the names of Feign's breakers hold commas.

use std::borrow::Cow;

pub struct Sample<'a> {
    pub name: &'a str,
    labels: Vec<(&'a str, Cow<'a, str>)>,
    pub value: f64,
}

impl<'a> Sample<'a> {
    /// `None` for a comment, a line that is malformed, or a value that is not finite.
    pub fn parse(line: &'a str) -> Option<Self> {
        let is_in_name = |each: char| each.is_ascii_alphanumeric() || matches!(each, '_' | ':');
        let (name, rest) = line.split_at(line.find(|each| !is_in_name(each))?);
        let (mut labels, mut rest) = (Vec::new(), rest.trim_start());
        if let Some(mut list) = rest.strip_prefix('{') {
            rest = loop {
                list = list.trim_start_matches([' ', '\t', ',']);
                if let Some(after) = list.strip_prefix('}') {
                    break after;
                }
                let (label, quoted) = list.split_once('=')?;
                let (value, after) = unquote(quoted.trim_start().strip_prefix('"')?)?;
                labels.push((label.trim_end(), value));
                list = after;
            };
        }
        let value: f64 = rest.split_whitespace().next()?.parse().ok()?;
        (!name.is_empty() && value.is_finite()).then_some(Self {
            name,
            labels,
            value,
        })
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        let found = self.labels.iter().find(|(label, _)| *label == name);
        found.map(|(_, value)| &**value)
    }
}

/// The value up to its closing quote, and what follows that.
fn unquote(mut text: &str) -> Option<(Cow<'_, str>, &str)> {
    let mut value = Cow::Borrowed("");
    loop {
        let (plain, rest) = text.split_at(text.find(['"', '\\'])?);
        value += plain;
        let mut rest = rest.chars();
        if rest.next() == Some('"') {
            return Some((value, rest.as_str()));
        }
        let escaped = rest.next()?;
        value
            .to_mut()
            .push(if escaped == 'n' { '\n' } else { escaped });
        text = rest.as_str();
    }
}
