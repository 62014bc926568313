//! What became of a request that ended in an error, going by the types of its causes.

use std::error::Error;
use std::{fmt, io};

use http::Uri;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use seawall::{Reason, Rejection};
use tower_service::Service;

use super::causes::{Cause, causes};
use super::{Unroutable, kind};
use crate::boxed::BoxError;

/// hyper-util does not export the errors of its connectors by name.
type ErrorOf<Connector> = <Connector as Service<Uri>>::Error;
type TunnelError = ErrorOf<Tunnel<HttpConnector>>;

/// Why a request got no response, or only part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransportFault {
    /// The server has not acted on it: no connection was made, or HTTP/2 turned it away unread.
    NotSent,
    /// Time ran out, and the server may have acted on it.
    TimedOut,
    /// The exchange broke off, and the server may have acted on it. Unknown errors are of this kind.
    Broken,
    /// The TLS handshake failed in a way that will not pass, as it does for a bad certificate.
    Untrusted,
    /// It cannot be sent as it is. Its URL or its proxy's password is bad, say, or its own body
    /// failed. A redirect that reqwest will not follow is also of this kind, although the server has
    /// answered.
    Invalid,
    /// A policy turned it away.
    Rejected,
}

impl TransportFault {
    /// Knows the errors of hyper and of Seawall, and those of reqwest and tonic if their features
    /// are on. It never reads a message.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        // The outermost cause that says anything wins. The request's own body may have failed with
        // an error from some other connection.
        let known = causes(error).find_map(Self::told_by);
        known.unwrap_or(if is_timeout(error) {
            Self::TimedOut
        } else {
            Self::Broken
        })
    }

    /// Whether the server may have acted on the request. For the error of a guarded client, that
    /// covers every attempt: after one that was sent, the fault is [`Broken`](Self::Broken).
    ///
    /// It is `true` for [`Invalid`](Self::Invalid), which can come after the request has gone out.
    pub fn may_have_taken_effect(self) -> bool {
        !matches!(self, Self::NotSent | Self::Untrusted | Self::Rejected)
    }

    fn told_by(cause: Cause<'_>) -> Option<Self> {
        if cause.is::<AfterSending>() {
            return Some(Self::Broken);
        }
        if cause.is::<Unroutable>() {
            return Some(Self::NotSent);
        }
        if follows_an_effect(cause) {
            let last = Self::of(cause.source()?);
            return Some(if last.may_have_taken_effect() {
                last
            } else {
                Self::Broken
            });
        }
        if let Some(reason) = cause.downcast_ref::<Reason>() {
            return Some(match reason {
                Reason::TimedOut | Reason::DeadlineExceeded => Self::TimedOut,
                Reason::UnwantedValue | Reason::InjectedFault => Self::Broken,
                _ => Self::Rejected,
            });
        }
        if let Some(error) = cause.downcast_ref::<legacy::Error>() {
            if error.is_connect() {
                return Some(Self::while_connecting(error));
            }
            // Only its complaints about the request have no cause.
            return error.source().is_none().then_some(Self::Invalid);
        }
        if let Some(error) = cause.downcast_ref::<hyper::Error>() {
            return error.is_user().then_some(Self::Invalid);
        }
        #[cfg(feature = "http2")]
        if cause.is::<h2::Error>() {
            return is_turned_away(cause).then_some(Self::NotSent);
        }
        #[cfg(feature = "reqwest_0_13")]
        if let Some(error) = cause.downcast_ref() {
            return super::reqwest::fault_told_by(error);
        }
        #[cfg(feature = "tonic_0_14")]
        if cause.is::<tonic::ConnectError>() {
            return Some(Self::while_connecting(cause));
        } else if cause.is::<tonic::TimeoutExpired>() {
            return Some(Self::TimedOut);
        }
        (io_kind(cause)? == io::ErrorKind::ConnectionRefused).then_some(Self::NotSent)
    }

    /// Connectors report bad URLs and TLS errors as they do a network that is down. Only the network
    /// gives an `io::Error` of a telling kind. rustls's errors all come as invalid data, and those of
    /// the other TLS backends have types of their own, with no `io::Error` among their causes.
    fn while_connecting(error: Cause<'_>) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, Other};
        let mut kinds = causes(error).filter_map(io_kind);
        match kinds.find(|kind| !matches!(kind, Other | InvalidInput)) {
            Some(InvalidData) => Self::Untrusted,
            Some(_) => Self::NotSent,
            None if causes(error).any(is_unreachable) => Self::NotSent,
            None if causes(error).any(is_complaint) => Self::Invalid,
            None => Self::Untrusted,
        }
    }
}

