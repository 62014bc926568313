//! Settings from any serde deserialiser, which gives no positions.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{Entry, Raw, too_deep};
use crate::source::MAX_DEPTH;

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        AtDepth(0).deserialize(deserializer)
    }
}

#[derive(Clone, Copy)]
struct AtDepth(usize);

impl<'de> DeserializeSeed<'de> for AtDepth {
    type Value = Raw;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Raw, D::Error> {
        if self.0 > MAX_DEPTH {
            return Err(D::Error::custom(too_deep()));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_as_text {
    ($($method:ident($scalar:ty)),*) => {$(
        fn $method<E>(self, value: $scalar) -> Result<Raw, E> {
            Ok(Raw::Text(value.to_string().into()))
        }
    )*};
}

impl<'de> Visitor<'de> for AtDepth {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seawall's settings")
    }

    visit_as_text!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Text("".into()))
    }

    fn visit_none<E: Error>(self) -> Result<Raw, E> {
        self.visit_unit()
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Raw, D::Error> {
        Self(self.0 + 1).deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Raw, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(Self(self.0 + 1))? {
            items.push(Entry::new("", None, item));
        }
        Ok(Raw::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Raw, A::Error> {
        let (inner, mut entries) = (Self(self.0 + 1), Vec::new());
        while let Some((key, value)) = map.next_entry_seed(inner, inner)? {
            let Raw::Text(key) = key else {
                return Err(A::Error::custom("a key must be text"));
            };
            entries.push(Entry::new(&key, None, value));
        }
        Ok(Raw::Map(entries.into()))
    }
}
