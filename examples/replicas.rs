//! A client of three replicas. One is slow, one dies halfway through, and no call fails.
//!
//! ```sh
//! cargo run -p seawall-examples --bin replicas
//! ```

use std::time::Duration;

use seawall::{Balancer, PipelineSettings};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

const CALLS: usize = 400;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let _ = rustls_graviola::default_provider().install_default();
    let (quick, _quick_is_alive) = start_replica(Duration::from_millis(2)).await?;
    let (slow, _slow_is_alive) = start_replica(Duration::from_millis(200)).await?;
    let (doomed, doomed_is_alive) = start_replica(Duration::from_millis(2)).await?;

    let replicas = Balancer::builder().endpoints([quick, slow, doomed]);
    let catalogue = PipelineSettings::standard()
        .stage(replicas)
        .build("catalogue")?;
    let _log = catalogue
        .events()
        .notable()
        .subscribe(|event| println!("{event}"));
    let client = seawall_http::reqwest_0_13::client(catalogue.clone())?;

    let (mut calls, mut doomed_is_alive) = (JoinSet::new(), Some(doomed_is_alive));
    for number in 0..CALLS {
        doomed_is_alive.take_if(|_| number == CALLS / 2);
        // The pipeline's name stands for whichever replica is chosen.
        calls.spawn(client.get("http://catalogue/items").send());
        tokio::time::sleep(Duration::from_millis(4)).await;
    }
    let answers = calls.join_all().await.into_iter().flatten();
    let succeeded = answers.filter(|it| it.status().is_success()).count();

    let balancer = catalogue.balancer().expect("it was added above");
    for (role, it) in ["quick", "slow", "doomed"]
        .iter()
        .zip(balancer.metrics().endpoints)
    {
        println!("{role:7} {:3} attempts, {}", it.attempts, it.state.name());
    }
    println!("{succeeded} of {CALLS} calls succeeded.");
    Ok(())
}

/// Gives its URL. It stops when the sender is dropped.
async fn start_replica(latency: Duration) -> anyhow::Result<(String, oneshot::Sender<()>)> {
    let (listener, (is_alive, has_died)) =
        (TcpListener::bind("127.0.0.1:0").await?, oneshot::channel());
    let url = format!("http://{}", listener.local_addr()?);
    let app = axum::Router::new().fallback(async move || tokio::time::sleep(latency).await);
    let server = axum::serve(listener, app).with_graceful_shutdown(async { drop(has_died.await) });
    tokio::spawn(server.into_future());
    Ok((url, is_alive))
}