/// Whether a connector has found fault with the URL or with the proxy's settings.
fn is_complaint(cause: Cause<'_>) -> bool {
    cause.is::<io::Error>() || cause.is::<ErrorOf<HttpConnector>>() || cause.is::<TunnelError>()
}

/// Whether it is a call's error or rejection, which knows of attempts that its cause does not.
fn follows_an_effect(cause: Cause<'_>) -> bool {
    fn after_retries<E: fmt::Debug + 'static>(cause: Cause<'_>) -> bool {
        let error = cause.downcast_ref::<seawall::Error<E>>();
        error.is_some_and(|error| error.attempts() > 1 && error.may_have_taken_effect())
    }
    #[cfg(feature = "reqwest_0_13")]
    if after_retries::<reqwest::Error>(cause) || after_retries::<reqwest_middleware::Error>(cause) {
        return true;
    }
    cause
        .downcast_ref()
        .is_some_and(Rejection::may_have_taken_effect)
        || after_retries::<BoxError>(cause)
        || after_retries::<io::Error>(cause)
        || after_retries::<legacy::Error>(cause)
}

/// The subkind of an error that is [`TransportFault::NotSent`].
pub fn why_not_sent(error: Cause<'_>) -> &'static str {
    if is_turned_away(error) {
        kind::RESET
    } else if causes(error).any(is_failed_lookup) {
        kind::UNKNOWN_HOST
    } else {
        kind::CONNECT
    }
}

fn is_failed_lookup(cause: Cause<'_>) -> bool {
    #[cfg(feature = "reqwest_0_13")]
    if cause.downcast_ref().is_some_and(reqwest::Error::is_dns) {
        return true;
    }
    // hyper-util has one type for every failure to connect, and only this fixed label tells them apart.
    cause.is::<ErrorOf<HttpConnector>>() && cause.to_string() == "dns error"
}

/// Whether a proxy or a resolver has failed, which need not give an `io::Error`.
fn is_unreachable(cause: Cause<'_>) -> bool {
    // A tunnel that could not reach its proxy is judged by its cause, which is further down.
    let is_tunnel_down = matches!(
        cause.downcast_ref::<TunnelError>(),
        Some(
            TunnelError::Io(_) | TunnelError::TunnelUnexpectedEof | TunnelError::TunnelUnsuccessful
        )
    );
    is_tunnel_down
        // The type that tells a wrong password from a host that is down cannot be named.
        || cause.is::<ErrorOf<SocksV5<HttpConnector>>>()
        // Only its complaints about the URL have no cause.
        || (cause.is::<ErrorOf<HttpConnector>>() && cause.source().is_some())
}

/// Holds an error that, by itself, would say that its request was never sent.
#[derive(Debug)]
pub struct AfterSending(pub BoxError);

impl fmt::Display for AfterSending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the exchange broke off after a request had been sent")
    }
}

impl Error for AfterSending {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.0)
    }
}

/// Whether an HTTP/2 server has said that it did not act on the request.
#[cfg(feature = "http2")]
pub fn is_turned_away(error: Cause<'_>) -> bool {
    // h2 gives a GOAWAY only to the streams after the last one that the server took.
    super::causes_of_type::<h2::Error>(error).any(|it| {
        it.is_remote() && (it.is_go_away() || it.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}

#[cfg(not(feature = "http2"))]
pub fn is_turned_away(_: Cause<'_>) -> bool {
    false
}

fn is_timeout(error: Cause<'_>) -> bool {
    causes(error).any(|cause| {
        io_kind(cause) == Some(io::ErrorKind::TimedOut)
            || cause.downcast_ref().is_some_and(hyper::Error::is_timeout)
    })
}

fn io_kind(cause: Cause<'_>) -> Option<io::ErrorKind> {
    cause.downcast_ref().map(io::Error::kind)
}
