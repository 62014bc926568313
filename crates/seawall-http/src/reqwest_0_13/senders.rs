//! The reqwest client that sends an attempt to its endpoint.
//!
//! A client has one pool for each host, and one set of default headers. So it takes a client of its own
//! to go to one of a name's addresses, or to another provider.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::{Client, ClientBuilder, Request};
use reqwest_middleware::ClientWithMiddleware;
use seawall::{Connections, Endpoint};

use crate::endpoints::{Leg, Probe, Target, read_answer};
use crate::error::Unroutable;

type Clients = Connections<Result<Arc<ClientWithMiddleware>, Unroutable>>;

#[derive(Clone)]
pub enum Senders {
    /// The user has built the one client. We have it too, unless the layer is a bare middleware.
    Given(Option<Client>),
    /// The client has no settings of the user's, so we can make others like it.
    Plain(Client, Clients),
    PerEndpoint(Clients),
}

pub fn clients(
    start: impl Fn() -> ClientBuilder + Send + Sync + 'static,
    finish: impl Fn(&Endpoint, ClientBuilder) -> reqwest::Result<ClientWithMiddleware>
    + Send
    + Sync
    + 'static,
) -> Clients {
    Connections::new(move |endpoint| {
        let builder = match endpoint.address() {
            Some(address) => start().resolve(&Target::of(endpoint)?.host, address),
            None => start(),
        };
        let client =
            finish(endpoint, builder).map_err(|it| Unroutable::new(endpoint, it.without_url()))?;
        Ok(Arc::new(client))
    })
}

impl Senders {
    /// Aims the request. Returns the client that has to send it, unless the one around it will do.
    pub fn aim(
        &self,
        request: &mut Request,
        leg: Option<&Leg>,
    ) -> Result<Option<Arc<ClientWithMiddleware>>, Unroutable> {
        let Some(leg) = leg else {
            return if let Self::PerEndpoint(_) = self {
                Err(Unroutable::NO_ENDPOINT)
            } else {
                Ok(None)
            };
        };
        let url = leg.url(request.url().path(), request.url().query());
        *request.url_mut() = url
            .parse()
            .map_err(|_| leg.refuse("the URL would be invalid"))?;
        leg.adapt(request.headers_mut());
        // A port that the URL spells out wins over that of a resolved address.
        if let Some((written, address)) = request.url().port().zip(leg.endpoint.address())
            && written != address.port()
        {
            return Err(leg.refuse("its URL has another port than its address"));
        }
        self.for_leg(leg)
    }

    fn for_leg(&self, leg: &Leg) -> Result<Option<Arc<ClientWithMiddleware>>, Unroutable> {
        match (self, leg.endpoint.address()) {
            (Self::PerEndpoint(clients), _) | (Self::Plain(_, clients), Some(_)) => clients.get(&leg.endpoint).map(Some),
            (Self::Given(_), Some(_)) => Err(leg.refuse("this client cannot choose an address, so use `client_per_endpoint`")),
            (Self::Given(_), None) if leg.is_foreign => Err(leg.refuse(
                "it would get this client's default headers, so use `client_per_endpoint`, or give the endpoints the same `provider`",
            )),
            (Self::Given(_) | Self::Plain(..), None) => Ok(None),
        }
    }

    pub fn probe(&self) -> Option<Probe> {
        let shared = match self {
            Self::Given(client) => Some(client.clone()?),
            Self::Plain(client, _) => Some(client.clone()),
            Self::PerEndpoint(_) => None,
        };
        let (senders, shared) = (self.clone(), shared.map(|it| Arc::new(it.into())));
        Some(Box::new(move |leg, request: http::Request<Bytes>| {
            let client = senders.for_leg(&leg).map(|own| own.or(shared.clone()));
            Box::pin(async move {
                let client = client?.ok_or(Unroutable::NO_ENDPOINT)?;
                let answer = client.execute(request.try_into()?).await?;
                Ok(read_answer(http::Response::from(answer)).await)
            })
        }))
    }
}
