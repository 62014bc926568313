//! Tells a wait for a connection from a wait for the server.
//!
//! hyper polls its connector inside the future of the request that needs the connection, and has no
//! other way to say how far that request has got.

use std::cell::Cell;

thread_local! {
    static IS_CONNECTING: Cell<bool> = const { Cell::new(false) };
}

/// Polls a request, and says whether it is held up by a connector that [`report`]s.
pub fn observe<T>(poll: impl FnOnce() -> T) -> (T, bool) {
    IS_CONNECTING.set(false);
    (poll(), IS_CONNECTING.get())
}

#[cfg(feature = "reqwest_0_13")]
pub fn report(is_connecting: bool) {
    IS_CONNECTING.set(is_connecting);
}
