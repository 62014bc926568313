//! Against the real Prometheus and a real Zipkin-compatible collector, on loopback.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use opentelemetry_otlp::{MetricExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use reqwest::Url;
use seawall::{Cache, Pipeline, TestClock};
use seawall_config::Config;
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::Routes;
use serde_json::Value;

use crate::promises::monitor_of_everything;
use crate::series::every_policy;
use crate::shared::store;
use crate::support::{Service, client, eventually, fail, registry, succeed};

#[path = "../../examples/zipkin.rs"]
#[allow(dead_code, reason = "its `main` is not needed here")]
mod example;

const ASSETS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets");

struct Server(Child);

impl Server {
    fn start(program: &str, flags: &[String]) -> Self {
        let child = Command::new(program)
            .args(flags)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot start {program}: {error}")))
    }

    /// `None` until it is ready.
    fn json(&mut self, url: &str, query: &[(&str, &str)]) -> Option<Value> {
        assert_eq!(self.0.try_wait().unwrap(), None, "the server has ended");
        let response = client()
            .get(Url::parse_with_params(url, query).unwrap())
            .send()
            .ok()?;
        serde_json::from_str(&response.text().ok()?).ok()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _already_ended = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn free_addresses<const N: usize>() -> [String; N] {
    let held = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    held.each_ref()
        .map(|listener| listener.local_addr().unwrap().to_string())
}

/// The queries of the Grafana dashboard's panels and pickers, with everything picked.
fn grafana_queries() -> Vec<String> {
    let dashboard: Value =
        serde_json::from_str(&fs::read_to_string(format!("{ASSETS}/grafana.json")).unwrap())
            .unwrap();
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let targets = items(&dashboard["panels"])
        .into_iter()
        .flat_map(|panel| items(&panel["targets"]));
    let panels = targets.map(|target| target["expr"].as_str().unwrap().to_owned());
    let pickers = items(&dashboard["templating"]["list"])
        .into_iter()
        .filter_map(|picker| {
            let (series, _) = picker["query"]
                .as_str()?
                .strip_prefix("label_values(")?
                .rsplit_once(',')?;
            Some(series.to_owned())
        });
    let filled = |query: String| {
        let query = query.replace("$__rate_interval", "1m");
        ["$job", "$instance", "$name"]
            .iter()
            .fold(query, |query, picker| query.replace(picker, ".*"))
    };
    panels.chain(pickers).map(filled).collect()
}

#[test]
#[ignore = "needs `prometheus`"]
fn prometheus_answers_the_usual_queries() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let config = Config::load(write(
        "seawall.yml",
        "seawall: {pipelines: {mail: {retry: {}}}}",
    ))
    .unwrap();
    let watcher = config.watch(&config.registry().unwrap(), |_| {}).unwrap();
    let (registry, pay) = registry(every_policy(), &TestClock::sleepless());
    let monitor = Monitor::builder()
        .label("application", "shop")
        .watcher(&watcher)
        .build(&registry)
        .unwrap();
    let (hosts, odd) = (
        registry.keyed::<u32>("hosts").unwrap(),
        registry.pipeline("a\"b\\c\nd").unwrap(),
    );
    registry.insert(
        &Pipeline::builder()
            .stage(seawall::CircuitBreaker::builder().shared(&store()))
            .build("shared")
            .unwrap(),
    );
    let rates: Cache<u32, u32> = Cache::builder().build("rates").unwrap();
    registry.insert_cache(&rates);
    let service = Service::start(Routes::all(&monitor));
    let mut own = prometheus_client::registry::Registry::default();
    own.register_collector(seawall_monitor::prometheus_client_0_26::collector(&monitor));
    let mut open_metrics = String::new();
    prometheus_client::encoding::text::encode(&mut open_metrics, &own).unwrap();
    let media_type = [(
        "content-type",
        "application/openmetrics-text; version=1.0.0",
    )];
    let answer = axum::routing::get(async move || (media_type, open_metrics));
    let collected = Service::start(axum::Router::new().route("/metrics", answer));

    let [address] = free_addresses();
    // The rest of that job's series would answer the queries that are meant for the first.
    let only_buckets = "{source_labels: [le], regex: '.Inf', action: keep}";
    let settings = format!(
        "global: {{scrape_interval: 500ms, evaluation_interval: 500ms}}\nrule_files: ['{ASSETS}/alerts.yml']\n\
         scrape_configs: [{{job_name: shop, metrics_path: /actuator/prometheus, static_configs: [{{targets: ['{}']}}]}},\
         {{job_name: collected, metric_relabel_configs: [{only_buckets}], static_configs: [{{targets: ['{}']}}]}}]",
        service.address, collected.address
    );
    let flags = [
        format!("--config.file={}", write("prometheus.yml", &settings)),
        format!("--storage.tsdb.path={}/data", folder.path().display()),
        format!("--web.listen-address={address}"),
    ];
    let mut prometheus = Server::start("prometheus", &flags);
    let mut ask = |path, query: &[_]| {
        succeed(&pay);
        succeed(&hosts.pipeline(&1).unwrap());
        fail(&odd, "reset");
        rates.call(&1, || "1".parse()).unwrap();
        prometheus.json(&format!("http://{address}/api/v1/{path}"), query)
    };

    let usual = [
        r#"resilience4j_circuitbreaker_state{name="a\"b\\c\nd",state="open"} == 1"#,
        r#"seawall_circuit_breaker_state{name="pay"} == 0"#,
        r#"rate(resilience4j_circuitbreaker_calls_seconds_count{name="pay",kind="successful"}[1m]) > 0"#,
        r#"rate(resilience4j_circuitbreaker_calls_total{name="pay"}[1m]) > 0"#,
        r#"rate(resilience4j_retry_calls_total{application="shop",name="pay"}[1m]) > 0"#,
        r#"resilience4j_ratelimiter_available_permissions{name="pay"} > 0"#,
        r#"resilience4j_bulkhead_available_concurrent_calls{name="pay"} > 0"#,
        r#"jvm_info{job="shop",application="shop"}"#,
        r#"seawall_call_duration_seconds_bucket{job="collected",name="a\"b\\c\nd",le="+Inf"}"#,
        r#"ALERTS{alertname="SeawallBreakerOpen",name="a\"b\\c\nd"}"#,
        r#"ALERTS{alertname="SeawallCallsFailing",name="a\"b\\c\nd"}"#,
    ];
    let rules = eventually("the rules", || {
        ask("rules", &[])?["data"]["groups"][0]["rules"]
            .as_array()
            .cloned()
    });
    let words = rules.iter().flat_map(|rule| {
        rule["query"]
            .as_str()
            .unwrap()
            .split(|it: char| !it.is_alphanumeric() && it != '_')
    });
    let alerted_on: Vec<_> = words.filter(|word| word.starts_with("seawall_")).collect();
    let grafana = grafana_queries();
    assert!(alerted_on.len() >= rules.len() && grafana.len() > 20);
    for query in usual
        .into_iter()
        .chain(alerted_on)
        .chain(grafana.iter().map(String::as_str))
    {
        eventually(query, || {
            let answer = ask("query", &[("query", query)])?;
            assert_eq!(answer["status"], "success", "{query}: {answer}");
            answer["data"]["result"].get(0).cloned()
        });
    }
}

#[test]
#[ignore = "needs `promtool`"]
fn promtool_objects_only_to_names_that_are_resilience4js() {
    let mut promtool = Command::new("promtool");
    promtool
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped());
    let mut promtool = promtool.spawn().expect("promtool is installed");
    let text = monitor_of_everything().prometheus();
    promtool
        .stdin
        .take()
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
    let objections = String::from_utf8(promtool.wait_with_output().unwrap().stderr).unwrap();
    let names = objections.lines().filter_map(|line| line.split(' ').next());
    assert_eq!(
        Vec::from_iter(names),
        [
            "resilience4j_bulkhead_active_thread_count",
            "resilience4j_bulkhead_available_thread_count"
        ],
        "{objections}"
    );
}

