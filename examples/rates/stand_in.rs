//! A provider on this machine, which can be told to fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use tokio::net::TcpListener;

type IsDown = State<Arc<AtomicBool>>;

/// Serves `rate` for every currency, and returns its base URL.
pub async fn start(rate: &'static str) -> std::io::Result<String> {
    let answer = async move |State(is_down): IsDown| {
        if is_down.load(Relaxed) {
            return Err(StatusCode::SERVICE_UNAVAILABLE);
        }
        Ok(rate)
    };
    let set_down = |value| post(async move |State(is_down): IsDown| is_down.store(value, Relaxed));
    let app = Router::new()
        .route("/rates/{currency}", get(answer))
        .route("/down", set_down(true))
        .route("/up", set_down(false))
        .with_state(Arc::default());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}
