//! The paths of the page, and of what it reads.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};

use super::actuator::{QueryParameters, values};
use super::outbox::render;
use super::reply::{JSON, reply};
use super::{Routes, path};
use crate::dashboard::{ASSETS, Fleet, MAX_OPENED, page};
use crate::{Monitor, Route};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'";

/// The dashboard of a [`Fleet`], at `/` and at `/actuator/dashboard`. Anyone who can reach it
/// can read it.
pub fn fleet_router<S: Clone + Send + Sync + 'static>(fleet: &Fleet) -> Router<S> {
    let fleet = fleet.clone();
    page_router(true, move |opened, is_pausing| {
        fleet.view(opened, is_pausing, BTreeMap::new())
    })
}

pub fn router(routes: &Routes) -> Router<Monitor> {
    let monitor = routes.monitor.clone();
    // Sampling starts now, so that the first visitor finds the last minute.
    monitor.dashboard();
    let report = async |State(monitor): State<Monitor>, query: QueryParameters| {
        let report = move || {
            let opened: Vec<_> = values(&query, "open").take(MAX_OPENED).collect();
            reply(JSON, Json(monitor.report(&opened)))
        };
        render(report).await
    };
    page_router(routes.dashboard_at_root, move |opened, is_pausing| {
        monitor.view(opened, is_pausing)
    })
    .route(&path(Route::Dashboard, "/report"), get(report))
}

fn page_router<S: Clone + Send + Sync + 'static>(
    is_at_root: bool,
    view: impl Fn(Option<&str>, bool) -> String + Clone + Send + Sync + 'static,
) -> Router<S> {
    let at = |rest: &str| path(Route::Dashboard, rest);
    let view = move |query: QueryParameters| {
        render(move || {
            let is_pausing = values(&query, "pause").next().is_some();
            reply(JSON, view(values(&query, "open").next(), is_pausing))
        })
    };
    let mut router = Router::new()
        .route(&at(""), html("dashboard"))
        .route(&at("/"), html("."))
        .route(&at("/view"), get(view));
    for &(name, media_type, text) in ASSETS {
        router = router.route(
            &at(&format!("/{name}")),
            get(async move || reply(media_type, text)),
        );
    }
    match is_at_root {
        true => router.route("/", html("actuator/dashboard")),
        false => router,
    }
}

fn html<S: Clone + Send + Sync + 'static>(folder: &'static str) -> MethodRouter<S> {
    get(async move || {
        (
            [(CONTENT_SECURITY_POLICY, POLICY)],
            reply("text/html; charset=utf-8", page(folder)),
        )
    })
}
