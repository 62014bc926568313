//! Credentials that are meant for one provider never go to another.

use http::{HeaderMap, HeaderValue};
use seawall_http::reqwest_0_13::{client_per_endpoint, client_with};
use tower::{Layer, ServiceExt};

use super::*;

/// Sends a request with secrets through a primary that is down, and returns what the second gets.
async fn as_seen_by(second: Endpoint, first: Endpoint) -> String {
    let down = first.name().to_owned();
    let echo = tower::service_fn(move |request: http::Request<_>| {
        let is_down = request.uri().to_string().starts_with(&down);
        async move {
            let values = request
                .headers()
                .iter()
                .map(|(name, it)| format!("{name}={}", it.to_str().unwrap()));
            let seen = format!("{} {}", request.uri(), Vec::from_iter(values).join(" "));
            match is_down {
                true => Err(std::io::Error::from(std::io::ErrorKind::ConnectionRefused)),
                false => Ok(http::Response::new(
                    http_body_util::Full::<bytes::Bytes>::from(seen),
                )),
            }
        }
    });
    let mut marked = HeaderValue::from_static("secret");
    marked.set_sensitive(true);
    let request = get("/rates?api_key=secret&from=EUR&sig=secret")
        .header("authorization", "Bearer secret")
        .header("cookie", "secret")
        .header("x-goog-api-key", "secret")
        .header("x-anything", marked)
        .header("accept", "text/csv");
    let client = balanced([first, second]).layer().layer(echo);
    let response = soon(client.oneshot(request.body(http_body_util::Empty::new()).unwrap()))
        .await
        .unwrap();
    text(response.map(http_body_util::BodyExt::boxed))
        .await
        .unwrap()
}

#[tokio::test]
async fn a_requests_credentials_go_only_to_its_own_provider() {
    let named = Endpoint::new;
    for (first, second, is_same) in [
        (
            named("https://eu.shop.example"),
            named("https://us.shop.example"),
            true,
        ),
        (named("http://10.0.0.1"), named("http://pod-2:8080"), true),
        (
            named("https://shop.example").provider("a"),
            named("https://shop.test").provider("a").tier(1),
            true,
        ),
        (
            named("https://api.one.example"),
            named("https://api.two.example"),
            false,
        ),
        (
            named("https://one.example"),
            named("https://two.example"),
            false,
        ),
        (
            named("https://one.co.uk"),
            named("https://two.co.uk"),
            false,
        ),
        (
            named("http://10.0.0.1"),
            named("http://10.0.0.2").tier(1),
            false,
        ),
        (
            named("http://10.0.0.1"),
            named("http://10.0.0.2").provider("b"),
            false,
        ),
    ] {
        let seen = as_seen_by(second, first).await;
        assert_eq!(
            seen.matches("secret").count(),
            if is_same { 6 } else { 0 },
            "{seen}"
        );
        assert!(
            seen.contains("from=EUR") && seen.contains("accept=text/csv"),
            "{seen}"
        );
    }
}

#[tokio::test]
async fn a_password_in_an_endpoints_url_is_its_own() {
    let seen = as_seen_by(
        Endpoint::new("https://me:p%40ss@two.example"),
        Endpoint::new("https://one.example"),
    )
    .await;
    assert!(
        seen.starts_with("https://two.example/rates?from=EUR ")
            && seen.contains("authorization=Basic bWU6cEBzcw=="),
        "{seen}"
    );
}

#[tokio::test]
async fn a_clients_default_headers_never_reach_a_standby_provider() {
    let (primary, standby) = (
        Server::start([answer("503 Down", "")]),
        Server::start([ok()]),
    );
    let rig = balanced([
        Endpoint::new(&primary.url),
        Endpoint::new(&standby.url).tier(1),
    ]);
    let key = |key: &'static str| {
        HeaderMap::from_iter([(http::header::AUTHORIZATION, HeaderValue::from_static(key))])
    };
    let log = rig.pipeline.events().buffer(100);

    let one_client =
        client_with(rig.layer(), reqwest_builder().default_headers(key("first"))).unwrap();
    let answered = soon(one_client.get("http://shop/").send()).await;
    assert!(format!("{answered:?} {:?}", log.drain()).contains("client_per_endpoint"));
    assert_eq!(standby.count(), 0);

    let rig = balanced([
        Endpoint::new(&primary.url),
        Endpoint::new(&standby.url).tier(1),
    ]);
    let each_its_own = client_per_endpoint(rig.layer(), move |endpoint, builder| {
        let headers = key(["first", "second"][endpoint.get_tier() as usize]);
        Ok(builder.no_proxy().default_headers(headers).build()?.into())
    });
    assert_eq!(
        soon(each_its_own.unwrap().get("http://shop/").send())
            .await
            .unwrap()
            .status(),
        200
    );
    assert!(
        primary
            .requests()
            .iter()
            .all(|it| it.head.contains("authorization: first"))
    );
    assert!(standby.requests()[0].head.contains("authorization: second"));
}
