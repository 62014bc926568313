//! What reqwest's API forces on any middleware that can repeat a request and watch its response's
//! body. It has no policy, clock or timer, and its wrapper around the body does nothing.

use std::hint::black_box;
use std::mem::swap;
use std::pin::Pin;

use http::Extensions;
use reqwest::{Body, Request, Response, ResponseBuilderExt};
use seawall_http::reqwest_0_13::reqwest_middleware::{
    ClientBuilder, ClientWithMiddleware, Error, Middleware, Next,
};

pub fn client(builder: reqwest::ClientBuilder) -> reqwest::Result<ClientWithMiddleware> {
    // This spares the copy of the request that reqwest keeps for retries of its own.
    let no_retries = reqwest::retry::never().max_retries_per_request(0);
    let client = builder.retry(no_retries).build()?;
    Ok(ClientBuilder::new(client).with(Floor).build())
}

struct Floor;

impl Middleware for Floor {
    fn handle<'floor: 'call, 'extensions: 'call, 'next: 'call, 'call>(
        &'floor self,
        request: Request,
        extensions: &'extensions mut Extensions,
        next: Next<'next>,
    ) -> Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'call>> {
        let spare = request.try_clone();
        let sending = next.run(request, extensions);
        Box::pin(async move {
            let response = sending.await?;
            black_box(&spare);
            Ok(with_wrapped_body(response))
        })
    }
}

/// Only an `http::Response` gives up its body, and only a builder can give that one a URL.
fn with_wrapped_body(mut response: Response) -> Response {
    const IS_VALID: &str = "nothing invalid was given to it";
    let mut builder = http::Response::builder();
    swap(
        builder.extensions_mut().expect(IS_VALID),
        response.extensions_mut(),
    );
    builder = builder.url(response.url().clone());
    swap(
        builder.extensions_mut().expect(IS_VALID),
        response.extensions_mut(),
    );
    http::Response::from(response).map(Body::wrap).into()
}
