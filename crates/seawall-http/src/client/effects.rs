//! What the earlier attempts at a request may have done, which changes what a later answer means.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use http::{HeaderMap, HeaderName, HeaderValue};

const EARLIER_ATTEMPT: HeaderName = HeaderName::from_static("seawall-earlier-attempt");

/// Whether an error response may be the doing of the same call's earlier attempt, which got no
/// answer or a server error.
///
/// A repeated DELETE gets a 404, and a repeated PUT with `If-Match` a 412, if the first one
/// succeeded. A guarded client adds the header `seawall-earlier-attempt` to such a response, and
/// this looks for it. In gRPC it is in the metadata of the status.
///
/// ```no_run
/// # async fn example() -> anyhow::Result<()> {
/// # let client = seawall_http::reqwest_0_13::client(seawall::Pipeline::standard("shop"))?;
/// let response = client.delete("https://shop.example/orders/7").send().await?;
/// let is_our_doing = response.status() == 404 && seawall_http::follows_own_attempt(response.headers());
/// # Ok(()) }
/// ```
pub fn follows_own_attempt(headers: &HeaderMap) -> bool {
    headers.contains_key(EARLIER_ATTEMPT)
}

pub fn mark(headers: &mut HeaderMap) {
    headers.insert(
        EARLIER_ATTEMPT,
        HeaderValue::from_static("may-have-taken-effect"),
    );
}

/// The attempts at one request that writes.
#[derive(Default)]
pub struct Attempts {
    in_flight: AtomicU32,
    /// Those in flight, and those that ended with no word on whether they took effect.
    in_doubt: AtomicU32,
}

/// An attempt stays in doubt unless it is [cleared](Self::clear).
pub struct InFlight<'a>(&'a Attempts);

impl Attempts {
    pub fn start(&self) -> InFlight<'_> {
        self.in_flight.fetch_add(1, Relaxed);
        self.in_doubt.fetch_add(1, Relaxed);
        InFlight(self)
    }
}

impl InFlight<'_> {
    pub fn has_sibling(&self) -> bool {
        self.0.in_flight.load(Relaxed) > 1
    }

    pub fn follows_one_in_doubt(&self) -> bool {
        self.0.in_doubt.load(Relaxed) > 1
    }

    /// The attempt is known to have changed nothing.
    pub fn clear(self) {
        self.0.in_doubt.fetch_sub(1, Relaxed);
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}
