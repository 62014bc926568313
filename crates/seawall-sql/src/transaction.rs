//! A transaction that is retried up to its commit, and never past a commit that may have been made.

use seawall::{Attempt, Call, Deadline, Error, Fault, Pipeline, Verdict};

use crate::failure::Failure;

/// What an operation of [`transaction`] ends with. Only [`commit`] makes one, so that cannot be forgotten.
#[derive(Debug)]
pub struct Committed<T>(T);

/// Runs a call whose operation begins a transaction, and ends it with [`commit`].
///
/// It follows the rules of [`classify`](crate::classify), and knows more. Until the commit is sent, any error
/// leaves nothing behind, so a lost connection is retried too. Once a commit has succeeded or has gone
/// unanswered, neither this call nor any around it makes another attempt.
///
/// The operation may run many times, so it should change nothing outside the transaction.
///
/// # Errors
///
/// The last attempt's error, or the rejection of a policy. If that [may have taken
/// effect](Error::may_have_taken_effect), only the database can say whether it has.
pub fn transaction<O, F, T, E, Via>(
    call: Call<'_, Pipeline, O>,
) -> impl Future<Output = Result<T, Error<E>>>
where
    O: FnMut(Attempt) -> F,
    F: Future<Output = Result<Committed<T>, E>>,
    E: Fault<Via>,
{
    let running = call.classify(classify_uncommitted).run();
    async move { running.await.map(|Committed(value)| value) }
}

/// An attempt that has sent its commit holds a claim, which overrules this.
fn classify_uncommitted<T, E: Fault<Via>, Via>(result: &Result<T, E>) -> Option<Verdict> {
    result
        .as_ref()
        .err()
        .map(|error| Failure::of(error).verdict_if_undone())
}

/// Awaits the driver's `commit()`, and makes `value` the result of the [`transaction`].
///
/// # Errors
///
/// That of the commit.
///
/// # Panics
///
/// Rather than commit twice, if another attempt of the same call has done so on another thread.
pub async fn commit<T, E: Fault<Via>, Via>(
    commit: impl Future<Output = Result<(), E>>,
    value: T,
) -> Result<Committed<T>, E> {
    let claim = Deadline::current()
        .claim_write()
        .expect("another attempt has committed");
    let result = commit.await;
    if result
        .as_ref()
        .is_err_and(|error| Failure::of(error).is_undone())
    {
        claim.withdraw();
    }
    result.map(|()| Committed(value))
}
