//! Whether a request has the same effect when it is sent twice.

use http::header::{IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE};
use http::{HeaderMap, HeaderName, Method};

pub fn is_idempotent(method: &Method, headers: &HeaderMap) -> bool {
    is_idempotent_method(method.as_str().as_bytes())
        || value(headers, "idempotency-key").is_some_and(|key| !key.is_empty())
        || is_conditional(headers)
        || (method == Method::POST
            && value(headers, "x-http-method-override").is_some_and(is_idempotent_method))
}

fn is_idempotent_method(name: &[u8]) -> bool {
    matches!(
        name,
        b"GET" | b"HEAD" | b"OPTIONS" | b"TRACE" | b"QUERY" | b"PUT" | b"DELETE"
    )
}

/// Whether the request's own success would make its condition false for a repeat.
fn is_conditional(headers: &HeaderMap) -> bool {
    let is_one_tag = |tags: &[u8]| !matches!(tags, b"" | b"*") && !tags.contains(&b',');
    let is_date = |date| str::from_utf8(date).is_ok_and(|it| httpdate::parse_http_date(it).is_ok());
    sole_value(headers, IF_MATCH).is_some_and(is_one_tag)
        || value(headers, IF_NONE_MATCH) == Some(b"*")
        // A server ignores anything but one valid date, and even that beside an `If-Match`.
        || (sole_value(headers, IF_UNMODIFIED_SINCE).is_some_and(is_date)
            && !headers.contains_key(IF_MATCH))
}

fn sole_value(headers: &HeaderMap, name: HeaderName) -> Option<&[u8]> {
    value(headers, &name).filter(|_| headers.get_all(&name).iter().count() == 1)
}

fn value(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&[u8]> {
    Some(headers.get(name)?.as_bytes().trim_ascii())
}
