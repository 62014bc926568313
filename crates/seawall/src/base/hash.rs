//! A hash that goes into a shared store's keys, so that every node must agree on it, whatever built it.

use std::hash::Hasher;

#[expect(deprecated, reason = "its successor may change with the compiler")]
pub(crate) fn stable_hash(pieces: &[&[u8]]) -> u64 {
    let mut hasher = std::hash::SipHasher::new();
    pieces.iter().for_each(|piece| hasher.write(piece));
    hasher.finish()
}
