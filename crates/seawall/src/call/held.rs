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
    stages: &G,
    options: CallOptions,
    mut callbacks: Callbacks<'_, O, C, W, E>,
    adapt: impl FnOnce(&mut Permit),
) -> Result<(T, Permit), Error<E>>
where
    G: IntoPermit,
    O: Operation<F>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
    F: Future<Output = Result<T, E>>,
{
    let mut attempts = AttemptLoop::new(CallDriver::begin(stages, options));
    let mut running = pin!(None);
    let value =
        poll_fn(|context| attempts.poll_call(running.as_mut(), &mut callbacks, None, context))
            .await?;
    let mut permit = G::into_permit(&mut attempts.driver);
    adapt(&mut permit);
    Ok((value, permit))
}
