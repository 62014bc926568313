//! Makes answers off the application's tasks, and bounds the memory of those that nobody is reading.

use std::collections::VecDeque;
use std::io;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use futures_util::stream;

use crate::lock;

/// No answer is made while more than this is waiting to be read.
const MAX_HELD: usize = 16 << 20;
/// A server copies about this much into its own buffers, so a smaller answer is handed over whole.
const CHUNK: usize = 64 << 10;
/// How long a request waits for room, before the oldest answer is cut off.
const PATIENCE: Duration = Duration::from_millis(500);
const CHECKS: u32 = 50;

/// An answer that is being read, or `None` once it has been cut off.
type Held = Mutex<Option<Bytes>>;

/// Oldest first. Memory is the process's, so all routers share this.
static OUTBOX: tokio::sync::Mutex<VecDeque<(Weak<Held>, usize)>> =
    tokio::sync::Mutex::const_new(VecDeque::new());

/// Reading a thousand pipelines takes milliseconds, which the application's tasks must not wait for.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(work).await;
    match done.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Makes an answer that may be large. They are made one at a time.
pub async fn render(work: impl FnOnce() -> Response + Send + 'static) -> Response {
    let mut outbox = OUTBOX.lock().await;
    for checks in 0.. {
        outbox.retain(|(held, _)| held.strong_count() > 0);
        if outbox.iter().map(|(_, size)| size).sum::<usize>() <= MAX_HELD {
            break;
        } else if checks < CHECKS {
            tokio::time::sleep(PATIENCE / CHECKS).await;
        } else if let Some(oldest) = outbox.pop_front().and_then(|(held, _)| held.upgrade()) {
            lock(&oldest).take();
        }
    }
    // The work keeps its turn even if the caller hangs up.
    let (response, mut outbox) = run_blocking(move || (work(), outbox)).await;
    let (mut head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX)
        .await
        .expect("the answer is in memory");
    let size = body.len();
    if size <= CHUNK {
        return Response::from_parts(head, body.into());
    }
    let held = Arc::new(Mutex::new(Some(body)));
    outbox.push_back((Arc::downgrade(&held), size));
    head.headers.insert(CONTENT_LENGTH, size.into());
    // Each chunk is a copy, as a slice would keep the whole answer alive.
    let chunks = (0..size)
        .step_by(CHUNK)
        .map(move |start| match &*lock(&held) {
            Some(body) => Ok(Bytes::copy_from_slice(
                &body[start..size.min(start + CHUNK)],
            )),
            None => Err(io::Error::other("the answer was not read in time")),
        });
    Response::from_parts(head, Body::from_stream(stream::iter(chunks)))
}
