//! A reload of the `http` keys reaches the clients that are in use.

use std::fs;
use std::time::Duration;

use seawall::Registry;
use seawall_config::{Config, Watcher};
use seawall_http::reqwest_0_13::NamedClient;
use seawall_http::{ClientLayer, TransportFault};
use tempfile::TempDir;

use crate::support::*;

struct File {
    folder: TempDir,
    config: Config,
    registry: Registry,
    watcher: Watcher,
}

impl File {
    fn new(shop: &str) -> Self {
        install_tls();
        let folder = tempfile::tempdir().unwrap();
        Self::write(&folder, "shop", shop);
        let loader = Config::loader().environment::<&str, &str>([]);
        let config = loader
            .file(folder.path().join("seawall.yml"))
            .load()
            .unwrap();
        let registry = config.registry().unwrap();
        let watcher = config.watch(&registry, |_| {}).unwrap();
        Self {
            folder,
            config,
            registry,
            watcher,
        }
    }

    fn write(folder: &TempDir, name: &str, keys: &str) {
        let [draft, file] = ["draft", "seawall.yml"].map(|name| folder.path().join(name));
        fs::write(&draft, format!("seawall.pipelines.{name}: {{{keys}}}")).unwrap();
        fs::rename(draft, file).unwrap();
    }

    fn save(&self, name: &str, keys: &str) {
        Self::write(&self.folder, name, keys);
        self.watcher.reload().unwrap();
    }

    fn layer(&self) -> ClientLayer {
        ClientLayer::from_config(&self.config, &self.registry, "shop").unwrap()
    }
}

#[tokio::test]
async fn a_named_client_moves_to_the_new_base_url() {
    let [old, new] = [(); 2].map(|()| Server::start([ok()]));
    let file = File::new(&format!("http.base-url: '{}'", old.url));
    let shop = NamedClient::from_config(&file.config, &file.registry, "shop").unwrap();
    shop.get("/stock").send().await.unwrap();
    file.save(
        "shop",
        &format!("http: {{base-url: '{}', connect-timeout: 30s}}", new.url),
    );
    shop.get("/stock").send().await.unwrap();
    file.save("other", "retry: {}");
    shop.clone().get("/stock").send().await.unwrap();
    assert_eq!((old.count(), new.count()), (1, 2));
}

#[tokio::test]
async fn timeouts_and_triggers_follow_the_file() {
    let retry = "retry: {max-attempts: 2, wait-duration: 1ms}";
    for via in both_clients() {
        let file = File::new(retry);
        let (caller, busy) = (
            via.caller(file.layer()),
            Server::start([answer("503 Busy", "")]),
        );
        assert_eq!(
            (status(caller.send(get(&busy.url)).await), busy.count()),
            (503, 2)
        );

        file.save(
            "shop",
            &format!("{retry}, http.retry-default-statuses: false"),
        );
        assert_eq!(
            (status(caller.send(get(&busy.url)).await), busy.count()),
            (503, 3)
        );
        file.save("shop", "http.read-timeout: 20ms");
        let silent = Server::start([silence()]);
        assert_eq!(
            fault(soon(caller.send(get(&silent.url))).await),
            TransportFault::TimedOut
        );
    }
}

#[test]
fn what_code_has_set_holds_until_the_file_changes_that_key() {
    let file = File::new("http.connect-timeout: 1s");
    let layer = || ClientLayer::new(file.registry.pipeline("shop").unwrap());
    let beneath = layer()
        .connect_timeout(Duration::from_secs(7))
        .configure(&file.config, "shop");
    let above = file.layer().connect_timeout(Duration::from_secs(8));
    let limits = || [&beneath, &above].map(|it| it.get_connect_timeout().map(|it| it.as_secs()));
    file.save("shop", "http: {connect-timeout: 1s, read-timeout: 1s}");
    assert_eq!(limits(), [Some(1), Some(8)]);
    file.save("shop", "http.connect-timeout: 2s");
    assert_eq!(limits(), [Some(2), Some(2)]);
    file.save("shop", "retry: {}");
    assert_eq!(limits(), [Some(7), None]);
}

#[tokio::test]
async fn checks_and_lookups_start_and_stop() {
    let server = Server::start([ok()]);
    let endpoint = server.url.replace("127.0.0.1", "shop.test");
    let keys = |http: &str| format!("balancer.endpoints: ['{endpoint}'], http: {{{http}}}");
    let file = File::new(&keys("dns-refresh: 10ms"));
    let layer = file
        .layer()
        .resolver(async |_| Ok(vec![[127, 0, 0, 1].into()]));
    let address = server
        .url
        .trim_start_matches("http://")
        .trim_end_matches('/')
        .parse()
        .unwrap();
    let client = seawall_http::reqwest_0_13::client_per_endpoint(layer, move |_, builder| {
        Ok(builder
            .no_proxy()
            .resolve("shop.test", address)
            .build()?
            .into())
    });
    let (client, balancer) = (
        client.unwrap(),
        file.registry.pipeline("shop").unwrap().balancer().unwrap(),
    );
    let has_address = || balancer.metrics().endpoints[0].endpoint.address().is_some();
    client.get("http://shop/stock").send().await.unwrap();
    until(has_address).await;

    file.save("shop", &keys("health-check: /well, health-interval: 50ms"));
    client.get("http://shop/stock").send().await.unwrap();
    assert!(!has_address());
    until(|| server.count() >= 4).await;
}
