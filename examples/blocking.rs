//! A blocking client that follows the same rules as the async middleware, through a classifier.
//!
//! ```sh
//! cargo run -p seawall-examples --bin blocking GET http://localhost:3000/rates/USD
//! ```

use anyhow::bail;
use reqwest::blocking::{Client, Request};
use reqwest::header::HeaderMap;
use reqwest::{StatusCode, redirect, retry};
use seawall::Pipeline;
use seawall_http::Rules;

struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: String,
}

fn main() -> anyhow::Result<()> {
    let _ = rustls_graviola::default_provider().install_default();
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [method, url] = arguments.as_slice() else {
        bail!("usage: blocking METHOD URL");
    };

    // A POST that was redirected to a dead host would look as if it had never been sent.
    let client = Client::builder()
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .build()?;
    let (pipeline, rules) = (Pipeline::standard("web"), Rules::default());
    let events = pipeline.events().notable();
    events.subscribe(|event| eprintln!("{event}")).detach();

    let request = client
        .request(method.to_uppercase().parse()?, url)
        .build()?;
    let classifier = rules.classifier(request.method(), request.url().path(), request.headers());
    let answer = pipeline
        .prepare(|attempt| {
            let mut request = request.try_clone().expect("its body is not a stream");
            // Nothing can interrupt a blocking call, so the client has to keep the deadline.
            *request.timeout_mut() = attempt.remaining();
            // Events show the error, and a URL may hold a secret.
            fetch(&client, request).map_err(reqwest::Error::without_url)
        })
        .classify(|result| match result {
            Ok(answer) => Some(classifier.response(answer.status, &answer.headers)),
            Err(error) => Some(classifier.error(error)),
        })
        .call()?;
    println!("{}\n{}", answer.status, answer.body);
    Ok(())
}

/// Reads the body too, so that the deadline and the recorded outcome cover it.
fn fetch(client: &Client, request: Request) -> reqwest::Result<Answer> {
    let response = client.execute(request)?;
    Ok(Answer {
        status: response.status(),
        headers: response.headers().clone(),
        body: response.text()?,
    })
}
