use seawall::{Registry, TestClock};
use seawall_config::Config;
use seawall_http::reqwest_0_13::NamedClient;
use seawall_http::{ClientLayer, Overrides, Rules, TransportFault};

use crate::support::*;

struct File {
    config: Config,
    registry: Registry,
    clock: TestClock,
}

impl File {
    fn new(text: &str) -> Self {
        let loader = Config::loader().environment::<&str, &str>([]);
        let config = loader.text("seawall.yml", text).load().unwrap();
        let clock = TestClock::sleepless();
        Self {
            registry: config.registry_with_clock(&clock).unwrap(),
            config,
            clock,
        }
    }

    /// The entry `shop` in our own format, with three attempts.
    fn ours(http: &str) -> Self {
        Self::new(&format!(
            "seawall.pipelines.shop: {{retry: {{max-attempts: 3}}, http: {{{http}}}}}"
        ))
    }

    /// The same in Riptide's.
    fn riptide(keys: &str) -> Self {
        let retry = "retry: {enabled: true, max-retries: 2, max-duration: 1 hour}";
        Self::new(&format!("riptide.clients.shop: {{{retry}, {keys}}}"))
    }

    fn layer(&self) -> ClientLayer {
        ClientLayer::from_config(&self.config, &self.registry, "shop").unwrap()
    }

    fn client(&self) -> Result<NamedClient, String> {
        let client = NamedClient::new(reqwest_client(self.layer()), &self.config, "shop");
        client.map_err(|error| error.to_string())
    }

    fn resolve(&self, url: &str) -> String {
        let request = self.client().unwrap().get(url).build();
        request.map_or("error".to_owned(), |it| it.url().to_string())
    }

    /// How many attempts a GET gets from `layer`: for a closed port, a reset, a 503 and a 429.
    async fn attempts(&self, layer: ClientLayer, overrides: Overrides) -> Vec<u64> {
        let acts = [
            silence().reset(),
            answer("503 Busy", ""),
            answer("429 Slow", ""),
        ];
        let (port, caller) = (ClosedPort::new(), Via::Reqwest.caller(layer));
        let retry = self.registry.pipeline("shop").unwrap().retry().unwrap();
        let mut attempts = Vec::new();
        for url in [port.url()]
            .into_iter()
            .chain(acts.map(|act| Server::start([act]).url))
        {
            let before = retry.metrics().retries;
            let _ = caller.send(get(&url).extension(overrides.clone())).await;
            attempts.push(retry.metrics().retries - before + 1);
        }
        attempts
    }
}

#[tokio::test]
async fn an_entry_says_what_is_retried_without_a_rule() {
    for (file, expected) in [
        (File::ours(""), [3, 3, 3, 3]),
        (File::ours("transient-fault-detection: false"), [1, 1, 3, 3]),
        (File::ours("retry-default-statuses: false"), [3, 3, 1, 1]),
        (File::riptide(""), [1, 1, 1, 1]),
        (
            File::riptide("transient-fault-detection.enabled: true"),
            [3, 3, 1, 1],
        ),
    ] {
        assert_eq!(
            file.attempts(file.layer(), Overrides::default()).await,
            expected
        );

        let rules = Rules::from_config(&file.config, "shop");
        let layer = ClientLayer::new(file.registry.pipeline("shop").unwrap()).rules(rules);
        assert_eq!(file.attempts(layer, Overrides::default()).await, expected);
    }
}

#[tokio::test]
async fn a_rule_for_a_status_keeps_riptides_other_triggers() {
    let (file, rules) = (File::riptide(""), Rules::default().retry_on(503));
    for (layer, overrides) in [
        (file.layer().rules(rules.clone()), Overrides::default()),
        (file.layer(), Overrides::default().rules(rules)),
    ] {
        assert_eq!(file.attempts(layer, overrides).await, [1, 1, 3, 1]);
    }
}

#[tokio::test]
async fn an_entry_sets_the_timeouts() {
    for file in [
        File::ours("connect-timeout: 7s, read-timeout: 2s"),
        File::riptide("connections: {connect-timeout: 7 seconds, socket-timeout: 2 seconds}"),
    ] {
        assert_eq!(file.layer().get_connect_timeout(), Some(secs(7)));
        let server = Server::start([silence().advance(&file.clock, secs(2))]);
        let answered = Via::Hyper
            .caller(file.layer())
            .send(post(&server.url))
            .await;
        assert_eq!(fault(answered), TransportFault::TimedOut);
    }
}

