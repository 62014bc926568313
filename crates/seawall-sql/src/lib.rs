//! Retries SQL statements and transactions only where that is safe.
//!
//! ```no_run
//! use seawall::Pipeline;
//! use seawall_sql::{classify, commit, transaction};
//!
//! # async fn example(pool: &sqlx::PgPool) -> anyhow::Result<()> {
//! let database = Pipeline::standard("shop");
//!
//! let read = database.prepare(|_| sqlx::query_scalar("SELECT count(*) FROM orders").fetch_one(pool));
//! let orders: i64 = read.classify(classify).repeatable(true).run().await?;
//!
//! transaction(database.prepare(async |_| {
//!     let mut tx = pool.begin_with("BEGIN ISOLATION LEVEL SERIALIZABLE").await?;
//!     sqlx::query("UPDATE stock SET count = count - 1 WHERE item = 7").execute(&mut *tx).await?;
//!     commit(tx.commit(), ()).await
//! }))
//! .await?;
//! # Ok(()) }
//! ```
//!
//! [`classify`] has the rules. The features `sqlx_0_9` and `tokio_postgres_0_7` each add a driver, and
//! [`verdict`] serves any other.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod drivers;
mod failure;
mod transaction;

use seawall::{Fault, Verdict};

use failure::Failure;
pub use transaction::{Committed, commit, transaction};

/// A [classifier](seawall::Call::classify) for an operation that is one statement, or one transaction.
///
/// | The error | Retried | A breaker counts it as | Its kind |
/// |---|---|---|---|
/// | A serialization failure or a deadlock | [quickly](Verdict::conflict) | a success | `sql-conflict` |
/// | A constraint, syntax, data or permission error | no | neither | `sql-rejected` |
/// | No connection could be had | yes | a failure | `io`, `connect` |
/// | The server is out of resources, or is read-only | yes | a failure | `sql-unavailable` |
/// | The server cancelled the statement | no | a failure | `timeout` |
/// | The connection was lost, or the server broke down | only if the call is [repeatable](seawall::Call::repeatable) | a failure | `sql-in-doubt`, `io` |
/// | Any other, such as one of your own | no | neither | |
///
/// A statement counts as a write unless its call is repeatable. So once it has succeeded, no guarded call
/// around it runs it again.
///
/// It looks for the driver's error among the sources, so that may be wrapped in `anyhow` or in an enum.
pub fn classify<T, E: Fault<Via>, Via>(result: &Result<T, E>) -> Option<Verdict> {
    Some(match result {
        Ok(_) => Verdict::success().in_doubt(),
        Err(error) => Failure::of(error).verdict(),
    })
}

/// The verdict of [`classify`] on an error with this SQLSTATE, for a driver that it does not know.
///
/// ```
/// assert!(seawall_sql::verdict("40001").is_retryable());
/// assert!(!seawall_sql::verdict("23505").is_retryable());
/// ```
pub fn verdict(sqlstate: &str) -> Verdict {
    Failure::of_sqlstate(sqlstate).verdict()
}
