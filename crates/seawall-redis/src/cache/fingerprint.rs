//! Compares values that have no `PartialEq`, by hashing everything that they tell a serializer.
//!
//! That is more than JSON keeps: each `Some`, the bits of a float, the width of an integer, and the
//! names of types and variants. The order within a sequence or a map is left out, because two equal
//! `HashSet`s or `HashMap`s list their items in different orders.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use serde::ser::{self, Serialize, Serializer};
use serde_json::{Error, Result};

/// Values may come from a program's input, so the hash is keyed.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fingerprint {
    hash: u64,
    /// JSON writes the whole value as `null`.
    is_null: bool,
    /// Some part is written as a `null` that also stands for another value, as `Some(None)` is.
    pub has_ambiguous_null: bool,
}

impl Fingerprint {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        value.serialize(Fingerprinter)
    }

    fn new(content: impl Hash) -> Self {
        Self {
            hash: HASHER.hash_one(content),
            is_null: false,
            has_ambiguous_null: false,
        }
    }

    fn null(content: impl Hash) -> Self {
        Self {
            is_null: true,
            ..Self::new(content)
        }
    }

    fn float(content: impl Hash, is_finite: bool) -> Self {
        Self {
            is_null: !is_finite,
            has_ambiguous_null: !is_finite,
            ..Self::new(content)
        }
    }

    /// The fingerprint of a wrapper that JSON does not write.
    fn wrapped_in(self, wrapper: impl Hash) -> Self {
        let hash = HASHER.hash_one((wrapper, self.hash));
        Self { hash, ..self }
    }

    fn push(&mut self, part: &(impl Serialize + ?Sized)) -> Result<()> {
        let part = Self::of(part)?;
        self.hash = HASHER.hash_one((self.hash, part.hash));
        self.has_ambiguous_null |= part.has_ambiguous_null;
        Ok(())
    }

    /// Like `push`, but the order of the items makes no difference.
    fn insert(&mut self, item: Self) {
        self.hash = self.hash.wrapping_add(item.hash);
        self.has_ambiguous_null |= item.has_ambiguous_null;
    }
}

struct Fingerprinter;

/// Methods whose fingerprint is made of their own name and their arguments. Lengths are only hints.
macro_rules! hash_arguments {
    ($($method:ident($($argument:ident: $type:ty),* $(; $length:ty)?);)*) => {$(
        fn $method(self, $($argument: $type,)* $(_: $length)?) -> Result<Fingerprint> {
            Ok(Fingerprint::new((stringify!($method), $($argument),*)))
        }
    )*};
}

type Name = &'static str;

impl Serializer for Fingerprinter {
    type Ok = Fingerprint;
    type Error = Error;
    type SerializeSeq = Fingerprint;
    type SerializeTuple = Fingerprint;
    type SerializeTupleStruct = Fingerprint;
    type SerializeTupleVariant = Fingerprint;
    type SerializeMap = Map;
    type SerializeStruct = Fingerprint;
    type SerializeStructVariant = Fingerprint;

    hash_arguments! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_u128(value: u128);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
        serialize_seq(; Option<usize>);
        serialize_tuple(; usize);
        serialize_tuple_struct(name: Name; usize);
        serialize_tuple_variant(name: Name, index: u32, variant: Name; usize);
        serialize_struct(name: Name; usize);
        serialize_struct_variant(name: Name, index: u32, variant: Name; usize);
    }

    fn serialize_f32(self, value: f32) -> Result<Fingerprint> {
        Ok(Fingerprint::float(
            ("f32", value.to_bits()),
            value.is_finite(),
        ))
    }

    fn serialize_f64(self, value: f64) -> Result<Fingerprint> {
        Ok(Fingerprint::float(
            ("f64", value.to_bits()),
            value.is_finite(),
        ))
    }

    fn serialize_unit(self) -> Result<Fingerprint> {
        Ok(Fingerprint::null("unit"))
    }

    fn serialize_unit_struct(self, name: Name) -> Result<Fingerprint> {
        Ok(Fingerprint::null(("unit struct", name)))
    }

    fn serialize_none(self) -> Result<Fingerprint> {
        Ok(Fingerprint::null("none"))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Fingerprint> {
        let mut some = Fingerprint::of(value)?.wrapped_in("some");
        some.has_ambiguous_null |= some.is_null;
        Ok(some)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<Fingerprint> {
        Ok(Fingerprint::of(value)?.wrapped_in(("newtype", name)))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<Fingerprint> {
        let mut whole = Fingerprint::new(("newtype variant", name, index, variant));
        whole.push(value).map(|()| whole)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Map> {
        let empty = Fingerprint::new("map");
        Ok(Map {
            entries: empty,
            last_key: empty,
        })
    }
}

/// Implements the traits whose parts have a fixed order, with or without a name for each.
macro_rules! ordered_parts {
    ($($trait:ident::$method:ident($($name:ident)?);)*) => {$(
        impl ser::$trait for Fingerprint {
            type Ok = Self;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<()> {
                $(self.push($name)?;)?
                self.push(value)
            }

            fn end(self) -> Result<Self> {
                Ok(self)
            }
        }
    )*};
}

ordered_parts! {
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field();
    SerializeTupleVariant::serialize_field();
    SerializeStruct::serialize_field(name);
    SerializeStructVariant::serialize_field(name);
}

impl ser::SerializeSeq for Fingerprint {
    type Ok = Self;
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
        Self::of(item).map(|item| self.insert(item))
    }

    fn end(self) -> Result<Self> {
        Ok(self.wrapped_in("items"))
    }
}

struct Map {
    entries: Fingerprint,
    last_key: Fingerprint,
}

impl ser::SerializeMap for Map {
    type Ok = Fingerprint;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        Fingerprint::of(key).map(|key| self.last_key = key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let mut entry = self.last_key;
        entry.push(value).map(|()| self.entries.insert(entry))
    }

    fn end(self) -> Result<Fingerprint> {
        Ok(self.entries.wrapped_in("entries"))
    }
}
