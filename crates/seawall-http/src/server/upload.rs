//! Keeps a caller's slow upload from counting against the handler.

#![cfg_attr(
    not(any(feature = "axum_0_8", feature = "tonic_0_14")),
    expect(unused, reason = "no type of body can be watched")
)]

use std::any::Any;
use std::time::Duration;

use http::Version;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::request::Parts;
use seawall::{Clock, Deadline};

use crate::body::{Silence, Upload};
use crate::grpc;

/// How long an upload may be silent if nothing else limits that. It holds a slot meanwhile.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// To be called inside the attempt. The service takes the same type of body as the layer, so only
/// a type that can hold any body can be watched.
pub fn watch(head: &Parts, body: &mut dyn Any, clock: &Clock) {
    // A gRPC stream may rightly be quiet for long.
    let silence =
        || (!grpc::is_grpc(&head.headers)).then(|| Silence::new(Some(LONGEST_SILENCE), clock));
    macro_rules! wrap {
        ($feature:literal, $type:ty) => {
            #[cfg(feature = $feature)]
            if let Some(body) = body.downcast_mut::<$type>() {
                if !http_body::Body::is_end_stream(body) {
                    *body = <$type>::new(Upload::new(std::mem::take(body), silence()));
                }
                return;
            }
        };
    }
    wrap!("axum_0_8", axum::body::Body);
    wrap!("tonic_0_14", tonic::body::Body);
    // Nothing shows whether the handler is waiting for it, so it gets the benefit of the doubt.
    if may_have_body(head) {
        Deadline::current().note_waiting_for_input();
    }
}

fn may_have_body(head: &Parts) -> bool {
    match head.headers.get(CONTENT_LENGTH) {
        Some(length) => length != "0",
        None => {
            head.headers.contains_key(TRANSFER_ENCODING)
                || (head.version >= Version::HTTP_2 && !head.method.is_safe())
        }
    }
}
