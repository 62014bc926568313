//! What an operator reads.

use std::fmt::Debug;
use std::io;
use std::sync::{Arc, Mutex};

use axum::{Router, routing};
use http::{HeaderMap, Method, StatusCode};
use seawall::{BreakerState, Pipeline};
use seawall_http::{HandlerError, Rules, ServerLayer, tonic_0_14};
use tower::ServiceExt;
use tracing::field::Field;
use tracing::subscriber::{DefaultGuard, NoSubscriber};
use tracing::{Dispatch, Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::*;

/// The level and the message of each event on this thread.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// With a lone subscriber, tracing lets another test's thread switch off a call site for all.
    fn start() -> (Self, (DefaultGuard, Dispatch)) {
        let (log, second) = (Self::default(), Dispatch::new(NoSubscriber::new()));
        let subscriber = tracing_subscriber::registry().with(log.clone());
        (log, (tracing::subscriber::set_default(subscriber), second))
    }

    fn lines_with(&self, text: &str) -> Vec<String> {
        let lines = self.0.lock().unwrap();
        Vec::from_iter(lines.iter().filter(|line| line.contains(text)).cloned())
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "message" && event.metadata().target() == "seawall" {
                let line = format!("{} {value:?}", event.metadata().level());
                self.0.lock().unwrap().push(line);
            }
        });
    }
}

#[tokio::test]
async fn a_retried_response_is_logged_with_its_status() {
    let (log, _guard) = Log::start();
    let server = Server::start([answer("503 Busy", ""), answer("202 Accepted", ""), ok()]);
    let client = reqwest_client(Rig::new().layer().rules(Rules::default().retry_on(202)));
    client.get(&server.url).send().await.unwrap();
    let lines = log.lines_with("an unwanted value");
    assert_eq!(
        Vec::from_iter(
            lines
                .iter()
                .map(|line| line.split_once("failed: ").unwrap().1)
        ),
        [
            "an unwanted value (http-5xx, status 503)",
            "an unwanted value (status 202)"
        ]
    );
}

#[test]
fn a_verdict_has_the_grpc_code_as_its_status() {
    let rules = Rules::default();
    let classifier = rules.classifier(&Method::POST, "/", &HeaderMap::new());
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 14.into())]);
    assert_eq!(classifier.trailers(&trailers).unwrap().status(), Some(14));
}

#[tokio::test]
async fn a_handlers_error_is_logged_once_on_one_line_and_with_no_url() {
    let (log, _guard) = Log::start();
    let server = Server::start([answer("500 Oops", "")]);
    let url = format!("{}/hunter2?key=hunter2", server.url);
    let helper = async move || {
        let response = reqwest_builder().build()?.get(url).send().await?;
        let error = anyhow::Error::new(response.error_for_status().unwrap_err());
        Err::<(), _>(error.context("no price\nfor /tea?key=hunter2"))
    };
    let handler = async move || -> Result<(), HandlerError> { Ok(helper().await?) };
    let layer = ServerLayer::new(Rig::new().pipeline);
    let app = Router::new().route("/", routing::get(handler)).layer(layer);
    let request = get("/").body(String::new()).unwrap();
    let response = soon(app.oneshot(request)).await.unwrap();

    let error = response.extensions().get::<HandlerError>().unwrap();
    assert_eq!(error.clone().into_http::<String>().status(), 500);
    let cause = "no price\\nfor /tea?…: HTTP status server error (500 Oops) for url (http://…)";
    assert_eq!(format!("{error:#}"), cause);
    assert_eq!(
        log.lines_with("a request"),
        [format!("ERROR a request failed: {cause}")]
    );
}

#[test]
fn the_level_follows_the_answer() {
    let (log, _guard) = Log::start();
    let rig = Rig::on(
        seawall::TestClock::manual(),
        Pipeline::builder().timeout(ms(5)),
    );
    let hangs = rig.pipeline.run(std::future::pending::<io::Result<()>>);
    HandlerError::from(rig.clock.block_on(hangs).unwrap_err()).into_http::<String>();
    let open = Rig::new().pipeline;
    open.circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::Open);
    HandlerError::from(open.try_acquire().unwrap_err()).into_http::<String>();
    let missing = HandlerError::new("no such tea").with_status(StatusCode::NOT_FOUND);
    missing.into_http::<String>();
    tonic_0_14::status(HandlerError::new("no price"));
    let lines = log.lines_with("a request");
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| line.split_once(':').unwrap().0)),
        [
            "WARN a request timed out",
            "DEBUG a request was refused",
            "DEBUG a request was refused",
            "ERROR a request failed"
        ]
    );
}

#[test]
fn a_chosen_status_sets_the_level_only_where_it_is_sent() {
    let (log, _guard) = Log::start();
    let missing = HandlerError::new("no such tea").with_status(StatusCode::NOT_FOUND);
    assert_eq!(tonic_0_14::status(missing).code(), tonic::Code::Internal);
    let refused = HandlerError::new(seawall::Reason::RateLimited);
    let failed = refused.with_status(StatusCode::INTERNAL_SERVER_ERROR);
    assert_eq!(failed.into_http::<String>().status(), 500);
    assert_eq!(log.lines_with("ERROR a request failed").len(), 2);
}
