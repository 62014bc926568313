//! An endpoint's name as a URL.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use seawall::{Connections, Endpoint};

use crate::error::Unroutable;

pub struct Target {
    /// The scheme, the host, any port and any path, with no credentials and no last slash.
    pub base: String,
    /// How much of `base` stands before the path.
    origin_length: usize,
    /// In lower case, and in brackets if it is an IPv6 address.
    pub host: String,
    pub port: u16,
    /// From the user and the password in the URL.
    pub authorization: Option<HeaderValue>,
}

impl Target {
    pub fn of(endpoint: &Endpoint) -> Result<Arc<Self>, Unroutable> {
        static PARSED: LazyLock<Connections<Option<Arc<Target>>>> =
            LazyLock::new(|| Connections::new(|it| Target::parse(it.name()).map(Arc::new)));
        (PARSED.get(endpoint))
            .ok_or_else(|| Unroutable::new(endpoint, "it is no http:// or https:// URL"))
    }

    fn parse(name: &str) -> Option<Self> {
        let uri: Uri = name.parse().ok()?;
        let (scheme, authority) = (
            uri.scheme_str()?.to_ascii_lowercase(),
            uri.authority()?.as_str(),
        );
        let usual_port = [("http", 80), ("https", 443)]
            .iter()
            .find(|it| it.0 == scheme)?
            .1;
        let (login, place) = authority
            .rsplit_once('@')
            .map_or((None, authority), |it| (Some(it.0), it.1));
        let origin = format!("{scheme}://{}", place.to_ascii_lowercase());
        Some(Self {
            base: origin.clone() + uri.path().trim_end_matches('/'),
            origin_length: origin.len(),
            host: uri.host()?.to_ascii_lowercase(),
            port: uri.port_u16().unwrap_or(usual_port),
            authorization: login.and_then(basic),
        })
    }

    pub fn path(&self) -> &str {
        &self.base[self.origin_length..]
    }

    pub fn has_name(&self) -> bool {
        self.host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_err()
    }

    /// The domain that its sibling hosts share. It is empty for an address or a name of one word.
    pub fn domain(&self) -> &str {
        let Some((_, parent)) = self.host.split_once('.').filter(|_| self.has_name()) else {
            return "";
        };
        // Everyone shares `com`, and `co.uk` too.
        let is_public = match parent.split_once('.') {
            Some((second, top)) => top.len() == 2 && second.len() <= 3,
            None => true,
        };
        if is_public { &self.host } else { parent }
    }
}

fn basic(login: &str) -> Option<HeaderValue> {
    let mut pair = Vec::from_iter(percent_decode_str(login));
    pair.extend((!login.contains(':')).then_some(b':'));
    let mut value =
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok()?;
    value.set_sensitive(true);
    Some(value)
}
