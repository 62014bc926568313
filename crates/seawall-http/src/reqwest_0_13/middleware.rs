//! A client layer as a reqwest middleware.

use std::future::poll_fn;

use http::Extensions;
use reqwest::{Body, Request, Response, ResponseBuilderExt, Url};
use reqwest_middleware::{Error, Middleware, Next};

use super::replay::{Replay, Witness};
use crate::client::{Exchange, Outline, Unanswered};
use crate::{BoxError, ClientLayer, Overrides};

/// What the middlewares further in made of their copy of the extensions. Attempts can overlap, so
/// each has its own, and the caller gets that of the response.
#[derive(Clone)]
struct Returned(Extensions);

#[async_trait::async_trait]
impl Middleware for ClientLayer {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let replay = Replay::new(request);
        let (request, shared) = (replay.request(), &*extensions);
        let outline = Outline {
            method: request.method(),
            destination: request.url(),
            headers: request.headers(),
            is_replayable: replay.is_replayable(),
        };
        let exchange = Exchange::new(self, shared.get::<Overrides>(), outline);
        let exchange = exchange.map_err(Error::middleware)?;
        let call = exchange.run(|stamp| {
            let (mut request, witness) = replay.copy(exchange.is_idempotent());
            if let Some(stamp) = stamp {
                stamp.apply(request.headers_mut());
            }
            send(request, witness, shared.clone(), next.clone())
        });
        let mut response = call.await.map_err(|error| restore(error, request.url()))?;
        if let Some(Returned(returned)) = response.extensions_mut().remove() {
            *extensions = returned;
        }
        Ok(response.map(Body::wrap).into())
    }
}

async fn send(
    request: Request,
    mut witness: Witness,
    mut extensions: Extensions,
    next: Next<'_>,
) -> Result<http::Response<Body>, Unanswered> {
    let mut sending = next.run(request, &mut extensions);
    let watching = &mut witness;
    let result = poll_fn(move |context| {
        let polled = sending.as_mut().poll(context);
        if polled.is_pending() {
            watching.look();
        }
        polled
    });
    let mut response = into_http(result.await.map_err(|error| Unanswered {
        // Events show the error, and any part of a URL may be a secret.
        error: match error {
            Error::Reqwest(error) => error.without_url().into(),
            other => other.into(),
        },
        evidence: witness.evidence(),
    })?);
    if !extensions.is_empty() {
        response.extensions_mut().insert(Returned(extensions));
    }
    Ok(response)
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
