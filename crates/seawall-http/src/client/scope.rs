//! Whose quota a request draws on: its host and credentials, and then its route.

use http::{HeaderMap, Method};
use seawall::Scope;

use super::pipelines::Destination;
use crate::rules::credentials::names_owner;

pub fn of(
    method: &Method,
    host: &str,
    destination: &impl Destination,
    headers: &HeaderMap,
) -> Scope {
    let credentials = headers
        .iter()
        .filter(|(name, _)| names_owner(name.as_str()));
    let owner = credentials.fold(Scope::new(host), |scope, (_, value)| scope.and(value));
    let steps = destination
        .path()
        .as_bytes()
        .split(|it| *it == b'/')
        .filter(|step| !step.is_empty());
    let request = steps.fold(owner, Scope::within).within(method.as_str());
    destination
        .query()
        .map_or(request, |query| request.and(query))
}
