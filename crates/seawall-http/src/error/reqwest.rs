//! What reqwest's errors know that their causes do not show.

use std::error::Error;

use http::StatusCode;

use super::{TransportFault, causes_of_type};

/// The types of the error's causes are private to reqwest, so it has to be asked.
pub fn fault_told_by(error: &reqwest::Error) -> Option<TransportFault> {
    if error.is_builder() || error.is_redirect() || fails_in_body(error) {
        Some(TransportFault::Invalid)
    } else if error.is_connect() {
        (error.is_timeout() || error.is_dns()).then_some(TransportFault::NotSent)
    } else {
        error.is_timeout().then_some(TransportFault::TimedOut)
    }
}

/// Whether the request's own body failed. It may come from another request, with errors of its own.
fn fails_in_body(error: &reqwest::Error) -> bool {
    causes_of_type(error).any(hyper::Error::is_user)
}

pub fn wrapped_in(error: &reqwest_middleware::Error) -> &(dyn Error + 'static) {
    match error {
        reqwest_middleware::Error::Middleware(error) => error.as_ref(),
        reqwest_middleware::Error::Reqwest(error) => error,
    }
}

/// The status that `error_for_status` made an error of.
pub fn status_in(error: &(dyn Error + 'static)) -> Option<StatusCode> {
    let error = error.downcast_ref().map_or(error, wrapped_in);
    error.downcast_ref::<reqwest::Error>()?.status()
}
