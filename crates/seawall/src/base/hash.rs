//! Hashes that go into a shared store, so that every node must agree on them, whatever built it.

use std::hash::Hasher;

#[expect(deprecated, reason = "its successor may change with the compiler")]
pub(crate) fn stable_hash(pieces: &[&[u8]]) -> u64 {
    let mut hasher = std::hash::SipHasher::new();
    pieces.iter().for_each(|piece| hasher.write(piece));
    hasher.finish()
}

/// For what every request hashes several times, where SipHash would cost more than the pipeline.
/// Each word is mixed in by a wide multiplication, whose two halves are folded together.
pub(crate) fn quick_hash(seed: u32, bytes: &[u8]) -> u32 {
    /// The fraction of the golden ratio, which is odd and has no pattern.
    const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * u128::from(SPREAD);
        (product >> 64) as u64 ^ product as u64
    };
    let (words, rest) = bytes.as_chunks();
    let start = mix(
        SPREAD,
        u64::from(seed) << 32 | u64::from(bytes.len() as u32),
    );
    let hash = (words.iter()).fold(start, |hash, word| mix(hash, u64::from_le_bytes(*word)));
    let last = rest
        .iter()
        .fold(0, |word, byte| word << 8 | u64::from(*byte));
    mix(mix(hash, last), 0) as u32
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn alike_texts_collide_no_more_than_random_ones() {
        let texts =
            (0..100_000).flat_map(|it| [format!("{it}"), format!("Bearer tenant-{it:08}-key")]);
        let hashes: HashSet<_> = texts
            .map(|it| super::quick_hash(0, it.as_bytes()))
            .collect();
        // Among 200,000 random values of 32 bits, about five pairs are equal.
        assert!(hashes.len() > 200_000 - 15, "{}", hashes.len());
    }
}
