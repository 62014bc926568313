//! The paths of the Actuator routes.

use axum::extract::{DefaultBodyLimit, FromRequest, OriginalUri, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::outbox::{render, run_blocking};
use super::reply::{JsonMediaType, error, reply};
use super::{Authorise, BASE, Routes, path};
use crate::actuator::{MODULES, Module, RequestError, Selection};
use crate::{Monitor, Route};

pub const EVENT_PATHS: [&str; 3] = ["", "/{name}", "/{name}/{event_type}"];
const LONGEST_COMMAND: usize = 4096;

pub type QueryParameters = Query<Vec<(String, String)>>;

#[derive(Deserialize)]
pub struct PathParameters {
    name: Option<String>,
    event_type: Option<String>,
}

impl PathParameters {
    pub fn selection(self, module: &'static Module) -> Result<Selection, RequestError> {
        Selection::new(module, self.name, self.event_type.as_deref())
    }
}

pub fn values<'a>(parameters: &'a QueryParameters, name: &str) -> impl Iterator<Item = &'a str> {
    let named = parameters.iter().filter(move |(key, _)| key == name);
    named.map(|(_, value)| &**value)
}

pub fn router(routes: &Routes) -> Router<Monitor> {
    let exposed = routes.exposed.clone();
    let index = async move |media_type: JsonMediaType, uri: OriginalUri| {
        media_type.reply(&links(&exposed, uri.path()))
    };
    let mut router = Router::new().route(BASE, get(index));
    let mut add = |route, rest, handler| {
        if routes.exposes(route) {
            router = std::mem::take(&mut router).route(&path(route, rest), handler);
        }
    };
    add(Route::Prometheus, "", get(prometheus));
    add(Route::Metrics, "", get(meter_names));
    add(Route::Metrics, "/{name}", get(meter));
    for module in MODULES {
        let list = async move |State(monitor): State<Monitor>, media_type: JsonMediaType| {
            media_type.answer(move || Ok(monitor.list(module))).await
        };
        let events = async move |State(monitor): State<Monitor>,
                                 media_type: JsonMediaType,
                                 Path(path): Path<PathParameters>| {
            media_type
                .answer(move || Ok(monitor.events(&path.selection(module)?)))
                .await
        };
        add(module.list_route, "", get(list));
        for selection in EVENT_PATHS {
            add(module.events_route, selection, get(events));
        }
    }
    let authorise = routes.authorise.clone();
    let change = post(move |monitor, media_type, name, request| {
        change_state(monitor, media_type, name, request, authorise)
    });
    add(
        Route::CircuitBreakers,
        "/{name}",
        change.layer(DefaultBodyLimit::max(LONGEST_COMMAND)),
    );

    let has_details = routes.exposes(Route::HealthDetails);
    if has_details || routes.exposes(Route::Health) {
        let health =
            get(move |monitor, media_type, path| health(monitor, media_type, path, has_details));
        router = router.route(&path(Route::Health, ""), health.clone());
        let liveness = async |media_type: JsonMediaType| probe(&media_type, true);
        let readiness = async |State(monitor): State<Monitor>, media_type: JsonMediaType| {
            probe(&media_type, run_blocking(move || monitor.is_ready()).await)
        };
        router = router.route(&path(Route::Health, "/liveness"), get(liveness));
        router = router.route(&path(Route::Health, "/readiness"), get(readiness));
        if has_details {
            router = router.route(&path(Route::Health, "/{name}"), health.clone());
            router = router.route(&path(Route::Health, "/{name}/{member}"), health);
        }
    }
    router
}

fn links(exposed: &[Route], base: &str) -> Value {
    let link = |href: String| json!({ "href": href, "templated": false });
    let mut links = json!({ "self": link(base.to_owned()) });
    for &route in exposed {
        let route = if route == Route::HealthDetails {
            Route::Health
        } else {
            route
        };
        links[route.id()] = link(format!("{base}/{route}"));
    }
    json!({ "_links": links })
}

async fn prometheus(State(monitor): State<Monitor>) -> Response {
    render(move || {
        reply(
            "text/plain; version=0.0.4; charset=utf-8",
            monitor.prometheus(),
        )
    })
    .await
}

async fn meter_names(State(monitor): State<Monitor>, media_type: JsonMediaType) -> Response {
    media_type.answer(move || Ok(monitor.meter_names())).await
}

async fn meter(
    State(monitor): State<Monitor>,
    media_type: JsonMediaType,
    Path(name): Path<String>,
    query: QueryParameters,
) -> Response {
    media_type
        .answer(move || monitor.meter(&name, values(&query, "tag")))
        .await
}

async fn health(
    State(monitor): State<Monitor>,
    media_type: JsonMediaType,
    Path(path): Path<Vec<String>>,
    has_details: bool,
) -> Response {
    let health = run_blocking(move || monitor.health()).await;
    let body = match &path[..] {
        [component, member] => &health["components"][component]["details"][member],
        [component] => &health["components"][component],
        _ if has_details => &health,
        _ => &json!({ "status": health["status"] }),
    };
    match body["status"].as_str() {
        None => RequestError::NotFound("no component has this name").into_response(),
        Some("DOWN") => (StatusCode::SERVICE_UNAVAILABLE, media_type.reply(body)).into_response(),
        Some(_) => media_type.reply(body),
    }
}

/// The answer to one of Kubernetes's probes.
fn probe(media_type: &JsonMediaType, is_up: bool) -> Response {
    let (code, status) = match is_up {
        true => (StatusCode::OK, "UP"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "OUT_OF_SERVICE"),
    };
    (code, media_type.reply(&json!({ "status": status }))).into_response()
}

async fn change_state(
    State(monitor): State<Monitor>,
    media_type: JsonMediaType,
    Path(name): Path<String>,
    request: Request,
    authorise: Option<Authorise>,
) -> Response {
    let Some(is_allowed) = authorise else {
        return error(
            StatusCode::FORBIDDEN,
            "this application has not enabled changes of state",
        );
    };
    let (head, body) = request.into_parts();
    if !is_allowed(&head) {
        let refusal = error(
            StatusCode::UNAUTHORIZED,
            "this request may not change a state",
        );
        return ([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response();
    }
    // Insisting on JSON's media type keeps another site's form from using a browser's cookies.
    match Json::<Value>::from_request(Request::from_parts(head, body), &()).await {
        Ok(command) => {
            media_type
                .answer(move || monitor.change_state(&name, &command))
                .await
        }
        Err(rejection) => error(rejection.status(), &rejection.body_text()),
    }
}
