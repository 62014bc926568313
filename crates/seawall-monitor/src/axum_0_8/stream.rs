//! Breakers' events as they happen.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use futures_util::stream::unfold;
use tokio::time::{MissedTickBehavior, interval};

use super::actuator::{EVENT_PATHS, PathParameters};
use super::reply::{error, reply};
use super::{Routes, path};
use crate::actuator::{BREAKERS, RequestError};
use crate::feed::MAX_READERS;
use crate::{Monitor, Route};

pub fn router(routes: &Routes) -> Router<Monitor> {
    let route = Route::CircuitBreakerStream;
    let paths = EVENT_PATHS.iter().filter(|_| routes.exposes(route));
    paths.fold(Router::new(), |router, rest| {
        router.route(&path(route, rest), get(stream))
    })
}

async fn stream(
    State(monitor): State<Monitor>,
    Path(path): Path<PathParameters>,
) -> Result<Response, RequestError> {
    let selection = path.selection(&BREAKERS)?;
    let filter = selection.clone();
    let Some(receiver) = monitor
        .0
        .recorder
        .feed
        .join(move |entry| filter.matches(entry))
    else {
        let message = format!("there are already {MAX_READERS} readers");
        return Ok(error(StatusCode::SERVICE_UNAVAILABLE, &message));
    };
    let mut pings = interval(Duration::from_secs(1));
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // The stream keeps the monitor, which would otherwise end with a router that has been dropped.
    let frames = unfold((receiver, pings, selection, monitor), async |mut state| {
        let (receiver, pings, selection, _) = &mut state;
        let frame = tokio::select! {
            entry = receiver.entries.recv() => selection.frame(&*entry?),
            _ = pings.tick() => match receiver.take_dropped() {
                0 => "event:ping\n\n".to_owned(),
                // A line that starts with a colon is a comment, which clients pass over.
                dropped => format!(":dropped {dropped}\nevent:ping\n\n"),
            },
        };
        Some((Ok::<_, Infallible>(frame), state))
    });
    Ok(reply("text/event-stream", Body::from_stream(frames)))
}