#[tokio::test]
async fn a_riptide_client_sends_a_backup_request_and_holds_its_pool_to_the_end() {
    let file = File::riptide("backup-request: {enabled: true, delay: 75 milliseconds}");
    let server = Server::start([silence().advance(&file.clock, ms(75)), ok()]);
    let pool = file
        .registry
        .pipeline("shop")
        .unwrap()
        .thread_pool()
        .unwrap();
    let response = soon(file.client().unwrap().get(&server.url).send()).await;
    assert_eq!((server.count(), pool.metrics().running), (2, 1));
    assert_eq!(response.unwrap().text().await.unwrap(), "tea");
    assert_eq!(pool.metrics().running, 0);
}

#[tokio::test]
async fn a_named_client_calls_its_base_url_and_follows_a_reload() {
    let server = Server::start([answer("503 Busy", "")]);
    let base = server.url.replace("//", "//ann:hunter2@");
    let file = File::ours(&format!("base-url: '{base}/v1'"));
    let client = file.client().unwrap();
    client.put("/basket?item=tea").send().await.unwrap();
    let head = &server.requests()[2].head;
    assert!(head.starts_with("PUT /v1/basket?item=tea "), "{head}");
    assert!(head.contains("Basic YW5uOmh1bnRlcjI="), "{head}");
    assert!(!format!("{client:?} {:?}", file.layer()).contains("hunter2"));

    let edited = File::new("seawall.pipelines.shop.retry.max-attempts: 5");
    edited.config.apply(&file.registry).unwrap();
    let request = client.get("stock").build().unwrap();
    client.as_ref().execute(request).await.unwrap();
    assert_eq!(server.count(), 3 + 5);
}

#[test]
fn a_path_is_appended_whatever_its_slashes() {
    for base in [
        "https://shop.test/v1",
        "https://shop.test/v1/",
        " HTTPS://shop.test/v1 ",
    ] {
        let file = File::ours(&format!("base-url: '{base}'"));
        for (url, expected) in [
            ("stock", "https://shop.test/v1/stock"),
            (
                "/stock/?next=http://a",
                "https://shop.test/v1/stock/?next=http://a",
            ),
            ("stock:count", "https://shop.test/v1/stock:count"),
            ("//other.test/a", "https://shop.test/v1/other.test/a"),
            ("http://other.test/a", "http://other.test/a"),
        ] {
            assert_eq!(file.resolve(url), expected);
        }
        assert_eq!(
            file.resolve("?page=2"),
            format!("{}?page=2", file.resolve(""))
        );
    }
    assert_eq!(File::ours("").resolve("/stock"), "error");
}

#[test]
fn riptide_resolves_as_a_browser_does_unless_it_is_told_to_append() {
    let base = "base-url: 'https://shop.test/v1'";
    for (file, expected) in [
        (File::riptide(base), "https://shop.test/stock"),
        (
            File::riptide(&format!("{base}, url-resolution: append")),
            "https://shop.test/v1/stock",
        ),
        (
            File::ours(&format!("{base}, url-resolution: rfc")),
            "https://shop.test/stock",
        ),
    ] {
        assert_eq!(file.resolve("/stock"), expected);
    }
}

#[test]
fn a_bad_entry_is_named_and_its_url_is_not_quoted() {
    for (base, problem) in [
        (
            "ann:hunter2@shop.test:8080",
            "must start with http:// or https://",
        ),
        (
            "http://ann:hunter2@shop.test:port",
            "is not a URL: invalid port number",
        ),
        (
            "http://shop.test/?key=hunter2",
            "must have no query or fragment",
        ),
    ] {
        let error = File::ours(&format!("base-url: '{base}'"))
            .client()
            .unwrap_err();
        assert_eq!(
            error,
            format!("cannot build the client \"shop\": its base-url {problem}")
        );
    }
    let file = File::ours("");
    let error = NamedClient::from_config(&file.config, &file.registry, "shpo").unwrap_err();
    assert!(
        std::error::Error::source(&error)
            .unwrap()
            .to_string()
            .contains("shpo")
    );
}
