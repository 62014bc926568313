//! Reads one link in a chain of errors.
//!
//! A wrapper that is `#[error(transparent)]` shows the source of the driver's error, and not that error
//! itself. So the sources are known here too.

use std::error::Error;
use std::io::{self, ErrorKind::*};

use crate::failure::Failure;

pub fn read(error: &(dyn Error + 'static)) -> Option<Failure> {
    #[cfg(feature = "sqlx_0_9")]
    if let Some(failure) = read_sqlx(error) {
        return Some(failure);
    }
    #[cfg(feature = "tokio_postgres_0_7")]
    if let Some(failure) = read_tokio_postgres(error) {
        return Some(failure);
    }
    read_network(error.downcast_ref()?)
}

/// The operation may also have used files, whose errors say nothing of the database.
fn read_network(error: &io::Error) -> Option<Failure> {
    match error.kind() {
        ConnectionRefused => Some(Failure::NotConnected),
        ConnectionReset | ConnectionAborted | NotConnected | BrokenPipe | UnexpectedEof
        | TimedOut | HostUnreachable | NetworkUnreachable | NetworkDown => Some(Failure::InDoubt),
        _ => None,
    }
}

#[cfg(feature = "sqlx_0_9")]
fn read_sqlx(error: &(dyn Error + 'static)) -> Option<Failure> {
    if let Some(error) = error.downcast_ref::<Box<dyn sqlx::error::DatabaseError>>() {
        return Some(Failure::of_sqlstate(&error.code().unwrap_or_default()));
    }
    Some(match error.downcast_ref()? {
        // Its source has the code.
        sqlx::Error::Database(_) => return None,
        sqlx::Error::Io(error) => read_network(error).unwrap_or(Failure::InDoubt),
        sqlx::Error::PoolTimedOut | sqlx::Error::Tls(_) => Failure::NotConnected,
        sqlx::Error::WorkerCrashed => Failure::InDoubt,
        _ => Failure::Other,
    })
}

#[cfg(feature = "tokio_postgres_0_7")]
fn read_tokio_postgres(error: &(dyn Error + 'static)) -> Option<Failure> {
    if let Some(error) = error.downcast_ref::<tokio_postgres::error::DbError>() {
        return Some(Failure::of_sqlstate(error.code().code()));
    }
    let error = error.downcast_ref::<tokio_postgres::Error>()?;
    if error.is_closed() {
        return Some(Failure::InDoubt);
    }
    let cause = error.source()?.downcast_ref::<io::Error>()?;
    Some(match cause.kind() {
        // That is how it reports text that it cannot encode or parse.
        InvalidInput | InvalidData => Failure::Other,
        _ => read_network(cause).unwrap_or(Failure::InDoubt),
    })
}
