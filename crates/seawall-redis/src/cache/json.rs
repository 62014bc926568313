//! Writes keys and values as JSON, and refuses those that JSON would change.
//!
//! The errors name only the type. They end up in events, and serde's own messages quote the data.

use std::any::type_name;
use std::mem::discriminant;

use seawall::CacheStoreError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::fingerprint::Fingerprint;

/// Fails for a key that would share its text, and so its entry, with another key.
pub(super) fn encode_key<K: Serialize>(key: &K) -> Result<String, CacheStoreError> {
    let is_distinct = Fingerprint::of(key).is_ok_and(|key| !key.has_ambiguous_null);
    let json = serde_json::to_string(key).ok().filter(|_| is_distinct);
    json.ok_or_else(refusal::<K>("key"))
}

/// Fails unless reading the text back gives the same value.
pub(super) fn encode_value<V>(value: &V) -> Result<String, CacheStoreError>
where
    V: Serialize + DeserializeOwned,
{
    // Two variants of an untagged enum can look the same to any serializer. The discriminant tells
    // them apart, but only the outermost value's is within reach. A `Cow` always comes back owned,
    // and is equal all the same.
    let is_cow = type_name::<V>().starts_with("alloc::borrow::Cow<");
    let variant = |value: &V| (!is_cow).then(|| discriminant(value));
    let identity = |value: &V| Some((variant(value), Fingerprint::of(value).ok()?));
    let exact_json = || {
        let json = serde_json::to_string(value).ok()?;
        (identity(value)? == identity(&decode_value(json.as_bytes())?)?).then_some(json)
    };
    exact_json().ok_or_else(refusal::<V>("value"))
}

pub(super) fn decode_value<V: DeserializeOwned>(json: &[u8]) -> Option<V> {
    serde_json::from_slice(json).ok()
}

fn refusal<T>(what: &str) -> impl FnOnce() -> CacheStoreError {
    move || {
        let name = type_name::<T>();
        CacheStoreError::new(format!(
            "a {what} of type `{name}` is not stored, because JSON cannot hold it exactly"
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashMap, HashSet};
    use std::error::Error;
    use std::fmt::Debug;

    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Unit;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Newtype<T>(T);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Pair<T>(u8, T);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Record<T> {
        field: T,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flat<T> {
        #[serde(flatten)]
        inner: T,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Tagged<T> {
        Empty,
        Newtype(T),
        Pair(u8, T),
        Record { field: T },
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged<A, B> {
        First(A),
        Second(B),
    }

    #[track_caller]
    fn assert_exact<V: Serialize + DeserializeOwned + PartialEq + Debug>(value: V) {
        let json = encode_value(&value).unwrap();
        assert_eq!(json, serde_json::to_string(&value).unwrap());
        assert_eq!(decode_value(json.as_bytes()), Some(value));
    }

    #[track_caller]
    fn assert_refused<V: Serialize + DeserializeOwned>(value: V) {
        assert_eq!(encode_value(&value).ok(), None);
    }

    /// Checks a value alone, and inside each kind of container that serde has.
    macro_rules! at_any_depth {
        ($check:ident: $($value:expr),* $(,)?) => {$(
            $check($value);
            $check(vec![vec![$value], vec![]]);
            $check((1, $value));
            $check(Newtype($value));
            $check(Pair(1, $value));
            $check(Some(Record { field: $value }));
            $check(BTreeMap::from([(1, $value)]));
            $check(Tagged::Newtype($value));
            $check(Tagged::Pair(1, $value));
            $check(Tagged::Record { field: $value });
        )*};
    }

    #[test]
    fn a_value_that_json_would_change_is_refused() {
        at_any_depth!(assert_refused:
            Some(None::<u8>),
            Some(()),
            Some(Newtype(Unit)),
            Some(Value::Null),
            Some(f64::INFINITY),
            Some(f32::NEG_INFINITY),
            Some(f64::NAN),
            f64::NAN,
            BTreeMap::from([((1, 2), 3)]),
            Flat { inner: Record { field: u128::MAX } },
            Untagged::<u32, u64>::Second(1),
            Untagged::<f64, u128>::Second(u128::MAX),
            Untagged::<String, Newtype<String>>::Second(Newtype("a".into())),
        );
        assert_refused(Untagged::<u8, u8>::Second(1));
        assert_refused((0..200).fold(json!(1), |inner, _| json!([inner])));
    }

    #[test]
    fn a_field_that_is_not_read_back_is_noticed() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Lossy {
            #[serde(skip_deserializing)]
            unread: u8,
            #[serde(skip_serializing_if = "Option::is_none", default = "one")]
            unwritten: Option<u8>,
        }
        fn one() -> Option<u8> {
            Some(1)
        }
        let lossy = |unread, unwritten| Lossy { unread, unwritten };
        assert_exact(lossy(0, Some(2)));
        assert_refused(lossy(1, Some(2)));
        assert_refused(lossy(0, None));
    }

    #[test]
    fn any_other_value_is_written_as_plain_json() {
        at_any_depth!(assert_exact:
            None::<Option<u8>>,
            Some(Some(1)),
            ((), Unit, Tagged::<u8>::Empty, 'é', true),
            (u128::MAX, i128::MIN, f64::MAX, f32::MIN_POSITIVE, -0.0),
            HashSet::<u32>::from_iter(0..100),
            HashMap::<u32, _>::from_iter((0..100).map(|key| (key, HashSet::from([key, 1, 2])))),
            Flat { inner: Record { field: 1 } },
            std::borrow::Cow::Borrowed("text"),
            Untagged::<u32, u64>::Second(u64::MAX),
            json!({ "b": [null, -1, 1.0], "a": "text" }),
        );
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let floats = (
                f64::from_bits(random.u64(..)),
                f32::from_bits(random.u32(..)),
            );
            match floats.0.is_finite() && floats.1.is_finite() {
                true => assert_exact(floats),
                false => assert_refused(floats),
            }
        }
    }

    #[test]
    fn the_bytes_that_the_first_release_wrote_are_still_read_and_written() {
        let bytes = br#"[{"field":null},{"Pair":[1,0.1]},{"7":"Empty"},18446744073709551616]"#;
        let value = (
            Record { field: None::<u8> },
            Tagged::Pair(1, 0.1),
            BTreeMap::from([(7, Tagged::<u8>::Empty)]),
            1_u128 << 64,
        );
        assert_eq!(encode_value(&value).unwrap().as_bytes(), bytes);
        assert_eq!(decode_value(bytes), Some(value));
        assert_eq!(encode_key(&("tea", Some(7))).unwrap(), r#"["tea",7]"#);
    }

    #[test]
    fn a_key_that_would_be_mistaken_for_another_is_refused() {
        fn is_refused(key: impl Serialize) {
            assert_eq!(encode_key(&key).ok(), None);
        }
        fn is_plain_json(key: impl Serialize) {
            assert_eq!(encode_key(&key).ok(), serde_json::to_string(&key).ok());
        }
        at_any_depth!(is_refused: Some(None::<u8>), Some(Newtype(())), f64::INFINITY);
        at_any_depth!(is_plain_json: None::<Option<u8>>, Some([()]), Some(Tagged::Newtype(())), 1.5);
    }

    #[test]
    fn a_refusal_names_the_type_and_quotes_no_data() {
        let error = encode_value(&("secret".to_owned(), f64::NAN)).unwrap_err();
        let message = error.source().unwrap().to_string();
        assert!(message.contains("f64") && !message.contains("secret"));
    }
}
