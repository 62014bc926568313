//! What an attempt tells the server about itself.

use std::time::Duration;

use http::HeaderMap;
use seawall::Attempt;

use crate::deadline;
use crate::grpc;

pub struct Stamp {
    /// The time left for the response's head, unless `grpc_timeout` says as much.
    head_timeout: Option<Duration>,
    /// The time left for the whole call. A server cuts a stream at it.
    grpc_timeout: Option<Duration>,
    previous_grpc_attempts: u32,
}

/// Which of the attempt's deadlines hold for the server.
#[derive(Clone, Copy)]
pub struct Terms {
    pub is_grpc: bool,
    /// An idle timeout takes the place of the deadline once the head has come.
    pub has_idle_timeout: bool,
    /// An upload that flows puts off the time for the head.
    pub is_upload: bool,
}

impl Stamp {
    pub fn of(attempt: &Attempt, terms: Terms) -> Self {
        let grpc_timeout = (terms.is_grpc && !terms.has_idle_timeout)
            .then(|| attempt.remaining_for_body())
            .flatten();
        let is_news = |left: &Duration| {
            !terms.is_upload
                && grpc_timeout.is_none_or(|whole| *left + Duration::from_millis(1) < whole)
        };
        Self {
            head_timeout: attempt.remaining().filter(is_news),
            grpc_timeout,
            previous_grpc_attempts: (attempt.number() - 1) * u32::from(terms.is_grpc),
        }
    }

    pub fn apply(self, headers: &mut HeaderMap) {
        if let Some(timeout) = self.head_timeout {
            deadline::stamp(headers, timeout);
        }
        grpc::stamp(headers, self.grpc_timeout, self.previous_grpc_attempts);
    }
}
