//! A guarded client as a tower service.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Full;
use tower_service::Service;

use super::departure::Departure;
use super::{ClientLayer, Exchange, Outline, Overrides, Redirected, Unanswered};
use crate::body::{Evidence, RequestBody, ResponseBody, Source};
use crate::boxed::{BoxError, BoxFuture};
use crate::endpoints::{Leg, Probe, read_answer};
use crate::error::{Unroutable, is_turned_away};
use crate::readiness::Reservation;

/// The service that a [`ClientLayer`] makes.
///
/// It is ready when the client inside it is, and waits for that again before each retry or hedge.
#[derive(Clone, Debug)]
pub struct ClientService<S> {
    layer: ClientLayer,
    inner: S,
    reach: Reach,
}

/// What decides where the service inside sends a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// Nothing: it is a channel to one server.
    #[cfg(feature = "tonic_0_14")]
    Fixed,
    Url,
    /// The endpoint, with its address.
    Address,
}

impl<S> ClientService<S> {
    pub(crate) fn new(layer: ClientLayer, inner: S, reach: Reach) -> Self {
        Self {
            layer,
            inner,
            reach,
        }
    }
}

impl Reach {
    fn aim(self, request: &mut Request<RequestBody>, leg: Leg) -> Result<(), Unroutable> {
        match self {
            #[cfg(feature = "tonic_0_14")]
            Self::Fixed if request.uri().host().is_none() => {
                return Err(
                    leg.refuse("a channel has one server, so use `GrpcLayer::per_endpoint`")
                );
            }
            _ if self != Self::Address && leg.endpoint.address().is_some() => {
                return Err(
                    leg.refuse("this client cannot choose an address, so use `per_endpoint`")
                );
            }
            _ => {}
        }
        let url = leg.url(request.uri().path(), request.uri().query());
        *request.uri_mut() = url
            .parse()
            .map_err(|_| leg.refuse("the URL would be invalid"))?;
        leg.adapt(request.headers_mut());
        request.extensions_mut().insert(leg.endpoint);
        Ok(())
    }
}

fn probe_through<S, Received>(service: S) -> Probe
where
    S: Service<Request<RequestBody>, Response = Response<Received>> + Clone + Send + 'static,
    S: Service<Request<RequestBody>, Error: Into<BoxError>, Future: Send>,
    Received: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    Box::new(move |leg, request| {
        let mut service = service.clone();
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            head.extensions.insert(leg.endpoint);
            let request = Request::from_parts(head, Source::new(Full::new(body)).await.lend());
            poll_fn(|context| service.poll_ready(context))
                .await
                .map_err(Into::into)?;
            let answer = service.call(request).await.map_err(Into::into)?;
            Ok(read_answer(answer).await)
        })
    })
}

impl<S, Sent, Received> Service<Request<Sent>> for ClientService<S>
where
    S: Service<Request<RequestBody>, Response = Response<Received>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    Sent: Body<Data = Bytes> + Send + 'static,
    Sent::Error: Into<BoxError>,
    Received: Body<Data = Bytes> + Send + Unpin + 'static,
    Received::Error: Into<BoxError>,
{
    type Response = Response<ResponseBody<Received>>;
    type Error = BoxError;
    type Future = BoxFuture<Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, request: Request<Sent>) -> Self::Future {
        let (reservation, spare) = Reservation::take(&mut self.inner);
        let (layer, reach) = (self.layer.current().into_owned(), self.reach);
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            let overrides = head.extensions.remove::<Overrides>();
            if let Some(word) = overrides.as_ref().and_then(Overrides::on_repeats) {
                head.extensions.insert(word);
            }
            let source = Source::new(body).await;
            let outline = Outline {
                method: &head.method,
                destination: &head.uri,
                headers: &head.headers,
                is_replayable: matches!(source, Source::Whole(_)),
                timeout: None,
            };
            let exchange = Exchange::new(&layer, overrides.as_ref(), outline)?;
            exchange.start_upkeep(&layer, || Some(probe_through(spare.clone())));
            let (reservation, head, writes) = (&reservation, &head, exchange.writes());
            let call = exchange.run(move |stamp, leg| {
                let mut request = Request::from_parts(head.clone(), source.lend());
                stamp.apply(request.headers_mut());
                let aimed = leg.map_or(Ok(()), |leg| reach.aim(&mut request, leg?));
                // hyper drops the extensions as it writes the head.
                let mut departure = Departure::default();
                if writes {
                    request.extensions_mut().insert(departure.watch());
                }
                let (sending, one_shot) = (reservation.call(&spare, request), source.one_shot());
                async move {
                    aimed.map_err(Unanswered::unsent)?;
                    let (mut sending, mut has_left, mut is_redirected) =
                        (pin!(sending), false, false);
                    let sent = poll_fn(|context| {
                        // Read first, as a buffer's worker may fail the request just after the poll.
                        let was_gone = departure.is_gone();
                        let (polled, is_followed) =
                            RequestBody::observe_follow_up(|| sending.as_mut().poll(context));
                        has_left |= was_gone && polled.is_pending();
                        is_redirected |= is_followed && departure.is_gone();
                        polled
                    });
                    let mut sent = sent.await;
                    if let (Ok(response), true) = (&mut sent, is_redirected) {
                        response.extensions_mut().insert(Redirected);
                    }
                    sent.map_err(|error| Unanswered {
                        evidence: match one_shot.map(|body| body.evidence()).unwrap_or_default() {
                            Evidence::None if is_redirected => Evidence::Sent,
                            Evidence::None if has_left && !is_turned_away(&*error) => {
                                Evidence::Sent
                            }
                            evidence => evidence,
                        },
                        error,
                    })
                }
            });
            reservation.lend_to(call).await
        })
    }
}
