//! Tells apart keys that are unequal and yet have the same JSON, such as two variants of an untagged
//! enum, or two that differ in a `#[serde(skip)]` field. Their `Hash` sees what their `Serialize` does not.

use std::hash::{Hash, Hasher};

/// It goes into the store, so it must be the same on every node.
pub(super) fn of(key: &impl Hash) -> String {
    #[expect(deprecated, reason = "its successor may change with the compiler")]
    let mut hasher = Portable(std::hash::SipHasher::new());
    key.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Gives all integers one width and byte order, as they have in JSON.
struct Portable<H>(H);

macro_rules! integers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(&mut self, number: $type) {
            self.write(&(number as i128).to_le_bytes());
        }
    )*};
}

impl<H: Hasher> Hasher for Portable<H> {
    fn finish(&self) -> u64 {
        self.0.finish()
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    integers!(write_u8: u8, write_u16: u16, write_u32: u32, write_u64: u64, write_u128: u128, write_usize: usize);
    integers!(write_i8: i8, write_i16: i16, write_i32: i32, write_i64: i64, write_isize: isize);
}
