//! The manual's recipe for a second provider.

use std::sync::{Arc, Mutex};

use seawall::{EventKind, Pipeline};

use crate::support::*;

#[tokio::test]
async fn a_pipeline_around_a_client_counts_the_fallback_and_adds_no_attempts() {
    let (primary, backup) = (
        Server::start([answer("503 Busy", "")]),
        Server::start([ok()]),
    );
    let (rig, outer) = (Rig::new(), Rig::of(Pipeline::builder()).pipeline);
    let clients = [rig.layer(), Rig::new().layer()].map(reqwest_client);
    let ask = async |client: usize, server: &Server| {
        let response = clients[client].get(&server.url).send().await?;
        anyhow::Ok(response.error_for_status()?.status())
    };
    let fallbacks = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&fallbacks);
    let _listening = outer.events().subscribe(move |event| {
        *counter.lock().unwrap() += u32::from(matches!(event.kind(), EventKind::FellBack { .. }));
    });
    let status = outer
        .prepare(|_| ask(0, &primary))
        .run_or_else(async |_| ask(1, &backup).await);
    assert_eq!(soon(status).await.unwrap(), 200);
    assert_eq!(
        (primary.count(), backup.count(), *fallbacks.lock().unwrap()),
        (3, 1, 1)
    );
}
