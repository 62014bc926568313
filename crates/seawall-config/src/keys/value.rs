//! The value of a setting, whichever format it came from.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Field;

/// One key and its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    key: &'static str,
    pub(crate) is_duration: bool,
    value: SettingValue,
}

impl Setting {
    pub(crate) fn new(field: &Field, value: SettingValue) -> Self {
        let (key, is_duration) = (field.name, field.kind.is_duration());
        Self {
            key,
            is_duration,
            value,
        }
    }

    /// The key, such as `wait-duration`.
    pub fn key(&self) -> &'static str {
        self.key
    }

    /// Its value.
    pub fn value(&self) -> &SettingValue {
        &self.value
    }
}

/// The value of a setting.
///
/// It displays as a file would write it. It serialises with durations in milliseconds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SettingValue {
    /// No limit, or not in use.
    None,
    /// A switch.
    Flag(bool),
    /// A count, a percentage or a factor.
    Number(f64),
    /// A length of time.
    Duration(Duration),
    /// A name, or one of a key's choices.
    Text(Arc<str>),
    /// So many out of so many.
    Ratio(u32, u32),
    /// Several values.
    List(Arc<[SettingValue]>),
}

impl SettingValue {
    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A number, or a duration's milliseconds.
    pub(crate) fn magnitude(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Duration(duration) => Some(duration.as_nanos() as f64 / 1e6),
            _ => None,
        }
    }
}

impl fmt::Display for SettingValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Duration(Duration::ZERO) => f.write_str("0s"),
            Self::Duration(duration) => write!(f, "{duration:?}"),
            Self::Text(text) => f.write_str(text),
            Self::Ratio(some, all) => write!(f, "{some} out of {all}"),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
        }
    }
}

impl Serialize for SettingValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::None => serializer.serialize_none(),
            Self::Flag(flag) => serializer.serialize_bool(*flag),
            Self::Text(text) => serializer.serialize_str(text),
            Self::List(items) => serializer.collect_seq(items.iter()),
            Self::Ratio(some, all) => {
                let mut map = serializer.serialize_map(Some(2))?;
                map.serialize_entry("count", some)?;
                map.serialize_entry("of", all)?;
                map.end()
            }
            Self::Number(_) | Self::Duration(_) => match self.magnitude().unwrap_or_default() {
                whole if whole as i64 as f64 == whole => serializer.serialize_i64(whole as i64),
                fractional => serializer.serialize_f64(fractional),
            },
        }
    }
}

/// A type that settings hold.
pub(crate) trait Convert: Sized {
    fn from_value(value: &SettingValue) -> Option<Self>;
    fn into_value(self) -> SettingValue;
}

macro_rules! convert {
    ($($type:ty: $variant:ident($inner:ident) => $from:expr, $into:expr;)*) => {$(
        impl Convert for $type {
            fn from_value(value: &SettingValue) -> Option<Self> {
                match value {
                    SettingValue::$variant($inner) => $from,
                    _ => None,
                }
            }

            fn into_value(self) -> SettingValue {
                let $inner = self;
                SettingValue::$variant($into)
            }
        }
    )*};
}

convert! {
    bool: Flag(flag) => Some(*flag), flag;
    f64: Number(number) => Some(*number), number;
    u32: Number(number) => (*number as u32 as f64 == *number).then_some(*number as u32), number.into();
    u64: Number(number) => Some(*number as u64), number as f64;
    usize: Number(number) => Some(*number as usize), number as f64;
    Duration: Duration(duration) => Some(*duration), duration;
    Arc<str>: Text(text) => Some(text.clone()), text;
    &str: Text(_text) => None, _text.into();
}

impl Convert for SettingValue {
    fn from_value(value: &SettingValue) -> Option<Self> {
        Some(value.clone())
    }

    fn into_value(self) -> SettingValue {
        self
    }
}

impl Convert for (u32, u32) {
    fn from_value(value: &SettingValue) -> Option<Self> {
        match value {
            SettingValue::Ratio(some, all) => Some((*some, *all)),
            _ => None,
        }
    }

    fn into_value(self) -> SettingValue {
        SettingValue::Ratio(self.0, self.1)
    }
}

impl<T: Convert> Convert for Option<T> {
    fn from_value(value: &SettingValue) -> Option<Self> {
        Some(T::from_value(value))
    }

    fn into_value(self) -> SettingValue {
        self.map_or(SettingValue::None, T::into_value)
    }
}

impl<T: Convert> Convert for Vec<T> {
    fn from_value(value: &SettingValue) -> Option<Self> {
        value.items().iter().map(T::from_value).collect()
    }

    fn into_value(self) -> SettingValue {
        SettingValue::List(self.into_iter().map(T::into_value).collect())
    }
}
