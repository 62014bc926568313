//! A call whose answer goes on arriving after the operation has returned.

use std::future::poll_fn;
use std::pin::pin;

use super::Permit;
use super::permit::Lend;
use crate::engine::{Classifier, Course, Job, Lane, Operation, Terms, Waits};
use crate::model::Error;

pub async fn run<G, O, C, W, F, T, E>(
    guard: &G,
    terms: Terms,
    mut job: Job<'_, O, C, W, E>,
) -> Result<(T, Permit), Error<E>>
where
    G: Lend,
    O: Operation<F>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
    F: Future<Output = Result<T, E>>,
{
    let mut lane = Lane::new(Course::begin(guard, terms));
    let mut running = pin!(None);
    let value =
        match poll_fn(|context| lane.poll(running.as_mut(), &mut job, None, None, context)).await {
            Ok(value) => value,
            Err(settled) => settled.result?,
        };
    Ok((value, G::lend(&mut lane.course)))
}