#[test]
#[ignore = "needs `promtool`"]
fn each_alert_fires_when_it_should() {
    let tried = Command::new("promtool")
        .args(["test", "rules", "alerts.test.yml"])
        .current_dir(ASSETS)
        .output();
    let tried = tried.expect("promtool is installed");
    assert!(tried.status.success(), "{tried:?}");
}

#[test]
#[ignore = "needs `jaeger-all-in-one`"]
fn attempts_arrive_as_zipkin_spans() {
    let flags = [
        "collector.zipkin.host-port",
        "query.http-server.host-port",
        "query.grpc-server.host-port",
        "admin.http.host-port",
        "collector.grpc-server.host-port",
        "collector.http-server.host-port",
        "http-server.host-port",
        "processor.jaeger-binary.server-host-port",
        "processor.jaeger-compact.server-host-port",
        "processor.zipkin-compact.server-host-port",
    ];
    let addresses = free_addresses::<10>();
    let flags: Vec<_> = flags
        .iter()
        .zip(&addresses)
        .map(|(flag, address)| format!("--{flag}={address}"))
        .collect();
    let mut jaeger = Server::start("jaeger-all-in-one", &flags);
    let traces = format!("http://{}/api/traces", addresses[1]);
    let mut ask = || jaeger.json(&traces, &[("service", "shop")]);
    eventually("the collector", || {
        ask().and(std::net::TcpStream::connect(&addresses[0]).ok())
    });

    example::send_a_trace(&format!("http://{}/api/v2/spans", addresses[0])).unwrap();
    let found = eventually("four spans", || {
        ask().filter(|found| found["data"][0]["spans"].get(3).is_some())
    });
    assert_eq!(found["data"].as_array().unwrap().len(), 1);
    let tag = |span: &Value, key| {
        let mut tags = span["tags"].as_array().unwrap().iter();
        tags.find(|tag| tag["key"] == key)
            .unwrap_or_else(|| panic!("no {key} in {span}"))["value"]
            .clone()
    };
    let spans = found["data"][0]["spans"].as_array().unwrap().iter();
    let (calls, mut attempts): (Vec<_>, Vec<_>) =
        spans.partition(|span| span["operationName"] == "payments");
    assert_eq!((calls.len(), tag(calls[0], "attempts")), (1, "3".into()));
    assert!(
        attempts
            .iter()
            .all(|span| span["references"][0]["spanID"] == calls[0]["spanID"])
    );
    attempts.sort_by_key(|span| tag(span, "attempt").to_string());
    let outcomes: Vec<_> = attempts.iter().map(|span| tag(span, "outcome")).collect();
    assert_eq!(outcomes, ["error", "error", "ok"]);
}

