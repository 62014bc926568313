//! The `store` block, and the `shared` key that puts a policy's state there.

#[cfg(feature = "redis")]
mod redis;

use std::time::Duration;

use seawall::fleet::Store;
use seawall::{PipelineSettings, StageSource};

use crate::diagnostic::Diagnostics;
use crate::keys::{Block, Field, Reader, Setting, SettingValue, Type};
use crate::source::Place;
use crate::tables::table::Key;
use crate::tree::Node;

pub(crate) const DOC: &str = "The Redis or Valkey through which a fleet shares policies.";

/// These may hold a password, so they are never shown.
const SECRET: [&str; 3] = ["url", "seeds", "password"];

pub(crate) const FIELDS: &[Field] = &[
    Field::new("url", Type::Text)
        .doc("`redis://[user:password@]host[:port][/database]`, or `rediss://` for TLS."),
    Field::new("seeds", Type::List(&Type::Text))
        .doc("More URLs of the same Cluster, or of more Sentinels, for when the first is down."),
    Field::new("sentinel-primary", Type::Text)
        .doc("The name of the primary, if the URLs are those of Sentinels."),
    Field::new("username", Type::Text).doc("The user, in place of any in the URL."),
    Field::new("password", Type::Text).doc("The password, in place of any in the URL."),
    Field::new("root-certificates", Type::Text)
        .doc("A PEM file of the authorities to trust, in place of the system's."),
    Field::new("client-certificate", Type::Text).doc("A PEM file of this client's certificates."),
    Field::new("client-key", Type::Text).doc("A PEM file of their key."),
    Field::new("namespace", Type::Text).doc("The start of every key."),
    Field::new("timeout", Type::Duration).doc("The longest that a call waits for the store."),
    Field::new("lease", Type::Duration)
        .doc("How long a silent node keeps its slots, its vote and its place in the fleet."),
    Field::new(
        "when-unreachable",
        Type::Choice(&["share", "refuse", "admit"]),
    )
    .doc("What rate limiters and bulkheads do while the store does not answer."),
    Field::new("expected-nodes", Type::Count)
        .doc("The size of the fleet until the store has counted it. Without it, such a node takes a fortieth of each limit."),
    Field::new("quorum", Type::Percentage).doc("The percentage of breakers that open the rest."),
];

/// The key `shared`. The effective settings show it only for a policy that has a store.
pub(crate) const fn shared_key<S>(show: fn(&S) -> Option<SettingValue>) -> Key<S> {
    Key::new("shared", Type::Flag)
        .doc("Shares its state with its namesakes on other nodes, through `seawall.store`.")
        .show(show)
}

pub(crate) fn shown(store: Option<Store>) -> Option<SettingValue> {
    store.map(|_| SettingValue::Flag(true))
}

/// What the files say about the store.
#[derive(Clone, Debug, Default)]
pub(crate) struct StoreConfig {
    /// `None` if there is no such block.
    pub place: Option<Place>,
    pub settings: Vec<Setting>,
    #[cfg(feature = "redis")]
    pub redis: Option<seawall_redis::RedisStore>,
}

impl StoreConfig {
    /// Reads the block. If its settings are those of `in_force`, that store is reused, with its
    /// connection and its leases.
    pub fn read(node: &Node, in_force: &Self, reader: &mut Reader<'_>) -> Self {
        let block = with_defaults(reader.block_like(node, FIELDS, "url: 'redis://localhost'"));
        let mut config = Self {
            place: Some(node.place.clone()),
            settings: visible(&block),
            #[cfg(feature = "redis")]
            redis: None,
        };
        config.open(node, &block, in_force, reader.diagnostics);
        config
    }

    #[cfg(not(feature = "redis"))]
    fn open(&mut self, node: &Node, _: &Block, _: &Self, diagnostics: &mut Diagnostics) {
        node.error(
            "a store needs the feature `redis` of seawall-config",
            diagnostics,
        );
    }

    #[cfg(not(feature = "redis"))]
    pub fn handle(&self) -> Option<&Store> {
        None
    }

    /// Gives the store to a stage whose keys ask for it.
    pub fn share(
        &self,
        source: StageSource,
        keys: &Block,
        diagnostics: &mut Diagnostics,
    ) -> StageSource {
        if !keys.is_on("shared") {
            return source;
        }
        if self.place.is_none() {
            diagnostics.error(keys.place("shared"), "`shared` needs `seawall.store.url`");
        }
        match source {
            StageSource::CircuitBreaker(it) => {
                StageSource::CircuitBreaker(it.shared(self.handle()))
            }
            StageSource::RateLimiter(it) => StageSource::RateLimiter(it.shared(self.handle())),
            StageSource::Bulkhead(it) => StageSource::Bulkhead(it.shared(self.handle())),
            StageSource::Pacer(it) => StageSource::Pacer(it.shared(self.handle())),
            other => other,
        }
    }
}

/// The store of each stage that has one.
pub(crate) fn stores_of(pipeline: &PipelineSettings) -> Vec<Store> {
    let stores = (pipeline.get_stages().iter()).filter_map(|stage| match stage.source() {
        StageSource::CircuitBreaker(breaker) => breaker.get_shared(),
        StageSource::RateLimiter(limiter) => limiter.get_shared(),
        StageSource::Bulkhead(bulkhead) => bulkhead.get_shared(),
        StageSource::Pacer(pacer) => pacer.get_shared(),
        _ => None,
    });
    stores.collect()
}

pub(crate) fn defaults() -> Vec<Setting> {
    visible(&with_defaults(Block::default()))
}

fn with_defaults(keys: Block) -> Block {
    keys.or("namespace", "seawall")
        .or("timeout", Duration::from_millis(500))
        .or("lease", Duration::from_secs(5))
        .or("when-unreachable", "share")
        .or("quorum", 51.0)
}

fn visible(block: &Block) -> Vec<Setting> {
    let fields = FIELDS.iter().filter(|field| !SECRET.contains(&field.name));
    let setting = |field: &Field| Some(Setting::new(field, block.get(field.name)?));
    fields.filter_map(setting).collect()
}
