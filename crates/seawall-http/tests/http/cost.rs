//! What the reqwest middleware allocates for a request that goes well.

use futures_util::FutureExt;
use http::Extensions;
use reqwest::{Method, Request, Response, ResponseBuilderExt};
use seawall::Pipeline;
use seawall_http::ClientLayer;
use seawall_http::reqwest_0_13::reqwest_middleware::{self, ClientBuilder, Middleware, Next};

use crate::support::*;

/// Answers in a server's place, as the work of a connection varies from run to run.
struct Answering(&'static str);

#[async_trait::async_trait]
impl Middleware for Answering {
    async fn handle(
        &self,
        request: Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let response = http::Response::builder().url(request.url().clone());
        Ok(response.body(self.0).unwrap().into())
    }
}

fn allocations(stack: ClientBuilder, method: &Method, answer: &'static str) -> u64 {
    let client = stack.with(Answering(answer)).build();
    let exchange = || {
        let request = client.request(method.clone(), "http://127.0.0.1/prices/tea");
        let read = async { request.send().await.unwrap().bytes().await.unwrap() };
        assert_eq!(read.now_or_never().unwrap(), answer);
    };
    // The first call sets up what all the others share.
    exchange();
    allocation_counter::measure(exchange).count_total
}

fn added_allocations(method: Method, answer: &'static str) -> u64 {
    let stack = || ClientBuilder::new(reqwest_builder().build().unwrap());
    let guarded = stack().with(ClientLayer::new(Pipeline::standard("shop")));
    allocations(guarded, &method, answer) - allocations(stack(), &method, answer)
}

#[test]
fn the_middleware_adds_few_allocations_to_those_that_reqwest_forces() {
    // The future, 4 to copy the request, 6 to rebuild the response around another body, and 2 to put
    // the deadline into a request that had no headers.
    const FORCED: u64 = 13;
    // Every request has a scope.
    assert_eq!(added_allocations(Method::GET, ""), FORCED + 1);
    // A body has a watch.
    assert_eq!(added_allocations(Method::GET, "tea"), FORCED + 2);
    // A request that is not idempotent has a tag, and a body to carry it.
    assert_eq!(added_allocations(Method::POST, "tea"), FORCED + 4);
}