/// `otel-tui` is the OpenTelemetry Collector's receiver with a screen, for which `script` provides a terminal.
#[test]
#[ignore = "needs `otel-tui` and `script`"]
fn a_collector_takes_our_meters_over_otlp() {
    let (folder, addresses) = (tempfile::tempdir().unwrap(), free_addresses::<2>());
    let [http, grpc] = addresses
        .each_ref()
        .map(|it| it.rsplit(':').next().unwrap());
    let command = format!(
        "stty rows 200 cols 300; exec otel-tui --host 127.0.0.1 --http {http} --grpc {grpc} --disable-internal-metrics"
    );
    let (mut script, screen) = (Command::new("script"), folder.path().join("screen"));
    script
        .args(["--quiet", "--flush", "--command", &command])
        .arg(&screen)
        .env("TERM", "xterm");
    let mut collector = Server(
        script
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .expect("script is installed"),
    );
    eventually("the collector", || {
        assert_eq!(
            collector.0.try_wait().unwrap(),
            None,
            "{:?}",
            fs::read_to_string(&screen)
        );
        std::net::TcpStream::connect(&addresses[0]).ok()
    });

    let exporter = MetricExporter::builder()
        .with_http()
        .with_http_client(client());
    let exporter = exporter.with_endpoint(format!("http://{}/v1/metrics", addresses[0]));
    let provider = SdkMeterProvider::builder()
        .with_periodic_exporter(exporter.build().unwrap())
        .build();
    let _export = seawall_monitor::opentelemetry_0_33::export(monitor_of_everything(), &provider);
    provider.force_flush().unwrap();

    // Tab goes round the pages, one of which lists the metrics with their types.
    eventually("the meters on its screen", || {
        collector
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(b"\t")
            .unwrap();
        let shown = String::from_utf8_lossy(&fs::read(&screen).unwrap()).into_owned();
        let expected = [
            "seawall.call.duration",
            "Histogram",
            "seawall.calls",
            "resilience4j.circuitbreaker.state",
        ];
        expected.iter().all(|it| shown.contains(it)).then_some(())
    });
}
