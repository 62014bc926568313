//! An attempt that this client cannot take to its endpoint.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

use seawall::Endpoint;

#[derive(Clone, Debug)]
pub struct Unroutable(Cow<'static, str>);

impl Unroutable {
    pub const NO_ENDPOINT: Self = Self(Cow::Borrowed(
        "this client sends only to a balancer's endpoints, and the request is for none of them",
    ));

    pub fn new(endpoint: &Endpoint, why: impl fmt::Display) -> Self {
        Self(format!("cannot send to the endpoint {endpoint}: {why}").into())
    }
}

impl fmt::Display for Unroutable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Unroutable {}
