//! A call whose answer goes on arriving after the operation has returned.

use std::future::poll_fn;
use std::pin::pin;

use super::Permit;
use super::permit::IntoPermit;
use crate::engine::{
    AttemptLoop, CallDriver, CallOptions, Callbacks, Classifier, Operation, Waits,
};
use crate::model::Error;

pub async fn run<G, O, C, W, F, T, E>(
    guard: &G,
    options: CallOptions,
    mut callbacks: Callbacks<'_, O, C, W, E>,
) -> Result<(T, Permit), Error<E>>
where
    G: IntoPermit,
    O: Operation<F>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
    F: Future<Output = Result<T, E>>,
{
    let mut lane = AttemptLoop::new(CallDriver::begin(guard, options));
    let mut running = pin!(None);
    let value =
        match poll_fn(|context| lane.poll(running.as_mut(), &mut callbacks, None, None, context))
            .await
        {
            Ok(value) => value,
            Err(settled) => settled.result?,
        };
    Ok((value, G::into_permit(&mut lane.driver)))
}
