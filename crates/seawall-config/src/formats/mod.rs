//! The formats. Each turns its section of the tree into drafts of pipelines, in our own keys.

mod firefly;
pub(crate) mod hystrix;
pub(crate) mod native;
pub(crate) mod resilience4j;
mod riptide;
pub(crate) mod roots;
pub(crate) mod schema;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seawall::StageSource;

use crate::diagnostic::Severity;
use crate::keys::{Block, Field, Reader};
use crate::source::Place;
use crate::tables::AnyPolicyTable;
use crate::tree::Node;

pub(crate) struct Format {
    /// Its top-level key.
    pub root: &'static str,
    pub strictness: Severity,
    pub read: fn(&Node, &mut Reader<'_>, &mut Declare<'_>),
    /// Its keys, for environment variables to be matched against.
    pub key_groups: fn() -> Vec<KeyGroup>,
}

/// Where two formats give the same name, the earlier one wins.
pub(crate) static ALL: &[Format] = &[
    native::FORMAT,
    resilience4j::FORMAT,
    firefly::FORMAT,
    riptide::FORMAT,
    hystrix::FORMAT,
];

/// The keys `<root>.<prefix>.<key>` or, if `is_named`, `<root>.<prefix>.<name>.<key>`.
pub(crate) struct KeyGroup {
    pub prefix: String,
    pub is_named: bool,
    pub keys: Vec<String>,
    /// The blocks that take a lone value, each with the key beneath it that the value sets.
    pub short_forms: HashMap<&'static str, &'static str>,
}

impl KeyGroup {
    fn new(prefix: &str, is_named: bool, fields: &[Field]) -> Self {
        let keys = fields
            .iter()
            .flat_map(Field::names)
            .map(str::to_owned)
            .collect();
        Self {
            prefix: prefix.to_owned(),
            is_named,
            keys,
            short_forms: HashMap::new(),
        }
    }

    /// Whether this key also has keys beneath it.
    pub fn is_block(&self, key: &str) -> bool {
        let mut rests = self.keys.iter().filter_map(|other| other.strip_prefix(key));
        rests.any(|rest| rest.starts_with('.'))
    }
}

/// Receives each pipeline as it is read. A name of `None` is the default for undeclared names.
pub(crate) type Declare<'a> = dyn FnMut(Option<&str>, Draft, &mut Reader<'_>) + 'a;

pub(crate) struct Draft {
    pub place: Place,
    pub stages: Vec<StageDraft>,
    pub http: Option<Block>,
    /// It is no pipeline until its name is asked for.
    pub is_on_demand: bool,
}

impl Draft {
    fn new(place: &Place, stages: Vec<StageDraft>) -> Self {
        Self {
            place: place.clone(),
            stages,
            http: None,
            is_on_demand: false,
        }
    }
}

#[derive(Clone)]
pub(crate) struct StageDraft {
    pub policy: &'static dyn AnyPolicyTable,
    pub label: Option<&'static str>,
    pub group: Option<Arc<str>>,
    /// The preset's settings that the keys override. Without any, they override the policy's defaults.
    pub base: Option<Rc<StageSource>>,
    pub block: Block,
    pub place: Place,
}

impl StageDraft {
    /// Whether the two make the same stage, wherever they were written.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        self.policy.name() == other.policy.name()
            && self.label == other.label
            && self.group == other.group
            && self.base.as_ref().map(Rc::as_ptr) == other.base.as_ref().map(Rc::as_ptr)
            && self.block == other.block
    }

    fn new(policy: &'static dyn AnyPolicyTable, block: Block, place: &Place) -> Self {
        Self {
            policy,
            label: None,
            group: None,
            base: None,
            block,
            place: place.clone(),
        }
    }
}

/// Fills in the defaults of Resilience4j's breaker, which is Firefly's too.
fn java_breaker(keys: Block) -> Block {
    let minute = Duration::from_secs(60);
    keys.or("sliding-window-type", "COUNT_BASED")
        .or("sliding-window-size", 100_u32)
        .or("minimum-number-of-calls", 100_u32)
        .or("failure-rate-threshold", 50.0)
        .or("slow-call-duration-threshold", minute)
        .or("slow-call-rate-threshold", 100.0)
        .or("wait-duration-in-open-state", minute)
        .or("permitted-number-of-calls-in-half-open-state", 10_u32)
        .or("max-wait-duration-in-half-open-state", Duration::ZERO)
}

/// Where a name that the user chose ends, and the keys beneath it begin.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Naming {
    /// A dot ends the name, as in Spring.
    Dotted,
    /// A key of the mapping is a name, dots and all, unless it goes on to a block such as `retry`.
    Whole,
}

/// Whether the keys beneath this relaxed path are names that the user chooses.
pub(crate) fn naming(path: &[String]) -> Option<Naming> {
    if path.len() > 4 {
        return None;
    }
    let part = |index: usize| path.get(index).map(String::as_str);
    match (part(0)?, part(1)?, part(2), part(3)) {
        ("seawall", "pipelines" | "groups" | "caches" | "keyed", None, None) => Some(Naming::Whole),
        ("resilience4j", _, Some("configs" | "instances" | "backends" | "limiters"), None)
        | ("resilience4j", _, Some("tags"), None)
        | ("riptide", "clients", None, None)
        | ("hystrix", "command" | "threadpool", None, None)
        | ("firefly", "data", Some("enrichment"), Some("providers")) => Some(Naming::Dotted),
        _ => None,
    }
}

/// Whether this is the top-level key of a format.
pub(crate) fn is_section(root: &str) -> bool {
    ALL.iter().any(|format| format.root == root)
}
