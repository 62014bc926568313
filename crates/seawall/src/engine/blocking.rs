//! A call that blocks its thread while it waits.

use super::callbacks::{Callbacks, Classifier, Operation, Waits};
use super::driver::CallDriver;
use super::settle::{Setback, is_plain};
use super::{CallContext, CallOptions, EnteredStages, StageList};
use crate::model::Error;

/// `terms` do not let attempts overlap.
#[inline(always)]
pub fn call<G, O, C, W, T, E>(
    guard: &G,
    options: CallOptions,
    mut callbacks: Callbacks<'_, O, C, W, E>,
) -> Result<T, Error<E>>
where
    G: StageList,
    O: Operation<Result<T, E>>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
{
    if !options.can_use_fast_path() {
        return carry_on(CallDriver::begin(guard, options), callbacks, None);
    }
    let mut entered = EnteredStages::new(CallContext::new(options));
    let setback = match guard.try_enter_all(&mut entered) {
        Some(Ok(())) => {
            let mut verdict = None;
            let result = entered.attempt(guard, |call| {
                let result = callbacks.operation.start(call, &guard.reporter().clock);
                verdict = callbacks.classifier.classify(&result);
                result
            });
            match result {
                Ok(value) if is_plain(verdict) => {
                    guard.succeed_all(&mut entered);
                    return Ok(value);
                }
                result => Some(Setback::Returned(result, verdict)),
            }
        }
        Some(Err(rejection)) if entered.holds_nothing() => {
            return Err(callbacks.turn_away(guard, rejection));
        }
        Some(Err(rejection)) => Some(Setback::Refused(rejection)),
        None => None,
    };
    carry_on(
        CallDriver::resume(guard, entered.take()),
        callbacks,
        setback,
    )
}

/// Takes over where the quick way ended.
#[cold]
#[inline(never)]
fn carry_on<G, O, C, W, T, E>(
    mut driver: CallDriver<&G>,
    mut callbacks: Callbacks<'_, O, C, W, E>,
    mut setback: Option<Setback<T, E>>,
) -> Result<T, Error<E>>
where
    G: StageList,
    O: Operation<Result<T, E>>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
{
    let mut kept = None;
    loop {
        if let Some(settled) =
            setback.and_then(|it| callbacks.settle(&mut driver, &mut kept, it, None))
        {
            return settled.result;
        }
        let entered = driver.enter_blocking().map_err(Setback::Refused);
        let attempt = entered.and_then(|()| {
            driver.start_attempt();
            let result = driver.scope(|call, clock| callbacks.operation.start(call, clock));
            callbacks.judge(result)
        });
        match attempt {
            Ok(value) => {
                driver.succeed();
                return Ok(value);
            }
            Err(next) => setback = Some(next),
        }
    }
}
