//! Sends a call and its attempts to a Zipkin-compatible collector, through OpenTelemetry.
//!
//! ```sh
//! jaeger-all-in-one --collector.zipkin.host-port=127.0.0.1:9411 &
//! cargo run -p seawall-monitor --example zipkin [http://127.0.0.1:9411/api/v2/spans]
//! ```

use std::time::{SystemTime, UNIX_EPOCH};

use opentelemetry::trace::{SpanId, TracerProvider};
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use seawall::Pipeline;
use serde_json::{Value, json};
use tracing_subscriber::layer::SubscriberExt;

const SERVICE: &str = "shop";

fn main() -> anyhow::Result<()> {
    let collector = std::env::args().nth(1);
    send_a_trace(
        collector
            .as_deref()
            .unwrap_or("http://127.0.0.1:9411/api/v2/spans"),
    )?;
    println!("Sent one trace of the service `{SERVICE}`.");
    Ok(())
}

/// Makes a call that succeeds at its third attempt.
///
/// # Errors
///
/// If the collector does not take its spans.
pub fn send_a_trace(collector: &str) -> anyhow::Result<()> {
    let exporter = Zipkin::new(collector)?;
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .build();
    let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer(SERVICE));
    let _subscribed = tracing::subscriber::set_default(tracing_subscriber::registry().with(spans));

    // With the feature `tracing`, every call makes its spans by itself.
    let payments = Pipeline::standard("payments");
    let charge = payments.prepare(|attempt| match attempt.number() {
        1 | 2 => Err("connection reset"),
        _ => Ok(()),
    });
    charge.call()?;

    Ok(provider.force_flush()?)
}

/// Posts spans in Zipkin's format. `opentelemetry-zipkin` is deprecated, and sends no service name.
/// For a collector that takes OTLP, put the exporter of `opentelemetry-otlp` in its place.
#[derive(Debug)]
struct Zipkin {
    http: reqwest::blocking::Client,
    url: String,
}

impl Zipkin {
    fn new(url: &str) -> anyhow::Result<Self> {
        #[allow(
            deprecated,
            reason = "it has no post-quantum key exchange, but builds anywhere"
        )]
        let _only_the_first_succeeds = rustls::crypto::ring::default_provider().install_default();
        let (http, url) = (
            reqwest::blocking::Client::builder().no_proxy().build()?,
            url.to_owned(),
        );
        Ok(Self { http, url })
    }
}

impl SpanExporter for Zipkin {
    /// The batch processor runs this on a thread of its own, which may block.
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans: Value = batch.iter().map(in_zipkins_format).collect();
        let request = self
            .http
            .post(&self.url)
            .header("content-type", "application/json");
        let response = request.body(spans.to_string()).send();
        let sent = response.and_then(reqwest::blocking::Response::error_for_status);
        sent.map(drop)
            .map_err(|error| OTelSdkError::InternalFailure(error.to_string()))
    }
}

fn in_zipkins_format(span: &SpanData) -> Value {
    let micros = |from, to: SystemTime| to.duration_since(from).unwrap_or_default().as_micros();
    let tags = span
        .attributes
        .iter()
        .map(|tag| (tag.key.as_str(), tag.value.to_string()));
    let parent = Some(span.parent_span_id).filter(|parent| *parent != SpanId::INVALID);
    json!({
        "traceId": span.span_context.trace_id().to_string(),
        "id": span.span_context.span_id().to_string(),
        "parentId": parent.map(|parent| parent.to_string()),
        "name": span.name,
        "timestamp": micros(UNIX_EPOCH, span.start_time),
        "duration": micros(span.start_time, span.end_time).max(1),
        "localEndpoint": { "serviceName": SERVICE },
        "tags": tags.collect::<Value>(),
    })
}
