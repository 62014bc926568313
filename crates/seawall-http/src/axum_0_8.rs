//! For axum 0.8. With this feature, a [`HandlerError`] is a response.

use axum::extract::MatchedPath;
use axum::response::{IntoResponse, Response};
use http::request::Parts;

use crate::error::HandlerError;

/// The pattern of the route that a request matched, such as `/users/{id}`, as a key that gives each
/// route its own pipeline. Requests that matched none share the empty key.
///
/// ```
/// use axum::{Router, routing::get};
/// use seawall::KeyedPipelines;
/// use seawall_http::{ServerLayer, axum_0_8};
///
/// let routes = KeyedPipelines::builder().build("routes")?;
/// let app: Router = Router::new()
///     .route("/users/{id}", get("…"))
///     .route("/reports", get("…"))
///     .layer(ServerLayer::per_key(routes, axum_0_8::route));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
pub fn route(request: &Parts) -> String {
    let matched = request.extensions.get().map(MatchedPath::as_str);
    matched.unwrap_or_default().to_owned()
}

impl IntoResponse for HandlerError {
    fn into_response(self) -> Response {
        self.into_http()
    }
}
