//! A call that blocks its thread while it waits.

use super::callbacks::{Classifier, Job, Operation, Waits};
use super::driver::Course;
use super::settle::{Setback, is_plain};
use super::{Guard, Passage, Terms, Walk};
use crate::model::Error;

/// `terms` do not let attempts overlap.
#[inline(always)]
pub fn call<G, O, C, W, T, E>(
    guard: &G,
    terms: Terms,
    mut job: Job<'_, O, C, W, E>,
) -> Result<T, Error<E>>
where
    G: Guard,
    O: Operation<Result<T, E>>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
{
    if !terms.may_hurry() {
        return carry_on(Course::begin(guard, terms), job, None);
    }
    let mut passage = Passage::new(Walk::new(terms));
    let setback = match guard.try_pass_in(&mut passage) {
        Some(Ok(())) => {
            let mut verdict = None;
            let result = passage.attempt(guard, |walk| {
                let result = job.operation.start(walk, &guard.reporter().clock);
                verdict = job.classifier.classify(&result);
                result
            });
            match result {
                Ok(value) if is_plain(verdict) => {
                    guard.pass_out(&mut passage);
                    return Ok(value);
                }
                result => Some(Setback::Returned(result, verdict)),
            }
        }
        Some(Err(rejection)) if passage.holds_nothing() => {
            return Err(job.turn_away(guard, rejection));
        }
        Some(Err(rejection)) => Some(Setback::Refused(rejection)),
        None => None,
    };
    carry_on(Course::resume(guard, passage.take()), job, setback)
}

/// Takes over where the quick way ended.
#[cold]
#[inline(never)]
fn carry_on<G, O, C, W, T, E>(
    mut course: Course<&G>,
    mut job: Job<'_, O, C, W, E>,
    mut setback: Option<Setback<T, E>>,
) -> Result<T, Error<E>>
where
    G: Guard,
    O: Operation<Result<T, E>>,
    C: Classifier<T, E>,
    W: Waits<T, E>,
{
    let mut kept = None;
    loop {
        if let Some(settled) = setback.and_then(|it| job.settle(&mut course, &mut kept, it, None)) {
            return settled.result;
        }
        let entered = course.enter_blocking().map_err(Setback::Refused);
        let attempt = entered.and_then(|()| {
            course.start_attempt();
            let result = course.scope(|walk, clock| job.operation.start(walk, clock));
            job.judge(result)
        });
        match attempt {
            Ok(value) => {
                course.succeed();
                return Ok(value);
            }
            Err(next) => setback = Some(next),
        }
    }
}
