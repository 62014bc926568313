//! Whose quota a request draws on: its host and credentials, and then its route.

use http::{HeaderMap, Method};
use seawall::Scope;

use super::pipelines::Destination;

/// A header whose name has one of these words may say who is asking.
const OWNER_WORDS: [&str; 11] = [
    "authorization",
    "cookie",
    "key",
    "apikey",
    "token",
    "tenant",
    "account",
    "organization",
    "project",
    "user",
    "client",
];

/// These have such a word, and differ from one request to the next or are the same for all.
const NOT_OWNERS: [&str; 5] = [
    "user-agent",
    "idempotency-key",
    "x-idempotency-key",
    "x-client-request-id",
    "x-ms-client-request-id",
];

pub fn of(method: &Method, destination: &impl Destination, headers: &HeaderMap) -> Scope {
    let names_owner = |name: &str| {
        name.split(['-', '_'])
            .any(|word| OWNER_WORDS.contains(&word))
            && !NOT_OWNERS.contains(&name)
    };
    let credentials = headers
        .iter()
        .filter(|(name, _)| names_owner(name.as_str()));
    let owner = credentials.fold(Scope::new(destination.host()), |scope, (_, value)| {
        scope.and(value)
    });
    let steps = destination
        .path()
        .split('/')
        .filter(|step| !step.is_empty());
    let request = steps.fold(owner, Scope::within).within(method.as_str());
    destination
        .query()
        .map_or(request, |query| request.and(query))
}
