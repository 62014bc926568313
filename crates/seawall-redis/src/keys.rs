//! The names of keys. Users' text is percent-encoded, so it holds no separator and no hash tag.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

/// Changes when nodes of an older release could misread what a newer one writes.
const VERSION: &str = "v1";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

fn escaped(text: &(impl AsRef<[u8]> + ?Sized)) -> impl Display {
    percent_encode(text.as_ref(), ESCAPED)
}

/// The braces keep all of a policy's keys on one shard, where one script can use them.
pub(crate) fn of_policy(namespace: &str, kind: &str, name: &str, part: &str) -> String {
    let (namespace, name) = (escaped(namespace), escaped(name));
    format!("{namespace}:{VERSION}:{{{kind}:{name}}}:{part}")
}

/// A bucket's entries are on its shard.
#[cfg(feature = "cache")]
pub(crate) fn of_bucket(namespace: &str, cache: &str, bucket: usize) -> String {
    let (namespace, cache) = (escaped(namespace), escaped(cache));
    format!("{namespace}:{VERSION}:{{cache:{cache}:{bucket}}}")
}

#[cfg(feature = "cache")]
pub(crate) fn of_entry(bucket: &str, key: &str) -> String {
    format!("{bucket}:{}", escaped(key))
}
