use seawall_http::Rules;

use crate::support::*;

/// Makes a blocking call as the classifier's documentation does, and returns the last status.
async fn call(rig: &Rig, method: &str, url: String, makes_errors: bool) -> Option<u16> {
    let (pipeline, method) = (rig.pipeline.clone(), method.parse().unwrap());
    install_tls();
    let work = tokio::task::spawn_blocking(move || {
        let client = reqwest::blocking::Client::builder()
            .no_proxy()
            .tls_certs_only([]);
        let (client, rules) = (client.build().unwrap(), Rules::default());
        let request = client.request(method, url).build().unwrap();
        let classifier = rules.classifier(request.method(), "/", request.headers());
        let call = pipeline.prepare(|_| match client.execute(request.try_clone().unwrap()) {
            Ok(response) if makes_errors => response.error_for_status(),
            result => result,
        });
        let call = call.classify(|result| match result {
            Ok(response) => Some(classifier.response(response.status(), response.headers())),
            Err(error) => Some(classifier.error(error)),
        });
        call.call().ok().map(|response| response.status().as_u16())
    });
    soon(work).await.unwrap()
}

#[tokio::test]
async fn a_blocking_client_follows_the_same_rules() {
    let script = [
        answer("503 Busy\r\nRetry-After: 7", ""),
        silence().reset(),
        ok(),
    ];
    let (rig, server) = (Rig::new(), Server::start(script));
    assert_eq!(
        call(&rig, "GET", server.url.clone(), false).await,
        Some(200)
    );
    assert!(rig.clock.elapsed() >= secs(7) + BACKOFF);

    let (rig, server) = (Rig::new(), Server::start([silence().reset()]));
    assert_eq!(call(&rig, "POST", server.url.clone(), false).await, None);
    assert_eq!(rig.retries(), 0);
    let port = ClosedPort::new();
    assert_eq!(call(&rig, "POST", port.url(), false).await, None);
    assert_eq!(rig.retries(), 2);
}

#[tokio::test]
async fn an_error_made_from_a_status_is_judged_as_that_status() {
    let script = [answer("503 Busy", ""), answer("404 Gone", "")];
    let (rig, server) = (Rig::new(), Server::start(script));
    assert_eq!(call(&rig, "GET", server.url.clone(), true).await, None);
    assert_eq!((server.count(), rig.recorded()), (2, (1, 1)));
}
