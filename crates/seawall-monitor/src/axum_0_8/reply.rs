//! The media types, headers and error bodies that all routes share.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::outbox::render;
use crate::actuator::RequestError;

pub const JSON: &str = "application/json";
const ACTUATOR_JSON: &str = "application/vnd.spring-boot.actuator.v3+json";

/// The media type of the JSON that a request gets.
pub struct JsonMediaType(&'static str);

impl<S: Sync> FromRequestParts<S> for JsonMediaType {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let accept = request
            .headers
            .get(ACCEPT)
            .and_then(|value| value.to_str().ok());
        let is_plain = accept.is_some_and(|it| it.contains(JSON) && !it.contains(ACTUATOR_JSON));
        Ok(Self(if is_plain { JSON } else { ACTUATOR_JSON }))
    }
}

impl JsonMediaType {
    pub async fn answer(
        self,
        work: impl FnOnce() -> Result<Value, RequestError> + Send + 'static,
    ) -> Response {
        render(move || work().map(|json| self.reply(&json)).into_response()).await
    }

    pub fn reply(&self, json: &Value) -> Response {
        reply(self.0, json.to_string())
    }
}

pub fn reply(media_type: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, body).into_response()
}

pub fn error(status: StatusCode, message: &str) -> Response {
    let body = json!({ "status": status.as_u16(), "error": status.canonical_reason(), "message": message });
    (status, reply(JSON, body.to_string())).into_response()
}

impl IntoResponse for RequestError {
    fn into_response(self) -> Response {
        match self {
            Self::Malformed(message) => error(StatusCode::BAD_REQUEST, &message),
            Self::NotFound(message) => error(StatusCode::NOT_FOUND, message),
        }
    }
}
