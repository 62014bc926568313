//! Builds the store that the keys describe. It connects only once a policy is built on it.

use std::path::Path;
use std::sync::Arc;

use seawall::fleet::Store;
use seawall_redis::{RedisStore, RedisStoreSettings, WhenUnreachable};

use super::StoreConfig;
use crate::diagnostic::{Diagnostics, quoted};
use crate::keys::{Block, Convert, Field, Setting, Type};
use crate::source::Source;
use crate::tree::Node;

impl StoreConfig {
    pub fn handle(&self) -> Option<&Store> {
        self.redis.as_ref()?.into()
    }

    pub(super) fn open(
        &mut self,
        node: &Node,
        keys: &Block,
        in_force: &Self,
        diagnostics: &mut Diagnostics,
    ) {
        let Some(settings) = settings(keys, diagnostics) else {
            return node.error("a store needs a `url`", diagnostics);
        };
        let kept = (in_force.redis.clone()).filter(|store| *store.settings() == settings);
        match kept.map_or_else(|| settings.build(), Ok) {
            Ok(store) => {
                let address = store.to_string().as_str().into_value();
                (self.settings)
                    .insert(0, Setting::new(&Field::new("address", Type::Text), address));
                self.redis = Some(store);
            }
            Err(error) => {
                let setter = error.setting().unwrap_or("url");
                let key = match setter {
                    "seed" => "seeds".to_owned(),
                    _ => setter.replace('_', "-"),
                };
                let message =
                    error
                        .to_string()
                        .replacen(&format!("`{setter}`"), &format!("`{key}`"), 1);
                diagnostics.error(keys.place(&key).unwrap_or(&node.place), message);
            }
        }
    }
}

fn settings(keys: &Block, diagnostics: &mut Diagnostics) -> Option<RedisStoreSettings> {
    let text = |key| keys.get::<Arc<str>>(key);
    let mut store = RedisStore::builder(&text("url")?)
        .namespace(&text("namespace")?)
        .timeout(keys.get("timeout")?)
        .lease(keys.get("lease")?)
        .quorum(keys.get("quorum")?)
        .when_unreachable(match &*text("when-unreachable")? {
            "refuse" => WhenUnreachable::Refuse,
            "admit" => WhenUnreachable::Admit,
            _ => WhenUnreachable::Share,
        });
    for seed in keys.get::<Vec<Arc<str>>>("seeds").unwrap_or_default() {
        store = store.seed(&seed);
    }
    if let Some(nodes) = keys.get("expected-nodes") {
        store = store.expected_nodes(nodes);
    }
    if let Some(name) = text("sentinel-primary") {
        store = store.sentinel_primary(&name);
    }
    if let Some(username) = text("username") {
        store = store.username(&username);
    }
    if let Some(password) = text("password") {
        store = store.password(&password);
    }
    if let Some(roots) = pem(keys, "root-certificates", diagnostics) {
        store = store.root_certificates(roots);
    }
    let pair = ["client-certificate", "client-key"];
    if let [Some(chain), Some(key)] = pair.map(|key| pem(keys, key, diagnostics)) {
        store = store.client_certificate(chain, key);
    }
    if let [Some(alone), None] | [None, Some(alone)] = pair.map(|key| keys.place(key)) {
        diagnostics.error(alone, "`client-certificate` and `client-key` go together");
    }
    Some(store)
}

fn pem(keys: &Block, key: &str, diagnostics: &mut Diagnostics) -> Option<String> {
    let path = keys.get::<Arc<str>>(key)?;
    // A key that was pasted in place of its path must not be quoted.
    let problem = match Source::read(Path::new(&*path)) {
        Ok(file) => return Some(file.text().to_owned()),
        Err(_) if path.contains("-----BEGIN") => "must be the path of a PEM file".to_owned(),
        Err(why) => format!("is {}: {why}", quoted(&path)),
    };
    diagnostics.error(keys.place(key), format_args!("`{key}` {problem}"));
    None
}
