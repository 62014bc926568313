//! A call that blocks its thread while it waits.

use std::task::Poll;

use super::fast_path::{self, FastEntry, FastPath, Progress};
use super::settle::AttemptResult;
use super::{CallDriver, CallOptions, Callbacks, Classifier, Flag, Operation, StageList, Waits};
use crate::model::Error;

/// `options` must say that the call is blocking.
#[inline(always)]
pub fn call<G, O, C, W, T, E>(
    stages: &G,
    options: CallOptions,
    mut callbacks: Callbacks<'_, O, C, W, E>,
) -> Result<T, Error<E>>
where
    G: StageList,
    O: Operation<Result<T, E>>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
{
    if !options.can_use_fast_path() || options.is(Flag::NeedsEndpoint) {
        return call_slowly(
            CallDriver::begin(stages, options),
            callbacks,
            Progress::NONE,
        );
    }
    let mut entered = FastEntry::new(options);
    let attempt =
        |operation: &mut O, call: &_| Poll::Ready(operation.start(call, &stages.owner().clock));
    let progress = match fast_path::try_call(stages, &mut entered, &mut callbacks, attempt) {
        FastPath::Succeeded(value) => return Ok(value),
        FastPath::Refused(error) => return Err(error),
        FastPath::Unfinished(progress) => progress,
    };
    call_slowly(
        CallDriver::resume(stages, entered.take()),
        callbacks,
        progress,
    )
}

#[cold]
#[inline(never)]
fn call_slowly<G, O, C, W, T, E>(
    mut driver: CallDriver<&G>,
    mut callbacks: Callbacks<'_, O, C, W, E>,
    progress: Progress<T, E>,
) -> Result<T, Error<E>>
where
    G: StageList,
    O: Operation<Result<T, E>>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
{
    driver.link = progress.link;
    let first = (progress.first).map(|(result, verdict)| driver.judge(result, verdict, &callbacks));
    let result = make_attempts(&mut driver, &mut callbacks, first);
    driver.succeed_unless_over();
    result
}

/// Makes attempts until the call has its result. After a plain success, `driver` is still inside
/// its stages.
pub fn make_attempts<G, O, C, W, T, E>(
    driver: &mut CallDriver<&G>,
    callbacks: &mut Callbacks<'_, O, C, W, E>,
    mut ended: Option<AttemptResult<T, E>>,
) -> Result<T, Error<E>>
where
    G: StageList,
    O: Operation<Result<T, E>>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
{
    let mut earlier = None;
    driver.take_extras(callbacks);
    loop {
        if let Some(last) = ended
            .take()
            .and_then(|it| driver.settle(it, &mut earlier, callbacks))
        {
            return driver.conclude(last, callbacks);
        }
        if let Err(rejection) = driver
            .enter_blocking()
            .and_then(|()| driver.start_attempt())
        {
            ended = Some(driver.judge_refusal(rejection, callbacks));
            continue;
        }
        let result = driver.scope(|call, clock| callbacks.operation.start(call, clock));
        if let Some(value) = driver.classify(result, callbacks, &mut ended) {
            return Ok(value);
        }
    }
}
