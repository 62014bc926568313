//! The names by which files speak of errors.

mod built_in;
mod names;

use std::collections::{HashMap, HashSet};

use seawall::ErrorKind;

use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::source::Place;
use crate::tree::suggestion;
use built_in::built_in;
pub(crate) use names::BUILT_IN;
use names::JAVA_CLASSES;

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

    /// What a list of kinds and classes matches. An unknown name matches nothing.
    pub fn resolve<'a>(&self, list: impl IntoIterator<Item = &'a str>) -> Vec<ErrorKind> {
        let mut names = Vec::new();
        for name in list.into_iter().map(dotted) {
            let class = JAVA_CLASSES.iter().find(|(_, it)| it.contains(&&*name));
            match class.filter(|_| !self.declared.contains_key(&name)) {
                Some((kinds, _)) => names.extend(kinds.iter().map(|&kind| kind.to_owned())),
                None => names.push(name),
            }
        }
        // Beside the other two, `policy-timeout` matches exactly what `timeout` does. The list takes
        // that name, because `[IOException, TimeoutException]` has it in released effective settings.
        let position = |wanted: &str| names.iter().position(|name| name == wanted);
        if let [Some(_), Some(_), Some(at)] =
            ["io", "client-timeout", "policy-timeout"].map(position)
        {
            names[at] = "timeout".to_owned();
        }
        let kinds = |name: &String| match self.declared.get(name) {
            Some(declared) => declared.clone(),
            None => Vec::from_iter(built_in(name)),
        };
        names.iter().flat_map(kinds).collect()
    }

    /// Whether a name that a file gives has a meaning. If not, that is reported.
    pub fn check_name(
        &self,
        name: &str,
        is_class: bool,
        place: &Place,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        let shown = quoted(name);
        let severity = match self.waives_all {
            true => Severity::Warning,
            false => Severity::Error,
        };
        if name.len() > LONGEST_NAME {
            let message = format_args!("{shown} is longer than the limit of {LONGEST_NAME} bytes");
            diagnostics.error(place, message);
        } else if !self.resolve([name]).is_empty() {
            if let Some(difference) = difference_from_java(name)
                && !self.declared.contains_key(name)
            {
                let remedy = "to say what it means here, declare it with `Loader::java_class`";
                diagnostics.warn(place, format_args!("{shown} {difference}; {remedy}"));
            }
            return true;
        } else if is_class && !is_class_name(name) {
            let hint = match name.contains(['[', ']']) {
                true => "; a list in a .properties file is written `a,b`, without brackets",
                false => "",
            };
            let message = format_args!("{shown} is not the name of a Java class{hint}");
            diagnostics.error(place, message);
        } else if !self.waived.contains(&dotted(name)) && !diagnostics.is_full(severity) {
            diagnostics.report(severity, Some(place), self.undeclared(name, is_class));
        }
        false
    }

    /// The message about a name that is neither built in nor declared.
    fn undeclared(&self, name: &str, is_class: bool) -> String {
        let left_out = match self.waives_all {
            true => ", so it is left out here",
            false => "",
        };
        let remedy = |method| {
            format!("{left_out}; the application must declare it with `{method}`, or `waive` it")
        };
        let shown = quoted(name);
        if is_class {
            let remedy = remedy("Loader::java_class");
            return format!("the Java class {shown} stands for no known error kind{remedy}");
        }
        let known = (BUILT_IN.iter().copied()).chain(self.declared.keys().map(String::as_str));
        let (remedy, hint) = (remedy("Loader::error_kind"), suggestion(name, known));
        format!("{shown} is not a known error kind{remedy}{hint}")
    }
}

/// How a class differs from its kinds, if Java decides by something that cannot be seen here.
fn difference_from_java(class: &str) -> Option<&'static str> {
    Some(match class {
        "java.lang.RuntimeException" => {
            "stands for every error but those of I/O and timeouts, though in Java a client may \
             have wrapped those, and errors of your own may have been checked"
        }
        "java.io.UncheckedIOException" => {
            "stands for every I/O error, though in Java it is only one that some code has wrapped"
        }
        "java.util.concurrent.RejectedExecutionException" => {
            "stands for any full bulkhead or pool, though Resilience4j reports its own pools with \
             `BulkheadFullException`"
        }
        "java.net.http.HttpTimeoutException" => {
            "leaves out an HTTP client's connect timeout, which is a `ConnectException` here"
        }
        "feign.RetryableException" => {
            "stands for network faults, though Feign also throws it for a response with \
             `Retry-After`"
        }
        _ => return None,
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_has_a_meaning() {
        for name in BUILT_IN {
            assert_eq!(built_in(name).unwrap().name(), *name);
        }
        for (kinds, classes) in JAVA_CLASSES {
            for class in *classes {
                assert_eq!(
                    Kinds::default().resolve([*class]).len(),
                    kinds.len(),
                    "{class}"
                );
            }
        }
    }
}
