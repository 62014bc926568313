//! Connections to one of a name's addresses.

use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use seawall::Endpoint;
use tower_service::Service;

/// As for a client that this crate builds.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A TCP connector for hyper or tonic that goes to an endpoint's [address](Endpoint::address), if it has
/// one. The URL stays as it is, so `Host`, SNI and the check of the certificate are those of the name.
///
/// See [`ClientLayer::per_endpoint`](crate::ClientLayer::per_endpoint). It allows 2 seconds for a connection.
#[derive(Clone, Debug)]
pub struct Connector {
    tcp: HttpConnector,
    address: Option<Uri>,
}

impl Connector {
    /// A connector for this endpoint.
    pub fn to(endpoint: &Endpoint) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let address = endpoint
            .address()
            .and_then(|it| format!("http://{it}").parse().ok());
        Self { tcp, address }
    }
}

impl Service<Uri> for Connector {
    type Response = <HttpConnector as Service<Uri>>::Response;
    type Error = <HttpConnector as Service<Uri>>::Error;
    type Future = <HttpConnector as Service<Uri>>::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.tcp.poll_ready(context)
    }

    fn call(&mut self, name: Uri) -> Self::Future {
        self.tcp.call(self.address.clone().unwrap_or(name))
    }
}
