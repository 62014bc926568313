//! The places in a pipeline that a file can fill, and their default order.

use seawall::Stage;

use crate::keys::{Block, Field, Reader, Type};
use crate::tables::{self, AnyPolicyTable};
use crate::tree::{Node, matches_relaxed, relaxed};

/// A place in a pipeline that a file can fill.
pub(crate) struct Slot {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub policy: &'static dyn AnyPolicyTable,
    pub(super) label: Option<&'static str>,
    pub form: Form,
    pub doc: &'static str,
}

/// What it means when a block holds a single value and no keys.
pub(crate) enum Form {
    /// It is the value of this key.
    Value(&'static str),
    /// It is an error, which gives these keys as an example.
    Keys(&'static str),
}

macro_rules! slots {
    ($($name:literal $(| $alias:literal)*: $policy:ident, $label:expr, $form:ident($text:literal), $doc:literal;)*) => {
        /// In the default order, outermost first.
        pub(crate) static SLOTS: &[Slot] = &[$(Slot {
            name: $name,
            aliases: &[$($alias),*],
            policy: tables::$policy,
            label: $label,
            form: Form::$form($text),
            doc: $doc,
        }),*];

        pub(super) const SLOT_NAMES: &[&str] = &[$($name),*];

        // This does not compile if a policy has no slot.
        #[expect(unreachable_patterns, reason = "a policy can have two slots")]
        const _: fn(tables::Each) = |policy| match policy { $(tables::Each::$policy => {})* };
    };
}

slots! {
    "timeout" | "time-limiter": TIMEOUT, Some("total"), Value("timeout-duration"),
        "A deadline for the whole call.";
    "retry": RETRY, None, Keys("max-attempts: 3"),
        "Tries again after a failure.";
    "hedge": HEDGE, None, Keys("delay: 100ms"),
        "Starts another attempt beside one that is slow. Without a budget of \
         its own it shares the retry's, or else has a default one.";
    "circuit-breaker": BREAKER, None, Keys("failure-rate-threshold: 50"),
        "Stops calling a dependency that is failing or slow.";
    "adaptive-throttle": THROTTLE, None, Keys("failure-rate-threshold: 50"),
        "Refuses a growing share of calls as more of them fail.";
    "rate-limiter": LIMITER, None, Keys("limit-for-period: 50, limit-refresh-period: 1s"),
        "Keeps calls within a quota.";
    "pacer": PACER, None, Keys("max-wait-duration: 5s"),
        "Holds back the calls that a provider has said it would refuse.";
    "adaptive-limit": ADAPTIVE_LIMIT, None, Keys("max-limit: 100"),
        "Finds from latency how many calls may run at once.";
    "bulkhead": BULKHEAD, None, Keys("max-concurrent-calls: 20"),
        "Limits how many calls run at once.";
    "balancer": BALANCER, None, Keys("endpoints: [db-1, db-2]"),
        "Sends each attempt to a replica that works.";
    "attempt-timeout": TIMEOUT, Some("attempt"), Value("timeout-duration"),
        "A deadline for each attempt.";
    "thread-pool-bulkhead" | "thread-pool": POOL, None, Keys("max-thread-pool-size: 4"),
        "Runs blocking work on threads of its own.";
    "fault-injector": INJECTOR, None, Keys("failure-rate: 5"),
        "Adds failures and latency on purpose.";
}

const ENABLED: Field =
    Field::new("enabled", Type::Flag).doc("Whether the pipeline has this stage.");

impl Slot {
    pub fn fields(&self) -> Vec<Field> {
        [vec![ENABLED], self.policy.fields()].concat()
    }

    /// The shortest name of the key that a lone value sets, if the slot takes one.
    pub(super) fn main_key(&self) -> Option<&'static str> {
        let Form::Value(main) = self.form else {
            return None;
        };
        let field = self.fields().into_iter().find(|field| field.name == main)?;
        field.names().min_by_key(|name| name.len())
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    pub(super) fn is_named(&self, key: &str) -> bool {
        self.names().any(|name| matches_relaxed(name, key))
    }

    pub(super) fn read(
        &self,
        key: &str,
        node: &Node,
        fields: &[Field],
        reader: &mut Reader<'_>,
    ) -> Block {
        match self.form {
            Form::Keys(example) => reader.block_like(node, fields, example),
            Form::Value(main) => {
                let name = self.names().find(|name| matches_relaxed(name, key));
                let main = fields.iter().find(|field| field.name == main);
                let main = main.expect("a slot's main key is one of its own");
                reader.block_or_value(node, name.unwrap_or(self.name), fields, main)
            }
        }
    }

    pub(super) fn holds(&self, stage: &Stage) -> bool {
        let shown = self.policy.show(stage.source(), &Block::default());
        stage.label() == self.label && shown.is_some()
    }
}

/// Whether a part of a dotted key names a block of a pipeline.
pub(crate) fn is_block(part: &str) -> bool {
    let key = relaxed(part);
    key == "http" || SLOTS.iter().any(|slot| slot.is_named(&key))
}
