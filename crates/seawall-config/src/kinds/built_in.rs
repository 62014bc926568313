//! What each built-in kind matches.
//!
//! An `ErrorKind` also matches a verdict whose kind or subkind has its name. That is how these match
//! the outcomes of seawall-http, whose transport faults have the kind `io` and one of [`SUBKINDS`].

use std::io;
use std::io::ErrorKind::{
    AddrInUse, AddrNotAvailable, BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset,
    HostUnreachable, NetworkDown, NetworkUnreachable, NotConnected, TimedOut, WouldBlock,
};

use seawall::{ErrorKind, Reason};

const SUBKINDS: [&str; 4] = ["connect", "unknown-host", "tls", "reset"];

/// The built-in kind of this name, if there is one.
pub(super) fn built_in(name: &str) -> Option<ErrorKind> {
    let of_io = |test: fn(&io::Error) -> bool| ErrorKind::matching(name, test);
    // A verdict's subkind overrules the error. For example, a connection that is refused after a
    // redirect follows a request that was sent, and so is `reset` and not `connect`.
    let without_subkind = |test| {
        let subkinds = SUBKINDS.into_iter().map(ErrorKind::named);
        subkinds.fold(of_io(test), ErrorKind::except)
    };
    let members = match name {
        "any" => vec![ErrorKind::any()],
        "unchecked" => vec![
            ErrorKind::any()
                .except(built_in("io")?)
                .except(built_in("timeout")?),
        ],
        "io" => vec![of_io(|_| true)],
        "socket" => {
            let [connect, reset] = ["connect", "reset"].map(ErrorKind::named);
            vec![connect, reset, without_subkind(is_socket_error)]
        }
        // An unreachable host does not count, as it can also be reported after data has been sent.
        "connect" => vec![without_subkind(|error| error.kind() == ConnectionRefused)],
        "unknown-host" => vec![without_subkind(is_failed_lookup)],
        "timeout" => vec![
            Reason::TimedOut.into(),
            of_io(|error| error.kind() == TimedOut),
        ],
        "policy-timeout" => vec![Reason::TimedOut.into()],
        // On Unix, a blocking socket reports its read and write timeouts as `WouldBlock`.
        "io-timeout" => vec![
            ErrorKind::named("timeout"),
            without_subkind(|error| matches!(error.kind(), TimedOut | WouldBlock)),
        ],
        "client-timeout" => vec![ErrorKind::named("timeout")],
        "breaker-open" => vec![Reason::BreakerOpen.into()],
        "rate-limited" => vec![Reason::RateLimited.into()],
        "bulkhead-full" => vec![Reason::BulkheadFull.into()],
        "overloaded" => vec![Reason::Overloaded.into()],
        "throttled" => vec![Reason::Throttled.into()],
        "http-4xx" => vec![ErrorKind::named("http-429")],
        "tls" | "http-429" | "http-5xx" | "sql-conflict" => Vec::new(),
        _ => return None,
    };
    Some(ErrorKind::any_of(name, members))
}

fn is_socket_error(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ConnectionRefused
            | ConnectionReset
            | ConnectionAborted
            | NotConnected
            | BrokenPipe
            | HostUnreachable
            | NetworkUnreachable
            | NetworkDown
            | AddrInUse
            | AddrNotAvailable
    )
}

/// The standard library has no `io::ErrorKind` for this. It gives a fixed message on Unix, and on
/// Windows the codes from `WSAHOST_NOT_FOUND` to `WSANO_DATA`.
fn is_failed_lookup(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(11001..=11004))
        || (error.to_string()).starts_with("failed to lookup address information")
}
