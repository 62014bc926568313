//! Whether a request has the same effect when it is sent twice.

use http::header::{IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE};
use http::{HeaderMap, HeaderName, Method};

use crate::numbers::http_date;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const METHOD_OVERRIDE: HeaderName = HeaderName::from_static("x-http-method-override");

/// The `Idempotency-Key` by which the server is to recognise the change that it makes.
pub fn key<'a>(method: &Method, headers: &'a HeaderMap) -> Option<&'a [u8]> {
    let key = (!method.is_safe()).then(|| value(headers, IDEMPOTENCY_KEY))??;
    (!matches!(key, b"" | b"\"\"")).then_some(key)
}

/// Whether it is so without a key.
pub fn is_idempotent(method: &Method, headers: &HeaderMap) -> bool {
    is_idempotent_method(method.as_str().as_bytes())
        || is_conditional(headers)
        || (method == Method::POST
            && value(headers, METHOD_OVERRIDE).is_some_and(is_idempotent_method))
}

/// Whether it only reads, going by its method.
pub fn is_safe(method: &Method, headers: &HeaderMap) -> bool {
    let overridden = (method == Method::POST)
        .then(|| value(headers, METHOD_OVERRIDE))
        .flatten();
    is_safe_method(overridden.unwrap_or(method.as_str().as_bytes()))
}

fn is_safe_method(name: &[u8]) -> bool {
    matches!(name, b"GET" | b"HEAD" | b"OPTIONS" | b"TRACE" | b"QUERY")
}

fn is_idempotent_method(name: &[u8]) -> bool {
    is_safe_method(name) || matches!(name, b"PUT" | b"DELETE")
}

/// Whether the request's own success would make its condition false for a repeat.
fn is_conditional(headers: &HeaderMap) -> bool {
    let is_one_tag = |tags: &[u8]| !matches!(tags, b"" | b"*") && !tags.contains(&b',');
    sole_value(headers, IF_MATCH).is_some_and(is_one_tag)
        || value(headers, IF_NONE_MATCH) == Some(b"*")
        // A server ignores anything but one valid date, and even that beside an `If-Match`.
        || (sole_value(headers, IF_UNMODIFIED_SINCE).is_some_and(is_past)
            && !headers.contains_key(IF_MATCH))
}

/// Dates are in whole seconds, so a change within the date's own second would go unnoticed.
fn is_past(date: &[u8]) -> bool {
    let age = http_date(date).and_then(|date| date.elapsed().ok());
    age.is_some_and(|age| age.as_secs() >= 1)
}

fn sole_value(headers: &HeaderMap, name: HeaderName) -> Option<&[u8]> {
    value(headers, &name).filter(|_| headers.get_all(&name).iter().count() == 1)
}

fn value(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&[u8]> {
    Some(headers.get(name)?.as_bytes().trim_ascii())
}
