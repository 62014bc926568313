//! The names by which files speak of errors.

mod names;

use std::collections::{HashMap, HashSet};
use std::io;

use seawall::{ErrorKind, Reason};

use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::document::{Place, suggestion};
use crate::keys::Type;
pub(crate) use names::BUILT_IN;
use names::{CLIENT_TIMEOUT, JAVA_CLASSES};

const LONGEST_NAME: usize = 256;

/// The built-in kinds, with what the application has declared and waived.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kinds {
    declared: HashMap<String, Vec<ErrorKind>>,
    waived: HashSet<String>,
    pub waives_all: bool,
}

impl Kinds {
    pub fn declare(&mut self, name: &str, kind: ErrorKind) {
        self.declared.entry(dotted(name)).or_default().push(kind);
    }

    pub fn waive(&mut self, name: &str) {
        self.waived.insert(dotted(name));
    }

    pub fn is_waived(&self, name: &str) -> bool {
        self.waives_all || self.waived.contains(&dotted(name))
    }

    /// What a name matches. It is empty if the name is unknown.
    pub fn resolve(&self, name: &str) -> Vec<ErrorKind> {
        let name = dotted(name);
        if let Some(declared) = self.declared.get(&name) {
            return declared.clone();
        }
        match JAVA_CLASSES
            .iter()
            .find(|(_, classes)| classes.contains(&&*name))
        {
            Some((kinds, _)) => kinds.iter().flat_map(|kind| self.resolve(kind)).collect(),
            None => Vec::from_iter(built_in(&name)),
        }
    }

    /// Whether a name that a file gives has a meaning. If not, that is reported.
    pub fn admit(
        &self,
        name: &str,
        role: Type,
        place: &Place,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        let shown = quoted(name);
        if name.len() > LONGEST_NAME {
            let message = format_args!("{shown} is longer than the limit of {LONGEST_NAME} bytes");
            diagnostics.error(place, message);
        } else if !self.resolve(name).is_empty() {
            return true;
        } else if role != Type::Kinds && !is_class_name(name) {
            let hint = match name.contains(['[', ']']) {
                true => "; a list in a .properties file is written `a,b`, without brackets",
                false => "",
            };
            diagnostics.error(
                place,
                format_args!("{shown} is not the name of a Java class{hint}"),
            );
        } else if !self.waived.contains(&dotted(name)) {
            self.report_undeclared(name, role, place, diagnostics);
        }
        false
    }

    fn report_undeclared(
        &self,
        name: &str,
        role: Type,
        place: &Place,
        diagnostics: &mut Diagnostics,
    ) {
        let severity = if self.waives_all {
            Severity::Warning
        } else {
            Severity::Error
        };
        if diagnostics.is_full(severity) {
            return;
        }
        let shown = quoted(name);
        let (problem, method, hint) = match role {
            Type::Kinds => {
                let built_in = BUILT_IN.iter().copied();
                let known = built_in.chain(self.declared.keys().map(String::as_str));
                (
                    format!("{shown} is not a known error kind"),
                    "error_kind",
                    suggestion(name, known),
                )
            }
            _ => (
                format!("the Java class {shown} stands for no known error kind"),
                "java_class",
                String::new(),
            ),
        };
        let left_out = if self.waives_all {
            ", so it is left out here"
        } else {
            ""
        };
        let remedy =
            format!("the application must declare it with `Loader::{method}`, or `waive` it");
        diagnostics.report(
            severity,
            Some(place),
            format_args!("{problem}{left_out}; {remedy}{hint}"),
        );
    }
}

fn dotted(name: &str) -> String {
    name.replace('$', ".")
}

fn is_class_name(name: &str) -> bool {
    name.split('.').all(|part| {
        part.starts_with(|first: char| !first.is_numeric())
            && (part.chars()).all(|letter| letter.is_alphanumeric() || matches!(letter, '_' | '$'))
    })
}

fn built_in(name: &str) -> Option<ErrorKind> {
    let rejection =
        |wanted: Reason| ErrorKind::matching(name, move |reason: &Reason| *reason == wanted);
    let is_timeout = |error: &io::Error| error.kind() == io::ErrorKind::TimedOut;
    Some(match name {
        "any" => ErrorKind::any(),
        "io" => ErrorKind::of::<io::Error>(name),
        "timeout" => ErrorKind::any_of(
            name,
            [
                rejection(Reason::TimedOut),
                ErrorKind::matching(name, is_timeout),
            ],
        ),
        CLIENT_TIMEOUT => ErrorKind::any_of(name, [ErrorKind::named("timeout")]),
        "breaker-open" => rejection(Reason::BreakerOpen),
        "rate-limited" => rejection(Reason::RateLimited),
        "bulkhead-full" => rejection(Reason::BulkheadFull),
        "overloaded" => rejection(Reason::Overloaded),
        "throttled" => rejection(Reason::Throttled),
        "http-4xx" => ErrorKind::any_of(name, [ErrorKind::named("http-429")]),
        "http-429" | "http-5xx" => ErrorKind::named(name),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_has_a_meaning() {
        for name in BUILT_IN {
            assert_eq!(built_in(name).unwrap().name(), *name);
        }
        for class in JAVA_CLASSES.iter().flat_map(|(_, classes)| *classes) {
            assert!(!Kinds::default().resolve(class).is_empty(), "{class}");
        }
    }
}
