//! A client layer as a reqwest middleware.
//!
//! Requests and responses are large, and copying them is most of what this costs. So futures here
//! are written to hold each of them once, which an `async fn` with it as an argument would not. That
//! keeps a call's future to about 1 KiB, above which glibc's allocator takes a slower path.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use http::Extensions;
use reqwest::{Body, Request, Response, ResponseBuilderExt, Url};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next};

use super::replay::{Replay, Witness};
use super::senders::Senders;
use crate::boxed::BoxError;
use crate::client::{ClientLayer, Exchange, Outline, Overrides, Redirected, Stamp, Unanswered};
use crate::endpoints::Leg;
use crate::error::Unroutable;

type Sending<'a> = Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'a>>;

/// What the middlewares further in made of an attempt's copy of the extensions.
#[derive(Clone)]
struct Returned(Extensions);

/// The middleware of a client that this crate has built.
pub struct Guard {
    pub layer: ClientLayer,
    pub senders: Senders,
}

macro_rules! middleware {
    ($type:ty, |$this:ident| $parts:expr) => {
        impl Middleware for $type {
            fn handle<'this: 'call, 'extensions: 'call, 'next: 'call, 'call>(
                &'this self,
                request: Request,
                extensions: &'extensions mut Extensions,
                next: Next<'next>,
            ) -> Sending<'call> {
                let $this = self;
                guard($parts, request, extensions, next)
            }
        }
    };
}

static BARE: Senders = Senders::Given(None);

middleware!(ClientLayer, |layer| (layer, &BARE));
middleware!(Guard, |guard| (&guard.layer, &guard.senders));

fn guard<'a>(
    (layer, senders): (&'a ClientLayer, &'a Senders),
    request: Request,
    extensions: &'a mut Extensions,
    next: Next<'a>,
) -> Sending<'a> {
    let (replay, layer) = (Replay::new(request), layer.current());
    Box::pin(async move {
        let (request, original) = (replay.request(), extensions.clone());
        let outline = Outline {
            method: request.method(),
            destination: request.url(),
            headers: request.headers(),
            is_replayable: replay.is_replayable(),
            timeout: request.timeout().copied(),
        };
        let exchange = Exchange::new(&layer, original.get::<Overrides>(), outline);
        let exchange = exchange
            .as_ref()
            .map_err(|it| Error::middleware(it.clone()))?;
        exchange.start_upkeep(&layer, || senders.probe());
        // Attempts can overlap, so only the first has the caller's own extensions.
        let mut unused = Some(&mut *extensions);
        let mut send = |stamp: Stamp, leg: Option<Result<Leg, Unroutable>>| {
            let (mut request, witness) = replay.copy(exchange.writes());
            stamp.apply(request.headers_mut());
            let aimed = leg
                .transpose()
                .and_then(|leg| Ok((senders.aim(&mut request, leg.as_ref())?, leg)));
            let sending = match (aimed, unused.take()) {
                (Err(error), _) => Box::pin(async { Err(Error::middleware(error)) }),
                (Ok((None, None)), Some(extensions)) => next.clone().run(request, extensions),
                (Ok((client, leg)), _) => {
                    let mut extensions = original.clone();
                    leg.map(|it| extensions.insert(it.endpoint));
                    with_copy(request, extensions, client, next.clone())
                }
            };
            watch(sending, witness)
        };
        let call = exchange.run(&mut send);
        let mut response = call.await.map_err(|error| restore(error, request.url()))?;
        if let Some(Returned(returned)) = response.extensions_mut().remove() {
            *extensions = returned;
        }
        Ok(response.map(Body::wrap).into())
    })
}

fn with_copy(
    request: Request,
    mut extensions: Extensions,
    client: Option<Arc<ClientWithMiddleware>>,
    next: Next<'_>,
) -> Sending<'_> {
    Box::pin(async move {
        let mut response = match client {
            Some(client) => {
                Box::pin(client.execute_with_extensions(request, &mut extensions)).await?
            }
            None => next.run(request, &mut extensions).await?,
        };
        response.extensions_mut().insert(Returned(extensions));
        Ok(response)
    })
}

fn watch(
    mut sending: Sending<'_>,
    mut witness: Witness,
) -> impl Future<Output = Result<http::Response<Body>, Unanswered>> {
    poll_fn(move |context| {
        let mut sent = ready!(witness.poll(context, |context| sending.as_mut().poll(context)));
        if let (Ok(response), true) = (&mut sent, witness.is_redirected()) {
            response.extensions_mut().insert(Redirected);
        }
        Poll::Ready(sent.map(into_http).map_err(|error| Unanswered {
            evidence: witness.evidence(error.is_timeout()),
            // Events show the error, and any part of a URL may be a secret.
            error: match error {
                Error::Reqwest(error) => error.without_url().into(),
                other => other.into(),
            },
        }))
    })
}

/// reqwest's own conversion loses the URL, which only a builder can put back.
fn into_http(response: Response) -> http::Response<Body> {
    let url = response.url().clone();
    let mut response = http::Response::from(response);
    let mut builder = http::Response::builder();
    swap_extensions(&mut builder, &mut response);
    builder = builder.url(url);
    swap_extensions(&mut builder, &mut response);
    response
}

fn swap_extensions(builder: &mut http::response::Builder, response: &mut http::Response<Body>) {
    let extensions = builder
        .extensions_mut()
        .expect("nothing invalid was given to it");
    std::mem::swap(extensions, response.extensions_mut());
}

/// Gives an error back its own type, and as much of its URL as is fit for a log.
fn restore(error: BoxError, url: &Url) -> Error {
    let error = match error.downcast::<reqwest::Error>() {
        Ok(error) => return error.with_url(redacted(url)).into(),
        Err(error) => error,
    };
    let error = match error.downcast::<seawall::Rejection>() {
        Ok(rejection) => return Error::middleware(*rejection),
        Err(error) => error,
    };
    match error.downcast::<Error>() {
        Ok(error) => *error,
        Err(error) => Error::middleware(
            (error.downcast::<std::io::Error>()).map_or_else(std::io::Error::other, |error| *error),
        ),
    }
}

fn redacted(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for a URL that can have no credentials.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    url
}
